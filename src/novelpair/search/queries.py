"""Understands what a user searches for."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import NamedTuple

from novelpair.errors import NovelpairError, some, suggestion
from novelpair.labels.schema import Field, Schema
from novelpair.search.lexicon import Lexicon, Value
from novelpair.search.negation import COMMA, NEGATIONS, Part, negated, with_plain_negations
from novelpair.text.words import words_of

Where = Mapping[str, str | Sequence[str]]
HasText = Callable[[str], bool]
"""Whether some row has these words."""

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
_SHADES = {"dark", "light", "bright", "pale", "deep", "very", "too"}
_LINKING_WORDS = {"either", "any", "also", "is", "are", "do", "have", "has", "which"}


class Wanted(NamedTuple):
    """Some words, and the values of one field that they stand for. Any of the values will do."""

    words: str
    field: Field
    places: tuple[int, ...]


@dataclass(frozen=True)
class Query:
    wanted: list[Wanted] = field(default_factory=list)
    other_words: list[str] = field(default_factory=list)
    """Those that name no label."""
    excluded: list[Wanted] = field(default_factory=list)
    """None of these values will do."""
    excluded_words: list[str] = field(default_factory=list)
    """Phrases that name no label, and that a row must not have."""
    excluded_shades: list[str] = field(default_factory=list)
    """Phrases such as "dark blue". Their label is among `excluded`, and a row may have them as a value of its own."""


class Senseless(NovelpairError):
    """Read as labels, a search asks for nothing, or for two values of a field that has one."""


class QueryParser:
    def __init__(self, lexicon: Lexicon, schema: Schema) -> None:
        self._lexicon = lexicon
        self._schema = schema
        self._passed_over = _FILLER_WORDS | _JOINING_WORDS | _SHOPPERS_WORDS | _SHADES | _LINKING_WORDS | NEGATIONS
        self._passed_over |= {field.name.casefold() for field in lexicon.fields}
        self._attributes = next((field for field in lexicon.fields if field.name == schema.attribute), None)
        self._objects = next((field for field in lexicon.fields if field.name == schema.object), None)

    def parse(
        self,
        phrase: str | None = None,
        attribute: str | None = None,
        object_: str | None = None,
        where: Where | None = None,
        has_text: HasText = lambda words: False,
    ) -> Query:
        if phrase and (attribute or object_):
            raise NovelpairError("Search by a phrase, or by --attribute and --object, not both.")
        query = self._phrase(phrase, has_text) if phrase else Query()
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
        wanted = _one_for_each_field(wanted + _as_alternatives(by_field))
        excluded = [self._with_kinds(one, wanted) for one in query.excluded]
        excluded = _as_alternatives(excluded, in_sets_too=True)
        return replace(query, wanted=[_without(one, excluded) for one in wanted], excluded=excluded)

    def _with_kinds(self, excluded: Wanted, wanted: Sequence[Wanted]) -> Wanted:
        """A search for "not blue" leaves out Navy Blue too, unless that is asked for."""
        kinds = {value.place for value in self._lexicon.kinds_of(excluded.words, excluded.field)}
        kinds -= {place for one in wanted if one.field == excluded.field for place in one.places}
        return excluded._replace(places=tuple(sorted({*excluded.places, *kinds})))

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

    def _phrase(self, phrase: str, has_text: HasText) -> Query:
        if len(words_of(phrase)) > _MOST_WORDS:
            raise NovelpairError(f"A search takes at most {_MOST_WORDS} words. Shorten it.")
        plain = phrase if self._lexicon.exactly(phrase) and phrase[0].isalnum() else with_plain_negations(phrase)
        pair = self._exact_pair(words_of(plain))
        if pair and not (len(pair) > 1 and NEGATIONS.intersection(one.words for one in pair)):
            return Query(pair)
        parts, labels = self._parts(plain, has_text)
        flags = negated(parts, self._schema.object, phrase)
        positive = [part for part, is_negated in zip(parts, flags, strict=True) if not is_negated]
        wanted = self._with_names_rejoined([labels[part.text] for part in positive if part.field])
        joints = _JOINING_WORDS.intersection(part.text for part in positive)
        if joints:
            wanted = _as_alternatives(wanted, in_sets_too="or" in joints)
        query = Query(wanted, [part.text for part in positive if part.means_something and not part.field])

        for is_negated, group in groupby(zip(parts, flags, strict=True), key=lambda pair: pair[1]):
            if is_negated:
                self._exclude([part for part, _ in group], labels, query)
        return query

    def _exclude(self, parts: Sequence[Part], labels: Mapping[str, Wanted], query: Query) -> None:
        query.excluded.extend(labels[part.text] for part in parts if part.field)
        for is_text, group in groupby(parts, key=lambda part: part.means_something and not part.field):
            if is_text:
                query.excluded_words.append(" ".join(part.text for part in group))
        for shade, part in pairwise(parts):
            if shade.text in _SHADES and part.field:
                query.excluded_shades.append(f"{shade.text} {part.text}")

    def _parts(self, phrase: str, has_text: HasText) -> tuple[list[Part], dict[str, Wanted]]:
        """The phrase in parts, and what those that name labels stand for."""
        parts: list[Part] = []
        labels = {}
        for text, values in self._runs(_words_and_commas(phrase)):
            if values:
                labels[text] = self._wanted(text, values)
                parts.append(Part(text, labels[text].field.name))
            elif parts and _is_name(parts[-1], text) and has_text(f"{parts[-1].text} {text}"):
                parts[-1] = Part(f"{parts[-1].text} {text}")
            elif text == "free" and parts and parts[-1].field:  # As in "leather-free".
                parts.insert(-1, Part("non", means_something=False))
            else:
                is_word = any(map(str.isalnum, text)) and text.strip("\"'“”()!?:") not in self._passed_over
                parts.append(Part(text, means_something=is_word))
        return parts, labels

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
                text = " ".join(word for word in words[:length] if word != COMMA) or COMMA
                # "and" is no part of "Kajal and Eyeliner" by itself, nor "no" of "No Pattern".
                is_edge_small = {words[0], words[length - 1]} & (_FILLER_WORDS | _JOINING_WORDS | NEGATIONS)
                if COMMA in words[:length]:
                    is_inside = COMMA not in (words[0], words[length - 1])
                    values = [value for value in self._lexicon.exactly(text) if is_inside and "," in value.name]
                elif length == 1 and text in NEGATIONS and len(words) > 1:  # Whatever field has the value "No".
                    values = []
                elif is_edge_small and not self._lexicon.is_synonym(text):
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


def _words_and_commas(phrase: str) -> list[str]:
    """Brackets set words apart as commas do."""
    pieces = re.split(r"[,;()]", re.sub('["“”:]', " ", phrase.replace(COMMA, " ")))
    return [word for piece in pieces for word in (COMMA, *words_of(piece))][1:]


def _is_name(before: Part, word: str) -> bool:
    """Whether a negation and the next word may be what a product is called, as in "non iron" and "no show"."""
    return before.text in ("no", "non") and word != COMMA


def _without(wanted: Wanted, excluded: Sequence[Wanted]) -> Wanted:
    gone = {place for one in excluded if one.field == wanted.field for place in one.places}
    places = tuple(place for place in wanted.places if place not in gone)
    if not places:
        raise NovelpairError(f'The search both asks for "{wanted.words}" and leaves it out. Drop one of the two.')
    return wanted._replace(places=places)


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
            raise Senseless(
                f'A product has one {one.field.name}, but the search names {both}. Leave one out, or join them by "or".'
            )
        words = one.words if earlier.words == one.words else f"{earlier.words} {one.words}"
        narrowed[key] = Wanted(words, one.field, places)
    return list(narrowed.values())
