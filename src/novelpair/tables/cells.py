"""A table's cell is text. Three kinds of cell carry something more, for the column that can use it."""

import json
import re
from collections.abc import Sequence
from typing import Any

_ERROR_VALUE = re.compile(
    r"#(N/A|(VALUE|REF|NUM|NULL|DIV/0|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR)!|NAME\?|GETTING_DATA"
    # As German, Spanish, French, Italian, Dutch and Russian Excel write them:
    r"|NV|(WERT|BEZUG|ZAHL|¡VALOR|¡REF|¡DIV/0|VALEUR|NOMBRE|VALORE|RIF|WAARDE|VERW|ЗНАЧ|ССЫЛКА|ДЕЛ/0)!"
    r"|N/D|N/B|Н/Д|(¿NOMBRE|NOM|NOME|NAAM|ИМЯ)\?)"
)
_GUARDED = re.compile(r"""="([^"]*)"|'(\d[\d.-]{2,})""")  # Three digits or more, since '90 is a year.
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_HYPERLINK = re.compile(r'=HYPERLINK\(\s*"([^"]*)"\s*([,;].*)?\)', re.IGNORECASE)


class Nested(str):
    """A list or a record, whose text is JSON. `items` are a list's plain values; anything else has none."""

    items: Sequence[str] = ()


class Linked(str):
    """The text that a hyperlink shows. `link` is its target."""

    link: str = ""


class Embedded(str):
    """A file stored in the table. The text is a short name, which need not be unique; `content` is the file."""

    content: bytes = b""


def linked(text: str, link: str) -> Linked:
    cell = Linked(text.strip() or link)
    cell.link = link
    return cell


def embedded(name: str, content: bytes) -> Embedded:
    cell = Embedded(name)
    cell.content = content
    return cell


def cell_text(value: Any) -> str:
    """A value from a workbook, Parquet or JSON as a cell."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | dict):
        return _nested(value)
    return "" if value is None else str(value)


def _nested(value: list[Any] | dict[str, Any]) -> str:
    if not value:
        return ""
    cell = Nested(json.dumps(value, ensure_ascii=False, default=cell_text))
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        items = [tidy(cell_text(item)) for item in value]
        cell.items = [item for item in items if item]
        if not cell.items:
            return ""
    return cell


def is_error_value(cell: str) -> bool:
    """Whether a spreadsheet wrote this for a formula that failed, as it writes #N/A."""
    return _ERROR_VALUE.fullmatch(cell.strip()) is not None


def tidy(cell: str) -> str:
    """What the cell means: without spaces around it, and without what a spreadsheet put there."""
    if type(cell) is not str:
        return cell
    cell = cell.strip()
    if not cell.startswith(("#", "=", "'")):
        return cell
    if is_error_value(cell):
        return ""
    guarded = _GUARDED.fullmatch(cell)
    if guarded:
        return (guarded[1] or guarded[2] or "").strip()
    formula = _HYPERLINK.fullmatch(cell)
    return linked(cell, formula[1]) if formula else cell


def inert(cell: Any) -> Any:
    """A leading tab keeps a spreadsheet from running a cell as a formula; our reader strips it."""
    return f"\t{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
