"""VisProd: an attribute classifier times an object classifier."""

from typing import Annotated

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import product_score, relu_stack
from novelpair.methods.examples import Batch
from novelpair.methods.settings import OneOf, TrainedSettings


class VisProdSettings(TrainedSettings):
    hidden_size: Annotated[PositiveInt, OneOf(100, 300, 512, 1000)] = 512


class VisProd(Method):
    name = "visprod"
    paper = "Misra et al. 2017, From red wine to red tomato: composition with context"
    settings_type = VisProdSettings

    def __init__(self, task: Task, settings: VisProdSettings) -> None:
        super().__init__(task, settings)
        self.encoders = nn.ModuleList(relu_stack(task.feature_size, settings.hidden_size) for _ in range(2))
        self.classifiers = nn.ModuleList(nn.Linear(settings.hidden_size, count) for count in task.vocabulary.shape)

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.encoders[ATTRIBUTE](features), self.encoders[OBJECT](features)

    def logits(self, features: Tensor) -> list[Tensor]:
        attribute, object_ = self.representations(features)
        return [self.classifiers[ATTRIBUTE](attribute), self.classifiers[OBJECT](object_)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        attribute, object_ = self.logits(batch.features)
        return {
            "attribute": F.cross_entropy(attribute, batch.attributes),
            "object": F.cross_entropy(object_, batch.objects),
        }

    def encode_images(self, features: Tensor) -> Encoded:
        attribute, object_ = self.logits(features)
        return attribute.softmax(dim=1), object_.softmax(dim=1)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (pairs,)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        return product_score(images, pairs)
