"""Some rows' texts as one run of tokens: words, numbers, signs, and the end of each line."""

import functools
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex

from novelpair.labels.vocabulary import Mask
from novelpair.text.denials import DENY_THE_NEXT, DENY_THE_PREVIOUS, LINKS, OFFERS
from novelpair.text.hashes import shift_for, text_hash
from novelpair.text.words import plain_number, plain_word, stem

# These scripts have no spaces, so each of their characters is a token.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_PLUS = r"(?:\++(?![\p{L}\d]))?"
_WORD = rf"(?:[A-Za-z]|[[\p{{L}}\p{{M}}]--{_UNSPACED}])+(?:['’][sS]\b)?{_PLUS}"
_NUMBER = rf"(?:(?<!\S)[-+])?\d+(?:[ -]\d/(?:2|4|8|16|32)\b|(?:[.,/]\d+)*){_PLUS}"
_TOKEN = regex.compile(rf"(?V1) ?(?:{_WORD}|{_NUMBER}|\S)|\n")
_IS_UNSPACED = regex.compile(_UNSPACED).match
# Normalising would turn ™ into letters, and join ½ to the number before it.
_BEFORE_NORMALISING = str.maketrans(
    {"™": "", "℠": "", "®": "", "\u00ad": "", "\u200b": ""}
    | {sign: " " + unicodedata.normalize("NFKC", sign).replace("⁄", "/") for sign in "¼½¾⅛⅜⅝⅞"}
)
_DIGITS = regex.compile(r"\d+")
_LONGEST_SHAPE = 4

SIGN, WORD, NUMBER, CHARACTER, LINE_END = range(5)
"""The classes of token. A CHARACTER is of a script without spaces."""


class Token(NamedTuple):
    plain: str
    """Without case or accents."""
    key: str
    """What a name is matched by. Empty for a sign."""
    token_class: int


@functools.lru_cache(2**17)
def token_of(spelling: str) -> Token:
    text = spelling.lstrip(" ")
    if text == "\n":
        return Token(text, text, LINE_END)
    if text.lstrip("-+")[:1].isdecimal():
        # The mark keeps "1 5" from running together as 15.
        return Token(text, plain_number(text.rstrip("+")) + text[len(text.rstrip("+")) :] + "#", NUMBER)
    if _IS_UNSPACED(text):
        return Token(text, text, CHARACTER)
    if not text[0].isalpha():
        return Token(text, "", SIGN)
    plain = plain_word(text)
    return Token(plain, stem(plain), WORD)


def spellings_in(text: str) -> list[str]:
    """Of one line. Each token keeps the space before it, so that joining them gives the text back."""
    return _TOKEN.findall(_normalised(text).replace("\n", " "))


def _normalised(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_BEFORE_NORMALISING))


@functools.lru_cache(2**16)
def name_key(name: str) -> str:
    """The form in which a value's name and its mention in a text are equal."""
    return "".join(token_of(spelling).key for spelling in spellings_in(name))


def _shape(text: str) -> str:
    """Such as Aa for Blue, AAA for USB, and 99.9 for 12.5."""
    if text.istitle() and len(text) > 1:
        return "Aa"
    if text.islower():
        return "a"
    return "".join("9" if sign.isdigit() else "A" if sign.isalpha() else sign for sign in text[:_LONGEST_SHAPE])


_FACTS = np.dtype(
    [(name, np.uint64) for name in ("key", "shift", "plain", "plain_shift", "shape", "ending")]
    + [("token_class", np.int8), ("is_spaced", bool)]
)


@functools.lru_cache(2**17)
def _facts(spelling: str) -> tuple[int, ...]:
    plain, key, token_class = token_of(spelling)
    hashes = text_hash(key), shift_for(key), text_hash(plain), shift_for(plain)
    shape = _shape(spelling.lstrip(" "))
    # Numbers of any length look alike. Their length stands in for their ending.
    shape, ending = (_DIGITS.sub("9", plain), shape) if token_class == NUMBER else (shape, plain[-3:])
    looks = text_hash(" " * spelling.startswith(" ") + shape), text_hash(ending)
    return *hashes, *looks, token_class, spelling[0] == " "


