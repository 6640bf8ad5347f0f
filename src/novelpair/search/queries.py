"""Understands what a user searches for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from novelpair.errors import NovelpairError, suggestion
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import Vocabulary, fold

_MOST_WORDS = 40


class Value(NamedTuple):
    """One value of one field."""

    field: Field
    place: int


class Query(NamedTuple):
    """The indices of the attribute and the object, where they are asked for, and the values of other fields."""

    attribute: int | None
    object: int | None
    others: tuple[Value, ...] = ()


def parse_query(
    vocabulary: Vocabulary,
    phrase: str | None,
    attribute: str | None,
    object_: str | None,
    others: Sequence[Field] = (),
) -> Query:
    """A name is read as the pair's if it can be, and otherwise as a value of any field."""
    if phrase and (attribute or object_):
        raise NovelpairError("Search by a phrase, or by --attribute and --object, not both.")
    if not (phrase or attribute or object_):
        raise NovelpairError("Say what to search for, with --attribute, --object or both, or with --query.")
    if object_ and not any(vocabulary.objects):
        raise NovelpairError("This model has no column of objects. Search with --attribute or --query.")
    try:
        if phrase:
            return _parse_phrase(vocabulary, phrase)
        return Query(
            vocabulary.index("attribute", attribute) if attribute else None,
            vocabulary.index("object", object_) if object_ else None,
        )
    except NovelpairError:
        if not others:
            raise

    names = _Names(vocabulary, others)
    values = names.in_phrase(phrase) if phrase else []
    if attribute:
        values.append(names.value(attribute))
    if object_:
        values.append(Value(names.objects, vocabulary.index("object", object_)))
    return names.query(values)


class _Names:
    """The values of every field, by their words. Those outside the pair also answer to "field=value"."""

    def __init__(self, vocabulary: Vocabulary, others: Sequence[Field]) -> None:
        self.attributes = Field("attribute", vocabulary.attributes)
        self.objects = Field("object", vocabulary.objects)
        self._others = others
        self._values: dict[str, list[Value]] = defaultdict(list)
        for field in others:
            for place, name in enumerate(field.values):
                self._values[_key(name)].append(Value(field, place))
                self._values[_key(f"{field.name}={name}")] = [Value(field, place)]
        for field in self.objects, self.attributes:
            for place, name in enumerate(field.values):
                self._values[_key(name)] = [Value(field, place)]
        self._values.pop("", None)

    def value(self, name: str) -> Value:
        found = self._values.get(_key(name))
        if not found:
            known = [value for field in (self.attributes, self.objects, *self._others) for value in field.values]
            raise NovelpairError(f'No field has the value "{name}". {suggestion(name, list(filter(None, known)))}')
        for value in found:
            if value.field != found[0].field:
                choices = " or ".join(f'"{value.field.name}={name}"' for value in found)
                raise NovelpairError(f'"{name}" is a value of several fields. Write {choices}.')
        return found[0]

    def in_phrase(self, phrase: str) -> list[Value]:
        """Takes the longest name at each place."""
        words = _words(phrase)[:_MOST_WORDS]
        values = []
        while words:
            lengths = [length for length in range(1, len(words) + 1) if " ".join(words[:length]) in self._values]
            longest = max(lengths, default=1)
            values.append(self.value(" ".join(words[:longest])))
            words = words[longest:]
        return values

    def query(self, values: Sequence[Value]) -> Query:
        values = list(dict.fromkeys(values))
        places: dict[Field, int] = {}
        for field, place in values:
            if field in places and not field.multi_valued:
                both = f'"{field.values[places[field]]}" and "{field.values[place]}"'
                raise NovelpairError(f"A photo has one {field.name}, but the search names {both}. Leave one out.")
            places[field] = place
        others = tuple(value for value in values if value.field in self._others)
        return Query(places.get(self.attributes), places.get(self.objects), others)


def _words(text: str) -> list[str]:
    return re.split(r"[\s._-]+", fold(text).strip("._- "))


def _key(name: str) -> str:
    return " ".join(_words(name))


def _by_words(names: Sequence[str]) -> dict[str, int]:
    return {_key(name): index for index, name in enumerate(names)}


def _parse_phrase(vocabulary: Vocabulary, phrase: str) -> Query:
    """Labels may have several words, so every cut of the phrase is tried, in both orders."""
    attributes = _by_words(vocabulary.attributes)
    objects = _by_words(vocabulary.objects)
    words = _words(phrase)[:_MOST_WORDS]
    cuts = [(" ".join(words[:place]), " ".join(words[place:])) for place in range(len(words), -1, -1)]
    cuts += [(second, first) for first, second in cuts]
    for attribute, object_ in cuts:
        attribute_fits = not attribute or attribute in attributes
        object_fits = not object_ or object_ in objects
        if attribute_fits and object_fits and (attribute or object_):
            return Query(attributes[attribute] if attribute else None, objects[object_] if object_ else None)
    for attribute, object_ in cuts:
        if attribute and attribute in attributes:
            raise NovelpairError(f'Unknown object "{object_}". {suggestion(object_, vocabulary.objects)}')
        if object_ and object_ in objects:
            raise NovelpairError(f'Unknown attribute "{attribute}". {suggestion(attribute, vocabulary.attributes)}')
    labels = [label for label in (*vocabulary.attributes, *vocabulary.objects) if label]
    raise NovelpairError(f'"{phrase}" names no known attribute or object. {suggestion(words[0], labels)}')
