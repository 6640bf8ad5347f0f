"""Reads the cells to settle from a table that `fill` or `review` wrote, and puts their photos in order."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from novelpair.datasets.fill_origins import origin_of
from novelpair.datasets.fill_table import NOTES, column_role
from novelpair.datasets.readers.assembly import values_of_set
from novelpair.datasets.readers.headers import Table, columns_named, plain_header, read_table
from novelpair.datasets.readers.photo_cells import TableReading, photos_of_cells
from novelpair.errors import NovelpairError, some, suggestion
from novelpair.io.files import PathLike, existing_path
from novelpair.io.table_reading import readings
from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import fold
from novelpair.progress import log

_SUSPECT_COLUMNS = "path", "field", "given", "suggestion", "confidence"


@dataclass(frozen=True)
class Doubt:
    """What the table says of one cell to settle."""

    suggestion: str
    confidence: float | None


@dataclass
class Entry:
    """One photo of the queue. `given`, `guessed` and `doubts` are by field."""

    row: int
    path_cell: str
    given: dict[str, str] = field(default_factory=dict)
    """The cells that came from people. A suspect cell is among them."""
    guessed: dict[str, str] = field(default_factory=dict)
    """The cells that `fill` filled."""
    doubts: dict[str, Doubt] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    """The row's other columns, such as its title."""
    photos: list[str] = field(default_factory=list)
    """Absolute paths. The first is shown, and the answers hold for all."""


def read_queue(
    source: PathLike, schema: Schema, fields: Sequence[Field], path_column: str | None, reading: TableReading
) -> list[Entry]:
    """The photos that have a cell to settle, in the order in which to ask."""
    path = existing_path(source)
    if path.is_dir():
        raise NovelpairError(f"{path} is a folder. Give --queue a table that fill or review wrote.")
    origin = origin_of(path)
    table = _find_table(path, schema, fields, path_column, origin.path_column if origin else schema.path, reading)
    for note in table.notes:
        log.warning("%s: %s", path, note)
    if table.overlong:
        log.warning("%s: row(s) %s have more cells than the header, and are left out.", path, some(table.overlong))

    rows = _Rows(path, table, schema, fields)
    lists_suspects = _lists_suspects(table)
    entries = list(rows.suspects() if lists_suspects else rows.left_for_review())
    paths_start_beside = path
    if origin and not lists_suspects and not reading.images_root:
        paths_start_beside = origin.table
        reading = replace(reading, images_root=origin.images_root)
    entries = _one_for_each_photo(_with_photos(path, paths_start_beside, entries, reading))
    return entries if lists_suspects else least_sure_first(entries)


def least_sure_first(entries: Sequence[Entry]) -> list[Entry]:
    """A photo's cells are asked together, so their mean confidence tells how many errors each answer corrects."""
    return sorted(entries, key=lambda entry: fmean(doubt.confidence or 0 for doubt in entry.doubts.values()))


def _find_table(
    path: Path,
    schema: Schema,
    fields: Sequence[Field],
    path_column: str | None,
    usual_path_column: str | None,
    reading: TableReading,
) -> Table:
    """Of a workbook's sheets, the one that has something to say about these fields."""
    roles = {column_role(schema, column.name): column.name for column in fields}
    remembered = {"path": usual_path_column, **roles}
    errors = []
    for grid in readings(path, reading.options):
        try:
            table = read_table(path, ["path"], list(roles), {"path": path_column}, remembered, [grid])
        except NovelpairError as error:
            errors.append(error)
            continue
        if _lists_suspects(table) or any(_note_columns(table, role) for role in roles):
            return table
        wanted = some([f"{column.name}_status" for column in fields], 3)
        message = f"{path} has no column such as {wanted}. Give --queue a table that fill or review wrote."
        errors.insert(0, NovelpairError(message))
    raise errors[0]


def _lists_suspects(table: Table) -> bool:
    return all(columns_named(table.header, name) for name in _SUSPECT_COLUMNS)


def _note_columns(table: Table, role: str) -> dict[str, int]:
    """Where a field's status, suggestion and confidence are. Empty unless it has a status."""
    if role not in table.roles:
        return {}
    columns = {}
    for note in NOTES:
        found = columns_named(table.header, f"{table.header[table.roles[role]]}_{note}")
        if found:
            columns[note] = found[0]
    return columns if "status" in columns else {}


