"""Writes a user's table again, in any format, with some cells set and some columns added."""

import csv
import datetime
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelpair.io.cells import cell_text
from novelpair.io.files import replacing
from novelpair.io.grids import Grid
from novelpair.io.table_writing import inert, write_frame, write_workbook
from novelpair.io.workbook_editing import write_edited_workbook
from novelpair.progress import log

if TYPE_CHECKING:
    import polars

COPY_SUFFIXES = ".csv", ".tsv", ".xlsx", ".parquet"
_EXACT_IN_EXCEL = 10**15


@dataclass(frozen=True)
class Edits:
    """What to change in a table.

    Attributes:
        header_row: The number of the header's row.
        width: How many columns the header has.
        added: The headers of the new columns, whose indices start at `width`.
        cells: The new values, by row number and column index.
    """

    header_row: int
    width: int
    added: list[str]
    cells: dict[int, dict[int, Any]]

    def with_header(self) -> dict[int, dict[int, Any]]:
        return {self.header_row: dict(enumerate(self.added, self.width)), **self.cells}


def write_copy(out: Path, original: Grid, edits: Edits) -> None:
    suffix = out.suffix.lower()
    with replacing(out) as temporary:
        if suffix == ".xlsx" and original.sheet is not None:
            write_edited_workbook(temporary, original.content, original.sheet, edits.width, edits.with_header())
        elif suffix == ".xlsx":
            rows = ([_workbook_cell(cell) for cell in row] for _, row in _edited_rows(original, edits))
            write_workbook(temporary, next(rows), rows)
        elif suffix == ".parquet" and original.frame is not None:
            write_frame(temporary, _edited_frame(original.frame, original.rows, edits))
        elif suffix == ".parquet":
            write_frame(temporary, _new_frame(original, edits))
        else:
            _write_text(temporary, original, edits)


def _edited_rows(original: Grid, edits: Edits, as_text: bool = False) -> Iterator[tuple[int, list[Any]]]:
    """Cells beyond the header move to the right of the new columns, so an over-long row can still be told."""
    changes = edits.with_header()
    header_length = len(original.rows[edits.header_row])
    for number, cells in original.rows.items():
        if _is_delimiter_line(original, number):
            continue
        if number not in changes:
            yield number, cells
            continue
        beyond = cells[edits.width :]
        if len(cells) <= header_length and not any(map(cell_text, beyond)):
            beyond = []
        row = cells[: edits.width]
        row += [None] * (edits.width + len(edits.added) - len(row))
        for index, value in changes[number].items():
            row[index] = inert(value) if as_text else value
        yield number, row + beyond


def _is_delimiter_line(original: Grid, number: int) -> bool:
    """Excel's "sep=;" is no row of the table."""
    if original.delimiter is None or number != 1:
        return False
    return original.delimiter.join(original.rows[1]).lower().startswith("sep=")


def _write_text(path: Path, original: Grid, edits: Edits) -> None:
    delimiter = "\t" if path.suffix.lower() == ".tsv" else original.delimiter or ","
    if delimiter == "\t" and path.suffix.lower() == ".csv" and original.suffix != ".csv":
        delimiter = ","
    with open(path, "w", newline="", encoding=original.encoding, errors="backslashreplace") as file:
        if _is_delimiter_line(original, 1):
            file.write(f"sep={delimiter}{original.line_end}")
        writer = csv.writer(file, delimiter=delimiter, lineterminator=original.line_end)
        for _, row in _edited_rows(original, edits, as_text=True):
            writer.writerow(map(cell_text, row))


def _workbook_cell(value: Any) -> Any:
    """The value itself where a workbook can hold it exactly, and otherwise its text."""
    if isinstance(value, int) and abs(value) < _EXACT_IN_EXCEL:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, datetime.date) and value.year >= 1900 and getattr(value, "tzinfo", None) is None:
        return value
    return str(cell_text(value)) or None


def _edited_frame(frame: "polars.DataFrame", rows: dict[int, list[Any]], edits: Edits) -> "polars.DataFrame":
    """A key inside a record, such as style.colour, becomes a column of that name if it is changed."""
    import polars

    columns = frame.get_columns()
    for index, name in enumerate([*rows[0][: edits.width], *edits.added]):
        changes = {number - 1: row[index] for number, row in edits.cells.items() if index in row}
        if index >= edits.width:
            columns.append(_series(name, [changes.get(row) for row in range(len(frame))]))
        elif changes and index >= frame.width:
            columns.append(_series(name, [changes.get(row, rows[row + 1][index]) for row in range(len(frame))]))
        elif changes:
            columns[index] = _edited_series(columns[index], changes)
    return polars.DataFrame(columns)


def _edited_series(column: "polars.Series", changes: dict[int, Any]) -> "polars.Series":
    """The column keeps its type, unless that cannot hold the new values."""
    import polars

    values = (column.fill_nan(None) if column.dtype.is_float() else column).to_list()
    for row, value in changes.items():
        values[row] = value
    texts = [None if value is None else cell_text(value) for value in values]
    as_text = polars.Series(column.name, texts, dtype=polars.String)
    if column.dtype == polars.Boolean and set(texts) <= {"True", "False", None}:
        return as_text == "True"
    if column.dtype in (polars.Boolean, polars.Null):
        return _series(column.name, values)
    typed = as_text.cast(column.dtype, strict=False)
    is_exact = [cell_text(value) for value in typed] == [text or "" for text in texts]
    is_confidence = column.dtype.is_float() and not any(isinstance(value, str) for value in values)
    return typed if is_exact or is_confidence else _series(column.name, values)


def _new_frame(original: Grid, edits: Edits) -> "polars.DataFrame":
    import polars

    rows = []
    for number, row in _edited_rows(original, edits):
        if number >= edits.header_row:
            rows.append(row)
        elif any(row):
            log.warning("Row %d is above the header, and Parquet has no place for it.", number)
    header, *body = rows
    columns: dict[str, polars.Series] = {}
    for index in range(max(map(len, rows))):
        name = cell_text(header[index]) if index < len(header) else ""
        if not name or name in columns:  # Parquet needs a name of its own for each column.
            name = f"{name or 'column'}_{index + 1}"
            while name in header:
                name += "_"
        cells = [row[index] if index < len(row) else None for row in body]
        columns[name] = _series(name, [None if cell == "" else cell for cell in cells])
    return polars.DataFrame(list(columns.values()))


def _series(name: str, values: list[Any]) -> "polars.Series":
    """A column of mixed types becomes text."""
    import polars

    types = {type(value) for value in values if value is not None}
    if types == {int, float}:
        return polars.Series(name, values, dtype=polars.Float64, strict=False)
    if len(types) == 1 and types <= {int, float, bool, datetime.datetime, datetime.date, datetime.time}:
        return polars.Series(name, values)
    texts = [None if value is None else str(cell_text(value)) for value in values]
    return polars.Series(name, texts, dtype=polars.String)
