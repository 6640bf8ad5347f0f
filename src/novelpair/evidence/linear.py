"""Sparse linear classifiers: fitted by scikit-learn, and stored as plain arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from novelpair.labels.schema import as_mask
from novelpair.labels.vocabulary import BLANK, Mask

_INTERCEPT_SCALE = 0.5
_ENTRIES_AT_ONCE = 300_000
_PASSES = 6
_LEAST_WEIGHT = 0.04
"""Smaller weights change no decision, and are most of them."""


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    values: np.ndarray
    columns: np.ndarray
    row_starts: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: csr_array) -> "StoredMatrix":
        indices = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
        return cls(matrix.data.astype(np.float16), *indices, int(matrix.shape[1]))

    @cached_property
    def matrix(self) -> csr_array:
        shape = len(self.row_starts) - 1, self.width
        return csr_array((self.values.astype(np.float32), self.columns, self.row_starts), shape=shape)


def label_matrix(labels: np.ndarray, size: int) -> csr_array:
    """[N, V]: a 1 for each value that a row has."""
    if labels.ndim == 2:
        return csr_array(as_mask(labels, size), dtype=np.float32)
    is_known = (labels != BLANK) & (labels < size)
    starts = np.append(0, np.cumsum(is_known)).astype(np.int32)
    return csr_array((np.ones(starts[-1], np.float32), labels[is_known].astype(np.int32), starts), (len(labels), size))


Problem = tuple[np.ndarray, Mask]
"""The rows that teach one classifier, and which of them are positive."""


@dataclass(frozen=True, eq=False)
class Classifiers:
    """C hyperplanes over the same D features."""

    weights: StoredMatrix
    """[C, D]"""
    intercepts: np.ndarray

    @classmethod
    def fit(cls, vectors: csr_array, problems: Sequence[Problem], cost: float = 1) -> "Classifiers":
        """A linear support vector machine for each problem. `cost` is that of a training error."""
        intercept = csr_array(np.full((vectors.shape[0], 1), _INTERCEPT_SCALE, np.float32))
        vectors = hstack([vectors, intercept], format="csr")
        sizes = np.diff(vectors.indptr)
        batch_of = np.cumsum([sizes[rows].sum() for rows, _ in problems]) // _ENTRIES_AT_ONCE
        batches = (np.flatnonzero(batch_of == number) for number in np.unique(batch_of))
        weights = vstack(
            [_fit_together(vectors, [problems[own] for own in batch.tolist()], cost) for batch in batches], "csr"
        )
        intercepts = _INTERCEPT_SCALE * weights[:, [-1]].toarray()[:, 0].astype(np.float32)
        intercepts[[not is_positive.any() for _, is_positive in problems]] = -1
        return cls(StoredMatrix.of(weights[:, :-1]), intercepts)

    def margins(self, by_feature: csr_array) -> np.ndarray:
        """[N, C], from the transposed vectors [D, N]."""
        return np.ascontiguousarray((self.weights.matrix @ by_feature).toarray().T) + self.intercepts

    def objections(self, by_feature: csr_array) -> np.ndarray:
        """[N, C]: the part of each margin that comes from weights against the class, as a positive number."""
        return (self._negative_weights @ by_feature).toarray().T

    @cached_property
    def _negative_weights(self) -> csr_array:
        return (-self.weights.matrix).maximum(0)

    def dense_margins(self, vectors: csr_array) -> np.ndarray:
        """[N, C], from the vectors [N, D]. This is the quicker way for a few classifiers and many rows."""
        return vectors @ self.weights.matrix.T.toarray(order="C") + self.intercepts


def _fit_together(vectors: csr_array, problems: Sequence[Problem], cost: float) -> csr_array:
    """[C, D]. Problems that share no feature are one problem, and one call of the library costs far less than many."""
    from sklearn.svm import LinearSVC

    examples = vectors[np.concatenate([rows for rows, _ in problems])]
    is_positive = np.concatenate([own for _, own in problems])
    if is_positive.all() or not is_positive.any():
        return csr_array((len(problems), vectors.shape[1]))
    bounds = examples.indptr[np.cumsum([0, *(len(rows) for rows, _ in problems)])]
    columns = np.empty_like(examples.indices, np.int32)
    column_of = np.empty(vectors.shape[1], np.int32)
    features = []
    starts = [0]
    for start, stop in pairwise(bounds):
        own = examples.indices[start:stop]
        # Of a feature's entries the last one wins, which finds the distinct features without a sort.
        entries = np.arange(len(own), dtype=np.int32)
        column_of[own] = entries
        features.append(own[column_of[own] == entries])
        column_of[features[-1]] = starts[-1] + entries[: len(features[-1])]
        columns[start:stop] = column_of[own]
        starts.append(starts[-1] + len(features[-1]))
    apart = csr_array((examples.data.astype(np.float64), columns, examples.indptr.astype(np.int32)))

    machine = LinearSVC(C=cost, dual=True, fit_intercept=False, tol=0.2, max_iter=_PASSES, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # A machine that has not quite converged serves as well.
        weights = machine.fit(apart, is_positive).coef_[0]
    weights[np.abs(weights) < _LEAST_WEIGHT] = 0
    matrix = csr_array((weights, np.concatenate(features), starts), shape=(len(problems), vectors.shape[1]))
    matrix.eliminate_zeros()
    return matrix


def largest_in_rows(matrix: csr_array, count: int) -> csr_array:
    """With only the largest few entries of each row, the largest first. The entries must be positive."""
    sizes = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    # The bits of a positive float sort as it does, so one sort of integers orders by row and then by size.
    bits = matrix.data.astype(np.float32).view(np.uint32)
    order = np.argsort(rows << 32 | ~bits)
    kept = order[np.arange(len(rows)) - matrix.indptr[rows] < count]
    starts = np.append(0, np.cumsum(np.minimum(sizes, count))).astype(np.int32)
    return csr_array((matrix.data[kept], matrix.indices[kept].astype(np.int32), starts), shape=matrix.shape)


def best_in_rows(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of each row's best few entries, by row and the best first."""
    order = np.lexsort((-scores, rows))
    return order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < count]
