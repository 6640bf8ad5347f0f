"""The parts of an xlsx workbook, and the rows and cells in their XML.

Parts are found through the package's relationships, and elements by their local names. So Strict OOXML and parts with
unusual names read like any other, and what no cell's value depends on, such as fonts and fills, cannot get in the way.
"""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from lxml import etree
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries

from novelpair.tables.workbooks.values import NumberFormats, rich_text, unescaped

LAST_COLUMN = 16_384
LAST_ROW = 1_048_576

Element = Any
Place = tuple[int, int]
"""A cell's row and column, counted from 1."""


class Area(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, reference: str) -> Self:
        """Such as B2, B2:C9, B:C or 2:9."""
        left, top, right, bottom = range_boundaries(reference)
        return cls(left or 1, top or 1, right or LAST_COLUMN, bottom or LAST_ROW)

    def __str__(self) -> str:
        return f"{get_column_letter(self.left)}{self.top}:{get_column_letter(self.right)}{self.bottom}"


@dataclass(frozen=True)
class SheetPart:
    name: str
    part: str
    is_hidden: bool


class Package:
    """An open workbook. `part` is its main part, and `root` is that part's XML."""

    def __init__(self, content: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(content))
        self._names = {_plain(name): name for name in self.archive.namelist()}
        self.part = next(iter(self.related("", "officeDocument").values()), "xl/workbook.xml")
        self.root = self.parsed(self.part)
        if etree.QName(self.root).localname != "workbook":
            raise ValueError("it is another kind of Office document")

        parts = self.related(self.part, "worksheet")
        self.sheets = [
            SheetPart(
                unescaped(sheet.get("name")), parts[relation_id(sheet)], sheet.get("state", "visible") != "visible"
            )
            for sheet in self.root.iterfind("{*}sheets/{*}sheet")
            if relation_id(sheet) in parts
        ]
        self.strings = [
            text for part in self.related(self.part, "sharedStrings").values() for text in self._texts(part)
        ]
        self.styles_part = next(iter(self.related(self.part, "styles").values()), "")
        styles = self.parsed(self.styles_part) if self.styles_part else etree.Element("styleSheet")
        from_1904 = any(is_on(settings, "date1904") for settings in self.root.iterfind("{*}workbookPr"))
        self.formats = NumberFormats(styles, from_1904)

    def parsed(self, part: str) -> Element:
        return etree.fromstring(self.archive.read(part), etree.XMLParser(resolve_entities=False))

    def targets(self, part: str, kind: str) -> dict[str, str]:
        """What a part's relationships of one kind point to, by their ids."""
        folder, name = posixpath.split(part)
        listing = self._names.get(_plain(posixpath.join(folder, "_rels", f"{name}.rels")))
        return {
            relation.get("Id"): relation.get("Target")
            for relation in (self.parsed(listing) if listing else ())
            if posixpath.basename(relation.get("Type", "")) == kind
        }

    def related(self, part: str, kind: str) -> dict[str, str]:
        """Those targets that are parts of the package, as the archive names them."""
        folder = posixpath.dirname(_plain(part))
        paths = {key: _plain(posixpath.join(folder, target)) for key, target in self.targets(part, kind).items()}
        return {key: self._names[path] for key, path in paths.items() if path in self._names}

    def _texts(self, part: str) -> Iterator[str]:
        for _, item in etree.iterparse(self.archive.open(part), tag="{*}si", resolve_entities=False):
            yield rich_text(item)
            item.clear()


class SheetRows:
    """Parses a sheet a row at a time, since a tree takes ten times the memory of its text.

    Iterating gives each row's number and element, and then empties the element. After that, `root` is the sheet.
    """

    def __init__(self, package: Package, part: str) -> None:
        self._events = etree.iterparse(package.archive.open(part), tag="{*}row", resolve_entities=False)

    def __iter__(self) -> Iterator[tuple[int, Element]]:
        number = 0
        for _, row in self._events:
            if row.getparent().tag.endswith("}sheetData"):
                number = int(float(row.get("r", number + 1)))  # Rows and cells need not state their places.
                yield number, row
                row.clear(keep_tail=True)

    @property
    def root(self) -> Element:
        return self._events.root


def cells_of(row: Element) -> Iterator[tuple[int, Element]]:
    """Each stored cell, with its column."""
    column = 0
    for cell in row.iterchildren("{*}c"):
        place = cell.get("r")
        column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
        yield column, cell


def add_child(parent: Element, tag: str, **attributes: str) -> Element:
    return etree.SubElement(parent, f"{{{etree.QName(parent).namespace}}}{tag}", attributes)


def is_on(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")


def relation_id(element: Element) -> str:
    return next((value for name, value in element.items() if name.endswith("}id")), "")


def _plain(name: str) -> str:
    """The names of parts are addresses, in which case does not count."""
    return posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/").lower()
