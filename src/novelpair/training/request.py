"""What the user asked `train` for."""

from dataclasses import dataclass

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import FeatureSpec
from novelpair.inference.new_share import NewShare
from novelpair.methods.base import Method
from novelpair.methods.settings import Settings
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.pipeline import Trained, train_head


@dataclass(frozen=True)
class Request:
    kind: type[Method]
    settings: Settings
    choice: FeatureChoice
    seed: int
    device: str
    """For the method. The backbone's is in `choice`."""
    group: str | None
    new_share: NewShare

    def train(self, images: EmbeddedDataset, features: FeatureSpec | None) -> Trained:
        return train_head(
            self.kind, self.settings, images, features, self.seed, self.device, self.group, new_share=self.new_share
        )
