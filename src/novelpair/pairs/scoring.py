"""The one scoring loop, in tiles of images × pairs. Training, evaluation, tagging and search all use it."""

import time
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import Codes
from novelpair.pairs.ranking import TILE_VALUES, Tile
from novelpair.progress import log

IMAGES_AT_ONCE = 1024
PAIRS_AT_ONCE = 2048
_LEAST_TILE_HEIGHT = 128
_SECONDS_BEFORE_ESTIMATE = 2
_SECONDS_WORTH_ESTIMATING = 20

ImageCodes = tuple[np.ndarray, ...]
"""Whatever a method computes once for each image. Every array has a row for each image."""


class Network(Protocol):
    """A trained method, whether torch or ONNX Runtime runs it."""

    name: str
    feature_size: int
    values_per_score: int
    """Floats held at once for one image and one pair. It sets the size of a tile."""

    def encode_images(self, vectors: np.ndarray) -> ImageCodes:
        """From the backbone's vectors [N, D]."""

    def encode_pairs(self, pairs: Codes) -> Any:
        """In whatever form `score` takes."""

    def score(self, images: ImageCodes, pairs: Any) -> np.ndarray:
        """A new array [N, P]. Higher is better."""


class Scorer:
    """Images that have been encoded once, ready to be scored against any pairs."""

    def __init__(self, network: Network, images: ImageCodes) -> None:
        self.network = network
        self.images = images

    @classmethod
    def of(cls, network: Network, vectors: np.ndarray) -> "Scorer":
        if vectors.shape[1] != network.feature_size:
            raise NovelpairError(
                f"The model takes {network.feature_size} features for an image, not {vectors.shape[1]}."
            )
        starts = range(0, len(vectors), IMAGES_AT_ONCE)
        batches = [network.encode_images(vectors[start : start + IMAGES_AT_ONCE]) for start in starts]
        return cls(network, tuple(np.concatenate(parts) for parts in zip(*batches, strict=True)))

    def __len__(self) -> int:
        return len(self.images[0])

    def tiles(self, pairs: Codes) -> Iterator[Tile]:
        """Each pair is encoded once. Whoever receives a tile may overwrite its scores."""
        scores_at_once = max(1, TILE_VALUES // self.network.values_per_score)
        width = scores_at_once // min(len(self), _LEAST_TILE_HEIGHT)
        width = max(1, min(width, len(pairs), PAIRS_AT_ONCE))
        height = max(1, scores_at_once // width)
        start = time.monotonic()
        estimated = False
        for left in range(0, len(pairs), width):
            columns = slice(left, left + width)
            pair_codes = self.network.encode_pairs(pairs[columns])
            for top in range(0, len(self), height):
                rows = slice(top, top + height)
                image_codes = tuple(part[rows] for part in self.images)
                yield Tile(rows, columns, self.network.score(image_codes, pair_codes))
            spent = time.monotonic() - start
            if not estimated and spent > _SECONDS_BEFORE_ESTIMATE:
                estimated = True
                self._warn_of_wait(spent * len(pairs) / (left + width), len(pairs))

    def matrix(self, pairs: Codes) -> np.ndarray:
        """[N, P], for a few pairs only."""
        scores = np.empty((len(self), len(pairs)), dtype=np.float32)
        for tile in self.tiles(pairs):
            scores[tile.rows, tile.columns] = tile.scores
        return scores

    def _warn_of_wait(self, seconds: float, pairs: int) -> None:
        if seconds > _SECONDS_WORTH_ESTIMATING:
            size = f"{len(self):,} images against {pairs:,} pairs"
            log.info("Scoring %s with %s will take about %.1f min.", size, self.network.name, seconds / 60)
