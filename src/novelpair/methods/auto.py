"""auto: a small cosine network plus a closed-form Gaussian classifier, in both of which a pair is a sum of labels.

A backbone with a text tower adds a third opinion.
"""

from itertools import product
from typing import Annotated, Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.gaussian import AdditiveGaussian
from novelpair.methods.blocks.layers import Dropout, projector
from novelpair.methods.blocks.prompts import CentredSimilarity, pair_prompts, prompt_shape
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import DescentSettings, LogRange, OneOf, Share

_BLENDS = 0.0, 0.01, 0.03, 0.06, 0.1, 0.2
_STEPS_TIMES_FEATURES = 600_000
_TEXT_WEIGHTS = 0.0, 20.0, 40.0
_USUAL_BLEND, _USUAL_TEXT_WEIGHT = 0.06, 20.0


class AutoSettings(DescentSettings):
    standardize: bool | None = True
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Annotated[PositiveFloat, LogRange(3e-4, 1e-2)] = 2e-3
    weight_decay: Annotated[NonNegativeFloat, LogRange(1e-3, 0.5)] = 0.05
    epochs: PositiveInt | None = None
    """The length of the one learning-rate cycle. By default 40 (20 without noise), and more for a small data set."""
    hidden_size: Annotated[PositiveInt, OneOf(256, 512, 1024)] = 512
    embedding_size: PositiveInt = 128
    input_dropout: Annotated[Share, OneOf(0.0, 0.2, 0.4)] = 0.4
    noise: Annotated[NonNegativeFloat, OneOf(0.0, 0.5, 1.0, 1.5)] = 1.0
    """Each image gets this much of what sets a random other image apart from its own pair's mean."""
    scale: Annotated[PositiveFloat, LogRange(10, 40)] = 20.0
    """Multiplies the cosine."""
    shrinkage: Annotated[Share, OneOf(0.1, 0.3, 0.7)] = 0.3
    """Of the Gaussian's covariance, toward a sphere."""
    ridge: Annotated[PositiveFloat, LogRange(0.01, 1)] = 0.3
    """Pulls each label's effect in the Gaussian toward none, with the weight of this many pairs."""
    blend: NonNegativeFloat | None = None
    """Weight of the Gaussian's log-likelihood. By default, chosen by cross-validation over held-out pairs."""
    text: NonNegativeFloat | None = None
    """Weight of the similarity to a text prompt, if the backbone has a text tower. By default, chosen with `blend`."""

    _before_added: ClassVar = {"noise": 0.0, "ridge": 0.01, "text": 0.0}
    _former_defaults: ClassVar = {"input_dropout": 0.2}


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
        self.text = CentredSimilarity()

    def prepare(self, examples: Examples) -> None:
        self.gaussian.fit(examples, self.settings.shrinkage, self.settings.ridge)
        if self.settings.text != 0 and (shape := prompt_shape(self.task)):
            own = slice(-shape[1], None)
            self.text.fit(self.task, examples.features[:, own] * self.feature_scale[own] + self.feature_mean[own])

    def stages(self, examples: Examples) -> list[Stage]:
        per_epoch, epochs = max(1, round(len(examples) / self.settings.batch_size)), self.settings.epochs
        usual = max(20 * per_epoch, min(400, 100 + 50 * per_epoch))
        if self.settings.noise:  # Which makes longer training pay, and narrow features make it cheap.
            usual = max(usual, 40 * per_epoch, min(_STEPS_TIMES_FEATURES // self.task.feature_size, 100 * per_epoch))
        return [Stage(steps=epochs * per_epoch if epochs else usual)]

    def scoring_choices(self) -> list[dict[str, Any]]:
        open_ = {"blend": _BLENDS, "text": _TEXT_WEIGHTS} if self.text.is_fitted else {"blend": _BLENDS}
        open_ = {name: values for name, values in open_.items() if getattr(self.settings, name) is None}
        return [dict(zip(open_, values, strict=True)) for values in product(*open_.values())] if open_ else []

    def _compose(self, pairs: Tensor) -> Tensor:
        vectors = self.labels[0].index_select(0, pairs[:, 0]) + self.labels[1].index_select(0, pairs[:, 1])
        return self.settings.scale * F.normalize(vectors)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features, examples = batch.features, batch.examples
        if self.settings.noise:
            others = examples.batch(torch.randint_like(batch.rows, len(examples)))
            peculiar = others.features.sub_(examples.pair_means.index_select(0, others.pairs))
            features = features.add(peculiar, alpha=self.settings.noise)
        return {"pair": F.cross_entropy(F.normalize(self.image(features)) @ self._compose(self.seen).T, batch.pairs)}

    def encode_images(self, features: Tensor) -> Encoded:
        text = (
            [self.text.encode_images(features * self.feature_scale + self.feature_mean)] if self.text.is_fitted else []
        )
        return F.normalize(self.image(features)), self.gaussian.encode_images(features), *text

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        text = [pair_prompts(self.task, self.text.prompts, pairs)] if self.text.is_fitted else []
        return self._compose(pairs), *self.gaussian.encode_pairs(pairs), *text

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        blend = _USUAL_BLEND if self.settings.blend is None else self.settings.blend
        scores = torch.addmm(self.gaussian.score(images[1], pairs[1:]), images[0], pairs[0].T, beta=blend)
        weight = _USUAL_TEXT_WEIGHT if self.settings.text is None else self.settings.text
        return torch.addmm(scores, images[-1], pairs[-1].T, alpha=weight) if self.text.is_fitted and weight else scores
