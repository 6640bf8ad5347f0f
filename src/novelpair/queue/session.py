"""The review queue: gives each person a cell to settle, and records the answer."""

import os
import threading
import time
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from novelpair.data.answers.store import Answers
from novelpair.data.fills.origins import origin_of, origin_of_copy
from novelpair.data.identity import is_id_header
from novelpair.data.readers.list_cells import listed_values
from novelpair.data.readers.options import Reading
from novelpair.data.row import Row
from novelpair.errors import NovelpairError, check_choice
from novelpair.io.files import PathLike, check_not_among, check_suffix
from novelpair.labels.schema import EMPTIED, NOT_APPLICABLE, Field, values_in
from novelpair.labels.vocabulary import fold
from novelpair.model import Model
from novelpair.queue.cells import QueueCells
from novelpair.queue.final_table import Download
from novelpair.queue.questions import Question, question_for
from novelpair.queue.screens import Screen, alike_cells, screen_for
from novelpair.queue.table import QueuedProduct, read_queue
from novelpair.tables.cells import tidy

LEASE_SECONDS = 180
_LONGEST_VALUE = 200
_BUTTONS = {"does not apply": NOT_APPLICABLE, "empty this cell": EMPTIED}
"""What a person means who types the words on a button."""

CellId = tuple[str, str]
"""An entry's id and a field."""


class Conflict(NovelpairError):
    """Someone else has changed the cell, or holds the product."""


@dataclass(frozen=True)
class Progress:
    answered: int
    cells: int
    open: dict[str, int]
    """For each field that the queue asks about, the cells that are not answered."""


@dataclass(frozen=True)
class _Lease:
    photos: Sequence[str]
    ends: float


@contextmanager
def open_queue(model: Model, table: PathLike, answers: PathLike, **reading: Any) -> Iterator["Queue"]:
    """Holds the answers for this process."""
    path = Path(answers).expanduser().resolve()
    check_not_among(path, [os.path.expanduser(table)])
    check_suffix(answers, (".csv", ".tsv", ".xlsx"))
    origin = origin_of(table) or origin_of_copy(table)
    for name in "blank_word", "no_photos":  # The rows must look as they did to `fill`.
        if origin and origin.options.get(name):
            reading.setdefault(name, origin.options[name])
    rows, doubts = read_queue(table, Reading(**reading, schema=model.schema))
    with sole_writer(path, "--answers"):
        stored = Answers(path, model.schema)
        stored.write()  # The next command may name it, even if nothing is answered.
        try:
            yield Queue(model, QueueCells(model, rows, doubts, stored))
        finally:
            stored.write()


@contextmanager
def sole_writer(path: Path, flag: str) -> Iterator[None]:
    """The system releases the lock of a process that is killed."""
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0, thread_local=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise NovelpairError(f"Another server is writing {path}. Use its page, or give {flag} another name.") from None
    except OSError as error:
        raise NovelpairError(f"Cannot write {path}: {error.strerror}. Give {flag} another place.") from None
    try:
        yield
    finally:
        lock.release()


