"""Sets some cells of a workbook. Only the parts that must change are touched, and the others are copied."""

import re
import zipfile
from collections.abc import Mapping
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

from lxml import etree
from openpyxl.utils.cell import get_column_letter

from novelpair.errors import NovelpairError, first_line
from novelpair.progress import log
from novelpair.tables.edits import Edits
from novelpair.tables.workbooks.columns import join_columns
from novelpair.tables.workbooks.package import LAST_COLUMN, Element, SheetRows, add_child, cells_of, is_on
from novelpair.tables.workbooks.sheets import XlsxSheet
from novelpair.tables.workbooks.stale_formulas import stale_results
from novelpair.tables.workbooks.values import escaped, style_with_format

_AFTER_CALCULATION = (
    "oleSize",
    "customWorkbookViews",
    "pivotCaches",
    "smartTagPr",
    "smartTagTypes",
    "webPublishing",
    "fileRecoveryPr",
    "webPublishObjects",
    "extLst",
)
_ROWS_GO_HERE = "rows go here"

_Changes = dict[int, dict[int, Any]]
"""New values by row and column, counted from 1."""


def write_edited_workbook(path: Path, sheet: Any, edits: Edits) -> None:
    """`sheet` is an `XlsxSheet`. New columns go to the right of all that it has."""
    editor = _Editor(sheet, _changes(sheet, edits))
    try:
        editor.edit(adds_columns=edits.added > 0)
    except (etree.XMLSyntaxError, zipfile.BadZipFile, ValueError, TypeError) as error:
        raise NovelpairError(
            f"The workbook has a damaged part, and cannot be edited ({first_line(error)}). "
            "Save it again from a spreadsheet program, or write a .csv file."
        ) from None
    editor.write(path)


def _changes(sheet: XlsxSheet, edits: Edits) -> _Changes:
    shift = max(sheet.last_column, edits.width) - edits.width
    if edits.added and edits.width + shift + edits.added > LAST_COLUMN:
        raise NovelpairError(f'The sheet "{sheet.sheet}" has no room on its right. Clear its last columns.')
    changes: _Changes = {}
    for number, row in edits.cells.items():
        for index, value in row.items():
            column = index + 1 + shift * (index >= edits.width)
            is_change = value is not None or sheet.value_at(number, column) is not None
            if is_change and (number, column - 1) not in sheet.occupied:
                changes.setdefault(number, {})[column] = value
    return changes


