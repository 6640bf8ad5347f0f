"""AttrAsOp: an attribute is a matrix that acts on an object's vector."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from novelpair.errors import NovelpairError
from novelpair.methods.base import Encoded, Stage, Task
from novelpair.methods.blocks.losses import triplet, weighted_mean
from novelpair.methods.blocks.metric import MetricEmbedding, MetricSettings
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, OneOf


class AttrOpSettings(MetricSettings):
    standardize: bool | None = True
    lambda_aux: Annotated[NonNegativeFloat, LogRange(1e-3, 1e3)] = 0.1
    """Weight of recovering both labels from the composed vector."""
    lambda_inverse: Annotated[NonNegativeFloat, OneOf(0.0, 1.0)] = 0.0
    """Weight of swapping an image's attribute for another."""
    lambda_commutative: Annotated[NonNegativeFloat, LogRange(1e-3, 100)] = 0.01
    """Weight of two operators giving the same result in either order."""
    lambda_antonym: NonNegativeFloat = 0.0
    """Weight of an antonym acting as an attribute's inverse."""
    antonyms: str = ""
    """Opposite attributes, as old:new,wet:dry."""
    operator_rate: PositiveFloat = 0.1
    """The operators' learning rate, relative to the rest."""


def apply_operators(operators: Tensor, which: Tensor, vectors: Tensor) -> Tensor:
    """ReLU(operators[which[i]] @ vectors[i]), with one product for each attribute and no [B, E, E] gather."""
    order = which.argsort(stable=True)
    groups = vectors.index_select(0, order).split(torch.bincount(which, minlength=len(operators)).tolist())
    results = [group @ operator.T for group, operator in zip(groups, operators.unbind(), strict=True) if len(group)]
    return torch.cat(results).index_select(0, order.argsort()).relu()


class AttrOp(MetricEmbedding):
    name = "attrop"
    settings_type = AttrOpSettings
    settings: AttrOpSettings
    opposite: Tensor

    def __init__(self, task: Task, settings: AttrOpSettings) -> None:
        super().__init__(task, settings)
        self.operators = nn.Parameter(torch.eye(settings.embedding_size).repeat(task.attributes, 1, 1))
        self.classifiers = nn.ModuleList(nn.Linear(settings.embedding_size, count) for count in task.vocabulary.shape)
        self.register_buffer("opposite", torch.full((task.attributes,), -1), persistent=False)
        for entry in filter(None, settings.antonyms.split(",")):
            if entry.count(":") != 1:
                raise NovelpairError(f'The antonyms entry "{entry}" is not two attributes, such as old:new.')
            first, second = (task.vocabulary.index("attribute", name) for name in entry.split(":"))
            self.opposite[first], self.opposite[second] = second, first
        if settings.lambda_antonym and not settings.antonyms:
            raise NovelpairError("lambda_antonym needs antonyms. Add --set antonyms=old:new,wet:dry.")

    def stages(self, examples: Examples) -> list[Stage]:
        return [Stage(relative_rates={"operators": self.settings.operator_rate})]

    def apply_attributes(self, attributes: Tensor, vectors: Tensor) -> Tensor:
        return apply_operators(self.operators, attributes, vectors)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (self.apply_attributes(pairs[:, 0], self.words.objects(pairs[:, 1])),)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        image, true, negative = self.triplet_inputs(batch)
        losses = {"triplet": triplet(image, true, negative, settings.margin)}
        if settings.lambda_aux:
            parts = zip(self.classifiers, (batch.attributes, batch.objects), strict=True)
            auxiliary = torch.stack([F.cross_entropy(classifier(true), labels) for classifier, labels in parts])
            losses["auxiliary"] = settings.lambda_aux * auxiliary.sum()
        swapped, found = batch.examples.same_object_pairs.draw(batch.pairs)
        if settings.lambda_inverse or settings.lambda_antonym:
            present, which = batch.attributes.unique(return_inverse=True)
            bare = apply_operators(torch.linalg.inv(self.operators.index_select(0, present)), which, image)
        if settings.lambda_inverse:
            changed, (target,) = self.apply_attributes(self.seen[swapped, 0], bare), self.compose_seen(swapped)
            losses["inverse"] = settings.lambda_inverse * triplet(changed, target, true, settings.margin, found)
        if settings.lambda_commutative:
            third = batch.examples.same_object_pairs.draw(swapped)[0]
            outer = torch.cat([batch.attributes, self.seen[third, 0]])
            first, second = self.apply_attributes(outer, torch.cat([*self.compose_seen(third), true])).chunk(2)
            losses["commutative"] = settings.lambda_commutative * (first - second).square().sum(1).mean()
        if settings.lambda_antonym:
            opposite = self.opposite[batch.attributes]
            gaps = (self.apply_attributes(opposite.clamp(min=0), image) - bare).square().sum(1)
            losses["antonym"] = settings.lambda_antonym * weighted_mean(gaps, opposite >= 0)
        return losses
