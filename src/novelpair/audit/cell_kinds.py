"""What a column holds, going by its cells alone."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median

from novelpair.data.readers.list_cells import listed_values
from novelpair.io.locating import has_image_suffix
from novelpair.labels.schema import split_values
from novelpair.labels.vocabulary import fold
from novelpair.tables.cells import Embedded, Linked, Nested
from novelpair.text.markup import row_text
from novelpair.text.tokens import CHARACTER, WORD, spellings_in, token_of

_MOST = 0.8
"""Of a column's cells. A few may be mistyped, or say "on request"."""
_AMOUNT = r"[-+]?\d[\d.,'\s]*"
_CURRENCY = (
    r"[$€£¥₹₽₩₺円元]|(?-i:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|RUB)|rs\.?|kr\.?|zł|руб\.?|r\$"
)
_NUMBER = re.compile(rf"'?{_AMOUNT}(e[-+]?\d+)?%?", re.IGNORECASE)
_PRICE = re.compile(rf"({_CURRENCY})\s?{_AMOUNT}|{_AMOUNT}({_CURRENCY})|\d+[.,]\d\d", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)\d\d(\d\d)?|(19|20)\d\d-[01]\d"
    r"|(\w+, )?\d\d?\.?[ -][^\W\d]{3,9}\.?[ -]\d\d(\d\d)?|(\w+, )?[^\W\d]{3,9}\.? \d\d?,? \d{4})([ T,]+\d\d?:\d\d.*)?"
)
_ADDRESS = re.compile(r"(\w+:)?//\S.*|www\.\S+|[^\s@]+@[^\s@]+\.\w+|/\S+/\S*", re.DOTALL)
_POSTAL_ADDRESS = re.compile(r"(?=.*,)(?=.*[^\W\d]{3})(?=.*\b\d{1,4}\b).*\b(\d{5}|[A-Z]{1,2}\d\w? \d[A-Z]{2})\b.*")
_CODE = re.compile(r"(?=\S*\d)[\w#./:-]+|\S+-\S+-\S+", re.ASCII)
_FLAG = re.compile(
    r"-?[01](\.0)?|[xyn✓✔]|true|false|yes|no|on|off|ja|nein|nee?j?|wahr|falsch|oui|non|vrai|faux|s[iíì]|sim|não|tak|nie"
    r"|да|нет|是|否|はい|いいえ|(in)?a[ck]ti(ve?|f|vo)|(en|dis)abled|(un)?publish(ed)?|draft|archived|pending|private|live"
    r"|(in|not )?visible|hidden|(in|out ?of|out_of)[ _]?stock|(on)?backorder|preorder|sold out|(un|not )?available"
    r"|discontinued|deny|continue|taxable|none"
    r"|simple|variable|variation|variant|product|parent|child|grouped|external|configurable|bundle|virtual|downloadable"
)
_SENTENCE_WORDS = 9
_LEAST_SHARE_OF_LISTS = 0.2


def _mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    return sum(1 for cell in cells if test(cell[:300])) >= _MOST * len(cells)


def distinct_share(cells: Sequence[str]) -> float:
    return len(set(map(fold, cells))) / len(cells)


def word_count(cells: Sequence[str]) -> float:
    """Of a typical cell. In a script without spaces, two characters count as a word."""
    counts = []
    for cell in cells[:: len(cells) // 100 + 1]:
        classes = [token_of(spelling).token_class for spelling in spellings_in(row_text([cell]))]
        counts.append(classes.count(WORD) + classes.count(CHARACTER) / 2)
    return median(counts)


def are_numbers(cells: Sequence[str]) -> bool:
    return _mostly(_NUMBER.fullmatch, cells)


def are_codes(cells: Sequence[str]) -> bool:
    return _mostly(_CODE.fullmatch, cells)


def are_addresses(cells: Sequence[str]) -> bool:
    return _mostly(_ADDRESS.fullmatch, cells)


def name_photos(cells: Sequence[str]) -> bool:
    def is_photo(cell: str) -> bool:
        first = (listed_values(cell) or [cell])[0]
        return isinstance(cell, Embedded) or any(map(has_image_suffix, re.split(r"[?,;|\s]", first)))

    return sum(is_photo(cell.link if isinstance(cell, Linked) else cell) for cell in cells) > len(cells) / 2


def are_prose(cells: Sequence[str]) -> bool:
    """As titles and descriptions are."""
    is_other = are_addresses(cells) or name_photos(cells) or _mostly(_POSTAL_ADDRESS.fullmatch, cells)
    has_spaces = _mostly(lambda cell: " " in cell or not cell.isascii(), cells)
    return not is_other and has_spaces and word_count(cells) >= 2 and not _mostly(_DATE.fullmatch, cells)


def why_no_label(cells: Sequence[str]) -> str | None:
    """What the cells are, if they cannot be labels. They are those of distinct products, without the blanks."""
    if not cells:
        return "empty"
    if _mostly(_FLAG.fullmatch, [fold(cell) for cell in cells]) and len(set(map(fold, cells))) <= 5:
        return "a flag"
    if len(set(map(fold, cells))) == 1:
        return "one value only"
    if name_photos(cells):
        return "further photos"
    if are_addresses(cells) or _mostly(_POSTAL_ADDRESS.fullmatch, cells):
        return "addresses"
    if _mostly(_DATE.fullmatch, cells):
        return "dates"
    if _mostly(_PRICE.fullmatch, cells):
        return "prices or amounts"
    if any(isinstance(cell, Nested | Embedded) and not listed_values(cell) for cell in cells):
        return "records"
    if list_separator(cells):
        return None
    is_path = _mostly(re.compile(r"[>/|]").search, cells) and distinct_share(cells) < 0.5
    if word_count(cells) >= _SENTENCE_WORDS and not is_path:
        return "free text"
    if distinct_share(cells) > 0.5 and are_codes(cells):
        return "ids or numbers"
    if distinct_share(cells) > 0.9:
        return "a different value for each product"
    return None


def list_separator(cells: Sequence[str]) -> str | None:
    """What stands between the values, if many cells are lists of values that recur in other company."""
    if any(isinstance(cell, Nested) for cell in cells) or _mostly(listed_values, cells):
        return ";"
    for separator in ";|,":
        if sum(separator in cell for cell in cells) < _LEAST_SHARE_OF_LISTS * len(cells) or are_numbers(cells):
            continue
        lists = {frozenset(split_values(fold(cell), separator)) for cell in cells}
        counts = Counter(value for values in lists for value in values)
        if len(counts) < _MOST * len(lists) and word_count(list(counts)) < 4:
            return separator
    return None
