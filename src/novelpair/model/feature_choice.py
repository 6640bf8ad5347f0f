"""Which vectors a method gets for a data set."""

from dataclasses import dataclass, replace

from novelpair.data.dataset import Dataset, part_or_all
from novelpair.features.datasets import Featured, featured
from novelpair.features.embedding import Embedder
from novelpair.features.extractors import choose_extractor
from novelpair.features.runtimes import Extractor
from novelpair.methods.base import Method
from novelpair.methods.recipes import Recipe


@dataclass(frozen=True)
class FeatureChoice:
    """Which vectors to use, and where to compute them. None leaves the choice to the method."""

    backbone: str | None = None
    features: str | None = None
    precision: str = "fp32"
    device: str = "auto"
    executor: str = "local"

    def under(self, recipe: Recipe) -> "FeatureChoice":
        """With the features that a recipe was tuned on, wherever this choice leaves them open."""
        tuned = recipe.feature_choice
        return replace(
            self,
            backbone=self.backbone or tuned.get("backbone"),
            features=self.features or tuned.get("features"),
            precision=tuned.get("precision", "fp32") if self.precision == "fp32" else self.precision,
        )

    def extractor(self, data: Dataset, kind: type[Method]) -> Extractor | None:
        """None where the data brings its own vectors and nothing else was asked for."""
        if data.features is not None and not (self.backbone or self.features or self.precision != "fp32"):
            return None
        samples = part_or_all(data, "train").paths
        backbone, features = self.backbone or kind.default_backbone, self.features or kind.default_features
        return choose_extractor(backbone, features, self.precision, samples)

    def featured(self, data: Dataset, extractor: Extractor | None) -> Featured:
        return featured(data, Embedder(extractor, self.device, self.executor) if extractor else None)
