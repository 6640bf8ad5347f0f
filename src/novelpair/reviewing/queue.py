"""The review queue: gives each person a cell to settle, and records the answer."""

import os
import threading
import time
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from novelpair.datasets.readers.assembly import values_of_set
from novelpair.datasets.readers.photo_cells import TableReading
from novelpair.errors import NovelpairError, check_choice
from novelpair.io.cells import tidy
from novelpair.io.files import PathLike, check_not_among, encodable
from novelpair.io.images import digest
from novelpair.labels.schema import Field, split_values
from novelpair.labels.vocabulary import fold
from novelpair.model import Model
from novelpair.reviewing.queue_answers import AnswerTable, open_answers
from novelpair.reviewing.queue_choices import Choice, choices_around, choices_for_blank, value_probabilities
from novelpair.reviewing.queue_table import Entry, read_queue

LEASE_SECONDS = 180
_LONGEST_VALUE = 200

CellId = tuple[str, str]
"""A photo's id and a field."""


class Conflict(NovelpairError):
    """Someone else has changed the cell."""


@dataclass(frozen=True)
class Progress:
    answered: int
    cells: int


@dataclass(frozen=True)
class Cell:
    field: str
    value: str
    source: str
    """given, guessed, answered, or open for one that is still to be asked. Empty for any other blank."""


@dataclass(frozen=True)
class Question:
    photo: str
    """An id that outlasts a restart."""
    name: str
    field: str
    multi_valued: bool
    given: list[str]
    """What the table has in this cell."""
    answer: list[str] | None
    """What a person has said of it already."""
    choices: list[Choice]
    values: list[str]
    """All that the field has: the model's, and those that people added."""
    cells: list[Cell]
    details: dict[str, str]


@dataclass(frozen=True)
class _Lease:
    photo: str
    ends: float


@contextmanager
def open_queue(
    model: Model,
    table: PathLike,
    answers: PathLike,
    path_column: str | None = None,
    reading: TableReading | None = None,
) -> Iterator["Queue"]:
    check_not_among(os.path.expanduser(answers), [os.path.expanduser(table)])
    entries = read_queue(table, model.schema, model.fields, path_column, reading or TableReading())
    with open_answers(answers, model.schema.path or "path", [field.name for field in model.fields]) as answer_table:
        yield Queue(model, entries, answer_table)


