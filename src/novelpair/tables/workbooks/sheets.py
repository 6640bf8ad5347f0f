"""One sheet of an xlsx workbook as its user sees it. Only the cells that the file stores are ever held in memory."""

import datetime
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
from openpyxl.utils.datetime import from_ISO8601

from novelpair.errors import NovelpairError, first_line, some
from novelpair.tables.cells import cell_text, linked
from novelpair.tables.grids import Grid, Values
from novelpair.tables.workbooks.package import (
    Area,
    Element,
    Package,
    Place,
    SheetPart,
    SheetRows,
    cells_of,
    relation_id,
)
from novelpair.tables.workbooks.values import number_in, rich_text, unescaped

_WIDEST_GAP = 100
"""More empty columns than this end the table. What lies beyond them is stray."""

_PART = r'"[^"]*"|\$?[A-Z]{1,3}\$?\d+'
_LINK_FORMULA = re.compile(rf"=(?:HYPERLINK|(?:_xlfn\.)?IMAGE)\(\s*((?:{_PART})(?:\s*&\s*(?:{_PART}))*)\s*[,)]", re.I)


class XlsxSheet(Grid):
    """A sheet, read when its rows are first asked for.

    Attributes:
        last_column: The last that has anything in it, but for stray cells.
        special_formats: By column, how often each number format makes a date or an id of a number.
    """

    def __init__(self, path: Path, content: bytes, package: Package, sheet: SheetPart) -> None:
        super().__init__(self._rows)
        self.package = package
        self.sheet = sheet.name
        self.part = sheet.part
        self.content = content
        self.last_column = 0
        self.special_formats: dict[int, Counter[int]] = defaultdict(Counter)
        self._path = path
        self._cells: dict[int, dict[int, Any]] = {}  # By row and column, counted from 1.
        self._numbers: list[int] = []
        self._merged: list[Area] = []
        self._arrays: list[Area] = []
        self._link_formulas: dict[Place, str] = {}
        self._shared_links: dict[str, Translator] = {}

    def is_empty(self) -> bool:
        try:
            rows = SheetRows(self.package, self.part)
            return all(self._value(column, cell) is None for _, row in rows for column, cell in cells_of(row))
        except Exception:  # A damaged sheet matters only if it is read.
            return False

    def value_at(self, row: int, column: int) -> Any:
        return self._cells.get(row, {}).get(column)

    def text(self, value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return f"{Decimal(f'{value:.15g}'):f}"  # The digits that a spreadsheet keeps, without an exponent.
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        return cell_text(value)

    def found_header(self, number: int, width: int) -> None:
        """Below the header, each cell of a merged range takes its value. A merged title or header is said once."""
        super().found_header(number, width)
        for area in self._arrays:
            self.occupied.update(product(self._numbers_in(area), range(area.left - 1, min(area.right, width))))
        for area in self._merged:
            columns = range(area.left, min(area.right, width) + 1)
            rows = [row for row in self._numbers_in(area) if row > number]
            value = self.value_at(area.top, area.left) if area.top > number else None
            # A merge within one row and under one header holds one value, which may be written.
            is_one_value = area.top == area.bottom and not any(self.value_at(number, other) for other in columns[1:])
            for row, column in product(rows, columns):
                self._cells[row][column] = value
                if column > area.left or not is_one_value:
                    self.occupied.add((row, column - 1))

    def _rows(self) -> Values:
        if not self._numbers:
            try:
                self._load()
            except Exception as error:  # The archive, its XML and each kind of value fail in ways of their own.
                raise NovelpairError(f"{self._path} is not a readable workbook ({first_line(error)}).") from None
            self._drop_strays()
        previous = 0
        for number in self._numbers:
            if number - previous <= _WIDEST_GAP:
                for blank in range(previous + 1, number):
                    yield blank, []
            cells = self._cells[number]
            yield number, [cells.get(column) for column in range(1, max(cells, default=0) + 1)]
            previous = number

    def _load(self) -> None:
        rows = SheetRows(self.package, self.part)
        for number, row in rows:
            for column, cell in cells_of(row):
                for formula in cell.iterchildren("{*}f"):
                    self._note_formula(number, column, formula)
                if cell.get("vm"):  # A picture.
                    self.occupied.add((number, column - 1))
                value = self._value(column, cell)
                if value is not None:
                    self._cells.setdefault(number, {})[column] = value
        for (number, column), formula in self._link_formulas.items():
            self._link(number, column, self._formula_target(formula))
        self._numbers = sorted(self._cells)
        targets = self.package.targets(self.part, "hyperlink")
        for hyperlink in rows.root.iterfind("{*}hyperlinks/{*}hyperlink"):
            area = Area.of(hyperlink.get("ref"))
            for number in self._numbers_in(area):
                self._link(number, area.left, targets.get(relation_id(hyperlink), ""), keep_blank=True)
        self._merged = [Area.of(merge.get("ref")) for merge in rows.root.iterfind("{*}mergeCells/{*}mergeCell")]

    def _value(self, column: int, cell: Element) -> Any:
        """Of a formula, its last result."""
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return rich_text(cell) or None
        stored = next(cell.iterchildren("{*}v"), None)
        if stored is None or not stored.text:
            return None
        if kind == "s":
            return self.package.strings[int(stored.text)]
        if kind == "b":
            return stored.text in ("1", "true")
        if kind not in ("n", "d"):
            return unescaped(stored.text)
        format_id = self.package.formats.of(cell.get("s"))
        if self.package.formats.is_special(format_id):
            self.special_formats[column][format_id] += 1
        if kind == "d":
            return from_ISO8601(stored.text)
        return self.package.formats.shown(number_in(stored.text), format_id)

    def _note_formula(self, row: int, column: int, formula: Element) -> None:
        self.occupied.add((row, column - 1))
        if formula.get("t") in ("array", "dataTable") and formula.get("ref"):
            self._arrays.append(Area.of(formula.get("ref")))
        text = f"={unescaped(formula.text or '')}"
        place = f"{get_column_letter(column)}{row}"
        if _LINK_FORMULA.match(text):
            self._link_formulas[row, column] = text
            if formula.get("t") == "shared":
                self._shared_links[formula.get("si")] = Translator(text, place)
        elif formula.get("si") in self._shared_links:
            self._link_formulas[row, column] = self._shared_links[formula.get("si")].translate_formula(place)

    def _formula_target(self, formula: str) -> str:
        """The target may join text and cells, as in HYPERLINK("photos/" & A2 & ".jpg")."""
        found = _LINK_FORMULA.match(formula)
        target = ""
        for part in re.findall(_PART, found[1] if found else "", re.IGNORECASE):
            if part.startswith('"'):
                target += part[1:-1]
            else:
                row, column = coordinate_to_tuple(part.replace("$", ""))
                target += self.text(self.value_at(row, column))
        return target

    def _link(self, row: int, column: int, target: str, keep_blank: bool = False) -> None:
        """Excel leaves a hyperlink behind in a cell whose text was deleted: that is what `keep_blank` is for."""
        text = self.text(self.value_at(row, column))
        if target and (text or not keep_blank):
            self._cells.setdefault(row, {})[column] = linked(text, target)

    def _numbers_in(self, area: Area) -> list[int]:
        return self._numbers[bisect_left(self._numbers, area.top) : bisect_right(self._numbers, area.bottom)]

    def _drop_strays(self) -> None:
        used = sorted({column for cells in self._cells.values() for column in cells})
        last = _last_column(used)
        reaches = [area.right for area in self._merged] + [column + 1 for _, column in self.occupied]
        self.last_column = _last_column(sorted({*used, *reaches}))
        strays = []
        for number, cells in self._cells.items():
            for column in [column for column in cells if column > last]:
                del cells[column]
                strays.append(f"{get_column_letter(column)}{number}")
        if strays:
            self.notes.append(f"Passed over the cell(s) {some(strays)}, far to the right of the table.")


def _last_column(used: list[int]) -> int:
    """The last of the sorted columns that can be reached from the first without crossing a wide gap."""
    for column, following in pairwise(used):
        if following - column > _WIDEST_GAP:
            return column
    return max(used, default=0)
