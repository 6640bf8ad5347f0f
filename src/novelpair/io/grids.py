"""What every table format is turned into: numbered rows of cells."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from novelpair.io.cells import cell_text

if TYPE_CHECKING:
    import polars

Values = Iterator[tuple[int, list[Any]]]
"""(row number as an editor shows it, values)."""


class Grid:
    """One way to read a file: one sheet, one delimiter, or one list of records. It can be read once.

    Iterating gives each row's number and its cells as text.

    Attributes:
        rows: The rows read so far, by number. Their values keep their spaces and types, for writing back.
        header_row: The number of the header's row, once `found_header` has been told it.
        width: How many columns the header names, likewise.
        notes: Warnings that apply if this way is taken.
        hint: What else the user could try if no way has the header.
        delimiter: Of a text file.
        suffix: Likewise.
        encoding: In which to write a text file back.
        line_end: Likewise.
        sheet: The name of the sheet, in an xlsx workbook.
        content: The whole of an xlsx workbook.
        occupied: (row number, column index) of cells that may read as empty but must not be written to: formulas
            and merged cells.
        frame: The content of a Parquet file.
    """

    def __init__(self, values: Values) -> None:
        self._values = values
        self.rows: dict[int, list[Any]] = {}
        self.header_row = 0
        self.width = 0
        self.notes: list[str] = []
        self.hint = ""
        self.delimiter: str | None = None
        self.suffix = ""
        self.encoding = "utf-8"
        self.line_end = "\r\n"
        self.sheet: str | None = None
        self.content = b""
        self.occupied: set[tuple[int, int]] = set()
        self.frame: polars.DataFrame | None = None

    def __iter__(self) -> "Grid":
        return self

    def __next__(self) -> tuple[int, list[str]]:
        number, values = next(self._values)
        self.rows[number] = values
        return number, [self.text(value) for value in values]

    def text(self, value: Any) -> str:
        return cell_text(value)

    def found_header(self, number: int, width: int) -> None:
        """The header helps in reading the rows below it."""
        self.header_row = number
        self.width = width
