"""Finds where the names of a field's values stand in some texts."""

import functools
import re
from dataclasses import dataclass

import numpy as np

from novelpair.labels.vocabulary import Mask
from novelpair.text.hashes import places_in, prefix_hashes, text_hash
from novelpair.text.tokens import SIGN, Tokens, name_key, spellings_in, token_of

PATH_STEP = re.compile(r"\s*[>›»]+\s*(?=\D)|\s+/\s+")
"""What stands between the steps of a value such as "Men > Shirts"."""


@functools.lru_cache(256)
def has_paths(values: tuple[str, ...]) -> bool:
    """Whether these are the values of a column of paths, and not of one with the odd "Black / White"."""
    return sum(bool(PATH_STEP.search(value)) for value in values) > len(values) / 2


@dataclass(frozen=True)
class Mentions:
    """Stretches of tokens that spell a value's name, in the order of the texts. Each array has an entry for each."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    values: np.ndarray
    is_exact: Mask
    """Whether the endings agree too, as those of "Short" and Shorts do not."""
    is_nested: Mask
    """Whether it lies within a longer name, as Blue does in "navy blue"."""
    stands_alone: Mask
    """False within a longer word, and where it is denied."""

    @property
    def is_clear(self) -> Mask:
        return self.stands_alone & ~self.is_nested

    def take(self, which: np.ndarray) -> "Mentions":
        return Mentions(*(array[which] for array in vars(self).values()))


class _Names:
    """The hashes of a field's names. Of a path, the last step is the name."""

    def __init__(self, values: tuple[str, ...]) -> None:
        names = [PATH_STEP.split(value)[-1] for value in values] if has_paths(values) else values
        keys = list(map(name_key, names))
        hashes = np.array(list(map(text_hash, keys)), np.uint64)
        self.values = np.argsort(hashes, kind="stable")
        self.hashes = hashes[self.values]
        self.prefixes = np.unique(np.array([prefix for key in keys for prefix in prefix_hashes(key)], np.uint64))
        self.exact = np.array([text_hash(_plain(name)) for name in names], np.uint64)


_names_of = functools.lru_cache(256)(_Names)


def _plain(name: str) -> str:
    tokens = map(token_of, spellings_in(name))
    return "".join(token.plain for token in tokens if token.token_class != SIGN)


def find_mentions(tokens: Tokens, values: tuple[str, ...]) -> Mentions:
    """Spaces and signs within a name do not matter. Every stretch that starts like a name grows until it is none."""
    names = _names_of(values)
    places = tokens.without_signs
    could_start = places_in(names.prefixes, tokens.facts["key"]) >= 0
    firsts = lasts = np.flatnonzero(could_start[tokens.ids[places]])
    keys = tokens.each("key", places[firsts])
    plains = tokens.each("plain", places[firsts])
    found = [np.zeros((4, 0), np.int64)]
    while len(firsts):
        # Several values may have one name, such as Men and Men's.
        low = np.searchsorted(names.hashes, keys)
        counts = np.searchsorted(names.hashes, keys, side="right") - low
        matches = np.repeat(np.arange(len(keys)), counts)
        named = names.values[low[matches] + np.arange(len(matches)) - np.searchsorted(matches, matches)]
        is_exact = plains[matches] == names.exact[named]
        found.append(np.stack([places[firsts[matches]], places[lasts[matches]] + 1, named, is_exact]))

        following = places[lasts + 1]
        keys = keys * tokens.each("shift", following) + tokens.each("key", following)
        plains = plains * tokens.each("plain_shift", following) + tokens.each("plain", following)
        goes_on = places_in(names.prefixes, keys) >= 0
        firsts, lasts, keys, plains = firsts[goes_on], lasts[goes_on] + 1, keys[goes_on], plains[goes_on]

    joined = np.concatenate(found, axis=1)
    starts, stops, named, is_exact = joined[:, np.lexsort((-joined[1], joined[0]))]
    is_nested = _is_nested(starts, stops)
    return Mentions(
        tokens.rows[starts], starts, stops, named, is_exact > 0, is_nested, tokens.stand_alone(starts, stops)
    )


def _is_nested(starts: np.ndarray, stops: np.ndarray) -> Mask:
    """The stretches are sorted by their starts, and then the longest first."""
    is_distinct = (np.diff(starts, prepend=-1) != 0) | (np.diff(stops, prepend=-1) != 0)
    ends = stops[is_distinct]
    reach_of_earlier = np.append(0, np.maximum.accumulate(ends))[:-1]
    return (ends <= reach_of_earlier)[np.cumsum(is_distinct) - 1]
