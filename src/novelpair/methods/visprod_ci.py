"""VisProd&CI: Causal's discriminative variant, two classifiers under the independence loss."""

from typing import Annotated

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Encoded, Task
from novelpair.methods.blocks.independence import IndependenceSettings, IndependentEncoders
from novelpair.methods.blocks.layers import by_label
from novelpair.methods.blocks.losses import cross_entropy
from novelpair.methods.examples import Batch
from novelpair.methods.settings import LogRange


class VisProdCISettings(IndependenceSettings):
    # Cross-entropy is far smaller than Causal's distances, and Causal's weights would drown it.
    lambda_oh: Annotated[NonNegativeFloat, LogRange(1e-3, 30)] = 0.1
    lambda_rep: Annotated[NonNegativeFloat, LogRange(1e-6, 1e-2)] = 1e-5


class VisProdCI(IndependentEncoders):
    name = "visprod-ci"
    paper = "Atzmon et al. 2020, A causal view of compositional zero-shot recognition"
    settings_type = VisProdCISettings

    def __init__(self, task: Task, settings: VisProdCISettings) -> None:
        super().__init__(task, settings, task.feature_size)
        self.classifiers = nn.ModuleList(nn.Linear(settings.hidden_size, count) for count in task.vocabulary.shape)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        cores = self.cores(batch.features)
        losses = self.independence_losses(cores, batch)
        for column, weight in self.learning.items():
            kind = "attribute" if column == ATTRIBUTE else "object"
            labels = batch.attributes if column == ATTRIBUTE else batch.objects
            logits = self.classifiers[column](cores[column])
            losses[kind] = weight * cross_entropy(logits, labels, self.image_weights(batch, column))
        return losses

    def encode_images(self, features: Tensor) -> Encoded:
        attribute_core, object_core = self.cores(features)
        attribute_scores = self.classifiers[ATTRIBUTE](attribute_core).log_softmax(dim=1)
        object_scores = self.classifiers[OBJECT](object_core).log_softmax(dim=1)
        return attribute_scores, object_scores

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (pairs,)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        attribute_scores, object_scores = images
        (indices,) = pairs
        attribute_term, object_term = by_label(attribute_scores, object_scores, indices)
        return attribute_term + object_term

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.cores(features)
