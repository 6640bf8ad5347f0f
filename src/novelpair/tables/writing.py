"""Writes rows as CSV, TSV, JSON Lines, Parquet or xlsx, chosen by the file's suffix."""

import csv
import datetime
import io
import json
import tempfile
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, check_suffix, encodable, replacing
from novelpair.tables.cells import inert

if TYPE_CHECKING:
    import pyarrow

Rows = Iterable[Sequence[Any]]


def write_table(path: PathLike, header: Sequence[str], rows: Rows) -> None:
    """All but Parquet are streamed, so `rows` may be long."""
    check_suffix(path, WRITABLE_SUFFIXES)
    with replacing(path) as temporary:
        _WRITERS[temporary.suffix.lower()](temporary, header, rows)


def _encodable_cells(row: Sequence[Any]) -> list[Any]:
    return [encodable(cell) if isinstance(cell, str) else cell for cell in row]


def _write_delimited(path: Path, header: Sequence[str], rows: Rows) -> None:
    with open(path, "w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow(map(inert, header))
        writer.writerows(map(inert, row) for row in rows)


def _write_json_lines(path: Path, header: Sequence[str], rows: Rows) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)


def _write_parquet(path: Path, header: Sequence[str], rows: Rows) -> None:
    import pyarrow

    from novelpair.tables.frame_editing import array_of

    cells = [_encodable_cells(row) for row in rows]
    columns = [array_of([row[index] for row in cells]) for index in range(len(header))]
    write_frame(path, pyarrow.table(columns, names=list(header)))


def write_frame(path: Path, table: "pyarrow.Table", **options: Any) -> None:
    """As Parquet. Python writes the bytes, so that a full disk raises OSError."""
    import pyarrow.parquet

    content = io.BytesIO()
    pyarrow.parquet.write_table(table, content, **options)
    path.write_bytes(content.getbuffer())


def write_workbook(path: Path, header: Sequence[str], rows: Rows) -> None:
    """A full disk raises OSError, and leaves no working files behind."""
    from xlsxwriter.exceptions import FileCreateError

    content = io.BytesIO()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            _build_workbook(content, folder, header, rows)
        except FileCreateError as error:
            cause = error.args[0]
            # XlsxWriter leaves its archive open. Released after `content`, it would print a traceback.
            traceback.clear_frames(cause.__traceback__)
            raise cause from None
    path.write_bytes(content.getbuffer())


def _build_workbook(file: io.BytesIO, folder: str, header: Sequence[str], rows: Rows) -> None:
    import xlsxwriter

    options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False, "tmpdir": folder}
    with xlsxwriter.Workbook(file, options) as workbook:
        sheet = workbook.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        day = workbook.add_format({"num_format": "yyyy-mm-dd"})
        moment = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        sheet.add_write_handler(datetime.date, lambda sheet, *cell: sheet.write_datetime(*cell[:3], day))
        sheet.add_write_handler(datetime.datetime, lambda sheet, *cell: sheet.write_datetime(*cell[:3], moment))
        sheet.write_row(0, 0, header)
        for number, row in enumerate(rows, 1):
            if sheet.write_row(number, 0, _encodable_cells(row)):
                raise NovelpairError(
                    f"Row {number + 1} does not fit a workbook, which holds 1,048,576 rows and 32,767 characters in a "
                    "cell. Write a .csv file instead."
                )


_WRITERS = {
    ".csv": _write_delimited,
    ".tsv": _write_delimited,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": write_workbook,
}
WRITABLE_SUFFIXES = tuple(_WRITERS)
