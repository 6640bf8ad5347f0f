"""Finds the formulas of a workbook whose stored result no longer holds, because a cell that they read was written."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from novelpair.tables.workbooks.formula_references import FormulaPlace, References
from novelpair.tables.workbooks.package import LAST_ROW, Area, Package, Place, SheetPart, SheetRows, cells_of
from novelpair.tables.workbooks.values import unescaped


@dataclass(slots=True)
class _Formula:
    sheet: SheetPart
    results: list[Place]
    """An array formula has several."""
    is_stale: bool = False


class _Readers:
    """Finds the formulas that read a cell, without a pass over all formulas for each link of a chain.

    It is a segment tree over a sheet's rows: block 1 is all of them, and block n has the halves 2n and 2n + 1.
    """

    def __init__(self) -> None:
        self._by_block: dict[tuple[str, int], list[tuple[int, int, _Formula]]] = defaultdict(list)
        self._searched: set[tuple[str, int, int]] = set()

    def add(self, sheet: str, area: Area, formula: _Formula) -> None:
        entry = area.left, area.right, formula
        start, end = LAST_ROW + area.top - 1, LAST_ROW + area.bottom
        while start < end:
            if start % 2:
                self._by_block[sheet, start].append(entry)
            if end % 2:
                self._by_block[sheet, end - 1].append(entry)
            start, end = (start + 1) // 2, end // 2

    def of(self, sheet: str, row: int, column: int) -> Iterator[_Formula]:
        """Leaves out the blocks that an earlier call searched for this column."""
        block = LAST_ROW + row - 1
        while block and (sheet, column, block) not in self._searched:
            if (sheet, block) in self._by_block:
                self._searched.add((sheet, column, block))
                yield from (formula for left, right, formula in self._by_block[sheet, block] if left <= column <= right)
            block //= 2


def stale_results(package: Package, edited: str, written: Iterable[Place]) -> dict[str, dict[int, set[int]]]:
    """The columns of the cells that hold a stale result, by sheet's part and row. `edited` is a sheet's name."""
    sheets = [sheet for sheet in package.sheets if re.search(rb"<(\w+:)?f[\s>]", package.archive.read(sheet.part))]
    if not sheets:
        return {}
    references = References(package)
    readers = _Readers()
    for sheet in sheets:
        _add_formulas(package, sheet, references, readers)

    stale: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    changed = [(edited, place) for place in written]
    while changed:
        name, place = changed.pop()
        for formula in readers.of(name.casefold(), *place):
            if formula.is_stale:
                continue
            formula.is_stale = True
            for row, column in formula.results:
                stale[formula.sheet.part][row].add(column)
                changed.append((formula.sheet.name, (row, column)))
    return stale


def _add_formulas(package: Package, sheet: SheetPart, references: References, readers: _Readers) -> None:
    name = sheet.name.casefold()
    shared: dict[str, tuple[str, int, int]] = {}  # Only the first cell of a shared formula spells it out.
    arrays: list[tuple[Area, _Formula]] = []
    for number, row in SheetRows(package, sheet.part):
        arrays = [(area, formula) for area, formula in arrays if area.bottom >= number]
        for column, cell in cells_of(row):
            for area, formula in arrays:
                if area.left <= column <= area.right:
                    formula.results.append((number, column))
            for element in cell.iterchildren("{*}f"):
                formula = _Formula(sheet, [(number, column)])
                text = unescaped(element.text or "")
                area = Area(column, number, column, number)
                moved = 0, 0
                if element.get("t") == "shared":
                    if text:
                        shared[element.get("si")] = text, number, column
                    text, first_row, first_column = shared.get(element.get("si"), ("", number, column))
                    moved = number - first_row, column - first_column
                elif element.get("ref"):
                    area = Area.of(element.get("ref"))
                    arrays.append((area, formula))
                if element.get("t") == "dataTable":  # Its formulas and inputs stand above it and to its left.
                    text = str(area._replace(left=max(area.left - 1, 1), top=max(area.top - 1, 1)))
                for reference in set(
                    references.read_by(text, FormulaPlace(name, (area.top, area.bottom), column, moved))
                ):
                    readers.add(*reference, formula)
