"""KG-SP: independent attribute and object classifiers, with word vectors to say which pairs are feasible."""

from typing import Self

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator
from torch import Tensor, nn

from novelpair.backbones.encoders.text import word_vectors
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT
from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import normalized_layer, product_score
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import Share, TrainedSettings


class KGSPSettings(TrainedSettings):
    learning_rate: PositiveFloat = 3e-4
    max_steps: PositiveInt = 2000
    hidden_size: PositiveInt = 768
    second_hidden_size: PositiveInt = 1024
    dropout: Share = 0.5
    words: str | None = None
    """A GloVe-format file or a text encoder. The cosine of two labels' vectors is their pair's feasibility."""
    threshold: float = 0.0
    """Rule out the unseen pairs whose feasibility is below this."""
    lambda_guessed: NonNegativeFloat = 1.0
    """Weight of the labels that are guessed for blank cells. Without words, none are."""

    @field_validator("words")
    @classmethod
    def _random_words_are_none(cls, words: str | None) -> str | None:
        """A table's other methods take "random", and such vectors say nothing of feasibility."""
        return None if words == "random" else words

    @model_validator(mode="after")
    def _threshold_needs_words(self) -> Self:
        if self.threshold and not self.words:
            raise ValueError("A threshold needs word vectors. Add --set words=FILE, or a text encoder's name.")
        return self


class KGSP(Method):
    name = "kgsp"
    paper = "Karthik et al. 2022, KG-SP: knowledge guided simple primitives"
    settings_type = KGSPSettings
    settings: KGSPSettings
    partial_labels = True
    feasibility: Tensor

    def __init__(self, task: Task, settings: KGSPSettings) -> None:
        super().__init__(task, settings)
        self.classifiers = nn.ModuleList(
            nn.Sequential(
                *normalized_layer(task.feature_size, settings.hidden_size, settings.dropout),
                nn.Linear(settings.hidden_size, settings.second_hidden_size),
                nn.ReLU(inplace=True),
                nn.Linear(settings.second_hidden_size, count),
            )
            for count in task.vocabulary.shape
        )
        self.register_buffer("feasibility", torch.ones(task.vocabulary.shape))

    def prepare(self, examples: Examples) -> None:
        if self.settings.words:
            labels = [*self.task.vocabulary.attributes, *self.task.vocabulary.objects]
            vectors = F.normalize(torch.from_numpy(word_vectors(self.settings.words, labels)))
            attributes, objects = vectors.split(list(self.task.vocabulary.shape))
            self.feasibility.copy_(attributes @ objects.T)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        attribute_logits = self.classifiers[ATTRIBUTE](batch.features)
        object_logits = self.classifiers[OBJECT](batch.features)
        losses = {
            "attribute": _known_loss(attribute_logits, batch.attributes),
            "object": _known_loss(object_logits, batch.objects),
        }
        if self.settings.words and (batch.pairs == BLANK).any():
            attributes = _guessed_loss(attribute_logits, batch.attributes, batch.objects, self.feasibility.T)
            objects = _guessed_loss(object_logits, batch.objects, batch.attributes, self.feasibility)
            losses["guessed"] = self.settings.lambda_guessed * (attributes + objects)
        return losses

    def encode_images(self, features: Tensor) -> Encoded:
        return tuple(classifier(features).softmax(dim=1) for classifier in self.classifiers)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        is_unlikely = self.feasibility[pairs[:, ATTRIBUTE], pairs[:, OBJECT]] < self.settings.threshold
        is_seen = torch.isin(self._numbers(pairs), self._numbers(self.seen))
        return pairs, is_unlikely & ~is_seen

    def _numbers(self, pairs: Tensor) -> Tensor:
        return pairs[:, ATTRIBUTE] * self.task.objects + pairs[:, OBJECT]

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        return product_score(images, pairs).masked_fill(pairs[1], -1)


def _known_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over the rows that have this label. Zero if none has."""
    total = F.cross_entropy(logits, labels, ignore_index=BLANK, reduction="sum")
    return total / (labels != BLANK).sum().clamp(min=1)


def _guessed_loss(logits: Tensor, labels: Tensor, partners: Tensor, feasibility: Tensor) -> Tensor:
    """On a label drawn for each row that has only the other one, its partner. `feasibility` has a row for each partner.

    A guess never weighs more than a known label, as it would in a plain mean over a table with few blanks.
    """
    rows = (labels == BLANK) & (partners != BLANK)
    chances = (feasibility[partners[rows]].relu() * logits[rows].detach()).softmax(dim=1)
    guesses = torch.multinomial(chances, 1)[:, 0]
    total = F.cross_entropy(logits[rows], guesses, reduction="sum")
    return total / max(len(guesses), int((labels != BLANK).sum()), 1)
