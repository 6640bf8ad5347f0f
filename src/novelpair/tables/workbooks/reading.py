"""Which sheets of a workbook may hold the table."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

from novelpair.errors import NovelpairError, first_line, some, suggestion
from novelpair.tables.grids import Grid, grid_of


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
    sheets = _xlsx_sheets(path, content) if _is_xlsx(content) else _other_sheets(path, content)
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


def _is_xlsx(content: bytes) -> bool:
    """The other workbooks that are zip archives are ods and xlsb."""
    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist() if content.startswith(b"PK") else []
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False
    return bool(names) and "content.xml" not in names and "xl/workbook.bin" not in names


def _xlsx_sheets(path: Path, content: bytes) -> list[_Sheet]:
    from novelpair.tables.workbooks.package import Package
    from novelpair.tables.workbooks.sheets import XlsxSheet

    try:
        package = Package(content)
    except Exception as error:  # The archive and its XML fail in ways of their own.
        raise NovelpairError(f"{path} is not a readable workbook ({first_line(error)}).") from None
    sheets = []
    for sheet in package.sheets:
        grid = XlsxSheet(path, content, package, sheet)
        sheets.append(_Sheet(sheet.name, sheet.is_hidden, grid.is_empty(), grid))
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
