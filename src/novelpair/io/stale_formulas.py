"""Finds the formulas of a workbook whose stored result no longer holds, because a cell that they read was written."""

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

_STRING = re.compile(r'"[^"]*"')
_AREA = re.compile(r"(?:('[^']+'|[\w.]+)!)?(\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{1,3}\$?\d+)?|\$?[A-Z]+:\$?[A-Z]+)(?![\w(])")
# Once the areas are gone: a table's column, a name, whole rows, or a function that can read anywhere.
_UNTRACEABLE = re.compile(r"\[|\b(?!TRUE\b|FALSE\b)[^\W\d][\w.]*+(?!\()|\d:|INDIRECT|OFFSET")

_Changed = dict[str, dict[int, list[int]]]
"""By sheet and column, the sorted rows."""


def drop_stale_results(sheets: Mapping[str, Any], edited: str, written: Mapping[int, Iterable[int]]) -> set[str]:
    """`sheets` are XML trees by title, and `written` has columns by row. Returns the titles of changed sheets."""
    changed: _Changed = defaultdict(lambda: defaultdict(list))
    for row in sorted(written):
        for column in written[row]:
            changed[edited][column].append(row)
    fresh = [(title, cell, formula) for title, root in sheets.items() for cell, formula in _formulas(root)]
    titles = set()
    count = None
    while edited in changed and count != len(fresh):  # A formula may read another.
        count = len(fresh)
        remaining = []
        for title, cell, formula in fresh:
            if not _reads_changed(formula, title, changed):
                remaining.append((title, cell, formula))
                continue
            cell[:] = [child for child in cell if not child.tag.endswith("}v")]
            row, column = coordinate_to_tuple(cell.get("r", "A1"))
            insort(changed[title][column], row)
            titles.add(title)
        fresh = remaining
    return titles


def _formulas(root: Any) -> Iterator[tuple[Any, str]]:
    """Only the first cell of a shared formula spells it out."""
    shared = {}
    for element in root.iterfind("{*}sheetData/{*}row/{*}c/{*}f"):
        cell = element.getparent()
        formula = element.text or ""
        if element.get("t") == "shared" and formula:
            shared[element.get("si")] = Translator(f"={formula}", cell.get("r"))
        elif element.get("si") in shared:
            formula = shared[element.get("si")].translate_formula(cell.get("r"))
        yield cell, _STRING.sub("", formula)


def _reads_changed(formula: str, own_sheet: str, changed: _Changed) -> bool:
    for sheet, area in _AREA.findall(formula):
        left, top, right, bottom = range_boundaries(area)
        for column, rows in changed[sheet.strip("'") or own_sheet].items():
            place = bisect_left(rows, top or 1)
            if (left or 1) <= column <= (right or 1) and place < len(rows) and rows[place] <= (bottom or rows[place]):
                return True
    return _UNTRACEABLE.search(_AREA.sub("", formula)) is not None