class _Rows:
    """Turns a table's rows into entries."""

    def __init__(self, path: Path, table: Table, schema: Schema, fields: Sequence[Field]) -> None:
        self._path = path
        self._table = table
        self._separator = schema.separator
        self._fields = {column.name: column for column in fields}
        roles = {name: column_role(schema, name) for name in self._fields}
        self._columns = {name: table.roles[role] for name, role in roles.items() if role in table.roles}
        self._notes = {name: _note_columns(table, role) for name, role in roles.items()}

    def left_for_review(self) -> Iterator[Entry]:
        taken = set(self._table.roles.values())
        for notes in self._notes.values():
            taken.update(notes.values())
        others = {index: name for index, name in enumerate(self._table.header) if name and index not in taken}
        for number, cells in self._table.rows:
            entry = Entry(number, cells[self._table.roles["path"]])
            for name, column in self._columns.items():
                self._sort_cell(entry, name, self._label(name, cells[column]), cells)
            if entry.doubts:
                entry.details = {name: str(cells[index]) for index, name in others.items() if cells[index]}
                yield entry

    def suspects(self) -> Iterator[Entry]:
        header = self._table.header
        own = {name: columns_named(header, name)[0] for name in _SUSPECT_COLUMNS}
        if "suggestion_confidence" in header:  # Beside it, "confidence" is that of the likeliest pair.
            own["confidence"] = header.index("suggestion_confidence")
        columns = dict(self._columns)
        for name in self._fields:
            if f"original {name}" in header:  # review has a column of its own under the label's header.
                columns[name] = header.index(f"original {name}")
        names = {plain_header(name): name for name in self._fields}
        for number, cells in self._table.rows:
            word = cells[own["field"]]
            name = word if word in self._fields else names.get(plain_header(word), "")
            if not name:
                hint = suggestion(word, self._fields)
                raise NovelpairError(f'{self._path}, row {number}: the model has no field "{word}". {hint}')
            labels = {other: cells[column] for other, column in columns.items()}
            labels[name] = cells[own["given"]]
            entry = Entry(number, cells[own["path"]])
            entry.given = {other: self._label(other, cell) for other, cell in labels.items() if cell}
            entry.doubts[name] = Doubt(str(cells[own["suggestion"]]), _share(cells[own["confidence"]]))
            yield entry

    def _sort_cell(self, entry: Entry, name: str, value: str, cells: list[str]) -> None:
        """A value that someone has since typed into the table is given, whatever its status says."""
        notes = {note: str(cells[index]) for note, index in self._notes[name].items()}
        status = notes.get("status", "").lower()
        suggested = notes.get("suggestion", "")
        is_guess = status == "filled" and (not suggested or fold(value) == fold(self._label(name, suggested)))
        if not value and status in ("review", "filled"):
            entry.doubts[name] = Doubt(suggested, _share(notes.get("confidence", "")))
        elif value and is_guess:
            entry.guessed[name] = value
        elif value:
            entry.given[name] = value

    def _label(self, name: str, cell: str) -> str:
        if self._fields[name].multi_valued:
            return self._separator.join(values_of_set(cell, self._separator))
        return str(cell)


def _share(cell: str) -> float | None:
    """A spreadsheet may have turned 0.53 into 0,53 or 53%."""
    number = re.fullmatch(r"(\d*[.,]?\d+(?:e-?\d+)?)\s*(%?)", cell, re.IGNORECASE)
    if not number:
        return None
    share = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    return share if share <= 1 else None


def _with_photos(path: Path, paths_start_beside: Path, entries: list[Entry], reading: TableReading) -> list[Entry]:
    cells = [entry.path_cell for entry in entries]
    faults = []
    for entry, photos in zip(entries, photos_of_cells(paths_start_beside, cells, reading, [path.parent]), strict=True):
        entry.photos = list(dict.fromkeys(os.path.abspath(photo.path) for photo in photos if not photo.fault))
        if not entry.photos:
            fault = f"{photos[0].path}: {photos[0].fault}" if photos else "the path is empty"
            faults.append(f"row {entry.row} ({fault})")
    remedy = "Give --images-root the folder in which the paths start."
    if faults and len(faults) == len(entries):
        raise NovelpairError(f"No photo of {path} was found: {some(faults, 1)}. {remedy}")
    if faults:
        log.warning("%s: %d row(s) without a photo are left out: %s. %s", path, len(faults), some(faults, 3), remedy)
    return [entry for entry in entries if entry.photos]


def _one_for_each_photo(entries: list[Entry]) -> list[Entry]:
    """Joins the rows of one photo, such as a product's sizes. A label on which they differ is not known."""
    rows_by_photo: dict[str, list[Entry]] = {}
    for entry in entries:
        rows_by_photo.setdefault(entry.photos[0], []).append(entry)
    joined = []
    for first, *others in rows_by_photo.values():
        conflicts = set()
        for other in others:
            first.doubts |= other.doubts
            for name, cell in other.given.items():
                if fold(first.given.setdefault(name, cell)) != fold(cell):
                    conflicts.add(name)
        first.given = {name: cell for name, cell in first.given.items() if name not in conflicts}
        joined.append(first)

    # A further photo that several products share, such as a size chart, shows none of them.
    uses = Counter(photo for entry in joined for photo in entry.photos)
    for entry in joined:
        entry.photos[1:] = [photo for photo in entry.photos[1:] if uses[photo] == 1]
    return joined
