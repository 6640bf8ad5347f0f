"""Fills the cache ahead of training."""

from dataclasses import dataclass

from novelpair.data.collection import Item
from novelpair.data.dataset import Dataset, skipped_rows
from novelpair.data.file_problems import without_unreadable
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.features.embedding import Embedder
from novelpair.files import PathLike
from novelpair.methods.registry import method_named
from novelpair.model.feature_choice import FeatureChoice


@dataclass(frozen=True)
class Embedding:
    images: int
    computed: int
    cached: int
    seconds: float
    skipped: list[str]


def embed(
    data: Dataset | PathLike,
    *,
    method: str = "auto",
    backbone: str | None = None,
    features: str | None = None,
    precision: str = "fp32",
    device: str = "auto",
    executor: str = "local",
    strict: bool = False,
) -> Embedding:
    """Fill the cache with the vectors that `train` would compute with the same arguments."""
    data, kind = as_dataset(data), method_named(method)
    warnings = Warnings(data.source, strict)
    warnings.show(*data.problems)
    extractor = FeatureChoice(backbone or kind.default_backbone, features, precision).extractor(data, kind)
    assert extractor is not None
    embedder = Embedder(extractor, device, executor)
    entries = enumerate(embedder.stream(map(Item, data.paths), len(data)))
    faults = {row: entry.fault for row, entry in entries if entry.fault}
    data = without_unreadable(data, faults)
    warnings.show(*data.problems)
    return Embedding(len(data), embedder.computed, embedder.cached, embedder.seconds, skipped_rows(data))
