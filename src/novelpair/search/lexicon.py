"""Which labels a few words stand for."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from novelpair.errors import NovelpairError, some
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import fold
from novelpair.search.synonyms import usual_synonyms
from novelpair.text.words import stem, stems_of, words_of


class Value(NamedTuple):
    """One value of one field."""

    field: Field
    place: int

    @property
    def name(self) -> str:
        return self.field.values[self.place]


class Lexicon:
    """Words mean, in this order: what the user's synonyms say, a whole name, or parts of names and usual synonyms."""

    def __init__(self, fields: Sequence[Field], synonyms: Mapping[str, Sequence[str]]) -> None:
        self.fields = fields
        self._values = [Value(field, place) for field in fields for place, name in enumerate(field.values) if name]
        self._by_words: dict[tuple[str, ...], list[Value]] = defaultdict(list)
        self._by_letters: dict[str, list[Value]] = defaultdict(list)
        self._by_stem: dict[str, list[Value]] = defaultdict(list)
        for value in self._values:
            self._by_words[tuple(words_of(value.name))].append(value)
            self._by_letters[_letters(value.name)].append(value)
            for part in set(stems_of(value.name)):
                self._by_stem[part].append(value)
        self._usual = {_letters(word): meanings for word, meanings in usual_synonyms().items()}
        self._own: dict[str, list[Value]] = {}
        for word, meanings in synonyms.items():
            values = [value for meaning in meanings for value in self._meaning_of_synonym(word, meaning)]
            self._own[_letters(word)] = [*self._own.get(_letters(word), []), *values]

    def values(self, text: str, field: Field | None = None) -> list[Value]:
        """All that the text may mean, in one field or in any. "colour=red" says which."""
        name, equals, rest = text.partition("=")
        if equals and not field and self._field_named(name) and not self.exactly(text):
            return self.values(rest, self._field_named(name))
        own = _within(field, self._own.get(_letters(text), []))
        if own:
            return own
        values = self._whole(text, field)
        if values:
            return values
        values = self._partly(text, field)
        for meaning in self._usual.get(_letters(text), ()):
            values += self._whole(meaning, field) or self._partly(meaning, field)
        return list(dict.fromkeys(values))

    def kinds_of(self, text: str, field: Field) -> list[Value]:
        """Of a whole name, also the longer names that end in it: "Navy Blue" is a kind of "blue"."""
        return self._partly(text, field) if self._whole(text, field) and not self.is_synonym(text) else []

    def is_synonym(self, text: str) -> bool:
        """Of the user's own."""
        return _letters(text) in self._own

    def exactly(self, text: str, field: Field | None = None) -> list[Value]:
        """The values with this name, whatever its case and punctuation."""
        if field:
            place = field.find(text)
            if place is not None:
                return [Value(field, place)]
        return _within(field, self._by_words.get(tuple(words_of(text)), []))

    def in_any_order(self, text: str) -> list[Value]:
        """The values whose names have just these words."""
        stems = sorted(stems_of(text))
        return [value for value in self._by_stem.get(stems[0], []) if sorted(stems_of(value.name)) == stems]

    def nearest(self, word: str) -> str | None:
        """The name with a word that is spelt nearly so."""
        names = {part: value.name for value in self._values for part in words_of(value.name)}
        names |= {fold(value.name): value.name for value in self._values}
        near = difflib.get_close_matches(fold(word), names, n=1, cutoff=0.8)
        near += [name for name in names if sorted(name) == sorted(fold(word))]  # Swapped letters.
        return names[near[0]] if near else None

    def hint(self, word: str) -> str:
        if nearest := self.nearest(word):
            return f'Did you mean "{nearest}"?'
        return f"Try words such as {some([field.values[0] for field in self.fields])}."

    def _field_named(self, name: str) -> Field | None:
        return next((field for field in self.fields if fold(field.name) == fold(name)), None)

    def _whole(self, text: str, field: Field | None) -> list[Value]:
        return self.exactly(text, field) or _within(field, self._by_letters.get(_letters(text), []))

    def _partly(self, text: str, field: Field | None) -> list[Value]:
        """The names that hold these words. "shoes" is no "Shoe Laces" while there are "Casual Shoes"."""
        stems = stems_of(text)
        candidates = _within(field, self._by_stem.get(stems[0], [])) if stems else []
        holders = []
        kinds = []
        for value in candidates:
            words = words_of(value.name)
            for end in range(len(stems), len(words) + 1):
                if tuple(map(stem, words[end - len(stems) : end])) == stems:
                    holders.append(value)
                    # A word that only describes the next one is singular.
                    if end == len(words) or words[end] == "and" or words[end - 1].endswith("s"):
                        kinds.append(value)
        return list(dict.fromkeys(kinds or holders))

    def _meaning_of_synonym(self, word: str, meaning: str) -> list[Value]:
        values = self._whole(meaning, None) or self.values(meaning)
        if not values:
            raise NovelpairError(
                f'In your synonyms, "{word}" means "{meaning}", which this model has in no field. {self.hint(meaning)}'
            )
        return values


def _letters(text: str) -> str:
    """The same for "T-shirt", "t shirts" and "Tshirts"."""
    return "".join(stems_of(text))


def _within(field: Field | None, values: Iterable[Value]) -> list[Value]:
    return [value for value in values if field is None or value.field.name == field.name]
