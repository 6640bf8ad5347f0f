"""CSV, TSV and their kin. Some programs quote their cells, and in the files of others a quotation mark is only text."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from novelpair.errors import NovelpairError
from novelpair.tables.grids import Grid, Values

_QUOTED = r'"(?:[^"]++|"")*+"'
_FILE_NAME = re.compile(r"\.(jpe?g|png|webp|gif|bmp|tiff?|avif|hei[cf])(\?\S*)?\s*$", re.IGNORECASE)


def delimited_grids(path: Path, text: str) -> list[Grid]:
    """One for each delimiter that the text could have, the likeliest first."""
    declared = re.match(r'"?sep=([^"\r\n])', text, re.IGNORECASE)
    first_row = re.match(rf"(?:{_QUOTED}|[^\r\n])*+(\r\n?|\n)?", text)
    assert first_row is not None  # The pattern also matches no text.
    # Where rows end in a line feed, a lone carriage return is part of a cell.
    line_ends = "\r\n" if first_row[1] == "\r" else "\n"
    grids = [Delimited(path, text, delimiter, line_ends) for delimiter in (declared[1] if declared else ",;\t|")]
    grids.sort(key=lambda grid: (not grid.is_valid, grid.delimiter not in first_row[0]))
    return [*grids]


class Delimited(Grid):
    """Valid CSV is read as its quotation marks say.

    They can be mere text only in a file that is not valid, or in one with tabs or bars, for which no standard says
    that they quote.
    """

    delimiter: str

    def __init__(self, path: Path, text: str, delimiter: str, line_ends: str) -> None:
        super().__init__(self._records)
        self._path = path
        self._text = text
        self.delimiter = delimiter
        self.is_csv = delimiter in ",;"
        self._spans: dict[int, tuple[int, int]] = {}

        mark = re.escape(delimiter)
        end = r"\r*+(?:\n|\Z)" if line_ends == "\n" else r"(?:\r\n?|\n|\Z)"
        strict_cell = rf'(?:{_QUOTED}|[^"{mark}{line_ends}]*+)'
        loose_cell = rf'(?: *{_QUOTED} *|(?! *")[^{mark}{line_ends}]*+)'
        self._valid_text = re.compile(rf"(?:{strict_cell}(?:{mark}|{end}))*+")
        self._record = re.compile(rf"{loose_cell}(?:{mark}{loose_cell})*+{end}")
        self._line = re.compile(rf"[^{line_ends}]*+{end}")
        self._cell = re.compile(rf" *({_QUOTED}) *(?={mark}|\Z)|[^{mark}]*")

    @cached_property
    def is_valid(self) -> bool:
        """Whether every quotation mark encloses a cell, or is doubled inside one."""
        return '"' not in self._text or self._valid_text.fullmatch(self._text) is not None

    @cached_property
    def _surely_quotes(self) -> bool:
        return self.is_valid and (self.is_csv or '""' in self._text)

    def text(self, value: Any) -> str:
        return super().text(value).replace("\0", "")

    def source_of(self, number: int) -> tuple[int, list[str]]:
        """Where a row starts in the text, and its cells as they are written there, quotation marks and all."""
        start, stop = self._spans[number]
        record = self._text[start:stop].rstrip("\r\n")
        plain = record.split(self.delimiter)
        cells = plain if len(plain) == len(self.rows[number]) else [found[0] for found in self._matches(record)]
        return start, cells

    def _records(self) -> Values:
        start = 0
        number = 0
        while start < len(self._text):
            number += 1
            cells, length = self._row(start, number)
            self._spans[number] = start, start + length
            yield number, cells
            start += length

    def _row(self, start: int, number: int) -> tuple[list[str], int]:
        """The cells of the row that starts here, and how many characters it takes."""
        line = next(self._line.finditer(self._text, start))[0]
        if '"' not in line:
            return self._as_typed(line) if line.rstrip("\r\n") else [], len(line)

        record = self._record.match(self._text, start)
        if record is None:
            return self._misquoted(line, number), len(line)
        cells = self._unquoted(record[0])
        if self._joins_rows(record[0]):
            if not self._surely_quotes:
                return self._one_line(line), len(line)
            note = f"Row {number}: a cell in quotation marks has lines that look like rows. It was read as one cell."
            if note not in self.notes:
                self.notes.append(note)
        joins_cells = len(cells) < self.width and record[0] == line and '""' not in line
        if joins_cells and not self.is_csv and not self._surely_quotes:
            return self._one_line(line), len(line)
        return cells, len(record[0])

    def _as_typed(self, line: str) -> list[str]:
        return line.rstrip("\r\n").split(self.delimiter)

    def _unquoted(self, record: str) -> list[str]:
        """A cell is quoted only if its quotation marks enclose all of it."""
        matches = self._matches(record.rstrip("\r\n"))
        return [found[1][1:-1].replace('""', '"') if found[1] else found[0] for found in matches]

    def _matches(self, record: str) -> Iterator[re.Match[str]]:
        position = 0
        while position <= len(record):
            found = self._cell.match(record, position)
            assert found is not None  # The pattern also matches an empty cell.
            yield found
            position = found.end() + 1

    def _one_line(self, line: str) -> list[str]:
        return self._as_typed(line) if not self.is_csv and self._is_full(line) else self._unquoted(line)

    def _misquoted(self, line: str, number: int) -> list[str]:
        cells = self._one_line(line)
        if len(cells) < self.width and self.is_csv:  # Perhaps the start of a cell of several lines.
            raise NovelpairError(
                f"{self._path}, row {number}: a quotation mark is unclosed or misplaced. "
                'Put the whole cell in quotes and double the ones inside it ("").'
            )
        return cells

    def _joins_rows(self, record: str) -> bool:
        """Whether the lines between two quotation marks are rows, as from `"Luna dress` down to `chest 40"`."""
        lines = self._lines_of(record)
        if len(lines) < 2 or '""' in record:
            return False
        first, *others = rows = [self._as_typed(line) for line in lines]
        if not all(self.width / 2 < len(row) <= self.width + 1 for row in rows):
            return False
        if not self.is_valid and self._has_only_full_lines:
            return True
        return sum(self._is_like_a_row(row, first) for row in others) >= len(others) / 2

    def _is_like_a_row(self, cells: list[str], first: list[str]) -> bool:
        """Whether it names a photo where the first line does, or has two values that other rows have there."""
        if any(_FILE_NAME.search(own) and _FILE_NAME.search(other) for own, other in zip(cells, first, strict=False)):
            return True
        return len(self._words_by_column.intersection(enumerate(cells))) >= 2

    @cached_property
    def _words_by_column(self) -> set[tuple[int, str]]:
        unquoted = self._lines_of(re.sub(_QUOTED, "", self._text))
        places = (place for line in unquoted for place in enumerate(self._as_typed(line)))
        return {(column, cell) for column, cell in places if re.search(r"[^\W\d]{3}", cell)}

    @cached_property
    def _has_only_full_lines(self) -> bool:
        return all(map(self._is_full, self._lines_of(self._text[self._spans[self.header_row][1] :])))

    def _lines_of(self, text: str) -> list[str]:
        return [line for line in self._line.findall(text) if line.strip()]

    def _is_full(self, line: str) -> bool:
        """Whether the line has a cell for each column when its quotation marks are taken as text."""
        cells = self._as_typed(line)
        if len(cells) == self.width + 1 and not cells[-1]:
            return True
        return len(cells) in (self.width, len(self.rows.get(self.header_row, [])))