class _Editor:
    def __init__(self, sheet: XlsxSheet, changes: _Changes) -> None:
        self._sheet = sheet
        self._package = sheet.package
        self._changes = changes
        self._fitted: dict[str, Element] = {}  # Those that changed.
        self._rows: dict[str, list[bytes]] = {}  # A changed sheet's rows are kept as text, apart from its tree.
        self._new_styles: dict[tuple[int, int], int] = {}
        self._formats = {
            column: [format_id for format_id, _ in counts.most_common()]
            for column, counts in sheet.special_formats.items()
        }

    def edit(self, adds_columns: bool) -> None:
        sheet = self._sheet
        written = ((number, column) for number, row in self._changes.items() for column in row)
        stale = stale_results(self._package, sheet.sheet, written)
        for part in {sheet.part, *stale}:
            self._edit_sheet(part, self._changes if part == sheet.part else {}, stale.get(part, {}))
        workbook = self._package.parsed(self._package.part)
        if stale:
            self._fitted[self._package.part] = _recalculating(workbook)
            log.warning(
                "%d formula cell(s) may depend on what was written, and have no result now. Before another program "
                "imports the workbook, open it in a spreadsheet and save it.",
                sum(len(columns) for rows in stale.values() for columns in rows.values()),
            )
        if adds_columns:
            self._fitted |= join_columns(sheet, self._fitted[sheet.part], workbook, self._changes[sheet.header_row])

    def write(self, path: Path) -> None:
        source = self._package.archive
        with zipfile.ZipFile(path, "w") as target:
            for part in source.infolist():
                entry = copy(part)  # Writing changes an entry, and the source may be read again.
                if part.filename not in self._fitted:
                    target.writestr(entry, source.read(part))
                    continue
                xml = etree.tostring(self._fitted[part.filename], encoding="UTF-8", standalone=True)
                before, _, after = xml.partition(f"<!--{_ROWS_GO_HERE}-->".encode())
                with target.open(entry, "w") as file:
                    file.writelines(chain([before], self._rows.get(part.filename, []), [after]))

    def _edit_sheet(self, part: str, changes: _Changes, stale: Mapping[int, set[int]]) -> None:
        texts = self._rows[part] = []
        rows = SheetRows(self._package, part)
        for number, row in rows:
            if number in stale:
                _drop_results(row, stale[number])
            if number in changes:
                self._set_cells(row, number, changes[number])
            texts.append(_row_text(row))
        for data in rows.root.iterfind("{*}sheetData"):
            data[:] = [etree.Comment(_ROWS_GO_HERE)]
        self._fitted[part] = rows.root

    def _set_cells(self, row: Element, number: int, values: dict[int, Any]) -> None:
        row.attrib.pop("spans", None)
        cells = dict(cells_of(row))
        formats = self._package.formats
        for column, value in values.items():
            if column not in cells:
                cells[column] = add_child(row, "c", **_usual_style(row, column))
            cell = cells[column]
            own_format = formats.of(cell.get("s"))
            stored, format_id = formats.stored(value, own_format, self._formats.get(column, []))
            if format_id != own_format:
                cell.set("s", str(self._style(int(cell.get("s", 0)), format_id)))
            _set_value(cell, stored)
        for place, column in enumerate(sorted(cells)):
            cells[column].set("r", f"{get_column_letter(column)}{number}")
            row.insert(place, cells[column])

    def _style(self, style: int, format_id: int) -> int:
        """A cell that needs another number format keeps its font, fill and borders."""
        part = self._package.styles_part
        if part not in self._fitted:
            self._fitted[part] = self._package.parsed(part)
        if (style, format_id) not in self._new_styles:
            styles = self._fitted[part].find("{*}cellXfs")
            self._new_styles[style, format_id] = style_with_format(styles, style, format_id)
        return self._new_styles[style, format_id]


def _row_text(row: Element) -> bytes:
    """On its own, a row declares every namespace of the sheet again."""
    text: bytes = etree.tostring(row, encoding="UTF-8", with_tail=False)
    if row.nsmap != row.getparent().nsmap:
        return text
    tag, end, cells = text.partition(b">")
    return re.sub(rb' xmlns(:\w+)?="[^"]*"', b"", tag) + end + cells


def _drop_results(row: Element, columns: set[int]) -> None:
    for column, cell in cells_of(row):
        if column in columns:
            cell[:] = cell.findall("{*}f")
            cell.attrib.pop("t", None)


def _usual_style(row: Element, column: int) -> dict[str, str]:
    """A cell that is not stored shows its row's style, or else its column's."""
    if is_on(row, "customFormat"):
        return {"s": row.get("s", "0")}
    for columns in row.getparent().itersiblings("{*}cols", preceding=True):
        for span in columns:
            if span.get("style") and int(span.get("min")) <= column <= int(span.get("max")):
                return {"s": span.get("style")}
    return {}


def _set_value(cell: Element, value: Any) -> None:
    """Text stays text, even if it starts with "="."""
    cell[:] = []
    cell.attrib.pop("t", None)
    if isinstance(value, bool):
        cell.set("t", "b")
    if isinstance(value, int | float):
        add_child(cell, "v").text = repr(+value)
    elif value is not None:
        cell.set("t", "inlineStr")
        text = add_child(add_child(cell, "is"), "t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = escaped(str(value))


def _recalculating(workbook: Element) -> Element:
    settings = workbook.find("{*}calcPr")
    if settings is None:
        settings = add_child(workbook, "calcPr")
        workbook.extend([element for element in workbook if etree.QName(element).localname in _AFTER_CALCULATION])
    settings.set("fullCalcOnLoad", "1")
    return workbook
