"""A user's table with blank label cells: which cells those are, and the same table with them filled."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from novelpair.datasets.fill_origins import Origin, remember_origin
from novelpair.datasets.outputs import check_suffix
from novelpair.datasets.readers.headers import Table, columns_named, read_table
from novelpair.datasets.readers.photo_cells import TableReading, photos_of_cells
from novelpair.errors import NovelpairError, suggestion
from novelpair.io.cells import Nested, tidy
from novelpair.io.files import PathLike, existing_path
from novelpair.io.grids import Grid
from novelpair.io.items import Item, RowToFill, Suggestion
from novelpair.io.table_copies import COPY_SUFFIXES, Edits, write_copy
from novelpair.io.table_reading import readings
from novelpair.labels.schema import Schema
from novelpair.progress import log

STATUSES = "given", "filled", "review", "skipped"
NOTES = "status", "suggestion", "confidence"
_MOST_UNNAMED_COLUMNS = 50


def check_fill_output(table: PathLike, out: PathLike) -> None:
    check_suffix(out, COPY_SUFFIXES)
    out = Path(out).expanduser()
    if out.is_dir():
        raise NovelpairError(f"{out} is a folder. Give the name of a file to write.")
    if out.exists() and os.path.samefile(existing_path(table), out):
        raise NovelpairError(f"{out} is the table to fill, and would be lost. Give --out another name.")


class FillTable:
    """Its `rows` are all those that hold something, in order. `further_photos` repeats a row for each other photo."""

    def __init__(
        self,
        source: PathLike,
        schema: Schema,
        fields: Sequence[str],
        path_column: str | None = None,
        reading: TableReading | None = None,
        group: str | None = None,
    ) -> None:
        self._path = existing_path(source)
        if self._path.is_dir():
            raise NovelpairError(f"{self._path} is a folder. Give a table to fill, or tag the folder with predict.")
        self._fields = fields
        self._separator = schema.separator
        reading = reading or TableReading()
        roles = {name: column_role(schema, name) for name in fields}
        remembered = {"path": schema.path} | {role: name for name, role in roles.items()}
        grids = list(readings(self._path, reading.options))
        self._table = read_table(self._path, ["path"], list(roles.values()), {"path": path_column}, remembered, grids)
        self._original = grids[self._table.reading]
        for note in self._table.notes:
            log.warning("%s: %s", self._path, note)
        self._table = _with_unnamed_columns(self._table, self._original)
        self._header = list(self._table.header)
        self._group = self._group_column(group) if group else None

        found = self._table.roles
        root = existing_path(reading.images_root).absolute() if reading.images_root else None
        self._origin = Origin(table=self._path.absolute(), images_root=root, path_column=self._header[found["path"]])
        self._columns = {name: found[role] if role in found else self._add(name) for name, role in roles.items()}
        self._notes = {name: self._note_columns(self._header[column]) for name, column in self._columns.items()}
        self._cells = {number: cells + [""] * (len(self._header) - len(cells)) for number, cells in self._table.rows}
        self._overlong = set(self._table.overlong)
        self._photos = self._find_photos(reading)
        self.rows = [self._row(number) for number in sorted({*self._cells, *self._overlong})]
        self.further_photos = []
        for row in self.rows:
            for photo in self._photos.get(row.number, [])[1:]:
                self.further_photos.append(RowToFill(row.number, photo, {}, [], row.group))

    def write(self, out: PathLike, suggestions: Mapping[int, Mapping[str, Suggestion]]) -> dict[str, dict[str, int]]:
        """`suggestions` are by row number and field. Returns how many cells of each field have each status."""
        counts = {name: dict.fromkeys(STATUSES, 0) for name in self._fields}
        width = len(self._table.header)
        changes: dict[int, dict[int, Any]] = {}
        for row in self.rows:
            cells = changes[row.number] = {}
            for name in self._fields:
                if row.number not in self._overlong and self._was_filled(row.number, name):
                    counts[name]["filled"] += 1
                    continue
                outcome = suggestions[row.number][name] if name in row.blanks else Suggestion("given")
                counts[name][outcome.status] += 1
                notes = outcome.status, outcome.value, outcome.confidence
                cells.update(zip(self._notes[name], notes, strict=True))
                if outcome.status == "filled":
                    cells[self._columns[name]] = outcome.value
            if row.number in self._overlong:  # Its cells may have slid under any header, so none is written over.
                changes[row.number] = {index: value for index, value in cells.items() if index >= width}
        edits = Edits(self._table.header_row, width, self._header[width:], changes)
        write_copy(Path(out).expanduser(), self._original, edits)
        remember_origin(out, self._origin)
        return counts

    def _add(self, name: str) -> int:
        self._header.append(name)
        return len(self._header) - 1

    def _group_column(self, name: str) -> int:
        matches = columns_named(self._header, name)
        if not matches:
            raise NovelpairError(f'{self._path} has no column "{name}". {suggestion(name, self._header)}')
        if len(matches) > 1:
            raise NovelpairError(f'{self._path} has {len(matches)} columns called "{name}". Rename all but one.')
        return matches[0]

    def _note_columns(self, header: str) -> list[int]:
        """The status, suggestion and confidence. Those of an earlier fill are used again."""
        names = [f"{header}_{note}" for note in NOTES]
        own = self._table.header
        earlier = [own.index(name) for name in names if name in own]
        for number, cells in self._table.rows:
            is_ours = names[0] in own and cells[own.index(names[0])].lower() in ("", *STATUSES)
            taken = [own[index] for index in earlier if cells[index]]
            if taken and not is_ours:
                raise NovelpairError(
                    f'{self._path}, row {number}: fill would write over the value in "{taken[0]}". Rename that column.'
                )
        return [own.index(name) if name in own else self._add(name) for name in names]

    def _was_filled(self, number: int, name: str) -> bool:
        """Whether the cell still holds an earlier fill's guess. That keeps its status, and is no evidence."""
        cells = self._cells[number]
        status, guess, _ = (cells[index] for index in self._notes[name])
        return status == "filled" and guess != "" and cells[self._columns[name]] == guess

    def _row(self, number: int) -> RowToFill:
        if number in self._overlong:
            fault = "more cells than the header (quote cells with a delimiter)"
            return RowToFill(number, Item("", fault=fault), {}, list(self._fields))
        cells = self._cells[number]
        given = {}
        blanks = []
        for name, column in self._columns.items():
            is_occupied = column < len(self._table.header) and (number, column) in self._original.occupied
            if not cells[column] and not is_occupied:
                blanks.append(name)
            elif cells[column] and not self._was_filled(number, name):
                given[name] = self._label(cells[column])
        group = "" if self._group is None else cells[self._group]
        return RowToFill(number, self._photos[number][0], given, blanks, group)

    def _label(self, cell: str) -> str:
        """A list's items are joined, as they would be in a text file."""
        if isinstance(cell, Nested) and cell.items:
            return self._separator.join(cell.items)
        return str(cell)

    def _find_photos(self, reading: TableReading) -> dict[int, list[Item]]:
        """At least one for each row, and those that were found come first."""
        numbers = [number for number in self._cells if number not in self._overlong]
        cells = [self._cells[number][self._table.roles["path"]] for number in numbers]
        photos = {}
        for number, own in zip(numbers, photos_of_cells(self._path, cells, reading), strict=True):
            photos[number] = sorted(own, key=lambda photo: bool(photo.fault)) or [Item("", fault="the path is empty")]
        return photos


