"""The one scoring loop, in tiles of images × pairs. Evaluation, prediction and search all use it."""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from novelpair.data.vocabulary import Codes
from novelpair.errors import NovelpairError
from novelpair.evaluation.ranking import TILE_VALUES, Tile
from novelpair.features.cache import Vector
from novelpair.methods.base import Encoded, Method
from novelpair.progress import log

_IMAGES_AT_ONCE, _PAIRS_AT_ONCE = 1024, 2048
_SECONDS_BEFORE_ESTIMATE, _SECONDS_WORTH_ESTIMATING = 2, 20


@torch.no_grad()
def in_batches(method: Method, function: Callable[[Tensor], Sequence[Tensor]], vectors: Vector) -> Encoded:
    """One of the method's functions of standardised features, applied to raw vectors [N, D]."""
    if vectors.shape[1] != method.task.feature_size:
        raise NovelpairError(
            f"The model takes {method.task.feature_size} features for an image, not {vectors.shape[1]}."
        )
    method.eval()
    batches = (vectors[start : start + _IMAGES_AT_ONCE] for start in range(0, len(vectors), _IMAGES_AT_ONCE))
    parts = [function(method.standardized(torch.tensor(batch, device=method.seen.device))) for batch in batches]
    return tuple(torch.cat(column) for column in zip(*parts, strict=True))


class Scorer:
    """Images, encoded once, ready to be scored against any pairs."""

    def __init__(self, method: Method, images: Encoded) -> None:
        self.method, self.images = method, images

    @classmethod
    def of(cls, method: Method, vectors: Vector) -> "Scorer":
        return cls(method, in_batches(method, method.encode_images, vectors))

    def __len__(self) -> int:
        return len(self.images[0])

    @torch.no_grad()
    def tiles(self, pairs: Codes) -> Iterator[Tile]:
        """Each pair is encoded once. The tile's scores are the receiver's to overwrite."""
        method, start, estimated = self.method, time.monotonic(), False
        scores_at_once = max(1, TILE_VALUES // method.values_per_score)
        width = max(1, min(len(pairs), _PAIRS_AT_ONCE, max(scores_at_once // 128, scores_at_once // len(self))))
        height = max(1, scores_at_once // width)
        for left in range(0, len(pairs), width):
            columns = slice(left, left + width)
            codes = method.encode_pairs(torch.tensor(pairs[columns], device=method.seen.device))
            for top in range(0, len(self), height):
                rows = slice(top, top + height)
                yield Tile(rows, columns, method.score(tuple(part[rows] for part in self.images), codes).cpu().numpy())
            if not estimated and (spent := time.monotonic() - start) > _SECONDS_BEFORE_ESTIMATE:
                estimated = True
                if (seconds := spent * len(pairs) / (left + width)) > _SECONDS_WORTH_ESTIMATING:
                    size = f"{len(self):,} images against {len(pairs):,} pairs"
                    log.info("Scoring %s with %s will take about %.1f min.", size, method.name, seconds / 60)

    def matrix(self, pairs: Codes) -> Vector:
        """[N, P], for a few pairs only."""
        scores = np.empty((len(self), len(pairs)), dtype=np.float32)
        for tile in self.tiles(pairs):
            scores[tile.rows, tile.columns] = tile.scores
        return scores
