"""A value's own name as evidence: in a row's text, and for a backbone that reads text, in its photo."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from novelpair.filling.batch import RowBatch, Scores
from novelpair.labels.schema import Field
from novelpair.text.words import text_stems, written_words

_COSINE_SCALE = 100  # That at which CLIP and SigLIP are trained.


@dataclass(frozen=True, eq=False)
class Names:
    field: Field

    @cached_property
    def _stems(self) -> list[list[str]]:
        """Of a path such as "Clothing > Dresses", the last step names the value."""
        return [text_stems(value.rpartition(">")[2]) for value in self.field.values]

    @cached_property
    def _values_named(self) -> dict[str, list[int]]:
        """By their stems run together, so that "T-shirt" names Tshirts. The start of a name has no values."""
        named: dict[str, list[int]] = {}
        for value, stems in enumerate(self._stems):
            name = "".join(stems)
            for start in accumulate(name):
                named.setdefault(start, [])
            named.get(name, []).append(value)
        return named

    @cached_property
    def _values_with(self) -> dict[str, list[int]]:
        having = defaultdict(list)
        for value, stems in enumerate(self._stems):
            for stem in set(stems):
                having[stem].append(value)
        return dict(having)

    def mentions(self, stems: Sequence[str]) -> Iterator[tuple[slice, list[int]]]:
        """Which words name which values. The longest name wins, so "navy blue" is not Blue."""
        taken = 0
        for start in [place for place, stem in enumerate(stems) if stem in self._values_named]:
            if start < taken:
                continue
            longest = None
            stop = start + 1
            while stop <= len(stems) and (values := self._values_named.get("".join(stems[start:stop]))) is not None:
                if values:
                    longest = slice(start, stop), values
                stop += 1
            if longest:
                yield longest
                taken = longest[0].stop

    def scores(self, batch: RowBatch) -> Scores:
        """Whether a value is named, whether it is the first to be, and the share of its words that occur."""
        named, first, words = np.zeros((3, len(batch), len(self.field.values)), np.float32)
        for row, lines in enumerate(batch.stems):
            stems = [stem for line in lines for stem in (*line, " ")]
            for place, (_, values) in enumerate(self.mentions(stems)):
                named[row, values] = 1
                if place == 0:
                    first[row, values] = 1
            for stem in self._values_with.keys() & stems:
                words[row, self._values_with[stem]] += 1
        shares = words / np.array([len(set(stems)) or 1 for stems in self._stems], np.float32)
        return {self.field.name: {"named": named, "named first": first, "name's words": np.maximum(shares, named)}}

    def naming_words(self, text: str, value: int) -> list[str]:
        words = written_words(text)
        return [word for span, values in self.mentions(text_stems(text)) if value in values for word in words[span]]


@dataclass(frozen=True, eq=False)
class NameVectors:
    """Each value's name in the space that the backbone shares between photos and texts."""

    vectors: dict[str, np.ndarray]
    """[V, E] for each field."""

    def scores(self, batch: RowBatch) -> Scores:
        scores = {}
        for name, vectors in self.vectors.items():
            photos = batch.vectors[:, -vectors.shape[1] :]  # Every kind of features ends with the backbone's own.
            pooled = np.zeros((len(batch), vectors.shape[1]), np.float32)
            np.add.at(pooled, batch.owners, photos)
            lengths = np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
            scores[name] = {"name in photo": _COSINE_SCALE * (pooled / lengths) @ vectors.T}
        return scores
