"""Reduces tiles of scores to each image's few best columns, which is all that the protocols need."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from novelpair.errors import NovelpairError

Indices = NDArray[np.int64]
NO_COLUMN = np.iinfo(np.int64).max
RULED_OUT = -1e30
"""Stands for −inf in a tile."""
TILE_VALUES = 2**22
"""Floats that one tile may hold: 16 MB, which stays in a processor's last cache."""
_MOST_PASSES = 24


def check_top_k(top_k: int) -> None:
    if top_k < 1:
        raise NovelpairError(f"top-k is {top_k}. Use 1 or more.")


class Tile(NamedTuple):
    rows: slice
    columns: slice
    scores: NDArray[np.floating]
    """Finite values. Whoever receives the tile may overwrite it."""


Tiles = Callable[[Indices], Iterable[Tile]]
"""Scores every image against the given columns. A tile's `columns` is a slice of those."""


@dataclass(frozen=True)
class Best:
    """Each image's k best columns, best first. Ties go to the lower column. Padded with −inf and NO_COLUMN."""

    scores: NDArray[np.float64]
    columns: Indices

    @classmethod
    def among(cls, tiles: Tiles, columns: Indices, images: int, k: int) -> "Best":
        """`columns` must be ascending."""
        best = cls.empty(images, k)
        if len(columns) == 0:
            return best
        for tile in tiles(columns):
            best.absorb(tile.rows, tile.scores, columns[tile.columns])
        return best

    @classmethod
    def empty(cls, images: int, k: int) -> "Best":
        return cls(np.full((images, k), -np.inf), np.full((images, k), NO_COLUMN))

    def absorb(self, rows: slice, scores: NDArray[np.floating], columns: Indices) -> None:
        """Take in one tile, overwriting `scores`."""
        k = min(self.scores.shape[1], scores.shape[1])
        values, places = _top(scores, k)
        so_far = Best(self.scores[rows], self.columns[rows])
        merged = so_far.merge(Best(values, columns[places]))
        self.scores[rows] = merged.scores
        self.columns[rows] = merged.columns

    def merge(self, other: "Best", bias: float = 0.0) -> "Best":
        """The best of both, with `bias` added to the other's scores."""
        scores = np.hstack([self.scores, other.scores + bias])
        columns = np.hstack([self.columns, other.columns])
        order = np.lexsort((columns, -scores))[:, : self.scores.shape[1]]
        return Best(np.take_along_axis(scores, order, 1), np.take_along_axis(columns, order, 1))

    def first(self) -> "Best":
        return Best(self.scores[:, :1], self.columns[:, :1])


def _top(scores: NDArray[np.floating], k: int) -> tuple[NDArray[np.float64], Indices]:
    if k > _MOST_PASSES:
        places = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(scores, places, 1).astype(np.float64), places
    # argmax is vectorised and takes the first of equals; a partition is neither.
    rows = np.arange(len(scores))
    values = np.empty((len(scores), k))
    places = np.empty((len(scores), k), dtype=np.int64)
    for rank in range(k):
        places[:, rank] = scores.argmax(axis=1)
        values[:, rank] = scores[rows, places[:, rank]]
        scores[rows, places[:, rank]] = -np.inf
    return values, places