def _with_unnamed_columns(table: Table, original: Grid) -> Table:
    """A note under an empty header, to the right of the others, has shifted no cell. So its row can be filled."""
    room = len(table.header) + _MOST_UNNAMED_COLUMNS
    if original.delimiter is not None:
        room = min(room, len(original.rows[table.header_row]))
    statuses = [index for index, name in enumerate(table.header) if name.endswith("_status")]
    rows = dict(table.rows)
    overlong = []
    for number in table.overlong:
        cells = [tidy(original.text(cell)) for cell in original.rows[number]]
        if len(cells) > room or any(cells[index] == "skipped" for index in statuses):
            overlong.append(number)
            continue
        while not cells[-1]:
            cells.pop()
        rows[number] = cells
    width = max(map(len, [table.header, *rows.values()]))
    header = table.header + [""] * (width - len(table.header))
    padded = [(number, cells + [""] * (width - len(cells))) for number, cells in sorted(rows.items())]
    return replace(table, header=header, rows=padded, overlong=overlong)


def column_role(schema: Schema, name: str) -> str:
    """The pair is also found under the usual headers, unless other fields could be mistaken for it."""
    if not schema.others and name == schema.object:
        return "object"
    if not schema.others and name == schema.attribute:
        return "attribute"
    return f'column "{name}"'
