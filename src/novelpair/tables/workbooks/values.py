"""How an xlsx workbook stores a value: text with escapes, or a number whose format makes it a date or an id."""

import contextlib
import datetime
import re
from copy import deepcopy
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS, STRIP_RE, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, to_excel

Moment = datetime.date | datetime.time | datetime.timedelta

_ESCAPE = re.compile(r"_x(?i:(d[89ab][0-9a-f]{2})__x(d[c-f][0-9a-f]{2})|(?!d[89a-f])([0-9a-f]{4}))_")
_NOT_IN_XML = r"\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff"
_NEEDS_ESCAPE = re.compile(rf"[{_NOT_IN_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_IN_XML}])")
_EAST_ASIAN_DATES = dict.fromkeys([*range(27, 32), *range(34, 37), *range(50, 59)], "yyyy-mm-dd")
_EXACT_DIGITS = 15
_GENERAL = 0


def unescaped(text: str) -> str:
    """_xHHHH_ is one unit of UTF-16. Half of a surrogate pair means nothing, and stays as it is written."""
    if "_x" not in text:
        return text
    return _ESCAPE.sub(lambda found: bytes.fromhex("".join(found.groups(""))).decode("utf-16-be"), text)


def escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def rich_text(element: Any) -> str:
    """The text of all its runs, without the phonetic guides."""
    runs = [run for run in element.iter("{*}t") if not run.getparent().tag.endswith("}rPh")]
    return "".join(unescaped(run.text or "") for run in runs)


def number_in(text: str) -> int | float:
    """A workbook has one kind of number, so 123.0 and 1.23E2 are 123."""
    if text.isdecimal():
        return int(text)
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


class NumberFormats:
    """The number formats of a workbook's cell styles. A style is known by its index, and a format by its id."""

    def __init__(self, styles: Any, from_1904: bool) -> None:
        self._epoch = MAC_EPOCH if from_1904 else WINDOWS_EPOCH
        self._ids = [int(style.get("numFmtId", _GENERAL)) for style in styles.iterfind("{*}cellXfs/{*}xf")]
        own = {
            int(each.get("numFmtId")): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        codes = {key: code.partition(";")[0] for key, code in {**BUILTIN_FORMATS, **_EAST_ASIAN_DATES, **own}.items()}
        self._dates = {key for key, code in codes.items() if is_date_format(code)}
        self._days = {key for key in self._dates if not re.search("[hs]", STRIP_RE.sub("", codes[key]), re.I)}
        self._durations = {key for key, code in codes.items() if is_timedelta_format(code)}
        self._digits = {key: len(code) for key, code in codes.items() if re.fullmatch("00+", code)}

    def of(self, style: str | None) -> int:
        index = int(style or 0)
        return self._ids[index] if index < len(self._ids) else _GENERAL

    def is_special(self, format_id: int) -> bool:
        """Whether a number in this format is read as something else."""
        return format_id in self._dates or format_id in self._digits

    def shown(self, number: float, format_id: int) -> Any:
        """A number with a format such as 00000 is an id, and keeps the zeros that it shows."""
        if format_id in self._dates:
            try:
                moment: Any = from_excel(number, self._epoch, timedelta=format_id in self._durations)
            except (OverflowError, ValueError):  # No date is that far away.
                return number
            is_day = format_id in self._days and isinstance(number, int) and isinstance(moment, datetime.datetime)
            return moment.date() if is_day else moment
        if isinstance(number, int) and number >= 0 and len(str(number)) < self._digits.get(format_id, 0):
            return str(number).zfill(self._digits[format_id])
        return number

    def stored(self, value: Any, own: int, in_column: list[int]) -> tuple[Any, int]:
        """What a cell must hold, and in which format, to show the value as the other cells of its column do.

        `own` is the cell's format, which stays if it can. `in_column` has the special formats of those other cells.
        """
        if isinstance(value, str) and in_column:
            number = self._number_for(value)
        elif isinstance(value, Moment):
            number = to_excel(value, self._epoch)
        elif type(value) in (int, float):
            return value, (own if self.shown(value, own) == value else _GENERAL)
        else:
            return value, own
        if number is not None:
            number = number_in(repr(number))
            for format_id in filter(self.is_special, [own, *in_column]):
                if _plain_text(self.shown(number, format_id)) == _plain_text(value):
                    return number, format_id
        return _plain_text(value), own

    def _number_for(self, text: str) -> Any:
        if text.isdecimal():
            return int(text) if len(text) <= _EXACT_DIGITS else None
        with contextlib.suppress(ValueError, TypeError):
            return to_excel(datetime.datetime.fromisoformat(text), self._epoch)
        return None


def _plain_text(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00")


def style_with_format(styles: Any, style: int, format_id: int) -> int:
    """Adds a copy of a style with another number format to `styles`, the cellXfs element. Returns its index."""
    twin = deepcopy(styles[style])
    twin.set("numFmtId", str(format_id))
    twin.set("applyNumberFormat", "1")
    styles.append(twin)
    styles.set("count", str(len(styles)))
    return len(styles) - 1
