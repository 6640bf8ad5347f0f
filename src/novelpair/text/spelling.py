"""Spells a value that was copied from a text as its column spells such values."""

import functools
from collections import Counter
from collections.abc import Callable

from novelpair.text.tokens import NUMBER, spellings_in, token_of

_AGREEMENT = 0.9


def _pattern(spellings: list[str]) -> tuple[str, ...]:
    """What 500ml and "1.5 ML" share."""
    tokens = map(token_of, spellings)
    return tuple("#" if token.token_class == NUMBER else token.key for token in tokens if token.key)


def _capitalised(text: str) -> str:
    """Short words in capitals, such as XL and USB, stay as they are."""
    words = text.split(" ")
    return " ".join(word.title() if word.islower() or (word.isupper() and len(word) > 3) else word for word in words)


class ColumnStyle:
    """The case of a column's values, their decimal mark, and how they set a number beside each unit."""

    def __init__(self, values: tuple[str, ...]) -> None:
        spelt = list(map(spellings_in, values))
        numbers = [word for words in spelt for word in words if token_of(word).token_class == NUMBER]
        decimals = [number for number in numbers if "." in token_of(number).key]
        self._has_decimal_comma = sum("," in number for number in decimals) > len(decimals) / 2

        forms = Counter(tuple(map(_without_digits, words)) for words in spelt if "#" in _pattern(words))
        self._forms = {_pattern(list(form)): form for form, _ in reversed(forms.most_common())}

        cased = [value for value in values if value.lower() != value.upper()]
        cases: list[Callable[[str], str]] = [str.upper, str.lower, _capitalised]
        fitting = (case for case in cases if sum(case(value) == value for value in cased) > _AGREEMENT * len(cased))
        self._case = next(fitting, str)

    def spell(self, text: str) -> str:
        spellings = spellings_in(text)
        form = self._forms.get(_pattern(spellings))
        if form is None:
            return self._case(text)
        numbers = (self._number(word) for word in spellings if token_of(word).token_class == NUMBER)
        return "".join(word.replace("0", next(numbers)) if word.strip() == "0" else word for word in form)

    def _number(self, spelling: str) -> str:
        number = spelling.strip()
        if "/" in number and (" " in number or "-" in number):
            number = token_of(spelling).key.removesuffix("#")
        if "." not in token_of(spelling).key:
            return number
        return number.replace(".", ",") if self._has_decimal_comma else number.replace(",", ".")


def _without_digits(spelling: str) -> str:
    return " " * spelling.startswith(" ") + "0" if token_of(spelling).token_class == NUMBER else spelling


style_of = functools.lru_cache(256)(ColumnStyle)