class Tokens:
    """T counts the tokens of all the rows, and S their distinct spellings. A row has at least one line.

    Attributes:
        spellings: [S]
        facts: [S]: of each spelling, the hashes of its `key`, its `plain` form, its `shape` and its `ending`.
        ids: [T]: each token's spelling.
        classes: [T]
        rows: [T]
        starts: [N + 1]: each row's first token.
        in_title: [T]: whether it is in its row's first line.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        # Normalising is slow, and most texts need none.
        found = _TOKEN.findall("\n".join([*map(_normalised, texts), ""]))
        self._whole = "".join(found)
        self.spellings = list(dict.fromkeys(found))
        self.facts = np.array(list(map(_facts, self.spellings)), _FACTS)
        id_of = {spelling: number for number, spelling in enumerate(self.spellings)}
        self.ids = np.fromiter(map(id_of.__getitem__, found), np.int32, len(found))
        self.classes = self.each("token_class")
        self._places_of: dict[int, np.ndarray] = {}

        line_starts = np.append(0, np.flatnonzero(self.classes == LINE_END) + 1)
        first_lines = np.cumsum([0, *(text.count("\n") + 1 for text in texts)])
        self.starts = line_starts[first_lines]
        self.rows = np.repeat(np.arange(len(texts), dtype=np.int32), np.diff(self.starts))
        self.in_title = np.arange(len(found)) < line_starts[first_lines[:-1] + 1][self.rows]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def row_count(self) -> int:
        return len(self.starts) - 1

    def each(self, fact: str, places: np.ndarray | slice = slice(None)) -> np.ndarray:
        """One of the `facts`, for every token or for some."""
        return self.facts[fact][self.ids[places]]

    def text(self, start: int, stop: int) -> str:
        return self.texts(np.array([start]), np.array([stop]))[0]

    def texts(self, starts: np.ndarray, stops: np.ndarray) -> list[str]:
        """Of some stretches of tokens."""
        ends = zip(self._offsets[starts].tolist(), self._offsets[stops].tolist(), strict=True)
        return [self._whole[start:stop].strip() for start, stop in ends]

    @cached_property
    def _offsets(self) -> np.ndarray:
        return np.append(0, np.cumsum(np.array(list(map(len, self.spellings)), np.int64)[self.ids]))

    def count_between(self, token_class: int, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """How many tokens of one class each stretch holds."""
        if token_class not in self._places_of:
            self._places_of[token_class] = np.flatnonzero(self.classes == token_class)
        return np.searchsorted(self._places_of[token_class], stops) - np.searchsorted(
            self._places_of[token_class], starts
        )

    def is_hyphenated(self, starts: np.ndarray, stops: np.ndarray) -> Mask:
        """Whether a hyphen or a slash ties each stretch to a word outside it."""
        return self._is_tie[starts - 1] | self._is_tie[stops]

    @cached_property
    def _is_tie(self) -> Mask:
        is_tight = ~self.each("is_spaced")
        return self.is_among({"-", "/"}) & is_tight & np.roll(is_tight & self.is_word, -1)

    @cached_property
    def is_word(self) -> Mask:
        """[T]: neither a sign nor the end of a line."""
        return (self.classes != SIGN) & (self.classes != LINE_END)

    @cached_property
    def without_signs(self) -> np.ndarray:
        """The places of the words and of the ends of lines."""
        return np.flatnonzero(self.classes != SIGN)

    @cached_property
    def deniers(self) -> np.ndarray:
        """[T]: the place of the word that denies each token, or -1."""
        # A comma or a spaced dash ends a denial. A hyphen does not.
        is_hyphen = self.is_among({"-", "'", "’"}) & ~self.each("is_spaced")
        places = np.flatnonzero(~is_hyphen)
        is_link = self.is_among(LINKS)[places]
        before_link = np.roll(is_link, -1)
        is_free = self.is_among({"free"})[places]
        is_offer = is_free & np.roll(self.is_among(OFFERS)[places], -1)
        forward = np.flatnonzero(self.is_among(DENY_THE_NEXT)[places] | (is_free & before_link))
        backward = np.flatnonzero(self.is_among(DENY_THE_PREVIOUS)[places] & ~is_offer & ~(is_free & before_link))
        deniers = np.full(len(self), -1, np.int32)
        deniers[places[backward - 1]] = places[backward]
        deniers[places[forward + 1 + before_link[forward]]] = places[forward]
        return np.where(self.classes == WORD, deniers, -1)

    @cached_property
    def _is_joined(self) -> Mask:
        """[T + 1]: whether a token is of one word or range with the one before it, as in 4E and 3-6."""
        is_solid = (self.classes == WORD) | (self.classes == NUMBER)
        is_number = self.classes == NUMBER
        is_tight = ~self.each("is_spaced")
        in_range = self.is_among({"-", "–"}) & is_tight & np.roll(is_number, 1) & np.roll(is_number & is_tight, -1)
        return np.append((is_tight & is_solid & np.roll(is_solid, 1)) | in_range | np.roll(in_range, 1), False)

    def stand_alone(self, starts: np.ndarray, stops: np.ndarray) -> Mask:
        """Whether each stretch of tokens is no part of a longer word, and is not denied by a word outside it."""
        is_denied = (self.deniers[starts] >= 0) & (self.deniers[starts] < starts) | (self.deniers[stops - 1] >= stops)
        return ~(self._is_joined[starts] | self._is_joined[stops] | is_denied)

    def is_among(self, words: set[str] | frozenset[str]) -> Mask:
        hashes = np.array(list(map(text_hash, words)), np.uint64)
        return np.isin(self.facts["plain"], hashes)[self.ids]
