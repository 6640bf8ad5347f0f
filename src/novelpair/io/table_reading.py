"""Table files as rows of text. No cell is ever interpreted as a number or as missing."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from novelpair.errors import NovelpairError, first_line
from novelpair.io.cells import cell_text

SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson"})

Grid = Iterator[tuple[int, list[str]]]
"""(row number as an editor shows it, cells)."""

_WORKBOOK_STARTS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class TableOptions:
    """What the user said about a file: the encoding of its text, or which sheet of a workbook to read."""

    encoding: str | None = None
    sheet_name: str | None = None


def readings(path: Path) -> Iterator[Grid]:
    """Each way to read the file: one for each sheet, or for each delimiter. The header decides among them."""
    content = path.read_bytes()
    if not content.strip():
        raise NovelpairError(f"{path} is empty.")
    if content.startswith(_WORKBOOK_STARTS):
        yield from _sheets(path, content)
    elif content.startswith(b"PAR1"):
        yield _parquet(path, content)
    else:
        text = decode_text(path, content)
        if re.match(r"\s*\[\s*\{", text):
            raise NovelpairError(f"{path} is a JSON array. Save it as JSON Lines, with one object on each line.")
        if text.lstrip().startswith("{"):
            yield _json_lines(path, text)
        else:
            for delimiter in delimiters(text):
                yield delimited(path, io.StringIO(text, newline=""), delimiter)


def is_delimited(path: Path, content: bytes) -> bool:
    """Whether the file is text such as CSV, rather than empty, binary or JSON."""
    if not content.strip() or content.startswith((*_WORKBOOK_STARTS, b"PAR1")):
        return False
    return not re.match(r"\s*(\[\s*)?\{", decode_text(path, content))


def delimiters(text: str) -> str:
    """Those to try, in order."""
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    return declared[1] if declared else ",;\t|"


def decode_text(path: Path, content: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, else Windows-1252."""
    encodings = [encoding for mark, encoding in _MARKS if content.startswith(mark)][:1]
    start = content[:200]
    if not encodings and start.count(0) > len(start) // 4:
        encodings = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.lstrip("\ufeff").rstrip("\x1a")
    raise NovelpairError(f"{path} is not a table in a known format. Save it as CSV (UTF-8), xlsx or Parquet.")


def delimited(path: Path, lines: Iterable[str], delimiter: str) -> Grid:
    # Strict quoting: a lenient reader lets one stray quote swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise NovelpairError(
            f"{path}, row {number + 1}: a quotation mark is unclosed or misplaced ({error}). "
            'Put the whole cell in quotes and double the ones inside it ("").'
        ) from None


def _sheets(path: Path, content: bytes) -> Iterator[Grid]:
    import fastexcel

    try:
        workbook = fastexcel.read_excel(content)
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            yield enumerate(([cell_text(cell) for cell in row] for row in sheet.iter_rows()), 1)
    except fastexcel.FastExcelError as error:
        raise NovelpairError(f"{path} is not a readable workbook ({first_line(error)}).") from None


def _parquet(path: Path, content: bytes) -> Grid:
    import polars

    try:
        frame = polars.read_parquet(io.BytesIO(content))
        yield 0, frame.columns
        yield from enumerate(([cell_text(cell) for cell in row] for row in frame.fill_nan(None).iter_rows()), 1)
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
        raise NovelpairError(f"{path} is not a readable Parquet file ({error}).") from None


def _json_lines(path: Path, text: str) -> Grid:
    records = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_float=str, parse_int=str, parse_constant=lambda _: None)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise NovelpairError(f"{path}, row {number}: not a JSON object. Put one whole object on each line.")
        records.append((number, record))
    header = list(dict.fromkeys(key for _, record in records for key in record))
    yield 0, header
    for number, record in records:
        yield number, [cell_text(record.get(key)) for key in header]
