"""Understands what a user searches for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from novelpair.errors import NovelpairError, some, suggestion
from novelpair.labels.schema import Field, Schema
from novelpair.search.lexicon import Lexicon, Value
from novelpair.text.words import words_of

Where = Mapping[str, str | Sequence[str]]

_MOST_WORDS = 40
_JOINING_WORDS = {"and", "or"}
_FILLER_WORDS = {"a", "an", "the", "for", "in", "of", "with", "but", "colour", "color", "coloured", "colored"}
# They are passed over only where they name no value.
_SHOPPERS_WORDS = {
    "like",
    "this",
    "that",
    "one",
    "ones",
    "same",
    "similar",
    "some",
    "show",
    "me",
    "please",
    "i",
    "want",
}
_SHADES = {"dark", "light", "bright", "pale", "deep"}
_NEGATIONS = {"no", "not", "without", "except"}


class Wanted(NamedTuple):
    """Some words, and the values of one field that they stand for. Any of the values will do."""

    words: str
    field: Field
    places: tuple[int, ...]


@dataclass(frozen=True)
class Query:
    wanted: list[Wanted]
    other_words: list[str]
    """Those that name no label."""


class QueryParser:
    def __init__(self, lexicon: Lexicon, schema: Schema) -> None:
        self._lexicon = lexicon
        self._schema = schema
        self._attributes = next((field for field in lexicon.fields if field.name == schema.attribute), None)
        self._objects = next((field for field in lexicon.fields if field.name == schema.object), None)

    def parse(
        self,
        phrase: str | None = None,
        attribute: str | None = None,
        object_: str | None = None,
        where: Where | None = None,
    ) -> Query:
        if phrase and (attribute or object_):
            raise NovelpairError("Search by a phrase, or by --attribute and --object, not both.")
        query = self._phrase(phrase) if phrase else Query([], [])
        wanted = query.wanted
        if attribute:
            wanted.append(self._attribute(attribute))
        if object_ and not self._objects:
            raise NovelpairError("This model has no column of objects. Search with --attribute or --query.")
        if object_ and self._objects:
            wanted.append(self._in_field(self._objects, object_))
        by_field = []
        for name, given in (where or {}).items():
            field = self._schema.field(name)
            by_field += [self._in_field(field, str(text)) for text in _as_list(given)]
        return Query(_one_for_each_field(wanted + _as_alternatives(by_field)), query.other_words)

    def _in_field(self, field: Field, text: str) -> Wanted:
        values = self._lexicon.exactly(text, field) or self._lexicon.values(text, field)
        if not values:
            raise NovelpairError(f'Unknown {field.name} "{text}". {suggestion(text, field.values)}')
        return self._wanted(text, values)

    def _attribute(self, text: str) -> Wanted:
        """The pair's attribute if it can be, and otherwise a value of any field."""
        values = self._lexicon.exactly(text, self._attributes) if self._attributes else []
        values = values or self._lexicon.values(text)
        if not values:
            raise NovelpairError(f'No field has the value "{text}". {self._lexicon.hint(text)}')
        return self._wanted(text, values)

    def _wanted(self, text: str, values: Sequence[Value]) -> Wanted:
        """Of the fields that have such values, the pair's come first."""
        fields = list(dict.fromkeys(value.field for value in values))
        of_pair = [field for field in (self._attributes, self._objects) if field and field in fields]
        if len(fields) > 1 and not of_pair:
            choices = " or ".join(f'"{field.name}={text}"' for field in fields)
            raise NovelpairError(f'"{text}" is a value of several fields. Write {choices}.')
        field = (of_pair or fields)[0]
        return Wanted(text, field, tuple(sorted({value.place for value in values if value.field == field})))

    def _phrase(self, phrase: str) -> Query:
        words = words_of(phrase)
        if len(words) > _MOST_WORDS:
            raise NovelpairError(f"A search takes at most {_MOST_WORDS} words. Shorten it.")
        pair = self._exact_pair(words)
        if pair:
            return Query(pair, [])
        wanted = []
        unread = []
        excluded: list[Wanted] = []
        is_negated = False
        for text, values in self._runs(words):
            if not values:
                unread.append(text)
                is_negated = (
                    text in _NEGATIONS or (is_negated and text in _FILLER_WORDS) or (text == "or" and bool(excluded))
                )
            elif is_negated:
                excluded.append(_all_but(self._wanted(text, values)))
                is_negated = False
            else:
                wanted.append(self._wanted(text, values))
        if is_negated:
            raise NovelpairError(f'"{phrase}" does not say what to leave out. Write it as in "shirts, not red".')
        wanted = self._with_names_rejoined(wanted)
        if _JOINING_WORDS.intersection(unread):
            wanted = _as_alternatives(wanted, in_sets_too="or" in unread)
        passed_over = _FILLER_WORDS | _JOINING_WORDS | _SHOPPERS_WORDS | _SHADES | _NEGATIONS
        passed_over |= {field.name.casefold() for field in self._lexicon.fields}
        return Query(wanted + excluded, [word for word in unread if word not in passed_over])

    def _exact_pair(self, words: list[str]) -> list[Wanted]:
        """A phrase that can be cut into an attribute's and an object's very names means those, in either order."""
        cuts = [(" ".join(words[:place]), " ".join(words[place:])) for place in range(len(words), -1, -1)]
        for cut in cuts + [(second, first) for first, second in cuts]:
            sides = [(text, field) for text, field in zip(cut, (self._attributes, self._objects), strict=True) if text]
            found = [
                self._wanted(text, self._lexicon.exactly(text, field))
                for text, field in sides
                if field and self._lexicon.exactly(text, field) and not self._lexicon.is_synonym(text)
            ]
            if len(found) == len(sides):
                return found
        return []

    def _runs(self, words: list[str]) -> Iterator[tuple[str, list[Value]]]:
        """Takes the most words that mean something at each place, or else one word that means nothing."""
        while words:
            for length in range(len(words), 0, -1):
                text = " ".join(words[:length])
                is_edge_small = {words[0], words[length - 1]} & (_FILLER_WORDS | _JOINING_WORDS)
                # "and" is no part of "Kajal and Eyeliner" by itself.
                if is_edge_small and not self._lexicon.is_synonym(text):
                    values = self._lexicon.exactly(text)
                else:
                    values = self._lexicon.values(text)
                if values:
                    break
            yield text, values
            words = words[length:]

    def _with_names_rejoined(self, wanted: list[Wanted]) -> list[Wanted]:
        """Finds a name whose words stand apart or in another order, as in "casual black shoes" and "blue navy"."""
        for first in wanted:
            for second in wanted:
                text = f"{first.words} {second.words}"
                is_whole = self._lexicon.exactly(first.words) and self._lexicon.exactly(second.words)
                if first is second or (is_whole and first.field != second.field):
                    continue
                values = self._lexicon.in_any_order(text)
                if values:
                    rest = [other for other in wanted if other is not first and other is not second]
                    return self._with_names_rejoined([*rest, self._wanted(text, values)])
        return wanted


