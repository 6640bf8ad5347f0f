"""auto: a small cosine network plus a closed-form Gaussian classifier, in both of which a pair is a sum of labels."""

from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.gaussian import AdditiveGaussian
from novelpair.methods.layers import Dropout, projector
from novelpair.methods.settings import DescentSettings, LogRange, OneOf, Share

_BLENDS = 0.0, 0.01, 0.03, 0.06, 0.1, 0.2
_USUAL_BLEND = 0.06


class AutoSettings(DescentSettings):
    standardize: bool | None = True
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Annotated[PositiveFloat, LogRange(3e-4, 1e-2)] = 2e-3
    weight_decay: Annotated[NonNegativeFloat, LogRange(1e-3, 0.5)] = 0.05
    epochs: PositiveInt | None = None
    """The length of the one learning-rate cycle. By default about 20, and more for a small data set."""
    hidden_size: Annotated[PositiveInt, OneOf(256, 512, 1024)] = 512
    embedding_size: PositiveInt = 128
    input_dropout: Annotated[Share, OneOf(0.0, 0.2, 0.4)] = 0.2
    scale: Annotated[PositiveFloat, LogRange(10, 40)] = 20.0
    """Multiplies the cosine."""
    shrinkage: Annotated[Share, OneOf(0.1, 0.3, 0.7)] = 0.3
    """Of the Gaussian's covariance, toward a sphere."""
    blend: NonNegativeFloat | None = None
    """Weight of the Gaussian's log-likelihood. By default, chosen by cross-validation over held-out pairs."""


class Auto(Method):
    name = "auto"
    paper = "This project; see docs/methods.md"
    settings_type = AutoSettings
    settings: AutoSettings
    default_features = "layers"
    cross_validated = True

    def __init__(self, task: Task, settings: AutoSettings) -> None:
        super().__init__(task, settings)
        layers = projector(task.feature_size, settings.hidden_size, settings.embedding_size)
        self.image = nn.Sequential(Dropout(settings.input_dropout), *layers)
        self.labels = nn.ParameterList(
            0.1 * torch.randn(count, settings.embedding_size) for count in task.vocabulary.shape
        )
        self.gaussian = AdditiveGaussian(task)

    def prepare(self, examples: Examples) -> None:
        self.gaussian.fit(examples, self.settings.shrinkage)

    def stages(self, examples: Examples) -> list[Stage]:
        per_epoch, epochs = max(1, round(len(examples) / self.settings.batch_size)), self.settings.epochs
        usual = max(20 * per_epoch, min(400, 100 + 50 * per_epoch))
        return [Stage(steps=epochs * per_epoch if epochs else usual)]

    def scoring_choices(self) -> list[dict[str, Any]]:
        return [{"blend": blend} for blend in _BLENDS] if self.settings.blend is None else []

    def _compose(self, pairs: Tensor) -> Tensor:
        vectors = self.labels[0].index_select(0, pairs[:, 0]) + self.labels[1].index_select(0, pairs[:, 1])
        return self.settings.scale * F.normalize(vectors)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {
            "pair": F.cross_entropy(F.normalize(self.image(batch.features)) @ self._compose(self.seen).T, batch.pairs)
        }

    def encode_images(self, features: Tensor) -> Encoded:
        return F.normalize(self.image(features)), self.gaussian.encode_images(features)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return self._compose(pairs), *self.gaussian.encode_pairs(pairs)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        blend = _USUAL_BLEND if self.settings.blend is None else self.settings.blend
        return torch.addmm(self.gaussian.score(images[1], pairs[1:]), images[0], pairs[0].T, beta=blend)
