"""Turns what was decided for a table's cells into edits of that table."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any

from novelpair.data.fills.guesses import remember_guesses
from novelpair.data.row import NOTES, Row, Rows
from novelpair.errors import NovelpairError
from novelpair.filling.writing.reasons import ANSWERED_BY_A_PERSON, WITHDRAWN
from novelpair.labels.schema import Field, meaning, values_in
from novelpair.labels.vocabulary import fold
from novelpair.tables.copies import write_copy
from novelpair.tables.edits import Edits, Typed

STATUSES = "given", "filled", "review", "skipped", "not_applicable", "answered"
CHANGES_HEADER = "row", "field", "before", "after", "source", "confidence", "evidence"


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one cell. `value` is a person's answer, or the model's suggestion."""

    status: str
    value: str | None = None
    confidence: float | None = None
    is_persons: bool = False
    is_new: bool = False
    """Whether the value was copied from the text."""
    evidence: str = ""


Outcomes = Mapping[int, Mapping[str, Outcome]]
"""By row number and field."""


def check_note_columns(rows: Rows) -> None:
    """Those of an earlier fill are used again. A user's own are never written over."""
    for (name, _), column in rows.note_columns.items():
        for row in rows.rows:
            is_ours = (name, "status") in rows.note_columns and rows.note(row, name, "status").lower() in (
                "",
                *STATUSES,
            )
            if row.cells[column] and not is_ours:
                raise NovelpairError(
                    f'{rows.path}, row {row.number}: fill would write over the value in "{rows.table.header[column]}". '
                    "Rename that column."
                )


def edits_for(
    rows: Rows, outcomes: Outcomes, adds_columns: bool, unnoted: Collection[str] = ()
) -> tuple[Edits, list[list[Any]]]:
    """The edits, and a line of CHANGES_HEADER and the row's id for each cell that they change, notes aside."""
    header = list(rows.table.header)
    width = len(header)
    columns = dict(rows.columns)
    note_columns = dict(rows.note_columns)
    for name in (field.name for field in rows.schema.fields if adds_columns and field.name not in columns):
        columns[name] = len(header)
        header.append(name)
    for name, kind in ((field.name, kind) for field in rows.schema.fields for kind in NOTES if adds_columns):
        if (name, kind) not in note_columns and name not in unnoted:
            note_columns[name, kind] = len(header)
            header.append(f"{header[columns[name]]}_{kind}")

    cells: dict[int, dict[int, Any]] = defaultdict(dict)
    if header[width:]:
        cells[rows.table.grid.header_row] = dict(enumerate(header[width:], width))
    changes = []
    by_number = {row.number: row for row in rows.rows}
    for field in (field for field in rows.schema.fields if field.name in columns):
        spelt = cache(_Spelling(rows, field, outcomes).of)
        meant = cache(partial(meaning, field, separator=rows.schema.separator))
        column = columns[field.name]
        for number, by_field in outcomes.items():
            outcome = by_field[field.name]
            row = by_number.get(number)
            notes = outcome.status, outcome.value and Typed(outcome.value), outcome.confidence
            for kind, note in zip(NOTES, notes, strict=True):
                place = note_columns.get((field.name, kind))
                # The cells of an over-long row may have slid under any header, so none is written over.
                if place is not None and (row or place >= width):
                    cells[number][place] = note
            if row is None or not (outcome.status == "filled" or outcome.is_persons or field.name in row.guessed):
                continue
            before = row.cells[column] if column < width else ""
            after = (outcome.value if outcome.status in ("filled", "answered") else None) or ""
            if meant(before) != meant(after):
                cells[number][column] = spelt(after)
                source = "person" if outcome.is_persons else "model"
                why = ANSWERED_BY_A_PERSON if outcome.is_persons else outcome.evidence if after else WITHDRAWN
                grounds = [source, outcome.confidence, why, *_id_of(rows, row)]
                changes.append([number, field.name, before, after, *grounds])
                for place, cell in row.written_with.get(field.name, {}).items() if after else ():
                    cells[number][place] = cell
                    changes.append([number, header[place], "", cell, *grounds])
    return Edits(width, len(header) - width, dict(cells)), sorted(changes, key=lambda change: change[0])


def write_filled(out: Path, rows: Rows, outcomes: Outcomes, edits: Edits) -> None:
    """Writes the edited copy, and records which of its cells are guesses."""
    write_copy(out, rows.path, rows.table.grid, edits)
    guessed: dict[int, dict[str, str]] = defaultdict(dict)
    answered = set()
    left_open = []
    for number, cells in outcomes.items():
        for name, outcome in cells.items():
            if outcome.is_persons or outcome.status == "answered":
                answered.add((number, name))
            elif outcome.status == "filled" and outcome.value and (name in rows.columns or edits.added):
                guessed[number][name] = outcome.value
            elif outcome.status == "review":
                left_open.append((number, name))
    remember_guesses(rows, guessed, answered, left_open, out)


def _id_of(rows: Rows, row: Row) -> list[str]:
    return [] if rows.id_column is None else [row.cells[rows.id_column]]


class _Spelling:
    """How a table's given cells spell each value: their type, their signs and escapes, and the order within a set."""

    def __init__(self, rows: Rows, field: Field, outcomes: Outcomes) -> None:
        self._field = field
        self._separator = rows.schema.separator
        column = rows.columns.get(field.name, 0)
        given = [
            row for row in rows.rows if field.name in row.labels and not outcomes[row.number][field.name].is_persons
        ]
        raw = {row.labels[field.name]: rows.table.grid.rows[row.number][column : column + 1] for row in given}
        self._cells = {}
        for label, _ in reversed(Counter(row.labels[field.name] for row in given).most_common()):
            cell = raw[label][0] if raw[label] else None
            if cell is not None:
                self._cells[meaning(field, label, self._separator)] = cell.strip(" ") if type(cell) is str else cell
        self._types = {type(cell) for cell in self._cells.values()}
        texts = [cell for cell in self._cells.values() if isinstance(cell, str)]
        self._ends_in_point_zero = bool(texts) and all(re.fullmatch(r"\d+\.0", text) for text in texts)
        is_spaced = any(f"{self._separator} " in text for text in texts)
        self._joint = self._separator + " " * is_spaced
        self._order: set[tuple[str, str]] = set()
        for label in raw:
            self._order.update(combinations(map(fold, values_in(field, label, self._separator)), 2))

    def of(self, value: str) -> Any:
        own = self._cells.get(meaning(self._field, value, self._separator))
        if own is not None or not value:
            return own
        if self._field.multi_valued:
            values = self._in_order(values_in(self._field, value, self._separator))
            if self._types == {list}:
                return values
            value = self._joint.join(values)
        if self._types and self._types <= {int, float} and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value):
            return float(value) if "." in value else int(value)
        if self._ends_in_point_zero and value.isdecimal():
            return f"{value}.0"
        return Typed(value)

    def _in_order(self, values: list[str]) -> list[str]:
        """By how many of the others stand before each in the given cells."""
        return sorted(values, key=lambda own: sum((fold(other), fold(own)) in self._order for other in values))