def _all_but(wanted: Wanted) -> Wanted:
    places = tuple(place for place in range(len(wanted.field.values)) if place not in wanted.places)
    if wanted.field.multi_valued or not places:
        raise NovelpairError(
            f'A search cannot leave out the {wanted.field.name} "{wanted.words}". Name what you do want.'
        )
    return Wanted(f"not {wanted.words}", wanted.field, places)


def _as_list(given: str | Sequence[str]) -> Sequence[str]:
    return given if isinstance(given, list | tuple | set) else [str(given)]


def _as_alternatives(wanted: Sequence[Wanted], in_sets_too: bool = False) -> list[Wanted]:
    """Joins those of one field, so that any will do. A multi-valued cell can hold them all, so they stay apart."""
    joined: dict[object, Wanted] = {}
    for one in wanted:
        key = one.field.name if in_sets_too or not one.field.multi_valued else one
        earlier = joined.get(key, one)
        words = one.words if earlier is one else f"{earlier.words} or {one.words}"
        joined[key] = Wanted(words, one.field, tuple(sorted({*earlier.places, *one.places})))
    return list(joined.values())


def _one_for_each_field(wanted: Sequence[Wanted]) -> list[Wanted]:
    """Where several speak of a single-valued field, what they share is meant."""
    narrowed: dict[object, Wanted] = {}
    for one in wanted:
        key = (one.field.name, one.places) if one.field.multi_valued else one.field.name
        earlier = narrowed.get(key, one)
        places = tuple(place for place in one.places if place in earlier.places)
        if not places:
            both = " and ".join(
                f'"{some([one.field.values[place] for place in each.places], 3)}"' for each in (earlier, one)
            )
            raise NovelpairError(
                f'A photo has one {one.field.name}, but the search names {both}. Leave one out, or join them by "or".'
            )
        words = one.words if earlier.words == one.words else f"{earlier.words} {one.words}"
        narrowed[key] = Wanted(words, one.field, places)
    return list(narrowed.values())
