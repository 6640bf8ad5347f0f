"""Sets some cells of a workbook. Only the parts that must change are touched, and the others are copied."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterable
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from lxml import etree
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries

from novelpair.errors import NovelpairError
from novelpair.io.edits import Edits
from novelpair.io.stale_formulas import drop_stale_results

_MOST_COLUMNS = 16_384
_AFTER_CALCULATION = ("oleSize", "customWorkbookViews", "pivotCaches", "smartTagPr", "webPublishing", "extLst")
_EMPTIED_ROW = re.compile(rb'<(?:\w+:)?row aside=""/>')

Element = Any


def write_edited_workbook(path: Path, sheet: Any, edits: Edits) -> None:
    """`sheet` is an `XlsxSheet`. New columns go to the right of all that it has."""
    shift = max(sheet.last_column, edits.width) - edits.width
    if edits.added and edits.width + shift + edits.added > _MOST_COLUMNS:
        raise NovelpairError(f'The sheet "{sheet.sheet}" has no room on its right. Clear its last columns.')
    changes = {
        number: {index + 1 + shift * (index >= edits.width): value for index, value in row.items()}
        for number, row in edits.cells.items()
    }
    with zipfile.ZipFile(io.BytesIO(sheet.content)) as source, zipfile.ZipFile(path, "w") as target:
        edited, set_aside = _with_cells_set(source, sheet.part, changes)
        changed = {sheet.part: edited}
        if edits.added:
            names = changes[sheet.header_row]
            changed |= _widened_tables(source, sheet.part, sheet.header_row, names)
            for element in edited.iterfind("{*}autoFilter[@ref]"):
                if _adjoins(element, sheet.header_row, names):
                    element.set("ref", _reaching(element.get("ref"), names))

        with_formulas = {sheet.sheet: (sheet.part, edited)}
        for other in sheet.workbook.worksheets:
            part = other._worksheet_path
            if part != sheet.part and re.search(rb"<(\w+:)?f[ >]", source.read(part)):
                with_formulas[other.title] = part, _parsed(source, part)
        stale = drop_stale_results({title: root for title, (_, root) in with_formulas.items()}, sheet.sheet, changes)
        if stale:
            changed |= dict(with_formulas[title] for title in stale)
            changed["xl/workbook.xml"] = _recalculating(_parsed(source, "xl/workbook.xml"))
        for part in source.infolist():
            if part.filename not in changed:
                target.writestr(part, source.read(part.filename))
                continue
            xml = etree.tostring(changed[part.filename], encoding="UTF-8", standalone=True)
            with target.open(part, "w") as file:
                pieces = zip_longest(
                    _EMPTIED_ROW.split(xml), set_aside if part.filename == sheet.part else (), fillvalue=b""
                )
                file.writelines(chain.from_iterable(pieces))


def _parsed(archive: zipfile.ZipFile, part: str) -> Element:
    return etree.fromstring(archive.read(part), etree.XMLParser(resolve_entities=False))


def _child(parent: Element, name: str, **attributes: str) -> Element:
    return etree.SubElement(parent, f"{{{etree.QName(parent).namespace}}}{name}", attributes)


def _with_cells_set(
    archive: zipfile.ZipFile, part: str, changes: dict[int, dict[int, Any]]
) -> tuple[Element, list[bytes]]:
    """A tree takes ten times the memory of its text. So a row without formulas is emptied, and its text set aside."""
    set_aside = []
    number = 0
    rows = etree.iterparse(archive.open(part), tag="{*}row", resolve_entities=False)
    for _, row in rows:
        if not row.getparent().tag.endswith("}sheetData"):
            continue
        number = int(row.get("r", number + 1))  # Rows and cells need not state their places.
        if changes.get(number):
            _set_cells(row, number, changes[number])
        if row.find("{*}c/{*}f") is None and row.nsmap == row.getparent().nsmap:
            tag, end, cells = etree.tostring(row, encoding="UTF-8", with_tail=False).partition(b">")
            set_aside.append(re.sub(rb' xmlns(:\w+)?="[^"]*"', b"", tag) + end + cells)
            row.clear(keep_tail=True)
            row.set("aside", "")
    for dimension in rows.root.iterfind("{*}dimension"):
        dimension.set("ref", _reaching(dimension.get("ref"), {column for row in changes.values() for column in row}))
    return rows.root, set_aside


def _set_cells(row: Element, number: int, values: dict[int, Any]) -> None:
    row.attrib.pop("spans", None)
    cells = {}
    column = 0
    for cell in row.iterfind("{*}c"):
        column = column_index_from_string(cell.get("r").rstrip("0123456789")) if cell.get("r") else column + 1
        cells[column] = cell
    for column, value in values.items():
        if column not in cells:
            cells[column] = _child(row, "c", **_usual_style(row, column))
        _set_value(cells[column], value)
    for place, column in enumerate(sorted(cells)):
        cells[column].set("r", f"{get_column_letter(column)}{number}")
        row.insert(place, cells[column])


def _usual_style(row: Element, column: int) -> dict[str, str]:
    """A cell that is not stored shows its row's style, or else its column's."""
    if row.get("customFormat") in ("1", "true"):
        return {"s": row.get("s", "0")}
    for columns in row.getparent().itersiblings("{*}cols", preceding=True):
        for span in columns:
            if span.get("style") and int(span.get("min")) <= column <= int(span.get("max")):
                return {"s": span.get("style")}
    return {}


def _set_value(cell: Element, value: Any) -> None:
    """The cell keeps its style. Text stays text, even if it starts with "="."""
    cell[:] = []
    cell.attrib.pop("t", None)
    if isinstance(value, bool):
        cell.set("t", "b")
    if isinstance(value, int | float):
        _child(cell, "v").text = repr(+value)
    elif value is not None:
        cell.set("t", "inlineStr")
        text = _child(_child(cell, "is"), "t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))


def _reaching(area: str, columns: Iterable[int]) -> str:
    left, top, right, bottom = range_boundaries(area)
    return f"{get_column_letter(left or 1)}{top}:{get_column_letter(max(right or 1, *columns, 1))}{bottom}"


def _adjoins(element: Element, header_row: int, columns: Iterable[int]) -> bool:
    _, top, right, _ = range_boundaries(element.get("ref"))
    return (top, right) == (header_row, min(columns) - 1)


def _widened_tables(archive: zipfile.ZipFile, part: str, header_row: int, names: dict[int, str]) -> dict[str, Element]:
    """New columns join the Excel Table that they adjoin, so that sorting keeps them with their rows."""
    tables = {}
    relations = get_dependents(archive, get_rels_path(part)) if get_rels_path(part) in archive.namelist() else []
    for target in (relation.Target for relation in relations if posixpath.basename(relation.Type) == "table"):
        table = _parsed(archive, target)
        if _adjoins(table, header_row, names):
            for element in table, *table.iterfind("{*}autoFilter"), *table.iterfind(".//{*}sortState"):
                element.set("ref", _reaching(element.get("ref"), names))
            columns = table.find("{*}tableColumns")
            for name in names.values():
                last_id = max(int(column.get("id")) for column in columns)
                _child(columns, "tableColumn", id=str(last_id + 1)).set("name", name)
            columns.set("count", str(len(columns)))
            tables[target] = table
    return tables


def _recalculating(workbook: Element) -> Element:
    settings = workbook.find("{*}calcPr")
    if settings is None:
        settings = _child(workbook, "calcPr")
        workbook.extend([element for element in workbook if etree.QName(element).localname in _AFTER_CALCULATION])
    settings.set("fullCalcOnLoad", "1")
    return workbook
