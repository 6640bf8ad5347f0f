"""The review queue: gives each person a cell to settle, and records the answer."""

import os
import threading
import time
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from novelpair.datasets.answers import Answers
from novelpair.datasets.fill_origins import origin_of
from novelpair.datasets.readers.list_cells import listed_values
from novelpair.datasets.readers.options import Reading
from novelpair.errors import NovelpairError, check_choice
from novelpair.io.cells import tidy
from novelpair.io.files import PathLike, check_not_among, check_suffix
from novelpair.labels.schema import EMPTIED, NOT_APPLICABLE, Field, values_in
from novelpair.labels.vocabulary import fold
from novelpair.model import Model
from novelpair.reviewing.questions import Question, question_for
from novelpair.reviewing.queue_table import Entry, read_queue

LEASE_SECONDS = 180
_LONGEST_VALUE = 200

CellId = tuple[str, str]
"""An entry's id and a field."""


class Conflict(NovelpairError):
    """Someone else has changed the cell."""


@dataclass(frozen=True)
class Progress:
    answered: int
    cells: int


@dataclass(frozen=True)
class _Lease:
    photo: str
    ends: float


@contextmanager
def open_queue(model: Model, table: PathLike, answers: PathLike, **reading: Any) -> Iterator["Queue"]:
    """Holds the answers for this process. The system releases the lock of a process that is killed."""
    path = Path(answers).expanduser().resolve()
    check_not_among(path, [os.path.expanduser(table)])
    check_suffix(answers, (".csv", ".tsv", ".xlsx"))
    entries = read_queue(table, Reading(**reading, schema=model.schema), path)
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise NovelpairError(
            f"Another server is writing {answers}. Use its page, or give --answers another name."
        ) from None
    except OSError as error:
        raise NovelpairError(f"Cannot write {answers}: {error.strerror}. Give --answers another place.") from None
    try:
        stored = Answers(path, model.schema)
        stored.write()  # The next command may name it, even if nothing is answered.
        try:
            yield Queue(model, Path(table).expanduser(), entries, stored)
        finally:
            stored.write()
    finally:
        lock.release()