class Queue:
    """Safe for many threads. Each person holds a lease on the products on show, so that nobody else is given them."""

    def __init__(self, model: Model, cells: QueueCells) -> None:
        self._model = model
        self._fields = {field.name: field for field in model.fields}
        self._cells = cells
        self._entries = cells.entries
        self._leases: dict[str, _Lease] = {}
        self._lock = threading.Lock()

    def progress(self) -> Progress:
        with self._lock:
            self._cells.refresh()
            cells, left = self._cells.cell_counts, self._cells.open_counts
            by_field = {name: left[name] for name in self._fields if cells[name]}
            return Progress(cells.total() - left.total(), cells.total(), by_field)

    def photo_file(self, photo: str, number: int = 0) -> str:
        photos = self._entry(photo).photos
        if number >= len(photos):
            raise Conflict("That row has no such photo.")
        return photos[number]

    def find(self, text: str) -> CellId:
        """The first cell to look at in the row with this id, file name or number."""
        identities = self._cells.answered.identities
        ways: list[Callable[[QueuedProduct, Row], Iterable[str]]] = [
            lambda _, row: [identities[row.number].id],
            lambda entry, _: [cell for name, cell in entry.details.items() if is_id_header(name)],
            lambda entry, row: [f"row {row.number}", *map(os.path.basename, entry.photos), *row.text.splitlines()],
            lambda _, row: row.cells,
        ]
        for names_of in ways:
            for entry in self._entries.values():
                if any(fold(text) in map(fold, names_of(entry, row)) for row in [entry.row, *entry.variants]):
                    return entry.id, next(chain(entry.doubts, entry.row.guessed, self._fields))
        raise NovelpairError(f'No row has "{text}" as its id, its photo or another cell.')

    def ask(
        self, person: str, skipped: Collection[CellId] = (), wanted: CellId | None = None, only: str | None = None
    ) -> Question | None:
        """The `wanted` cell, or the next of the product that the person holds, or the first that is free.

        `only` narrows the queue to one field.
        """
        with self._lock:
            self._cells.refresh()
            cell = wanted
            if cell is None or cell[0] not in self._entries or cell[1] not in self._fields:
                cell = next(self._free_cells(person, skipped, only), None)
                if cell is None:
                    self._cells.judge_again()
                    cell = next(self._free_cells(person, skipped, only), None)
            elif cell[0] in self._held_by_others(person):
                raise Conflict("Someone else has that product just now.")
            if cell is None:
                self._leases.pop(person, None)
                return None
            self._leases[person] = _Lease([cell[0]], time.monotonic() + LEASE_SECONDS)
            entry, field = self._entries[cell[0]], self._fields[cell[1]]
            said = self._cells.answered.of(entry.row)
            spellings = self._spellings(field)
        return question_for(self._model, entry, field, said, spellings)

    def screen(
        self, person: str, skipped: Collection[CellId] = (), only: str | None = None, wanted: Sequence[CellId] = ()
    ) -> Screen | None:
        """Free cells that are alike, or None if there are too few. `wanted` are those of an earlier screen."""
        with self._lock:
            self._cells.refresh()
            cells = dict.fromkeys(self._free_cells(person, skipped, only))
            again = alike_cells(((self._entries[id_], name) for id_, name in wanted if (id_, name) in cells), 1)
            alike = again or alike_cells((self._entries[id_], name) for id_, name in cells)
            if alike is None:
                return None
            name, entries = alike
            self._leases[person] = _Lease([entry.id for entry in entries], time.monotonic() + LEASE_SECONDS)
            return screen_for(self._model.schema, name, entries, self._spellings(self._fields[name]))

    def hold(self, person: str, *photos: str | None) -> bool:
        """Renews a person's lease, or with None ends it. False if someone else has one of the products by now."""
        wanted = list(filter(None, photos))
        with self._lock:
            self._leases.pop(person, None)
            if not wanted or self._held_by_others(person).intersection(wanted):
                return False
            self._leases[person] = _Lease(wanted, time.monotonic() + LEASE_SECONDS)
            return True

    def answer(
        self,
        photo: str,
        name: str,
        values: Sequence[str] | None,
        previous: Sequence[str] | None = None,
        person: str = "",
        undo: bool = False,
    ) -> list[str] | None:
        """Changes a cell's answer from `previous` to `values`, and returns these as they were spelt in the file.

        None stands for no answer. An undo has the two swapped, and is only for a person who gave that answer.
        Repeating a call changes nothing.
        """
        spelt, conflicts = self.answer_all([photo], name, values, previous, person, undo)
        if conflicts:
            raise Conflict(conflicts[photo])
        return spelt

    def answer_all(
        self,
        photos: Sequence[str],
        name: str,
        values: Sequence[str] | None,
        previous: Sequence[str] | None = None,
        person: str = "",
        undo: bool = False,
    ) -> tuple[list[str] | None, dict[str, str]]:
        """As `answer`, for several products. Also returns, for each that keeps someone else's answer, why."""
        entries = list(map(self._entry, dict.fromkeys(photos)))
        check_choice("field", name, self._fields)
        field = self._fields[name]
        separator = self._model.schema.separator
        for entry in (entry for entry in entries if name in entry.row.meant_blanks):
            raise NovelpairError(f"In this shop's format, row {entry.row.number} holds no {name} of its own.")
        undo = undo or values is None
        changes = []
        conflicts = {}
        with self._lock:
            self._cells.refresh()
            spelt = None if values is None else self._spelt(field, values)
            value = separator.join(spelt or ())
            for entry in entries:
                cell = self._cells.answered.of(entry.row).get(name, "")
                current = values_in(field, cell, separator)
                history = self._cells.history(entry, name)
                people = history[-1].people if history else [""]
                if _meaning(current) == _meaning(spelt):
                    if not undo and person not in people:
                        changes.append((entry, cell, [*people, person]))
                elif _meaning(current) != _meaning(previous):
                    now = f'"{", ".join(current)}"' if current else "no answer"
                    conflicts[entry.id] = f"Someone else has changed that {name} meanwhile, to {now}. Theirs is kept."
                elif undo and people != [person]:
                    if person in people:
                        changes.append((entry, cell, [other for other in people if other != person]))
                    conflicts[entry.id] = f"Someone else gave that {name} too. Theirs is kept."
                else:
                    # An answer that is put back belongs again to those who gave it.
                    earlier = [change.people for change in history if undo and change.value == value]
                    changes.append((entry, value, earlier[-1] if earlier else [person]))
            self._cells.record(name, changes)
        return spelt, conflicts

    def download(self) -> Download:
        """What the table to import holds, or why there is none."""
        with self._lock:
            return self._cells.final.summary(self._cells.outcomes)

    def write_final(self, folder: Path) -> tuple[Path, Path]:
        """Writes the table to import and the list of its changes."""
        with self._lock:
            self._cells.answers.write()
            self._cells.refresh()
            self._cells.judge_again()
            files = folder / f"import{self._cells.final.suffix}", folder / "changes.csv"
            self._cells.final.write(self._cells.explained_outcomes(), *files)
            return files

    def _entry(self, photo: str) -> QueuedProduct:
        if photo not in self._entries:
            raise Conflict("That photo is not in the queue that the server has now.")
        return self._entries[photo]

    def _held_by_others(self, person: str) -> set[str]:
        self._leases = {name: lease for name, lease in self._leases.items() if lease.ends > time.monotonic()}
        return {photo for name, lease in self._leases.items() if name != person for photo in lease.photos}

    def _free_cells(self, person: str, skipped: Collection[CellId], only: str | None) -> Iterator[CellId]:
        """Those of the person's own products come first, and then again in their turn."""
        if only is not None:
            check_choice("field", only, self._fields)
        own = self._leases[person].photos if person in self._leases else []
        held = self._held_by_others(person)
        free = (id_ for id_ in chain(own, self._cells.open) if id_ not in held)
        cells = ((id_, name) for id_ in free for name in self._cells.open.get(id_, ()) if only in (None, name))
        return (cell for cell in cells if cell not in skipped)

    def _spellings(self, field: Field) -> dict[str, str]:
        """Each value's spelling, by its folded form. The model's own wins."""
        cells = sorted(cell for cell, count in self._cells.answers.values[field.name].items() if count)
        added = [value for cell in cells for value in values_in(field, cell, self._model.schema.separator)]
        return {fold(value): value for value in [*added, *field.values] if value not in (EMPTIED, NOT_APPLICABLE)}

    def _spelt(self, field: Field, typed: Sequence[str]) -> list[str]:
        spellings = self._spellings(field) | _BUTTONS | {value: value for value in _BUTTONS.values()}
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
