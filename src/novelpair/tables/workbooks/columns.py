"""Makes new columns a part of their sheet's table: in view, and inside its filter or Excel Table.

Sorting would otherwise move the rows and leave their new cells behind.
"""

import re
from copy import deepcopy

from openpyxl.utils.cell import absolute_coordinate

from novelpair.progress import log
from novelpair.tables.workbooks.package import Area, Element, add_child, is_on
from novelpair.tables.workbooks.sheets import XlsxSheet
from novelpair.tables.workbooks.values import escaped

_USUAL_WIDTH = "12"


def join_columns(sheet: XlsxSheet, root: Element, workbook: Element, names: dict[int, str]) -> dict[str, Element]:
    """Changes the sheet's `root`, and the `workbook`. Returns the changed parts. `names` are the headers by column."""
    for column in names:
        _show(root, column)
    for element in root.iter("{*}dimension", "{*}autoFilter", "{*}sortState"):
        if element.get("ref") and Area.of(element.get("ref")).bottom >= sheet.header_row:
            _widen(element, max(names))
    changed = _joined_tables(sheet, names)
    for name in workbook.iterfind("{*}definedNames/{*}definedName[@name='_xlnm._FilterDatabase']"):
        if _widen_filter_name(name, sheet, max(names)):
            changed[sheet.package.part] = workbook
    return changed


def _widen(element: Element, last_column: int) -> None:
    area = Area.of(element.get("ref"))
    element.set("ref", str(area._replace(right=max(area.right, last_column))))


def _widen_filter_name(name: Element, sheet: XlsxSheet, last_column: int) -> bool:
    """A filter's range is stored a second time, as a hidden name."""
    prefix, _, reference = (name.text or "").rpartition("!")
    is_own = prefix in (sheet.sheet, "'{}'".format(sheet.sheet.replace("'", "''")))
    if not is_own or not re.fullmatch(r"[$A-Z\d]+:[$A-Z\d]+", reference):
        return False
    area = Area.of(reference)
    if area.bottom < sheet.header_row or area.right >= last_column:
        return False
    name.text = f"{prefix}!{absolute_coordinate(str(area._replace(right=last_column)))}"
    return True


def _joined_tables(sheet: XlsxSheet, names: dict[int, str]) -> dict[str, Element]:
    tables = {}
    for part in sheet.package.related(sheet.part, "table").values():
        table = sheet.package.parsed(part)
        area = Area.of(table.get("ref"))
        if not area.top - 1 <= sheet.header_row <= area.bottom:
            continue
        has_headers = area.top == sheet.header_row or table.get("headerRowCount") == "0"
        if area.right != min(names) - 1 or not has_headers:
            log.warning(
                'The new columns could not join the Table "%s", so sorting it would leave their cells behind. '
                "Move what stands on its right to another sheet, or give --no-notes.",
                table.get("displayName"),
            )
            continue
        for element in table, *table.iter("{*}autoFilter", "{*}sortState"):
            _widen(element, max(names))
        columns = table.find("{*}tableColumns")
        for name in names.values():
            last_id = max(int(column.get("id")) for column in columns)
            add_child(columns, "tableColumn", id=str(last_id + 1), name=escaped(name).replace("\n", "_x000a_"))
        columns.set("count", str(len(columns)))
        tables[part] = table
    return tables


def _show(root: Element, column: int) -> None:
    """Sheets often hide all the columns that they do not use: as one span, or by a default width of 0."""
    spans = root.findall("{*}cols/{*}col")
    span = next((span for span in spans if int(span.get("min")) <= column <= int(span.get("max"))), None)
    if span is None:
        if all(float(sizes.get("defaultColWidth", 1)) for sizes in root.iterfind("{*}sheetFormatPr")):
            return
        span = _new_span(root, column)
    elif is_on(span, "hidden") or not float(span.get("width", 1)):
        _cut_out(span, column)
    else:
        return
    span.attrib.pop("hidden", None)
    span.attrib.update({"width": _USUAL_WIDTH, "customWidth": "1"})


def _new_span(root: Element, column: int) -> Element:
    spans = root.find("{*}cols")
    if spans is None:
        spans = add_child(root, "cols")
        root.find("{*}sheetData").addprevious(spans)
    span = add_child(spans, "col", min=str(column), max=str(column))
    spans[:] = sorted(spans, key=lambda each: int(each.get("min")))
    return span


def _cut_out(span: Element, column: int) -> None:
    """Leaves the span with that column alone. Its other columns get spans of their own."""
    if int(span.get("min")) < column:
        span.addprevious(deepcopy(span))
        span.getprevious().set("max", str(column - 1))
    if int(span.get("max")) > column:
        span.addnext(deepcopy(span))
        span.getnext().set("min", str(column + 1))
    span.attrib.update({"min": str(column), "max": str(column)})
