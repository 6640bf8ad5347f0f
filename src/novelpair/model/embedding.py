"""Which vectors a method gets for a data set, and filling the cache with them ahead of time."""

from dataclasses import dataclass

from novelpair.data.audit import Warnings, unreadable_problem
from novelpair.data.collection import Item
from novelpair.data.dataset import Dataset
from novelpair.data.reading import as_dataset
from novelpair.features.datasets import Featured, featured
from novelpair.features.embedding import Embedder, choose_extractor
from novelpair.features.runtimes import Extractor
from novelpair.files import PathLike
from novelpair.methods.base import Method
from novelpair.methods.registry import method_named


@dataclass(frozen=True)
class FeatureChoice:
    """Which vectors to use, and where to compute them. None leaves the choice to the method."""

    backbone: str | None = None
    features: str | None = None
    precision: str = "fp32"
    device: str = "auto"
    executor: str = "local"

    def extractor(self, data: Dataset, kind: type[Method]) -> Extractor | None:
        """None where the data brings its own vectors and nothing else was asked for."""
        if data.features is not None and not (self.backbone or self.features or self.precision != "fp32"):
            return None
        samples = (data if data.splits is None else data.part("train")).paths
        backbone, features = self.backbone or kind.default_backbone, self.features or kind.default_features
        return choose_extractor(backbone, features, self.precision, samples)

    def featured(self, data: Dataset, extractor: Extractor | None) -> Featured:
        return featured(data, Embedder(extractor, self.device, self.executor) if extractor else None)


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
    problems = [*data.problems, *([unreadable_problem(data, faults)] if faults else [])]
    warnings.show(*problems)
    skipped = [place for problem in problems for place in problem.skipped]
    return Embedding(len(data) - len(faults), embedder.computed, embedder.cached, embedder.seconds, skipped)
