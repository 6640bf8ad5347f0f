"""One sheet of an xlsx workbook as its user sees it. Only the cells that the file stores are ever held in memory.

openpyxl's public readers make every empty cell up to the farthest one, or leave out merged cells and links. So this
uses the parser beneath them.
"""

import datetime
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from novelpair.errors import NovelpairError, first_line, some
from novelpair.io.cells import cell_text, linked
from novelpair.io.grids import Grid, Values

_WIDEST_GAP = 100
"""More empty columns than this end the table. What lies beyond them is stray."""

_PART = r'"[^"]*"|\$?[A-Z]{1,3}\$?\d+'
_LINK_FORMULA = re.compile(rf"=(?:HYPERLINK|(?:_xlfn\.)?IMAGE)\(\s*((?:{_PART})(?:\s*&\s*(?:{_PART}))*)\s*[,)]", re.I)


class _Parser(WorkSheetParser):
    """Gives a formula's last result, and also the formula if it makes a link."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = dict(super().parse_cell(element))
        formula = element.find(FORMULA_TAG)
        if formula is not None or element.get("vm"):  # The second is a picture.
            cell["formula"] = ""
        if formula is None:
            return cell
        if formula.get("t") == "array":
            cell["area"] = CellRange(formula.get("ref"))
        if _LINK_FORMULA.match(f"={formula.text}") or formula.get("si") in self.shared_formulae:
            cell["formula"] = str(self.parse_formula(element))
        return cell


class XlsxSheet(Grid):
    """`source` is a sheet of a workbook that openpyxl opened read-only."""

    def __init__(self, path: Path, content: bytes, source: Any) -> None:
        super().__init__(self._rows)
        self.sheet = source.title
        self.workbook = source.parent
        self.part: str = source._worksheet_path
        self.content = content
        self.last_column = 0
        self._path = path
        self._source = source
        self._cells: dict[int, dict[int, Any]] = {}  # By row and column, counted from 1.
        self._numbers: list[int] = []
        self._merged: list[CellRange] = []
        self._arrays: list[CellRange] = []
        self._digits: dict[int, int] = {}

    def is_empty(self) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"), self._source._get_source() as xml:
                return all(cell["value"] is None for cell in _stored_cells(self._parser(xml)))
        except Exception:  # A damaged sheet matters only if it is read.
            return False

    def text(self, value: Any) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return f"{value:.9f}".rstrip("0").rstrip(".")
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        return cell_text(value)

    def found_header(self, number: int, width: int) -> None:
        """Below the header, each cell of a merged range takes its value. A merged title or header is said once."""
        super().found_header(number, width)
        for area in self._arrays:
            self.occupied.update(product(self._numbers_in(area), range(area.min_col - 1, min(area.max_col, width))))
        for area in self._merged:
            if area.min_row <= number:
                continue
            value = self._cells.get(area.min_row, {}).get(area.min_col)
            for row in self._numbers_in(area):
                for column in range(area.min_col, min(area.max_col, width) + 1):
                    self._cells[row][column] = value
                    if (row, column) != (area.min_row, area.min_col):
                        self.occupied.add((row, column - 1))

    def _rows(self) -> Values:
        if not self._numbers:
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._load()
            except Exception as error:  # openpyxl has no error class of its own for a damaged file.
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

    def _parser(self, xml: Any) -> _Parser:
        workbook = self._source.parent
        return _Parser(
            xml,
            self._source._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )

    def _load(self) -> None:
        formulas = []
        with self._source._get_source() as xml:
            parser = self._parser(xml)
            for cell in _stored_cells(parser):
                if "area" in cell:
                    self._arrays.append(cell["area"])
                if "formula" in cell:
                    self.occupied.add((cell["row"], cell["column"] - 1))
                if cell.get("formula"):
                    formulas.append(cell)
                if cell["value"] is not None:
                    self._cells.setdefault(cell["row"], {})[cell["column"]] = self._shown(cell)
        for cell in formulas:
            self._link(cell["row"], cell["column"], self._formula_target(cell["formula"]))
        self._numbers = sorted(self._cells)
        self._add_hyperlinks(parser.hyperlinks.hyperlink)
        if parser.merged_cells:
            self._merged = list(parser.merged_cells.mergeCell)

    def _shown(self, cell: dict[str, Any]) -> Any:
        """A number with a format such as 00000 is an id, and keeps the zeros that it shows."""
        value = cell["value"]
        if isinstance(value, str):
            return unescape(value)
        style = cell["style_id"]
        if type(value) is not int or not style:
            return value
        if style not in self._digits:
            pattern = ReadOnlyCell(self._source, 1, 1, value, style_id=style).number_format or ""
            self._digits[style] = len(pattern) if set(pattern) == {"0"} else 0
        return str(value).zfill(self._digits[style]) if self._digits[style] > len(str(value)) else value

    def _formula_target(self, formula: str) -> str:
        """The target may join text and cells, as in HYPERLINK("photos/" & A2 & ".jpg")."""
        found = _LINK_FORMULA.match(formula)
        target = ""
        for part in re.findall(_PART, found[1] if found else "", re.IGNORECASE):
            if part.startswith('"'):
                target += part[1:-1]
            else:
                row, column = coordinate_to_tuple(part.replace("$", ""))
                target += self.text(self._cells.get(row, {}).get(column))
        return target

    def _add_hyperlinks(self, hyperlinks: Any) -> None:
        outward = [hyperlink for hyperlink in hyperlinks if hyperlink.id]
        if not outward:
            return
        relations = get_dependents(self._source.parent._archive, get_rels_path(self.part))
        targets = {relation.id: relation.Target for relation in relations}
        for hyperlink in outward:
            area = CellRange(hyperlink.ref)
            for row in self._numbers_in(area):
                self._link(row, area.min_col, targets.get(hyperlink.id, ""), keep_blank=True)

    def _link(self, row: int, column: int, target: str, keep_blank: bool = False) -> None:
        """Excel leaves a hyperlink behind in a cell whose text was deleted: that is what `keep_blank` is for."""
        text = self.text(self._cells.get(row, {}).get(column))
        if target and (text or not keep_blank):
            self._cells.setdefault(row, {})[column] = linked(text, target)

    def _numbers_in(self, area: CellRange) -> list[int]:
        return self._numbers[bisect_left(self._numbers, area.min_row) : bisect_right(self._numbers, area.max_row)]

    def _drop_strays(self) -> None:
        used = sorted({column for cells in self._cells.values() for column in cells})
        last = _last_column(used)
        reaches = [area.max_col for area in self._merged] + [column + 1 for _, column in self.occupied]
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


def _stored_cells(parser: _Parser) -> Iterator[Any]:
    for _, cells in parser.parse():
        yield from cells
