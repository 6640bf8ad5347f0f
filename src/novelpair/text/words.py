"""The form in which two spellings of one word are equal."""

import functools
import re
import unicodedata
from fractions import Fraction

from novelpair.labels.vocabulary import fold

# Both forms of a word end up the same, though not always as a word: "gloves" and "glove" become "glof".
_ENDINGS = (
    (re.compile(r"(ss|x|z|ch|sh)es?$"), r"\1"),
    (re.compile(r"(?<=.)ies?$"), "y"),
    (re.compile(r"(?<=..)ves?$"), "f"),
    (re.compile(r"(?<=..)(?<!s)s$"), ""),
)
_POSSESSIVE = re.compile(r"['’]s$")
# The accents of Latin, Greek and Cyrillic letters, which capitals often lack. The marks of other scripts are vowels.
_WITHOUT_ACCENTS: dict[int, str | None] = {**dict.fromkeys(range(0x300, 0x370)), ord("ı"): "i"}
_FRACTION = re.compile(r"(?:(\d+)[ -])?(\d)/(2|4|8|16|32)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL = re.compile(r"[-+]?\d+[.,]\d{1,2}")


def words_of(text: str) -> list[str]:
    return [word for word in re.split(r"[\s._,;/-]+", fold(text).replace("&", " and ")) if word]


@functools.lru_cache(2**17)
def stem(word: str) -> str:
    """The form that English plurals and possessives share. The word must be in lower case."""
    word = _POSSESSIVE.sub("s", word.strip("\"'’“”!?():")) or word
    for ending, replacement in _ENDINGS if word.endswith(("s", "e")) else ():
        if ending.search(word):
            return ending.sub(replacement, word)
    return word


def stems_of(text: str) -> tuple[str, ...]:
    return tuple(map(stem, words_of(text)))


def plain_word(word: str) -> str:
    """Without case or accents, so that KIRMIZI is Kırmızı."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFD", word.casefold()).translate(_WITHOUT_ACCENTS)


def plain_number(number: str) -> str:
    """8 1/2, 8,5 and 8.50 all become 8.5."""
    if fraction := _FRACTION.fullmatch(number):
        whole, numerator, denominator = (int(part or 0) for part in fraction.groups())
        return f"{float(whole + Fraction(numerator, denominator)):.12g}" if numerator < denominator else number
    if _THOUSANDS.fullmatch(number):
        return number.replace(",", "")
    if _DECIMAL.fullmatch(number):
        return number.replace(",", ".").rstrip("0").rstrip(".")
    return number
