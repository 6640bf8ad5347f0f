"""Which cells a workbook's formula reads. Where that cannot be known without calculating, all that it might read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from openpyxl.utils.cell import column_index_from_string

from novelpair.tables.workbooks.package import LAST_COLUMN, LAST_ROW, Area, Element, Package
from novelpair.tables.workbooks.values import unescaped

Reference = tuple[str, Area]
"""A sheet's name in folded case, and some of its cells."""
Tokens = tuple[re.Match[str], ...]

_WHOLE_SHEET = Area(1, 1, LAST_COLUMN, LAST_ROW)
_COLUMN = r"\$?[a-z]{1,3}"
_ROW = r"\$?\d+"
_IN_BRACKETS = r"(?:'.|[^\[\]'])*+"  # An apostrophe escapes the next character.
# A text, an error value, a reference with its sheets, a whole number, a name or a call, or any other character.
_TOKEN = re.compile(
    rf"""
    "(?P<text>(?:[^"]|"")*+)"
    | \#[a-z/0]+[!?]?
    | (?:(?P<sheets>'(?:[^']|'')++'|(?!{_COLUMN}{_ROW}:)(?:\[\d+\])?(?:[\w.]++(?::[\w.]++)?)?)!)?
      (?: (?P<area>{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(\[!])
        | (?P<table>[\w.\\]*+)\[(?P<parts>(?:'.|[^\[\]']|\[{_IN_BRACKETS}\])*+)\]
        | (?P<number>-?\d+)(?![\w.:])
        | (?P<name>[\w.\\?]++)(?P<call>\()?
      )
    | \S
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_CORNER = re.compile(r"(\$?[a-z]+)?(\$?\d+)?", re.IGNORECASE)
_READS_NO_VALUE = "row", "rows", "column"


@dataclass(frozen=True)
class FormulaPlace:
    """Where a formula stands."""

    sheet: str
    rows: tuple[int, int]
    """The first and last row of its results."""
    column: int
    moved: tuple[int, int] = (0, 0)
    """How many rows and columns that is from the cell for which its text was written."""
    names: frozenset[str] = frozenset()
    """The defined names that led to this text, so that a loop of them ends."""


@dataclass(frozen=True)
class _Table:
    sheet: str
    area: Area
    columns: dict[str, int]
    header_rows: int
    total_rows: int


class References:
    """Resolves references with the sheets, defined names and Tables of one workbook."""

    def __init__(self, package: Package) -> None:
        sheets = package.root.iterfind("{*}sheets/{*}sheet")
        self._sheets = [unescaped(sheet.get("name")).casefold() for sheet in sheets]
        scopes = {str(index): sheet for index, sheet in enumerate(self._sheets)}
        self._names = {
            (scopes.get(name.get("localSheetId")), unescaped(name.get("name")).casefold()): unescaped(name.text or "")
            for name in package.root.iterfind("{*}definedNames/{*}definedName")
        }
        self._tables = {}
        for sheet in package.sheets:
            for table in map(package.parsed, package.related(sheet.part, "table").values()):
                name = unescaped(table.get("displayName") or table.get("name"))
                self._tables[name.casefold()] = _table_of(sheet.name.casefold(), table)

    def read_by(self, formula: str, origin: FormulaPlace) -> list[Reference]:
        return self._in_tokens(_tokens(formula), origin)

    def _in_tokens(self, tokens: Tokens, origin: FormulaPlace) -> list[Reference]:
        found: list[Reference] = []
        has_range = False  # The two ends of a range may be names or calls, as in A2:INDEX(C:C,9).
        place = 0
        while place < len(tokens):
            token = tokens[place]
            place += 1
            has_range |= token[0] == ":"
            found += self._named_by(token, origin)
            if token["call"]:
                arguments, place = _arguments(tokens, place)
                found += self._in_call(token["name"].lower(), arguments, origin)
        return _spanned(found) if has_range else found

    def _in_call(self, function: str, arguments: list[Tokens], origin: FormulaPlace) -> list[Reference]:
        """Most functions read all the cells that their arguments name."""
        read = [self._in_tokens(argument, origin) for argument in arguments]
        numbers = [int(tokens[0][0]) if len(tokens) == 1 and tokens[0]["number"] else None for tokens in arguments]
        if function == "indirect":
            read.append(self._indirect(arguments, origin))
        elif function == "offset" and len(arguments) >= 3:
            steps = numbers[1:] if self._is_range(arguments[0], origin) else [None, None]
            read.append([(sheet, _offset(area, steps)) for sheet, area in read[0]])
        elif function in _READS_NO_VALUE and self._is_range(arguments[0], origin):
            return []
        elif function == "vlookup" and len(arguments) >= 3 and numbers[2] and self._is_range(arguments[1], origin):
            read[1] = [
                (sheet, area._replace(left=column, right=column))
                for sheet, area in read[1]
                for column in (area.left, area.left + numbers[2] - 1)
            ]
        return [reference for references in read for reference in references]

    def _is_range(self, tokens: Tokens, origin: FormulaPlace) -> bool:
        """Whether they are one reference, with nothing calculated."""
        if len(tokens) != 1:
            return False
        name = (tokens[0]["name"] or "").casefold()
        definition = _tokens(self._definition(origin.sheet, name))
        return name in self._tables or any(map(_is_literal, definition if len(definition) == 1 else tokens))

    def _indirect(self, arguments: list[Tokens], origin: FormulaPlace) -> list[Reference]:
        if len(arguments) == 1 and len(arguments[0]) == 1 and arguments[0][0]["text"]:
            return self.read_by(arguments[0][0]["text"], replace(origin, moved=(0, 0)))
        return [(sheet, _WHOLE_SHEET) for sheet in self._sheets]

    def _named_by(self, token: re.Match[str], origin: FormulaPlace) -> Iterator[Reference]:
        for sheet in self._sheets_in(token["sheets"], origin):
            if token["area"]:
                yield sheet, _moved(token["area"], origin.moved)
            elif token["parts"] is not None:
                yield from self._in_table(token["table"].casefold(), token["parts"], origin)
            elif token["name"] and (name := token["name"].casefold()) not in origin.names:
                # A defined name's relative references are written as for the cell A1.
                inner = replace(origin, moved=(origin.rows[0] - 1, origin.column - 1), names=origin.names | {name})
                yield from self.read_by(self._definition(sheet, name), inner)
                if name in self._tables and not token["call"]:
                    yield from self._in_table(name, "", origin)

    def _definition(self, sheet: str, name: str) -> str:
        return self._names.get((sheet, name)) or self._names.get((None, name), "")

    def _sheets_in(self, prefix: str | None, origin: FormulaPlace) -> list[str]:
        """There are none for another workbook. [0] is this one."""
        prefix = prefix or ""
        if prefix.startswith("'"):
            prefix = prefix[1:-1].replace("''", "'")
        ends = prefix.removeprefix("[0]").casefold().split(":")
        if ends == [""]:
            return [origin.sheet]
        places = [self._sheets.index(end) for end in ends if end in self._sheets]
        return self._sheets[min(places) : max(places) + 1] if len(places) == len(ends) else []

    def _in_table(self, name: str, parts: str, origin: FormulaPlace) -> Iterator[Reference]:
        """Without a name, it is the Table that the formula stands in."""
        for table_name, table in self._tables.items():
            left, top, right, bottom = table.area
            is_inside = (
                table.sheet == origin.sheet and left <= origin.column <= right and top <= origin.rows[0] <= bottom
            )
            if name == table_name or (not name and is_inside):
                yield table.sheet, _part_of(table, parts, origin)


@lru_cache(maxsize=1024)
def _tokens(formula: str) -> Tokens:
    return tuple(_TOKEN.finditer(formula))


def _is_literal(token: re.Match[str]) -> bool:
    return bool(token["area"]) or token["parts"] is not None


def _arguments(tokens: Tokens, start: int) -> tuple[list[Tokens], int]:
    """Those of the call that opens before `start`, and the place after its end."""
    arguments = []
    depth = 0
    for place, token in enumerate(tokens[start:], start):
        if depth == 0 and token[0] in (",", ")"):
            arguments.append(tokens[start:place])
            start = place + 1
            if token[0] == ")":
                return arguments, start
        elif token["call"] or token[0] in ("(", "{"):
            depth += 1
        elif token[0] in (")", "}"):
            depth -= 1
    return [*arguments, tokens[start:]], len(tokens)


def _moved(reference: str, moved: tuple[int, int]) -> Area:
    """What has no $ moves with the formula, and wraps round at the sheet's edge."""
    rows = []
    columns = []
    for corner in reference.split(":"):
        column, row = _CORNER.findall(corner)[0]
        if column:
            step = 0 if column.startswith("$") else moved[1]
            columns.append((column_index_from_string(column.lstrip("$")) + step - 1) % LAST_COLUMN + 1)
        if row:
            step = 0 if row.startswith("$") else moved[0]
            rows.append((int(row.lstrip("$")) + step - 1) % LAST_ROW + 1)
    columns = columns or [1, LAST_COLUMN]
    rows = rows or [1, LAST_ROW]
    return Area(min(columns), min(rows), max(columns), max(rows))


def _offset(area: Area, steps: Sequence[int | None]) -> Area:
    """`steps` are OFFSET's rows and columns, and perhaps its height and width. None is one that is calculated."""
    sizes = [area.bottom - area.top + 1, area.right - area.left + 1]
    down, across, height, width = [*steps, *sizes[len(steps) - 2 :]][:4]
    top, bottom = _stretch(area.top, down, height, LAST_ROW)
    left, right = _stretch(area.left, across, width, LAST_COLUMN)
    return Area(left, top, right, bottom)


def _stretch(start: int, step: int | None, size: int | None, last: int) -> tuple[int, int]:
    if step is None or size is None or size < 1:
        return 1, last
    return max(start + step, 1), min(start + step + size - 1, last)


def _spanned(references: list[Reference]) -> list[Reference]:
    """For each sheet, the smallest area that holds all of its areas."""
    spans = []
    for sheet in {sheet for sheet, _ in references}:
        lefts, tops, rights, bottoms = zip(*(area for own, area in references if own == sheet), strict=True)
        spans.append((sheet, Area(min(lefts), min(tops), max(rights), max(bottoms))))
    return spans


def _table_of(sheet: str, table: Element) -> _Table:
    area = Area.of(table.get("ref"))
    names = [unescaped(column.get("name")) for column in table.iterfind("{*}tableColumns/{*}tableColumn")]
    columns = {name.casefold(): column for column, name in enumerate(names, area.left)}
    return _Table(sheet, area, columns, int(table.get("headerRowCount", 1)), int(table.get("totalsRowCount", 0)))


def _part_of(table: _Table, parts: str, origin: FormulaPlace) -> Area:
    """`parts` is what stands between the outer brackets: cost, @cost, or [#This Row],[cost]:[price]."""
    left, top, right, bottom = table.area
    data = top + table.header_rows, bottom - table.total_rows
    special = {
        "#all": (top, bottom),
        "#data": data,
        "#headers": (top, top),
        "#totals": (bottom, bottom),
        "#this row": origin.rows,
    }
    rows = list(origin.rows) if parts.startswith("@") else []
    columns = []
    parts = parts.removeprefix("@").casefold()
    for item in re.findall(rf"(?<!')\[({_IN_BRACKETS})\]", parts) or [parts]:
        name = re.sub("'(.)", r"\1", item)
        if item in special:
            rows += special[item]
        else:
            columns += [table.columns[name]] if name in table.columns else [left, right]
    rows = rows or list(data)
    return Area(min(columns, default=left), min(rows), max(columns, default=right), max(rows))
