"""Spells a value that was copied from a text as its column spells such values."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable

from novelpair.labels.vocabulary import fold
from novelpair.text.tokens import NUMBER, spellings_in, token_of

_AGREEMENT = 0.9
_NUMBER = "0"


def _pattern(spellings: list[str]) -> tuple[str, ...]:
    """What 500ml and "1.5 ML" share."""
    tokens = map(token_of, spellings)
    return tuple("#" if token.token_class == NUMBER else token.key for token in tokens if token.key)


def form_of(spellings: list[str]) -> tuple[str, ...]:
    """The tokens, with 0 for each number."""
    return tuple(
        " " * word.startswith(" ") + _NUMBER if token_of(word).token_class == NUMBER else word for word in spellings
    )


def with_numbers(form: tuple[str, ...], numbers: list[str]) -> str:
    waiting = iter(numbers)
    return "".join(word.replace(_NUMBER, next(waiting)) if word.strip() == _NUMBER else word for word in form)


def _capitalised(text: str) -> str:
    """Short words in capitals, such as XL and USB, stay as they are."""
    is_shouted = text.isupper() and any(len(word) > 3 and word.isalpha() for word in text.split(" "))
    return " ".join(word.title() if word.islower() or is_shouted else word for word in text.split(" "))


class ColumnStyle:
    """The case of a column's values, their decimal mark, and how they set a number beside each unit.

    Attributes:
        follows_text: Whether the column has one thing in several spellings, such as 12oz and 16-oz. Its values were
            then copied as they stood, and so are new ones.
    """

    def __init__(self, values: tuple[str, ...]) -> None:
        spelt = list(map(spellings_in, values))
        numbers = [word for words in spelt for word in words if token_of(word).token_class == NUMBER]
        decimals = [number for number in numbers if "." in token_of(number).key]
        self.has_decimal_comma = sum("," in number for number in decimals) > len(decimals) / 2

        forms: dict[tuple[str, ...], Counter[tuple[str, ...]]] = defaultdict(Counter)
        for words in spelt:
            pattern = _pattern(words)
            forms[pattern if "#" in pattern else ("".join(pattern),)][form_of(words)] += 1
        self._forms = {pattern: own.most_common(1)[0][0] for pattern, own in forms.items() if "#" in pattern}
        unusual = sum(
            count
            for own in forms.values()
            for form, count in own.items()
            if fold("".join(form)) != fold("".join(own.most_common(1)[0][0]))
        )
        self.follows_text = unusual >= max(2, 0.02 * len(values))

        cased = [value for value in values if value.lower() != value.upper()]
        cases: list[Callable[[str], str]] = [str.upper, str.lower, _capitalised]
        fitting = (case for case in cases if sum(case(value) == value for value in cased) > _AGREEMENT * len(cased))
        self._case = next(fitting, str)

    def spell(self, text: str) -> str:
        spellings = spellings_in(text)
        form = None if self.follows_text else self._forms.get(_pattern(spellings))
        if form is None:
            return self._case(text)
        return with_numbers(form, [self._number(word) for word in spellings if token_of(word).token_class == NUMBER])

    def _number(self, spelling: str) -> str:
        number = spelling.strip()
        if "/" in number and (" " in number or "-" in number):
            number = token_of(spelling).key.removesuffix("#")
        if "." not in token_of(spelling).key:
            return number
        return number.replace(".", ",") if self.has_decimal_comma else number.replace(",", ".")


style_of = functools.lru_cache(256)(ColumnStyle)