class Queue:
    """Safe for many threads. Each person holds a lease on one product, so that nobody else is given it."""

    def __init__(self, model: Model, table: Path, entries: Sequence[Entry], answers: Answers) -> None:
        self._model = model
        self._fingerprint = model.engine.stored.parts.fingerprint()
        self._fields = {field.name: field for field in model.fields}
        self._entries = {entry.id: entry for entry in entries}
        self._cell_count = sum(len(entry.doubts) for entry in entries)
        self._answers = answers
        self._revision = 0
        self._leases: dict[str, _Lease] = {}
        self._lock = threading.Lock()
        self.origin = origin_of(table)
        """Of a table that `fill` wrote here."""

    def progress(self) -> Progress:
        with self._lock:
            self._refresh()
            return Progress(self._cell_count - self._open_count, self._cell_count)

    def photo_file(self, photo: str, number: int = 0) -> str:
        photos = self._entry(photo).photos
        if number >= len(photos):
            raise Conflict("That row has no such photo.")
        return photos[number]

    def find(self, text: str) -> CellId:
        """The first cell to look at in the row with this id, file name or number."""
        for entry in self._entries.values():
            names = [*(cell for cells in entry.names for cell in cells.values()), *map(os.path.basename, entry.photos)]
            if fold(text) in map(fold, [*names, *entry.details.values(), f"row {entry.row.number}"]):
                return entry.id, next(chain(entry.doubts, entry.row.guessed, self._fields))
        raise NovelpairError(f'No row has "{text}" as its id, its photo or another cell.')

    def ask(self, person: str, skipped: Collection[CellId] = (), wanted: CellId | None = None) -> Question | None:
        """The `wanted` cell, or the next of the product that the person holds, or the first that is free."""
        with self._lock:
            self._refresh()
            own = self._leases.pop(person, None)
            cell = wanted
            if cell is None or cell[0] not in self._entries or cell[1] not in self._fields:
                held = self._held()
                free = (id_ for id_ in chain([own.photo] if own else [], self._open) if id_ not in held)
                cells = ((id_, name) for id_ in free for name in self._open.get(id_, ()))
                cell = next((cell for cell in cells if cell not in skipped), None)
            if cell is None:
                return None
            self._leases[person] = _Lease(cell[0], time.monotonic() + LEASE_SECONDS)
            entry, field = self._entries[cell[0]], self._fields[cell[1]]
            said = self._answers.of(entry.names[0])
            spellings = self._spellings(field)
        return question_for(self._model, entry, field, said, spellings)

    def hold(self, person: str, photo: str | None) -> bool:
        """Renews a person's lease, or with None ends it. False if someone else has the product by now."""
        with self._lock:
            own = self._leases.pop(person, None)
            if photo is None or (photo in self._held() and not (own and own.photo == photo)):
                return False
            self._leases[person] = _Lease(photo, time.monotonic() + LEASE_SECONDS)
            return True

    def answer(
        self, photo: str, name: str, values: Sequence[str] | None, previous: Sequence[str] | None = None
    ) -> list[str] | None:
        """Changes a cell's answer from `previous` to `values`, and returns these as they were spelt in the file.

        None stands for no answer, so the same call with the two swapped is an undo. Repeating a call changes nothing.
        """
        entry = self._entry(photo)
        check_choice("field", name, self._fields)
        field = self._fields[name]
        separator = self._model.schema.separator
        with self._lock:
            self._refresh()
            spelt = None if values is None else self._spelt(field, values)
            current = values_in(field, self._answers.of(entry.names[0]).get(name, ""), separator)
            if _meaning(current) == _meaning(spelt):
                return spelt
            if _meaning(current) != _meaning(previous):
                now = f'"{", ".join(current)}"' if current else "no answer"
                raise Conflict(f"Someone else has changed that {name} meanwhile, to {now}. Theirs is kept.")
            doubt = entry.doubts.get(name)
            check = None
            if doubt and doubt.is_check:
                check = {"value": doubt.suggestion, "confidence": doubt.confidence, "model": self._fingerprint}
            shown = [(entry.row.labels | entry.row.guessed).get(name, ""), doubt.suggestion if doubt else ""]
            for cells in entry.names:
                self._answers.record(cells, name, separator.join(spelt or ()), check, shown)
                check = None  # A product counts once, however many rows it has.
            self._note_open(entry)
            return spelt

    def write_final(self, out: Path, changes: Path) -> None:
        """What `fill --answers --no-notes --changes` writes for the table that this one was filled from."""
        if self.origin is None:
            raise NovelpairError("This table was not filled here. Run novelpair fill with --answers and --no-notes.")
        with self._lock:
            self._answers.write()
        answers = self._answers.path if self._answers.path.exists() else None
        self._model.fill(self.origin.table, out, answers=answers, no_notes=True, changes=changes, **self.origin.options)

    def _entry(self, photo: str) -> Entry:
        if photo not in self._entries:
            raise Conflict("That photo is not in the queue that the server has now.")
        return self._entries[photo]

    def _held(self) -> set[str]:
        self._leases = {person: lease for person, lease in self._leases.items() if lease.ends > time.monotonic()}
        return {lease.photo for lease in self._leases.values()}

    def _refresh(self) -> None:
        self._answers.refresh()
        if self._revision != self._answers.revision:
            self._revision = self._answers.revision
            self._open: dict[str, list[str]] = {}
            self._open_count = 0
            for entry in (entry for entry in self._entries.values() if entry.doubts):
                self._note_open(entry)

    def _note_open(self, entry: Entry) -> None:
        said = self._answers.of(entry.names[0])
        names = [name for name in entry.doubts if name not in said]
        self._open_count += len(names) - len(self._open.get(entry.id, ()))
        self._open[entry.id] = names
        if not names:
            del self._open[entry.id]

    def _spellings(self, field: Field) -> dict[str, str]:
        """Each value's spelling, by its folded form. The model's own wins."""
        cells = sorted(self._answers.values.get(field.name, ()))
        added = [value for cell in cells for value in values_in(field, cell, self._model.schema.separator)]
        return {fold(value): value for value in [*added, *field.values] if value not in (EMPTIED, NOT_APPLICABLE)}

    def _spelt(self, field: Field, typed: Sequence[str]) -> list[str]:
        spellings = self._spellings(field) | {value: value for value in (EMPTIED, NOT_APPLICABLE)}
        values = []
        for text in typed:
            for value in values_in(field, " ".join(text.split()), self._model.schema.separator):
                if fold(value) not in spellings:
                    _check_new_value(field, value)
                values.append(spellings.setdefault(fold(value), value))
        values = list(dict.fromkeys(values))
        if not values:
            raise NovelpairError(f"Choose a {field.name}, or skip it.")
        if len(values) > 1 and (not field.multi_valued or {EMPTIED, NOT_APPLICABLE}.intersection(values)):
            raise NovelpairError(f"{field.name} takes one value. Choose one.")
        return values


def _check_new_value(field: Field, value: str) -> None:
    """Refuses what would not read back from the table as the same label."""
    if len(value) > _LONGEST_VALUE:
        raise NovelpairError(f"A value may have {_LONGEST_VALUE} characters. Shorten it.")
    if not fold(value) or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in value):
        raise NovelpairError("The value has invisible characters. Type it again.")
    is_list = field.multi_valued and listed_values(value) is not None
    if tidy(value) != value or is_list:
        raise NovelpairError(f'A table would read "{value}" as something else. Spell it differently.')


def _meaning(values: Sequence[str] | None) -> set[str]:
    return {fold(value) for value in values or ()}
