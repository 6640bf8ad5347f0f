"""CompCos: cosine similarity in a shared space, with feasibility margins for the open world."""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Words, projector
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, Share, WordSettings

_THRESHOLDS = 50


class CompCosSettings(WordSettings):
    learning_rate: PositiveFloat = 5e-4
    batch_size: Annotated[int, Field(ge=2)] = 512
    patience: PositiveInt = 200
    max_steps: PositiveInt = 2000
    hidden_size: PositiveInt = 768
    dropout: Share = 0.5
    scale: Annotated[PositiveFloat, LogRange(10, 100)] = 50.0
    """Multiplies the cosine in the loss."""
    margin: NonNegativeFloat = 1.0
    """With world=open, which trains over every pair: the weight α of an unseen pair's feasibility."""
    margin_epochs: PositiveInt = 100
    """Epochs over which the margin grows to its full size."""
    hard_masking: bool = False
    """Rule out pairs whose feasibility is below a threshold chosen on validation."""
    threshold: float | None = None
    """That threshold, if you would rather fix it."""


def feasibility(attributes: Tensor, objects: Tensor, seen: Tensor) -> Tensor:
    """ρ [A, O] from word vectors [A, E] and [O, E]: how near a pair is to seen ones that share one of its labels."""
    seen_attributes, seen_objects = seen.T
    by_object = _nearest_seen(objects, seen_objects, seen_attributes, len(attributes))
    by_attribute = _nearest_seen(attributes, seen_attributes, seen_objects, len(objects))
    return (by_object + by_attribute.T) / 2


def _nearest_seen(vectors: Tensor, labels: Tensor, partners: Tensor, partner_count: int) -> Tensor:
    """[partners, labels]: each label's highest cosine to a label that was seen with that partner, or −1.

    `labels` and `partners` are the two columns of the seen pairs, and `vectors` has a row for each label.
    """
    similarities = F.normalize(vectors[labels]) @ F.normalize(vectors).T
    rows = partners[:, None].expand_as(similarities)
    table = similarities.new_full((partner_count, len(vectors)), -1)
    return table.scatter_reduce(0, rows, similarities, "amax")


class CompCos(Method):
    name = "compcos"
    paper = "Mancini et al. 2021, Open world compositional zero-shot learning"
    settings_type = CompCosSettings
    settings: CompCosSettings
    feasible: Tensor

    def __init__(self, task: Task, settings: CompCosSettings) -> None:
        super().__init__(task, settings)
        self.image = projector(task.feature_size, settings.hidden_size, settings.embedding_size, settings.dropout)
        self.words = Words(task, settings)
        self.composer = nn.Linear(2 * settings.embedding_size, settings.embedding_size)
        self.register_buffer("feasible", torch.ones(task.vocabulary.shape))
        self.margins: Tensor | None = None

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()

    def _unseen_feasibility(self) -> Tensor:
        """NaN at seen pairs."""
        table = feasibility(self.words.attributes.weight.detach(), self.words.objects.weight.detach(), self.seen)
        table[self.seen[:, 0], self.seen[:, 1]] = torch.nan
        return table

    def begin_epoch(self, stage: int, epoch: int) -> None:
        if self.settings.world == "open" and epoch > 0:
            weight = self.settings.margin * min(1, epoch / self.settings.margin_epochs)
            self.margins = weight * self._unseen_feasibility().nan_to_num(0).flatten()
            self.every_pair = torch.from_numpy(self.task.vocabulary.all_pairs()).to(self.seen.device)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        (images,) = self.encode_images(batch.features)
        if self.margins is None:
            pair_vectors, _ = self.encode_pairs(self.seen)
            cosines = images @ pair_vectors.T
            truth = batch.pairs
        else:
            pair_vectors, _ = self.encode_pairs(self.every_pair)
            cosines = images @ pair_vectors.T - self.margins
            truth = batch.attributes * self.task.objects + batch.objects
        return {"composition": F.cross_entropy(self.settings.scale * cosines, truth)}

    def scoring_choices(self) -> list[dict[str, Any]]:
        table = self._unseen_feasibility()
        self.feasible.copy_(table.nan_to_num(1))
        values = table[~table.isnan()]
        if not self.settings.hard_masking or self.settings.threshold is not None or not len(values):
            return []
        thresholds = torch.linspace(values.min(), values.max(), _THRESHOLDS)
        return [{"threshold": threshold} for threshold in thresholds.tolist()]

    def encode_images(self, features: Tensor) -> Encoded:
        return (F.normalize(self.image(features)),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        vectors = F.normalize(self.words.through(self.composer, pairs))
        return vectors, self.feasible[pairs[:, 0], pairs[:, 1]]

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        (image_vectors,) = images
        pair_vectors, feasible = pairs
        cosines = image_vectors @ pair_vectors.T
        if self.settings.threshold is None:
            return cosines
        return cosines.masked_fill(feasible < self.settings.threshold, -1)
