"""Writes a user's table with some cells set and some columns added: by editing it, or else in another format."""

import codecs
import csv
import datetime
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelpair.errors import NovelpairError
from novelpair.io.cells import cell_text
from novelpair.io.delimited import Delimited
from novelpair.io.edits import Edits, as_text_cell
from novelpair.io.files import replacing
from novelpair.io.grids import Grid
from novelpair.io.table_writing import write_frame, write_workbook
from novelpair.io.text_editing import edited_text
from novelpair.progress import log

if TYPE_CHECKING:
    import polars

COPY_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet"
_EXACT_IN_EXCEL = 10**15


def write_copy(out: Path, source: Path, original: Grid, edits: Edits) -> None:
    suffix = out.suffix.lower()
    is_workbook = hasattr(original, "part")
    has_macros = is_workbook and source.suffix.lower() == ".xlsm"
    if suffix in (".xlsx", ".xlsm") and has_macros != (suffix == ".xlsm"):
        raise NovelpairError(
            f"An .xlsm workbook is written as .xlsm, and no other table is. Give {out} another suffix."
        )
    fits_text = suffix in (source.suffix.lower(), ".txt", ".tsv" if original.delimiter == "\t" else ".csv")
    with replacing(out) as temporary:
        if is_workbook and suffix in (".xlsx", ".xlsm"):
            from novelpair.io.workbook_editing import write_edited_workbook

            write_edited_workbook(temporary, original, edits)
        elif isinstance(original, Delimited) and fits_text:
            temporary.write_bytes(edited_text(source, original, edits))
        elif suffix == ".parquet" and hasattr(original.frame, "to_dicts"):
            write_frame(temporary, edited_frame(original, edits), _parquet_metadata(original.content))
        else:
            _convert(temporary, original, edits)
            if original.delimiter is None and original.frame is None:
                log.warning("%s has the cells' values only: no formulas, formatting, pictures or other sheets.", out)


def _convert(path: Path, original: Grid, edits: Edits) -> None:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        write_frame(path, _new_frame(original, edits))
    elif suffix == ".xlsx":
        typed = ([_workbook_cell(cell) for cell in row] for _, row in _edited_rows(original, edits))
        write_workbook(path, next(typed), typed)
    else:
        # Excel needs the mark to read the copy as it read the original.
        is_plain = original.encoding == "utf_8" and not original.content.startswith(codecs.BOM_UTF8)
        with open(
            path, "w", newline="", encoding="utf-8" if is_plain else "utf-8-sig", errors="backslashreplace"
        ) as file:
            writer = csv.writer(file, delimiter="," if suffix == ".csv" else "\t")
            writer.writerows(map(original.text, row) for _, row in _edited_rows(original, edits, as_text=True))


def _parquet_metadata(content: bytes) -> dict[str, str]:
    import polars

    found = polars.read_parquet_metadata(io.BytesIO(content)) if content else {}
    return {key: value for key, value in found.items() if key != "ARROW:schema"}  # That one describes the old columns.


def _edited_rows(original: Grid, edits: Edits, as_text: bool = False) -> Iterator[tuple[int, list[Any]]]:
    """Cells beyond the header move to the right of the new columns, so an over-long row can still be told."""
    header_length = len(original.rows[original.header_row])
    for number, cells in original.rows.items():
        if _is_delimiter_line(original, number):
            continue
        if number not in edits.cells:
            yield number, cells
            continue
        beyond = cells[edits.width :]
        if len(cells) <= header_length and not any(map(cell_text, beyond)):
            beyond = []
        row = cells[: edits.width]
        row += [None] * (edits.width + edits.added - len(row))
        for index, value in edits.cells[number].items():
            row[index] = as_text_cell(value) if as_text else value
        yield number, row + beyond


def _is_delimiter_line(original: Grid, number: int) -> bool:
    """Excel's "sep=;" is no row of the table."""
    if original.delimiter is None or number != 1:
        return False
    return original.delimiter.join(original.rows[1]).lower().startswith("sep=")


def _workbook_cell(value: Any) -> Any:
    """The value itself where a workbook can hold it exactly, and otherwise its text."""
    if isinstance(value, int) and abs(value) < _EXACT_IN_EXCEL:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, datetime.date) and value.year >= 1900 and getattr(value, "tzinfo", None) is None:
        return value
    return str(cell_text(value)) or None


def edited_frame(original: Grid, edits: Edits) -> Any:
    """Of the same library. A key inside a record, such as style.colour, becomes a column if it is changed."""
    frame = original.frame
    is_pandas = hasattr(frame, "iloc")
    own_columns = list(frame.columns)
    header = dict(enumerate(original.rows[0][: edits.width])) | edits.cells.get(0, {})
    columns = {}
    for index, name in header.items():
        changes = {number - 1: row[index] for number, row in edits.cells.items() if number and index in row}
        if changes and index < len(own_columns):
            name = own_columns[index]
            columns[name] = (_edited_pandas_series if is_pandas else _edited_series)(frame[name], changes)
        elif changes or index >= edits.width:
            kept = [original.rows[row + 1][index] if index < edits.width else None for row in range(len(frame))]
            values = [changes.get(row, value) for row, value in enumerate(kept)]
            columns[name] = values if is_pandas else _series(name, values)
    if not is_pandas:
        return frame.with_columns(list(columns.values()))
    frame = frame.copy()
    for name, column in columns.items():
        frame[name] = getattr(column, "array", column)
    return frame


def _edited_pandas_series(column: Any, changes: dict[int, Any]) -> Any:
    """The column keeps its type, unless that cannot hold the new values."""
    column = column.copy()
    if column.dtype == "category":
        new = [
            value
            for value in dict.fromkeys(changes.values())
            if value is not None and value not in column.cat.categories
        ]
        column = column.cat.add_categories(new)
    elif column.dtype.kind in "biuf" and any(isinstance(value, str) for value in changes.values()):
        column = column.astype(object)
    column.iloc[list(changes)] = list(changes.values())
    return column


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
        if number >= original.header_row:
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
