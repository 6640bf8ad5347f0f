"""Fills the cache ahead of training."""

from dataclasses import dataclass

from novelpair.audit.file_problems import without_unreadable
from novelpair.backbones.embedder import Embedder
from novelpair.data.dataset import Dataset, skipped_rows
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.io.files import PathLike
from novelpair.io.items import Item
from novelpair.methods.registry import method_named
from novelpair.training.feature_choice import FeatureChoice


@dataclass(frozen=True)
class Embedding:
    """What `embed` did.

    Attributes:
        images: The images that now have a vector.
        computed: Vectors that the backbone computed.
        cached: Vectors that the cache held already.
        seconds: The time spent embedding.
        skipped: The rows that were left out.
    """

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
    precision: str | None = None,
    device: str = "auto",
    executor: str = "local",
    strict: bool = False,
    input_size: int | None = None,
) -> Embedding:
    """Fill the cache with the vectors that `train` would compute with the same arguments.

    Args:
        data: A data set, or the path of one.
        method: The method whose default backbone and features apply.
        backbone: The image network, by name or as a folder. By default, the method's.
        features: "pooled" or "layers". By default, the method's.
        precision: "fp32" or "int8", for the backbone.
        device: "auto", "cpu" or "cuda".
        executor: "local" or "ray".
        strict: Stop at a row that cannot be used, rather than skip it with a warning.
        input_size: The side, in pixels, of what the backbone sees. By default it follows the backbone and the photos.

    Returns:
        How many vectors were computed, and how many the cache held already.
    """
    data, kind = as_dataset(data), method_named(method)
    data = data.take(data.paths != "")
    warnings = Warnings(data.source, strict)
    warnings.show(*data.problems)
    choice = FeatureChoice(backbone or kind.default_backbone, features, precision, input_size=input_size)
    chosen_backbone = choice.resolve(data, kind)
    assert chosen_backbone is not None
    embedder = Embedder(chosen_backbone, device, executor)
    entries = enumerate(embedder.stream(map(Item, data.paths), len(data)))
    faults = {row: entry.fault for row, entry in entries if entry.fault}
    data = without_unreadable(data, faults)
    warnings.show(*data.problems)
    return Embedding(len(data), embedder.computed, embedder.cached, embedder.seconds, skipped_rows(data))
