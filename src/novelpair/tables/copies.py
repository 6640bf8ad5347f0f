"""Writes a user's table with some cells set and some columns added: by editing it, or else in another format."""

import codecs
import csv
import datetime
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelpair.io.files import check_suffix, replacing
from novelpair.progress import log
from novelpair.tables.cells import cell_text
from novelpair.tables.delimited import Delimited
from novelpair.tables.edits import Edits, as_text_cell
from novelpair.tables.grids import Grid
from novelpair.tables.text_editing import edited_text
from novelpair.tables.writing import write_frame, write_workbook

if TYPE_CHECKING:
    import pyarrow

_TEXT_SUFFIXES = ".csv", ".tsv", ".txt"
COPY_SUFFIXES = *_TEXT_SUFFIXES, ".xlsx", ".xlsm", ".parquet"
_EXACT_IN_EXCEL = 10**15


def write_copy(out: Path, source: Path, original: Grid, edits: Edits) -> None:
    suffix = out.suffix.lower()
    is_workbook = hasattr(original, "part")
    has_macros = is_workbook and source.suffix.lower() == ".xlsm"
    # A workbook with macros is written as .xlsm, and no other table is.
    check_suffix(out, [*_TEXT_SUFFIXES, ".xlsm" if has_macros else ".xlsx", ".parquet"])
    usual_suffix = ".tsv" if original.delimiter == "\t" else ".csv"
    fits_text = suffix in _TEXT_SUFFIXES and suffix in (source.suffix.lower(), ".txt", usual_suffix)
    with replacing(out.resolve() if out.is_symlink() else out) as temporary:
        if is_workbook and suffix in (".xlsx", ".xlsm"):
            from novelpair.tables.workbooks.editing import write_edited_workbook

            write_edited_workbook(temporary, original, edits)
        elif isinstance(original, Delimited) and fits_text:
            temporary.write_bytes(edited_text(source, original, edits))
        elif suffix == ".parquet" and hasattr(original.frame, "to_pylist"):
            from novelpair.tables.frame_editing import edited_frame
            from novelpair.tables.parquet_files import storage_options

            options = storage_options(original.content) if original.content else {}
            write_frame(temporary, edited_frame(original, edits), **options)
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


def _new_frame(original: Grid, edits: Edits) -> "pyarrow.Table":
    import pyarrow

    from novelpair.tables.frame_editing import array_of

    rows = []
    for number, row in _edited_rows(original, edits):
        if number >= original.header_row:
            rows.append(row)
        elif any(row):
            log.warning("Row %d is above the header, and Parquet has no place for it.", number)
    header, *body = rows
    columns: dict[str, pyarrow.Array] = {}
    for index in range(max(map(len, rows))):
        name = cell_text(header[index]) if index < len(header) else ""
        if not name or name in columns:  # Parquet needs a name of its own for each column.
            name = f"{name or 'column'}_{index + 1}"
            while name in header:
                name += "_"
        cells = [row[index] if index < len(row) else None for row in body]
        columns[name] = array_of([None if cell == "" else cell for cell in cells])
    return pyarrow.table(columns)
