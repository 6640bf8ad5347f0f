"""A data set's rows with their vectors, and without the rows whose image cannot be read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.audit.file_problems import without_unreadable
from novelpair.backbones.cache import Vector
from novelpair.backbones.embedder import Embedder
from novelpair.data.dataset import Dataset, split_names
from novelpair.data.splitting import split_dataset
from novelpair.errors import NovelpairError
from novelpair.io.images import digest
from novelpair.io.items import Item


@dataclass(frozen=True, eq=False)
class EmbeddedDataset:
    data: Dataset
    vectors: Vector
    """[N, D]"""
    digests: list[bytes]
    """Of each image, or else of the row's text, or of its vector where that came with the data."""

    def take(self, which: np.ndarray) -> "EmbeddedDataset":
        if which.dtype == bool and which.all():  # The vectors are not copied.
            return self
        rows = np.arange(len(self.data))[which]
        return EmbeddedDataset(self.data.take(rows), self.vectors[rows], [self.digests[row] for row in rows])

    def part(self, *splits: str) -> "EmbeddedDataset":
        rows = np.isin(split_names(self.data), splits)
        return replace(self.take(rows), data=self.data.part(*splits))

    def split(self, **arguments: Any) -> "EmbeddedDataset":
        """Under a new split, by `split_dataset`. The digests spare it reading every file to find the identical."""
        contents = np.frombuffer(b"".join(self.digests), np.uint8).reshape(len(self.digests), -1)
        divided = split_dataset(replace(self.data, features=contents.astype(np.float32)), **arguments)
        return replace(self, data=replace(divided, features=None))


def embed_dataset(data: Dataset, embedder: Embedder | None) -> EmbeddedDataset:
    """With no embedder, the vectors that came with the data. A row that has only its text gets a vector of zeros."""
    if embedder is None and data.features is not None:
        return EmbeddedDataset(data, data.features, [digest(row.tobytes()) for row in data.features])
    if embedder is None and not data.schema.text:
        raise NovelpairError(f"This model was trained on ready-made vectors, and {data.source} has none.")
    paths = data.paths.copy() if embedder else np.full(len(data), "", object)
    rows = np.flatnonzero(paths != "").tolist()
    vectors = np.zeros((len(data), 0), np.float32)
    digests = [digest(ascii(text).encode()) for text in data.texts]
    faults = {}
    entries = embedder.stream(map(Item, paths[rows]), len(rows)) if embedder and rows else []
    for row, entry in zip(rows, entries, strict=True):
        if entry.vector is None or entry.digest is None:
            faults[row] = entry.skipped.reason
            paths[row] = ""
            continue
        if not vectors.shape[1]:
            vectors = np.zeros((len(data), len(entry.vector)), np.float32)
        vectors[row] = entry.vector
        digests[row] = entry.digest

    problems = without_unreadable(data, faults).problems
    usable = (paths != "") | np.array([bool(text) for text in data.texts], bool)
    if len(data) and not usable.any():
        raise NovelpairError(f"{data.source} has no usable images. {problems[-1].message if faults else ''}".strip())
    return EmbeddedDataset(replace(data, paths=paths, problems=problems), vectors, digests).take(usable)


def short_digests(images: EmbeddedDataset) -> np.ndarray:
    """[N]: the first eight bytes of each image's digest, as a number."""
    return np.frombuffer(b"".join(digest[:8] for digest in images.digests), "<i8")
