"""A linear classifier for each field, on the TF-IDF of a text's words and pairs of words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from novelpair.filling.batch import RowBatch, Scores
from novelpair.text.words import text_stems, written_words

_TERMS_AT_ONCE = 2**15
_MOST_TELLING = 3


def terms_of(stems: Sequence[str]) -> Iterator[str]:
    yield from stems
    yield from map(" ".join, pairwise(stems))


@dataclass(frozen=True, eq=False)
class Words:
    terms: list[str]
    idf: np.ndarray
    """[T]"""
    weights: dict[str, np.ndarray]
    """[T + 1, V] for each field, in half precision. The last row holds the intercepts."""

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def tfidf(self, batch: RowBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the term and the value of each entry of a sparse matrix.

        Each line has unit length by itself, so that a long description does not drown the title.
        """
        line_rows: list[int] = []
        line_sizes = []
        places: list[int] = []
        counts: list[int] = []
        for row, lines in enumerate(batch.stems):
            for stems in lines:
                counted = Counter(self._places[term] for term in terms_of(stems) if term in self._places)
                line_rows.append(row)
                line_sizes.append(len(counted))
                places += counted
                counts += counted.values()
        line_of = np.repeat(np.arange(len(line_sizes)), line_sizes)
        values = (1 + np.log(counts)) * self.idf[places]
        values /= np.sqrt(np.bincount(line_of, values**2))[line_of]
        return np.array(line_rows, np.int64)[line_of], np.array(places, np.int64), values.astype(np.float32)

    def scores(self, batch: RowBatch) -> Scores:
        rows, places, values = self.tfidf(batch)
        scores = {}
        for name, weights in self.weights.items():
            margins = np.tile(weights[-1].astype(np.float32), (len(batch), 1))
            for start in range(0, len(rows), _TERMS_AT_ONCE):
                part = slice(start, start + _TERMS_AT_ONCE)
                present, firsts = np.unique(rows[part], return_index=True)
                margins[present] += np.add.reduceat(weights[places[part]] * values[part, None], firsts)
            scores[name] = {"words": margins}
        return scores

    def telling_words(self, text: str, name: str, value: int) -> list[str]:
        """The few that speak most for a value, as the text spells them."""
        gains = {}
        for word, stem in zip(written_words(text), text_stems(text), strict=True):
            if stem in self._places and name in self.weights:
                place = self._places[stem]
                gains[word] = float(self.weights[name][place, value] * self.idf[place])
        best = sorted(gains, key=gains.__getitem__, reverse=True)[:_MOST_TELLING]
        return [word for word in best if gains[word] > max(1, gains[best[0]] / 2)]
