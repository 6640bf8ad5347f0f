"""A softmax over all pairs, summed by attribute and by object, that is given one tile of logits at a time."""

import numpy as np

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes
from novelpair.pairs.ranking import RULED_OUT

LEAST_EXPONENT = -80
"""Below this, exp gives subnormal floats, which are slow."""


class RunningSoftmax:
    """`shape` holds the numbers of attributes and objects."""

    def __init__(self, images: int, shape: tuple[int, int]) -> None:
        self._peaks = np.full((images, 1), RULED_OUT / 2, np.float32)
        self._sums = [np.zeros((images, size), np.float32) for size in shape]

    def absorb(self, rows: slice, logits: np.ndarray, pairs: Codes) -> None:
        peaks = np.maximum(self._peaks[rows], logits.max(axis=1, keepdims=True))
        rescaling = np.exp(self._peaks[rows] - peaks)
        self._peaks[rows] = peaks
        for sums in self._sums:
            sums[rows] *= rescaling

        weights = logits - peaks
        np.clip(weights, LEAST_EXPONENT, 0, out=weights)
        np.exp(weights, out=weights)

        first = pairs.min(axis=0)
        span = pairs.max(axis=0) - first + 1
        if span.prod() <= 2 * len(pairs):
            self._add_as_grid(rows, weights, pairs, first, span)
        else:
            self._add_by_sorting(rows, weights, pairs)

    def normalizers(self) -> np.ndarray:
        """[N]: the logarithm of each image's denominator."""
        return (self._peaks.astype(np.float64) + np.log(self._totals()))[:, 0]

    def marginals(self) -> tuple[np.ndarray, np.ndarray]:
        totals = self._totals()
        return self._sums[ATTRIBUTE] / totals, self._sums[OBJECT] / totals

    def _totals(self) -> np.ndarray:
        return self._sums[ATTRIBUTE].sum(axis=1, keepdims=True)

    def _add_as_grid(self, rows: slice, weights: np.ndarray, pairs: Codes, first: Codes, span: Codes) -> None:
        """Several times quicker than sorting, where the pairs fill most of a grid of attributes by objects."""
        cells = tuple((pairs - first).T)
        columns = np.zeros(span, np.int64)
        columns[cells] = np.arange(len(pairs))
        is_pair = np.zeros(span, np.float32)
        is_pair[cells] = 1
        grid = weights.take(columns, axis=1)
        attributes, objects = map(slice, first, first + span)
        self._sums[ATTRIBUTE][rows, attributes] += np.einsum("nao,ao->na", grid, is_pair)
        self._sums[OBJECT][rows, objects] += np.einsum("nao,ao->no", grid, is_pair)

    def _add_by_sorting(self, rows: slice, weights: np.ndarray, pairs: Codes) -> None:
        for column, sums in enumerate(self._sums):
            order = np.argsort(pairs[:, column], kind="stable")
            labels, starts = np.unique(pairs[order, column], return_index=True)
            sums[rows, labels] += np.add.reduceat(weights.take(order, axis=1), starts, axis=1)
