"""Which sheets of a workbook may hold the table."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

from novelpair.errors import NovelpairError, first_line, some, suggestion
from novelpair.io.grids import Grid, grid_of


@dataclass(frozen=True)
class _Sheet:
    name: str
    is_hidden: bool
    is_empty: bool
    grid: Grid

    def __str__(self) -> str:
        return f'"{self.name}" (hidden)' if self.is_hidden else f'"{self.name}"'


def sheet_grids(path: Path, content: bytes, sheet_name: str | None) -> list[Grid]:
    """The named sheet, or else the visible ones."""
    sheets = _xlsx_sheets(path, content) or _other_sheets(path, content)
    if sheet_name is not None:
        for sheet in sheets:
            if sheet.name.strip().casefold() == sheet_name.strip().casefold():
                return [sheet.grid]
        names = [sheet.name for sheet in sheets]
        raise NovelpairError(f'{path} has no sheet "{sheet_name}". {suggestion(sheet_name, names)}')

    used = [sheet for sheet in sheets if not sheet.is_empty]
    if not used:
        raise NovelpairError(f"{path} is empty.")
    visible = [sheet for sheet in used if not sheet.is_hidden]
    if not visible:
        raise NovelpairError(f"{path} has cells only in {some(used)}. Choose a sheet with --sheet-name.")
    for sheet in visible:
        others = [other for other in used if other is not sheet]
        if others:
            sheet.grid.other_sheets = True
            sheet.grid.notes.append(
                f"Read the sheet {sheet}, and passed over {some(others)}. Choose a sheet with --sheet-name."
            )
            sheet.grid.hint = f"Its sheets are {some(used)}; choose one with --sheet-name."
    return [sheet.grid for sheet in visible]


def _xlsx_sheets(path: Path, content: bytes) -> list[_Sheet]:
    """There are none if the workbook is of a kind that openpyxl does not open."""
    import openpyxl

    from novelpair.io.xlsx_sheets import XlsxSheet

    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
    except Exception:  # It has no error class of its own.
        return []
    sheets = []
    for source in workbook.worksheets:
        grid = XlsxSheet(path, content, source)
        sheets.append(_Sheet(source.title, source.sheet_state != "visible", grid.is_empty(), grid))
    return sheets


def _other_sheets(path: Path, content: bytes) -> list[_Sheet]:
    """For xls and ods. Their reader gives typed values only, without merged cells or links."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for about in workbook.sheets_metadata:
            rows = workbook.get_sheet_by_name(about.name).to_python(skip_empty_area=False)
            rows = [[int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row] for row in rows]
            is_hidden = about.visible != SheetVisibleEnum.Visible
            sheets.append(_Sheet(about.name, is_hidden, not rows, grid_of(enumerate(rows, 1))))
    except CalamineError as error:
        raise NovelpairError(f"{path} is not a readable workbook ({first_line(error)}).") from None
    return sheets
