"""Notices a photo that is unlike the training photos, by its distance to the nearest of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from novelpair.data.dataset import Dataset
from novelpair.labels.schema import Labels, Schema
from novelpair.labels.vocabulary import Codes, Mask

_DIMENSIONS = 256  # A random projection to this many keeps distances to within a few percent.
_MOST_REFERENCES = 8192
_MOST_QUERIES = 4096
_ROWS_AT_ONCE = 1024
_FALSE_ALARMS = 0.01
_LEAST_MARGIN = 1.3  # Times the upper quartile. In a set of few photos or pairs, the largest distances say little.
_NEIGHBOURS = 8
_COPY_DISTANCE = 0.5  # Of the distance to the last of those neighbours.
_COPY_DIMENSIONS = 96
_MOST_COMPARED = 50_000


@dataclass(frozen=True)
class Familiarity:
    mean: np.ndarray
    scale: np.ndarray
    """[D] each. They standardise the features."""
    projection: np.ndarray
    """[D, K] of ±1."""
    references: np.ndarray
    """[M, K]: projected training vectors, in half precision."""
    limit: np.ndarray
    """The distance beyond which a photo is unfamiliar."""
    labels: Labels
    """Of the references. Empty in a model of format 2."""

    def judge(self, vectors: np.ndarray, schema: Schema) -> tuple[Mask, dict[str, np.ndarray]]:
        """Which photos are unfamiliar, and for each field [N, V]: how far the nearest photo with each value is."""
        distances = self.distances(vectors) / max(float(self.limit), 1e-12)
        nearest = {}
        for field in schema.fields:
            if field.name in self.labels and not field.multi_valued:
                order = np.argsort(self.labels[field.name], kind="stable")
                values, starts = np.unique(self.labels[field.name][order], return_index=True)
                by_value = np.full((len(vectors), len(field.values) + 1), np.inf, np.float32)
                by_value[:, values] = np.minimum.reduceat(distances.take(order, axis=1), starts, axis=1)
                nearest[field.name] = by_value[:, :-1]  # The last column took the blanks.
        return distances.min(axis=1) > 1, nearest

    def project(self, vectors: np.ndarray) -> np.ndarray:
        standardised = vectors - self.mean
        standardised /= self.scale
        return standardised @ self.projection.astype(np.float32) / np.float32(np.sqrt(self.projection.size))

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """[N, M]"""
        points = self.project(vectors)
        references = self.references.astype(np.float32)
        squared = -2 * points @ references.T
        squared += np.square(points).sum(axis=1, keepdims=True)
        squared += np.square(references).sum(axis=1)
        return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)


def fit_familiarity(vectors: np.ndarray, data: Dataset, groups: np.ndarray, new_share: float) -> Familiarity:
    """The limit is passed by 1 in 100 training photos, when the photos of their own group are left out.

    A new pair is no stranger. So for `new_share` of the photos, their whole pair is left out too.
    """
    random = np.random.default_rng(0)
    labels = data.labels
    kept = varied_rows(labels, _MOST_REFERENCES)
    sample = vectors[kept[:: 1 + len(kept) // _MOST_QUERIES]]
    spread = sample.std(axis=0)
    familiarity = Familiarity(
        mean=sample.mean(axis=0),
        scale=spread + 0.05 * spread.mean() + 1e-12,
        projection=random.choice(np.array([-1, 1], np.int8), (vectors.shape[1], _DIMENSIONS)),
        references=np.empty(0),
        limit=np.array(np.inf),
        labels=data.take(kept).codes,
    )
    familiarity = replace(familiarity, references=familiarity.project(vectors[kept]).astype(np.float16))

    queries = random.permutation(len(vectors))[:_MOST_QUERIES]
    pairs = np.unique(labels, axis=0, return_inverse=True)[1]
    as_if_new = random.random(len(vectors)) < new_share
    nearest = []
    for start in range(0, len(queries), _ROWS_AT_ONCE):
        rows = queries[start : start + _ROWS_AT_ONCE]
        distances = familiarity.distances(vectors[rows])
        distances[groups[rows, None] == groups[kept]] = np.inf
        distances[(pairs[rows, None] == pairs[kept]) & as_if_new[rows, None]] = np.inf
        nearest.append(distances.min(axis=1))
    usual, rare = np.quantile(np.concatenate(nearest), [0.75, 1 - _FALSE_ALARMS], method="higher")
    return replace(familiarity, limit=np.array(max(rare, _LEAST_MARGIN * usual)))


def varied_rows(labels: Codes, most: int) -> np.ndarray:
    """At most this many rows, in order. Where some must go, they are rows of the commonest pairs."""
    if len(labels) <= most:
        return np.arange(len(labels))
    shuffled = np.random.default_rng(0).permutation(len(labels))
    pairs = np.unique(labels[shuffled], axis=0, return_inverse=True)[1]
    by_pair = np.argsort(pairs, kind="stable")
    turns = np.empty(len(labels), np.int64)
    turns[by_pair] = np.arange(len(labels)) - np.searchsorted(pairs[by_pair], pairs[by_pair])
    return np.sort(shuffled[np.argsort(turns, kind="stable")[:most]])


def near_copies(vectors: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of these rows whose vectors are far closer to each other than to their other neighbours."""
    if not _NEIGHBOURS < len(rows) <= _MOST_COMPARED or not vectors.shape[1]:
        return
    spread = vectors[rows[:_MOST_QUERIES]].std(axis=0)
    projection = np.random.default_rng(0).standard_normal((len(spread), _COPY_DIMENSIONS), np.float32)
    points = (vectors @ (projection / (spread + 0.05 * spread.mean() + 1e-12)[:, None]))[rows]
    points -= points.mean(axis=0)
    lengths = np.square(points).sum(axis=1)
    for start in range(0, len(rows), _ROWS_AT_ONCE // 4):
        block = slice(start, start + _ROWS_AT_ONCE // 4)
        squared = lengths[block, None] - 2 * points[block] @ points.T + lengths
        usual = np.partition(squared, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS, None]
        own, other = np.nonzero(squared < _COPY_DISTANCE**2 * usual)
        yield from zip(rows[start + own].tolist(), rows[other].tolist(), strict=True)
