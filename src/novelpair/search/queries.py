"""Understands what a user searches for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from novelpair.errors import NovelpairError, suggestion
from novelpair.labels.vocabulary import Vocabulary, fold

_MOST_WORDS = 40


class Query(NamedTuple):
    """The index of an attribute, of an object, or of both."""

    attribute: int | None
    object: int | None


def parse_query(vocabulary: Vocabulary, phrase: str | None, attribute: str | None, object_: str | None) -> Query:
    if phrase and (attribute or object_):
        raise NovelpairError("Search by a phrase, or by --attribute and --object, not both.")
    if phrase:
        return _parse_phrase(vocabulary, phrase)
    if not (attribute or object_):
        raise NovelpairError("Say what to search for, with --attribute, --object or both, or with --query.")
    return Query(
        vocabulary.index("attribute", attribute) if attribute else None,
        vocabulary.index("object", object_) if object_ else None,
    )


def _words(text: str) -> list[str]:
    return re.split(r"[\s._-]+", fold(text).strip("._- "))


def _by_words(names: Sequence[str]) -> dict[str, int]:
    return {" ".join(_words(name)): index for index, name in enumerate(names)}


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
    labels = [*vocabulary.attributes, *vocabulary.objects]
    raise NovelpairError(f'"{phrase}" names no known attribute or object. {suggestion(words[0], labels)}')
