"""AttrAsOp: an attribute is a matrix that acts on an object's vector."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Encoded, Stage, Task
from novelpair.methods.blocks.losses import triplet, weighted_mean
from novelpair.methods.blocks.triplet_embedding import MetricEmbedding, MetricSettings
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
    counts = torch.bincount(which, minlength=len(operators))
    groups = vectors.index_select(0, order).split(counts.tolist())
    results = []
    for group, operator in zip(groups, operators.unbind(), strict=True):
        if len(group):
            results.append(group @ operator.T)
    original_order = order.argsort()
    return torch.cat(results).index_select(0, original_order).relu()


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
        for entry in settings.antonyms.split(","):
            if not entry:
                continue
            if entry.count(":") != 1:
                raise NovelpairError(f'The antonyms entry "{entry}" is not two attributes, such as old:new.')
            first, second = (task.vocabulary.index("attribute", name) for name in entry.split(":"))
            self.opposite[first] = second
            self.opposite[second] = first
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
        image = self.image(batch.features)
        (composed,) = self.encode_pairs(self.seen)
        true = composed.index_select(0, batch.pairs)
        negative = composed.index_select(0, batch.negatives())
        losses = {"triplet": triplet(image, true, negative, settings.margin)}
        if settings.lambda_aux:
            attribute_loss = F.cross_entropy(self.classifiers[ATTRIBUTE](true), batch.attributes)
            object_loss = F.cross_entropy(self.classifiers[OBJECT](true), batch.objects)
            losses["auxiliary"] = settings.lambda_aux * (attribute_loss + object_loss)
        # For each image, a seen pair with the same object and another attribute.
        swapped, found = batch.examples.same_object_pairs.draw(batch.pairs)
        if settings.lambda_inverse or settings.lambda_antonym:
            present, which = batch.attributes.unique(return_inverse=True)
            inverses = torch.linalg.inv(self.operators.index_select(0, present))
            without_attribute = apply_operators(inverses, which, image)
        if settings.lambda_inverse:
            changed = self.apply_attributes(self.seen[swapped, ATTRIBUTE], without_attribute)
            target = composed.index_select(0, swapped)
            losses["inverse"] = settings.lambda_inverse * triplet(changed, target, true, settings.margin, found)
        if settings.lambda_commutative:
            other, _ = batch.examples.same_object_pairs.draw(swapped)
            losses["commutative"] = settings.lambda_commutative * self._order_gap(composed, batch.pairs, other)
        if settings.lambda_antonym:
            opposite = self.opposite[batch.attributes]
            has_opposite = opposite >= 0
            undone = self.apply_attributes(opposite.clamp(min=0), image)
            gaps = (undone - without_attribute).square().sum(1)
            losses["antonym"] = settings.lambda_antonym * weighted_mean(gaps, has_opposite)
        return losses

    def _order_gap(self, composed: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """The mean squared distance between two seen pairs, once each has the other's attribute applied to it."""
        # Images repeat the same two pairs, in either order, so each combination is computed once.
        count = len(self.seen)
        keys = torch.minimum(first, second) * count + torch.maximum(first, second)
        combinations, repeats = keys.unique(return_counts=True)
        lower = combinations // count
        upper = combinations % count

        attributes = self.seen[torch.cat([lower, upper]), ATTRIBUTE]
        vectors = composed.index_select(0, torch.cat([upper, lower]))
        one_order, other_order = self.apply_attributes(attributes, vectors).chunk(2)
        return weighted_mean((one_order - other_order).square().sum(1), repeats.to(composed.dtype))
