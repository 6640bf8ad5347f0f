"""Which vectors a method gets for a data set."""

from dataclasses import dataclass, replace

from novelpair.backbones.choosing import choose_backbone
from novelpair.backbones.embedded_dataset import EmbeddedDataset, embed_dataset
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.hub import full_name
from novelpair.backbones.spec import Backbone
from novelpair.datasets.dataset import Dataset, part_or_all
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

    def resolve(self, data: Dataset, kind: type[Method]) -> Backbone | None:
        """None where the data brings its own vectors and nothing else was asked for."""
        if data.features is not None and not (self.backbone or self.features or self.precision != "fp32"):
            return None
        name = self.backbone or kind.default_backbone
        samples = part_or_all(data, "train").paths
        return choose_backbone(name, self.features or kind.default_features, self.precision, samples)

    def following(self, earlier: Backbone | None, data: Dataset, kind: type[Method]) -> Backbone | None:
        """An earlier model's backbone, as far as this choice leaves it open."""
        if earlier is None:
            return self.resolve(data, kind)
        spec = earlier.spec
        precision = spec.precision if self.precision == "fp32" else self.precision
        own = replace(
            self, backbone=self.backbone or spec.backbone, features=self.features or spec.kind, precision=precision
        )
        if (full_name(own.backbone or ""), own.features, precision) == (spec.backbone, spec.kind, spec.precision):
            return earlier
        return own.resolve(data, kind)

    def embed(self, data: Dataset, backbone: Backbone | None) -> EmbeddedDataset:
        return embed_dataset(data, Embedder(backbone, self.device, self.executor) if backbone else None)
