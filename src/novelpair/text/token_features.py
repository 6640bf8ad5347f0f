"""What a classifier of tokens sees: each token, its neighbours, their shapes and classes, and its position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from novelpair.labels.vocabulary import Mask
from novelpair.text.hashes import places_in, tagged
from novelpair.text.tokens import LINE_END, Tokens

_MOST_TOKENS = 160
"""Of a row. A long description is read no further for new values."""
_HASH_BITS = 18
_LEAST_USES = 3
_RARE, _COMMON = 1, 2
_COMMON_USES = 12
_LEAST_SHARE = 0.4


def is_read(tokens: Tokens, places: np.ndarray | None = None) -> Mask:
    places = np.arange(len(tokens)) if places is None else places
    return (places - tokens.starts[tokens.rows[places]] < _MOST_TOKENS) & (tokens.classes[places] != LINE_END)


@dataclass(frozen=True, eq=False)
class WordClasses:
    """A word's class is the field in whose values it usually stands, or else how common it is. An unknown one has 0."""

    words: np.ndarray
    classes: np.ndarray

    @classmethod
    def fit(cls, tokens: Tokens, places_by_field: Sequence[np.ndarray]) -> "WordClasses":
        words, word_of = np.unique(tokens.facts["plain"], return_inverse=True)
        word_of = word_of[tokens.ids]
        # A word counts once in a row, or a title that its description repeats would make a new brand a known word.
        uses = np.bincount(np.unique(word_of << 32 | tokens.rows) >> 32, minlength=len(words))
        in_fields = np.array(
            [
                np.bincount(np.unique(word_of[places] << 32 | tokens.rows[places]) >> 32, minlength=len(words))
                for places in places_by_field
            ]
        )
        by_use = np.where(uses >= _COMMON_USES, _COMMON, _RARE)
        classes = np.where(in_fields.max(axis=0) >= _LEAST_SHARE * uses, 1 + _COMMON + in_fields.argmax(axis=0), by_use)
        return cls(words[uses >= _LEAST_USES], classes[uses >= _LEAST_USES].astype(np.int16))

    def of(self, tokens: Tokens) -> np.ndarray:
        """[T]"""
        return np.append(self.classes, 0)[places_in(self.words, tokens.facts["plain"])][tokens.ids].astype(np.uint64)


def token_features(tokens: Tokens, classes: np.ndarray, places: np.ndarray, hidden: Mask | None = None) -> csr_array:
    """[places, 2 ** _HASH_BITS], from the `classes` [T] of all the tokens. The `hidden` ones [T] pass for new words."""
    firsts = tokens.starts[tokens.rows[places]]
    lasts = tokens.starts[tokens.rows[places] + 1] - 1
    # Beyond its row, a token has the end of a line for a neighbour.
    at = {step: np.where(places + step < firsts, lasts, np.minimum(places + step, lasts)) for step in range(-2, 3)}
    words = {step: tokens.each("plain", own) for step, own in at.items()}
    shapes = {step: tokens.each("shape", at[step]) for step in range(-1, 2)}
    kinds = {step: classes[at[step]] for step in range(-1, 2)}
    if hidden is not None:
        words = {
            step: np.where(hidden[own], tagged(own.astype(np.uint64), "new"), words[step]) for step, own in at.items()
        }
        kinds = {step: own * ~hidden[at[step]] for step, own in kinds.items()}
    position = np.minimum(places - firsts, 8).astype(np.uint64)
    columns = [
        *words.values(),
        *shapes.values(),
        *kinds.values(),
        tokens.each("ending", places),
        _both(position, tokens.in_title[places]),
        _both(shapes[0], position),
        _both(shapes[-1], shapes[0]),
        _both(shapes[0], shapes[1]),
        _both(kinds[-1], kinds[0]),
        _both(kinds[0], kinds[1]),
        _both(words[-1], shapes[0]),
        _both(shapes[0], words[1]),
        _both(words[-2], words[-1]),
        _both(words[1], words[2]),
    ]
    indices = np.empty((len(places), len(columns)), np.int32)
    for number, column in enumerate(columns):
        indices[:, number] = tagged(column + np.uint64(number << 40), "feature") >> np.uint64(64 - _HASH_BITS)
    starts = np.arange(len(places) + 1, dtype=np.int32) * len(columns)
    values = np.full(indices.size, len(columns) ** -0.5, np.float32)
    return csr_array((values, indices.ravel(), starts), shape=(len(places), 2**_HASH_BITS))


def _both(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return tagged(first, "and") + second
