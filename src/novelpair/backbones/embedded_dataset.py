"""A data set's rows with their vectors, and without the rows whose image cannot be read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.backbones.cache import Vector
from novelpair.backbones.embedder import Embedder
from novelpair.datasets.dataset import Dataset, split_names
from novelpair.datasets.file_problems import without_unreadable
from novelpair.datasets.splitting import split_dataset
from novelpair.errors import NovelpairError
from novelpair.io.images import digest
from novelpair.io.items import Item


@dataclass(frozen=True, eq=False)
class EmbeddedDataset:
    data: Dataset
    vectors: Vector
    """[N, D]"""
    digests: list[bytes]
    """Of each image, or of its vector where that came with the data."""

    def take(self, which: np.ndarray) -> "EmbeddedDataset":
        rows = np.arange(len(self.data))[which]
        return EmbeddedDataset(self.data.take(rows), self.vectors[rows], [self.digests[row] for row in rows])

    def part(self, *splits: str) -> "EmbeddedDataset":
        rows = np.isin(split_names(self.data), splits)
        return replace(self.take(rows), data=self.data.part(*splits))

    def split(self, **arguments: Any) -> "EmbeddedDataset":
        """Under a new split, by `split_dataset`. The vectors spare it reading every file to find the identical."""
        divided = split_dataset(replace(self.data, features=self.vectors), **arguments)
        return replace(self, data=replace(divided, features=None))


def embed_dataset(data: Dataset, embedder: Embedder | None) -> EmbeddedDataset:
    """With no embedder, the vectors that came with the data."""
    if embedder is None:
        if data.features is None:
            raise NovelpairError(f"This model was trained on ready-made vectors, and {data.source} has none.")
        return EmbeddedDataset(data, data.features, [digest(row.tobytes()) for row in data.features])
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
    return EmbeddedDataset(data, vectors[: len(data)], digests)


def short_digests(images: EmbeddedDataset) -> np.ndarray:
    """[N]: the first eight bytes of each image's digest, as a number."""
    return np.frombuffer(b"".join(digest[:8] for digest in images.digests), "<i8")