class Queue:
    """Safe for many threads. Each person holds a lease on one photo, so that nobody else is given it."""

    def __init__(self, model: Model, entries: Sequence[Entry], answers: AnswerTable) -> None:
        self._model = model
        self._fields = {field.name: field for field in model.fields}
        self._entries = {digest(os.fsencode(entry.photos[0])).hex()[:16]: entry for entry in entries}
        self._answers = answers
        self._leases: dict[str, _Lease] = {}
        self._lock = threading.Lock()

    def progress(self) -> Progress:
        with self._lock:
            cells = sum(len(entry.doubts) for entry in self._entries.values())
            return Progress(cells - sum(len(self._open_fields(entry)) for entry in self._entries.values()), cells)

    def photo_file(self, photo: str) -> str:
        return self._entry(photo).photos[0]

    def ask(self, person: str, skipped: Collection[CellId] = (), wanted: CellId | None = None) -> Question | None:
        """The `wanted` cell, or the next of the photo that the person holds, or the first that is free."""
        with self._lock:
            self._answers.refresh()
            cell = self._lease(person, skipped, wanted)
            if cell is None:
                return None
            photo, name = cell
            answers = self._answers.answers(self._entries[photo].photos[0])
            spellings = self._spellings(self._fields[name])
        return self._question(photo, self._fields[name], answers, spellings)

    def answer(
        self, photo: str, name: str, values: Sequence[str] | None, previous: Sequence[str] | None = None
    ) -> list[str] | None:
        """Changes a cell's answer from `previous` to `values`, and returns these as they were spelt in the file.

        None stands for no answer, so the same call with the two swapped is an undo. Repeating a call changes nothing.
        """
        entry = self._entry(photo)
        check_choice("field", name, self._fields)
        field = self._fields[name]
        with self._lock:
            self._answers.refresh()
            spelt = None if values is None else self._spelt(field, values)
            current = self._values_in(field, self._answers.answers(entry.photos[0]).get(name, ""))
            if _meaning(current) == _meaning(spelt):
                return spelt
            if _meaning(current) != _meaning(previous):
                now = f'"{", ".join(current)}"' if current else "no answer"
                raise Conflict(f"Someone else has changed that {name} meanwhile, to {now}. Theirs is kept.")
            cell = self._model.schema.separator.join(spelt) if spelt else None
            self._answers.record(entry.photos, name, cell, entry.given)
            return spelt

    def _entry(self, photo: str) -> Entry:
        if photo not in self._entries:
            raise Conflict("That photo is not in the queue that the server has now.")
        return self._entries[photo]

    def _open_fields(self, entry: Entry) -> list[str]:
        answers = self._answers.answers(entry.photos[0])
        return [name for name in entry.doubts if name not in answers]

    def _lease(self, person: str, skipped: Collection[CellId], wanted: CellId | None) -> CellId | None:
        now = time.monotonic()
        own = self._leases.pop(person, None)
        self._leases = {other: lease for other, lease in self._leases.items() if lease.ends > now}
        held = {lease.photo for lease in self._leases.values()}
        cell = wanted
        if cell is None or cell[0] in held or cell[0] not in self._entries or cell[1] not in self._fields:
            photos = [own.photo, *self._entries] if own else self._entries
            free = (photo for photo in photos if photo not in held)
            cell = next(self._open_cells(free, skipped), None)
        if cell:
            self._leases[person] = _Lease(cell[0], now + LEASE_SECONDS)
        return cell

    def _open_cells(self, photos: Iterable[str], skipped: Collection[CellId]) -> Iterator[CellId]:
        for photo in photos:
            for name in self._open_fields(self._entries[photo]):
                if (photo, name) not in skipped:
                    yield photo, name

    def _question(self, photo: str, field: Field, answers: dict[str, str], spellings: dict[str, str]) -> Question:
        entry = self._entries[photo]

        def values_in(cell: str) -> list[str]:
            return [spellings.get(fold(value), value) for value in self._values_in(field, cell)]

        trusted = {name: cell for name, cell in entry.given.items() if name not in entry.doubts}
        known = {name: cell for name, cell in (trusted | answers).items() if name != field.name}
        probabilities = value_probabilities(self._model, entry.photos[0], known, field)
        given = values_in(entry.given.get(field.name, ""))
        answer = values_in(answers.get(field.name, ""))
        doubt = entry.doubts.get(field.name)
        if answer or (given and not doubt):
            choices = choices_around(answer or given, None, given, probabilities)
        elif doubt and (given or not probabilities):
            choices = choices_around(values_in(doubt.suggestion), doubt.confidence, given, probabilities)
        else:
            choices = choices_for_blank(field, probabilities)
        return Question(
            photo=photo,
            name=encodable(os.path.basename(entry.photos[0])),
            field=field.name,
            multi_valued=field.multi_valued,
            given=given,
            answer=answer or None,
            choices=choices,
            values=list(dict.fromkeys([*field.values, *spellings.values()])),
            cells=[_cell(entry, name, answers) for name in self._fields],
            details=entry.details,
        )

    def _values_in(self, field: Field, cell: str) -> list[str]:
        if field.multi_valued:
            return split_values(cell, self._model.schema.separator)
        return [cell] if cell else []

    def _spellings(self, field: Field) -> dict[str, str]:
        """Each value's spelling, by its folded form. The model's own wins."""
        added = [value for cell in sorted(self._answers.cells(field.name)) for value in self._values_in(field, cell)]
        return {fold(value): value for value in [*added, *field.values]}

    def _spelt(self, field: Field, typed: Sequence[str]) -> list[str]:
        spellings = self._spellings(field)
        values = []
        for text in typed:
            for value in self._values_in(field, " ".join(text.split())):
                if fold(value) not in spellings:
                    _check_new_value(field, value)
                values.append(spellings.setdefault(fold(value), value))
        values = list(dict.fromkeys(values))
        if not values:
            raise NovelpairError(f"Choose a {field.name}, or skip it.")
        if len(values) > 1 and not field.multi_valued:
            raise NovelpairError(f"{field.name} takes one value. Choose one.")
        return values


def _check_new_value(field: Field, value: str) -> None:
    """Refuses what would not read back from the table as the same label."""
    if len(value) > _LONGEST_VALUE:
        raise NovelpairError(f"A value may have {_LONGEST_VALUE} characters. Shorten it.")
    if not fold(value) or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in value):
        raise NovelpairError("The value has invisible characters. Type it again.")
    is_list = field.multi_valued and values_of_set(value, "\n") != [value]
    if tidy(value) != value or is_list:
        raise NovelpairError(f'A table would read "{value}" as something else. Spell it differently.')


def _meaning(values: Sequence[str] | None) -> set[str]:
    return {fold(value) for value in values or ()}


def _cell(entry: Entry, name: str, answers: dict[str, str]) -> Cell:
    if name in answers:
        return Cell(name, answers[name], "answered")
    if name in entry.doubts:
        return Cell(name, entry.given.get(name, ""), "open")
    if name in entry.given:
        return Cell(name, entry.given[name], "given")
    if name in entry.guessed:
        return Cell(name, entry.guessed[name], "guessed")
    return Cell(name, "", "")
