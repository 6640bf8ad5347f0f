"""Sets some cells in a copy of a workbook, which keeps its formatting, formulas and other sheets."""

import datetime
import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from novelpair.errors import NovelpairError, first_line

_MOST_COLUMNS = 16_384
_FORMULA_CELL = re.compile(r'<c r="(\w+)"([^>]*)>(<f[^>]*/>|<f[^>]*>[^<]*</f>)<v\s*(?:/>|></v>)')


def write_edited_workbook(
    path: Path, content: bytes, sheet_name: str, width: int, changes: Mapping[int, Mapping[int, Any]]
) -> None:
    """`changes` are by row number and column index. Columns from `width` on go to the right of the table."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    from novelpair.io.xlsx_sheets import WIDEST_GAP, last_column

    workbook = _open(content, values_only=False)
    sheet = workbook[sheet_name]
    # `iter_rows` would make every empty cell up to the farthest one.
    used = [column for (_, column), cell in sheet._cells.items() if cell.value is not None]
    merged = [cells.max_col for cells in sheet.merged_cells.ranges]
    added = max(max(row, default=0) for row in changes.values()) + 1 - width
    shift = last_column(sorted({*used, *merged}), width, WIDEST_GAP + max(added, 0)) - width
    for number, row in changes.items():
        for index, value in row.items():
            column = index + 1 + (shift if index >= width else 0)
            if column > _MOST_COLUMNS:
                raise NovelpairError(f'The sheet "{sheet_name}" has no room on its right. Clear its last columns.')
            cell = sheet.cell(number, column)
            if isinstance(value, str):
                cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value)
                cell.data_type = "s"  # Text, even if it starts with "=".
            else:
                cell.value = value
    saved = io.BytesIO()
    workbook.save(saved)

    results = _open(content, values_only=True)
    sheet_of_part = {sheet.path.lstrip("/"): results[sheet.title] for sheet in workbook.worksheets}
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            part = source.read(name)
            if name in sheet_of_part:
                part = _with_results(part.decode(), sheet_of_part[name]).encode()
            target.writestr(name, part)


def _open(content: bytes, *, values_only: bool) -> Any:
    """With `values_only`, a formula's cell holds its last result."""
    import openpyxl

    try:
        return openpyxl.load_workbook(io.BytesIO(content), data_only=values_only, rich_text=not values_only)
    except Exception as error:  # openpyxl has no error class of its own for a damaged file.
        raise NovelpairError(
            f"The workbook cannot be copied ({first_line(error)}). Write a .csv file instead."
        ) from None


def _with_results(xml: str, results: Any) -> str:
    """openpyxl saves a formula without its last result, so a program that does not calculate would read a blank."""
    from openpyxl.utils.datetime import to_excel

    def restored(found: re.Match[str]) -> str:
        place, attributes, formula = found.groups()
        cell = results[place]
        value = cell.value
        if value is None:
            return found[0]
        kind = {"s": "str", "d": "n"}.get(cell.data_type, cell.data_type)
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            value = to_excel(value, results.parent.epoch)
        if isinstance(value, bool):
            value = int(value)
        attributes = re.sub(r' t="\w+"', "", attributes)
        return f'<c r="{place}"{attributes} t="{kind}">{formula}<v>{escape(str(value))}</v>'

    return _FORMULA_CELL.sub(restored, xml)
