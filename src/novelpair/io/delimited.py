"""CSV, TSV and their kin. Some programs quote their cells, and in the files of others a quotation mark is only text."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from novelpair.errors import NovelpairError
from novelpair.io.grids import Grid, Values

_LONGEST_CELL = 2**31 - 1
_FILE_NAME = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])(\?\S*)?\s*$", re.IGNORECASE)


def delimited_grids(path: Path, text: str) -> list[Grid]:
    """One for each delimiter that the text could have."""
    csv.field_size_limit(_LONGEST_CELL)
    declared = re.match(r'"?sep=([^"\r\n])', text, re.IGNORECASE)
    delimiters = declared[1] if declared else ",;\t|"
    # Where rows end in a line feed, a lone carriage return is part of a cell.
    first_end = re.search(r"\r\n?|\n", text)
    lines = list(io.StringIO(text, newline="" if first_end and first_end[0] == "\r" else "\n"))
    return [Delimited(path, lines, delimiter) for delimiter in delimiters]


class Delimited(Grid):
    """Quotation marks quote, except where that fails or would join what are plainly separate rows or cells."""

    delimiter: str

    def __init__(self, path: Path, lines: list[str], delimiter: str) -> None:
        super().__init__(self._records)
        self._path = path
        self._lines = lines
        self.delimiter = delimiter
        self._line_spans: dict[int, tuple[int, int]] = {}
        mark = re.escape(delimiter)
        self._cell = re.compile(rf' *"((?:[^"]++|"")*+)" *(?={mark}|\Z)|[^{mark}]*')

    def text(self, value: Any) -> str:
        return super().text(value).replace("\0", "")

    def source_of(self, number: int) -> tuple[int, list[str]]:
        """Where a row starts in the text, and its cells as they are written there, quotation marks and all."""
        start, stop = self._line_spans[number]
        record = "".join(self._lines[start:stop]).rstrip("\r\n")
        plain = record.split(self.delimiter)
        cells = plain if len(plain) == len(self.rows[number]) else [found[0] for found in self._matches(record)]
        return self._line_starts[start], cells

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate(map(len, self._lines), initial=0))

    def _matches(self, record: str) -> Iterator[re.Match[str]]:
        position = 0
        while position <= len(record):
            found = self._cell.match(record, position)
            assert found is not None  # The pattern also matches an empty cell.
            yield found
            position = found.end() + 1

    def _records(self) -> Values:
        start = 0
        number = 0
        while start < len(self._lines):
            number += 1
            cells, line_count = self._record(start, number)
            self._line_spans[number] = start, start + line_count
            yield number, cells
            start += line_count

    def _record(self, start: int, number: int) -> tuple[list[str], int]:
        """The cells of the row that starts at this line, and how many lines it takes."""
        line = self._lines[start].rstrip("\r\n")
        if '"' not in line:
            return line.split(self.delimiter) if line else [], 1

        following = (self._lines[index] for index in range(start, len(self._lines)))
        reader = csv.reader(following, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            return self._misquoted(line, number), 1
        lines = self._lines[start : start + reader.line_num]
        if len(lines) > 1 and self._are_rows(lines):
            return self._split(line), 1
        has_lost_cells = len(lines) == 1 and len(cells) < self.width and self._is_full(line)
        if has_lost_cells and '""' not in line and self._quotes_nothing:
            return line.split(self.delimiter), 1
        return self._with_spaces(lines, cells), len(lines)

    def _misquoted(self, line: str, number: int) -> list[str]:
        cells = self._split(line)
        if len(cells) < self.width and self.delimiter in ",;":  # Perhaps the start of a cell of several lines.
            raise NovelpairError(
                f"{self._path}, row {number}: a quotation mark is unclosed or misplaced. "
                'Put the whole cell in quotes and double the ones inside it ("").'
            )
        return cells

    def _split(self, line: str) -> list[str]:
        """One line as a row. A cell is quoted only if its quotation marks enclose all of it."""
        line = line.rstrip("\r\n")
        if self.delimiter not in ",;" and self._is_full(line):
            return line.split(self.delimiter)
        return [found[0] if found[1] is None else found[1].replace('""', '"') for found in self._matches(line)]

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether lines that two quotation marks join are rows of their own, rather than one cell's text."""
        first = self._split(lines[0])
        if not self.width or len(first) <= self.width / 2:
            return False
        others = [line for line in lines[1:] if line.strip()]
        photo_columns = [index for index, cell in enumerate(first) if _FILE_NAME.search(cell)]
        full = 0
        for line in others:
            cells = self._split(line)
            photos = [cells[index] for index in photo_columns if index < len(cells)]
            if len(cells) > self.width / 2 and any(_FILE_NAME.search(photo) for photo in photos):
                return True
            if self._is_full(line) and not any(photos) and sum(1 for cell in cells if cell.strip(' "')) > 1:
                full += 1
        return len(first) >= self.width and full >= len(others) / 2

    def _is_full(self, line: str) -> bool:
        """Whether the line has a cell for each column. A comma before a space is prose, unless the header has it."""
        line = line.rstrip("\r\n")
        header = self.rows.get(self.header_row, [])
        count = line.count(self.delimiter)
        is_spaced = any(name.startswith(" ") for name in header[1:])
        if self.delimiter in ",;" and not is_spaced:
            count -= line.count(self.delimiter + " ")
        if count == self.width and line.endswith(self.delimiter):
            return True
        return count + 1 in (self.width, len(header))

    @cached_property
    def _quotes_nothing(self) -> bool:
        """Whether nearly every line is a full row when its quotation marks are taken as text."""
        lines = [line for line in self._lines[self.header_row :] if line.strip()]
        return len(lines) >= 3 and sum(map(self._is_full, lines)) >= 0.9 * len(lines)

    def _with_spaces(self, lines: list[str], cells: list[str]) -> list[str]:
        """The spaces after a delimiter come back, unless they hide a cell's quotes."""
        exact = next(csv.reader(lines, delimiter=self.delimiter))
        if len(exact) != len(cells):
            return cells
        return [own if own.strip() == cell.strip() else cell for own, cell in zip(exact, cells, strict=True)]
