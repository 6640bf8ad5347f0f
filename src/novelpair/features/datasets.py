"""A data set's rows with their vectors, and without the rows whose image cannot be read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.data.collection import Item
from novelpair.data.dataset import Dataset, split_names
from novelpair.data.file_problems import without_unreadable
from novelpair.data.images import digest
from novelpair.data.splitting import split_dataset
from novelpair.errors import NovelpairError
from novelpair.features.cache import Vector
from novelpair.features.embedding import Embedder


@dataclass(frozen=True, eq=False)
class Featured:
    data: Dataset
    vectors: Vector
    """[N, D]"""
    digests: list[bytes]
    """Of each image, or of its vector where that came with the data."""

    def take(self, which: np.ndarray) -> "Featured":
        rows = np.arange(len(self.data))[which]
        return Featured(self.data.take(rows), self.vectors[rows], [self.digests[row] for row in rows])

    def part(self, *splits: str) -> "Featured":
        rows = np.isin(split_names(self.data), splits)
        return replace(self.take(rows), data=self.data.part(*splits))

    def split(self, **arguments: Any) -> "Featured":
        """Under a new split, by `split_dataset`. The vectors spare it reading every file to find the identical."""
        divided = split_dataset(replace(self.data, features=self.vectors), **arguments)
        return replace(self, data=replace(divided, features=None))


def featured(data: Dataset, embedder: Embedder | None) -> Featured:
    """With no embedder, the vectors that came with the data."""
    if embedder is None:
        if data.features is None:
            raise NovelpairError(f"This model was trained on ready-made vectors, and {data.source} has none.")
        return Featured(data, data.features, [digest(row.tobytes()) for row in data.features])
    vectors, digests, faults = None, list[bytes](), {}
    for row, entry in enumerate(embedder.stream(map(Item, data.paths), len(data))):
        if entry.vector is None or entry.digest is None:
            faults[row] = entry.skipped.reason
            continue
        if vectors is None:
            vectors = np.empty((len(data), len(entry.vector)), dtype=np.float32)
        vectors[len(digests)] = entry.vector
        digests.append(entry.digest)
    data = without_unreadable(data, faults)
    if vectors is None:
        raise NovelpairError(
            f"{data.source} has no usable images. {data.problems[-1].message if faults else ''}".strip()
        )
    return Featured(data, vectors[: len(data)], digests)
