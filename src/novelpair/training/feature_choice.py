"""Which vectors a method gets for a data set."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from novelpair.backbones.embedded_dataset import EmbeddedDataset, embed_dataset
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.hub import full_name
from novelpair.backbones.spec import Backbone, FeatureSpec
from novelpair.data.dataset import Dataset, part_or_all
from novelpair.errors import NovelpairError, some
from novelpair.labels.schema import has_label
from novelpair.methods.recipes import Recipe
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.methods.base import Method

_READS_NAMES = "siglip-base"


@dataclass(frozen=True)
class FeatureChoice:
    """Which vectors to use, and where to compute them. None leaves the choice to the method."""

    backbone: str | None = None
    features: str | None = None
    precision: str | None = None
    device: str = "auto"
    executor: str = "local"
    input_size: int | None = None

    def under(self, recipe: Recipe) -> "FeatureChoice":
        """With the features that a recipe was tuned on, wherever this choice leaves them open."""
        tuned = recipe.feature_choice
        return replace(
            self,
            backbone=self.backbone or tuned.get("backbone"),
            features=self.features or tuned.get("features"),
            precision=self.precision or tuned.get("precision"),
            input_size=self.input_size or _number(tuned.get("input_size")),
        )

    def needs_vectors(self, data: Dataset) -> bool:
        """False where the data has only text, and no backbone was asked for."""
        return data.features is not None or self._is_asked_for or _could_have_photos(data)

    @property
    def _is_asked_for(self) -> bool:
        return bool(self.backbone or self.features or self.input_size or self.precision == "int8")

    def resolve(self, data: Dataset, kind: "type[Method]") -> Backbone | None:
        """None where the data brings its own vectors or has only text, and nothing else was asked for."""
        from novelpair.backbones.choosing import choose_backbone

        if not self._is_asked_for and (data.features is not None or not _could_have_photos(data)):
            return None
        paths = data.paths[data.paths != ""]
        train = part_or_all(data, "train")
        samples = train.paths[train.paths != ""]
        name = self.backbone or kind.default_backbone
        untaught = [field for field, labels in train.codes.items() if not has_label(labels)[train.paths != ""].any()]
        if untaught and kind.many_fields and not self.backbone:
            name = _READS_NAMES
            log.info(
                "No labelled photo teaches %s, so %s matches photos to the values' names (a download of 800 MB).",
                some(untaught, 3),
                name,
            )
        features = self.features or kind.default_features
        return choose_backbone(
            name, features, self.precision or "fp32", samples if len(samples) else paths, self.input_size
        )

    def following(self, earlier: FeatureSpec | None) -> "FeatureChoice":
        """With an earlier model's features, wherever this choice leaves them open."""
        if earlier is None:
            return self
        backbone = full_name(self.backbone or earlier.backbone)
        features = self.features or earlier.kind
        is_same_network = (backbone, features) == (earlier.backbone, earlier.kind)
        return replace(
            self,
            backbone=backbone,
            features=features,
            precision=self.precision or earlier.precision,
            input_size=self.input_size or (earlier.size if is_same_network else None),
        )

    def embed(self, data: Dataset, backbone: Backbone | None) -> EmbeddedDataset:
        return embed_dataset(data, Embedder(backbone, self.device, self.executor) if backbone else None)


def _could_have_photos(data: Dataset) -> bool:
    if data.schema.no_photos:
        return False
    return bool((data.paths != "").any() or (data.schema.path and data.listed_values))


def _number(text: str | None) -> int | None:
    if text is not None and not text.isdigit():
        raise NovelpairError(f'The recipe\'s input_size is "{text}". Give a whole number of pixels.')
    return None if text is None else int(text)
