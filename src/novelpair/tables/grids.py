"""What every table format is turned into: numbered rows of cells."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from novelpair.tables.cells import cell_text

Values = Iterator[tuple[int, list[Any]]]
"""(row number as an editor shows it, values)."""


class Grid:
    """One way to read a file: one sheet, one delimiter, or one list of records.

    Iterating gives each row's number and its cells as text.

    Attributes:
        rows: The rows read so far, by number. Their values keep their spaces and types, for writing back.
        header_row: The number of the header's row, once `found_header` has been told it.
        width: How many columns the header names, likewise.
        notes: Warnings that apply if this way is taken.
        hint: What else the user could try if no way has the header.
        other_sheets: Whether its workbook has more sheets with cells.
        delimiter: Of a text file.
        encoding: Likewise.
        content: The whole file.
        occupied: (row number, column index) of cells that may read as empty but must not be written to: formulas,
            pictures and merged cells.
        frame: The DataFrame, or the Arrow table of a Parquet file.
    """

    def __init__(self, values: Callable[[], Values]) -> None:
        self._values = values
        self.rows: dict[int, list[Any]] = {}
        self.header_row = 0
        self.width = 0
        self.notes: list[str] = []
        self.hint = ""
        self.other_sheets = False
        self.delimiter: str | None = None
        self.encoding = "utf_8"
        self.content = b""
        self.occupied: set[tuple[int, int]] = set()
        self.frame: Any = None

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        for number, values in self._values():
            self.rows[number] = values
            yield number, [self.text(value) for value in values]

    def text(self, value: Any) -> str:
        return cell_text(value)

    def found_header(self, number: int, width: int) -> None:
        """The header helps in reading the rows below it."""
        self.header_row = number
        self.width = width


def grid_of(rows: Iterable[tuple[int, list[Any]]]) -> Grid:
    listed = list(rows)
    return Grid(lambda: iter(listed))
