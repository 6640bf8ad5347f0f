"""Table files as their owners saved them, for writing back. Cells keep their spaces and their types."""

import codecs
import csv
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelpair.errors import NovelpairError, first_line
from novelpair.io.table_reading import Grid, cell_text, decode_text, delimited, delimiters, is_delimited, readings

if TYPE_CHECKING:
    import polars
    from openpyxl import Workbook


@dataclass
class Original:
    """One way to read a file: one sheet, or one delimiter.

    Attributes:
        content: The whole file.
        unread: The rows that `grid` has yet to reach.
        rows: The cells of the rows that it has reached, by row number.
        suffix: Of a text file.
        delimiter: Likewise.
        encoding: In which to write a text file back.
        line_end: Likewise.
        sheet: The name of the sheet, in an xlsx workbook.
        occupied: (row number, column index) of cells that are not empty though they may read so: formulas, error
            values and merged cells.
        frame: The content of a Parquet file.
    """

    content: bytes
    unread: Iterator[tuple[int, list[Any]]]
    rows: dict[int, list[Any]] = field(default_factory=dict)
    suffix: str = ""
    delimiter: str | None = None
    encoding: str = "utf-8"
    line_end: str = "\r\n"
    sheet: str | None = None
    occupied: set[tuple[int, int]] = field(default_factory=set)
    frame: "polars.DataFrame | None" = None

    def grid(self) -> Grid:
        for number, cells in self.unread:
            self.rows[number] = cells
            yield number, [cell_text(cell) for cell in cells]


def originals(path: Path) -> list[Original]:
    """Each way to read the file. The header decides among them."""
    content = path.read_bytes()
    if _is_xlsx(content):
        return _sheets(path, content)
    if is_delimited(path, content):
        return _texts(path, content)
    if content.startswith(b"PAR1"):
        return [_parquet(path, content)]
    return [Original(content, grid) for grid in readings(path)]


def open_workbook(content: bytes, *, values_only: bool) -> "Workbook":
    """With `values_only`, a formula's cell holds its last result."""
    import openpyxl

    return openpyxl.load_workbook(io.BytesIO(content), data_only=values_only, rich_text=not values_only)


def _is_xlsx(content: bytes) -> bool:
    if not content.startswith(b"PK") or not zipfile.is_zipfile(io.BytesIO(content)):
        return False
    return "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(content)).namelist()


def _sheets(path: Path, content: bytes) -> list[Original]:
    try:
        values = open_workbook(content, values_only=True)
        formulas = open_workbook(content, values_only=False)
    except Exception as error:  # openpyxl has no error class of its own for a damaged file.
        raise NovelpairError(f"{path} is not a readable workbook ({first_line(error)}).") from None
    found = []
    for sheet in sorted(values.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
        rows: dict[int, list[Any]] = {}
        occupied = set()
        for (number, column), cell in stored_cells(formulas[sheet.title]):
            value = sheet.cell(number, column).value
            if cell.data_type in ("f", "e") or type(cell).__name__ == "MergedCell":
                occupied.add((number, column - 1))
            if value is not None:
                cells = rows.setdefault(number, [])
                cells += [None] * (column - 1 - len(cells))
                cells.append(value)
        numbered = [(number, rows.get(number, [])) for number in range(1, max(rows, default=0) + 1)]
        found.append(Original(content, iter(numbered), sheet=sheet.title, occupied=occupied))
    return found


def stored_cells(sheet: Any) -> list[tuple[tuple[int, int], Any]]:
    """By row and column, counted from 1. `iter_rows` would make every empty cell up to the farthest one."""
    return sorted(sheet._cells.items())


def _texts(path: Path, content: bytes) -> list[Original]:
    text = decode_text(path, content)
    is_plain_utf8 = not content.startswith(codecs.BOM_UTF8) and content.startswith(text.encode())
    encoding = "utf-8" if is_plain_utf8 else "utf-8-sig"  # Excel needs the mark to read it as it read the original.
    line_end = "\r\n" if "\r\n" in text else "\n"
    found = []
    for delimiter in delimiters(text):
        rows = _with_spaces(path, text, delimiter)
        suffix = path.suffix.lower()
        found.append(Original(content, rows, suffix=suffix, delimiter=delimiter, encoding=encoding, line_end=line_end))
    return found


def _with_spaces(path: Path, text: str, delimiter: str) -> Grid:
    """The usual reading drops the spaces after a delimiter. They come back, unless they hide a cell's quotes."""
    record: list[str] = []

    def recorded_lines() -> Iterator[str]:
        for line in io.StringIO(text, newline=""):
            record.append(line)
            yield line

    for number, cells in delimited(path, recorded_lines(), delimiter):
        exact = next(csv.reader(record, delimiter=delimiter))
        record.clear()
        if len(exact) == len(cells):
            cells = [own if own.strip() == cell.strip() else cell for own, cell in zip(exact, cells, strict=True)]
        yield number, cells


def _parquet(path: Path, content: bytes) -> Original:
    import polars

    try:
        frame = polars.read_parquet(io.BytesIO(content))
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
        raise NovelpairError(f"{path} is not a readable Parquet file ({error}).") from None
    rows = [frame.columns, *map(list, frame.fill_nan(None).iter_rows())]
    return Original(content, enumerate(rows), frame=frame)
