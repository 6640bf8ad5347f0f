"""Causal: which intervention on attribute and object most likely produced this image?"""

from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Encoded, Task
from novelpair.methods.blocks.independence import IndependenceSettings, IndependentEncoders
from novelpair.methods.blocks.layers import by_label, once_each, relu_stack, squared_distances
from novelpair.methods.blocks.losses import cross_entropy, triplet, weighted_mean
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, OneOf

_KINDS = ("attribute", "object")


class CausalSettings(IndependenceSettings):
    projected: bool = True
    """Learn the image space (UT-Zappos) rather than use the features as they are (AO-CLEVr)."""
    prototype_layers: Annotated[NonNegativeInt, OneOf(0, 1, 2)] = 0
    generator_layers: Annotated[PositiveInt, OneOf(2, 4)] = 2
    lambda_ao: Annotated[NonNegativeFloat, LogRange(0.1, 3e3)] = 1000.0
    """Weight of the triplet term in image space."""
    mu: Annotated[NonNegativeFloat, LogRange(0.01, 3e3)] = 1000.0
    """Weight of the image-space distance in the score."""
    lambda_icore: Annotated[NonNegativeFloat, LogRange(0.01, 300)] = 100.0
    """Weight of recovering labels from prototypes."""
    lambda_ig: Annotated[NonNegativeFloat, OneOf(0.0, 0.1, 1.0, 10.0, 100.0)] = 0.0
    """Weight of recovering labels from the generator's output."""
    margin: NonNegativeFloat = 0.5
    # The published UT-Zappos settings, for at most a fifth of their steps. Higher rates make training erratic.
    lambda_oh: NonNegativeFloat = 450.0
    learning_rate: PositiveFloat = 3e-4
    batch_size: Annotated[int, Field(ge=2)] = 2048
    patience: PositiveInt = 800
    max_steps: PositiveInt = 2100

    @model_validator(mode="after")
    def _alternation_needs_a_fixed_space(self) -> Self:
        if self.projected and self.schedule == "alternating":
            raise ValueError(
                "Alternating training cannot freeze an encoder whose input is learnt. Set projected=false."
            )
        return self


class Causal(IndependentEncoders):
    name = "causal"
    paper = "Atzmon et al. 2020, A causal view of compositional zero-shot recognition"
    settings_type = CausalSettings
    settings: CausalSettings
    floor: Tensor

    def __init__(self, task: Task, settings: CausalSettings) -> None:
        size = settings.hidden_size
        space = size if settings.projected else task.feature_size
        super().__init__(task, settings, space)
        counts = task.attributes, task.objects
        self.projection = relu_stack(task.feature_size, size) if settings.projected else nn.Identity()
        self.alignments = nn.ModuleList(nn.Linear(size, size) for _ in counts)
        self.embeddings = nn.ParameterList(torch.randn(count, size) for count in counts)
        prototype_sizes = [size] * (settings.prototype_layers + 1)
        self.prototype_networks = nn.ModuleList(relu_stack(*prototype_sizes) for _ in counts)
        generator_sizes = [2 * size]
        for layer in range(settings.generator_layers - 1):
            generator_sizes.append(2 * size if layer == 0 else size)
        generator_sizes.append(space)
        # `generate` clamps at `floor`, in place of the last ReLU.
        self.generator = relu_stack(*generator_sizes)[:-1]
        self.register_buffer("floor", torch.zeros(()))
        self.prototype_classifiers = nn.ModuleList(nn.Linear(size, count) for count in counts)
        self.generator_classifiers = nn.ModuleList(nn.Linear(space, count) for count in counts)

    def prepare(self, examples: Examples) -> None:
        # The generator ends in a ReLU, which could never reach features that go below zero.
        if not self.settings.projected:
            self.floor.copy_(examples.features.min().clamp(max=0))

    def prototypes(self) -> list[Tensor]:
        """h_a [A, d] and h_o [O, d]."""
        return [network(table) for network, table in zip(self.prototype_networks, self.embeddings, strict=True)]

    def generate(self, prototypes: list[Tensor], pairs: Tensor) -> Tensor:
        """g(h_a, h_o) for pairs [P, 2]."""
        attributes = prototypes[ATTRIBUTE].index_select(0, pairs[:, ATTRIBUTE])
        objects = prototypes[OBJECT].index_select(0, pairs[:, OBJECT])
        return self.generator(torch.cat([attributes, objects], dim=1)).clamp(min=self.floor)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        prototypes = self.prototypes()
        image = self.projection(batch.features)
        cores = self.cores(image)
        true_and_negative = torch.cat([batch.pairs, batch.negatives()])
        generated = once_each(lambda pairs: self.generate(prototypes, self.seen[pairs]), true_and_negative)
        true, negative = generated.chunk(2)
        losses = self.independence_losses(cores, batch)
        if settings.lambda_ao:
            losses["triplet"] = settings.lambda_ao * triplet(image, true, negative, settings.margin)
        for column, labels in enumerate((batch.attributes, batch.objects)):
            kind = _KINDS[column]
            weights = self.image_weights(batch, column)
            if column in self.learning:
                aligned = self.alignments[column](cores[column])
                distances = (aligned - prototypes[column].index_select(0, labels)).square().sum(1)
                losses[f"{kind}_attraction"] = self.learning[column] * weighted_mean(distances, weights)
            if settings.lambda_icore:
                logits = self.prototype_classifiers[column](prototypes[column]).index_select(0, labels)
                losses[f"{kind}_invertibility"] = settings.lambda_icore * cross_entropy(logits, labels, weights)
            if settings.lambda_ig:
                logits = self.generator_classifiers[column](true)
                losses[f"{kind}_generator_invertibility"] = settings.lambda_ig * cross_entropy(logits, labels, weights)
        return losses

    def encode_images(self, features: Tensor) -> Encoded:
        image = self.projection(features)
        attribute_core, object_core = self.cores(image)
        attribute_prototypes, object_prototypes = self.prototypes()
        attribute_scores = -squared_distances(self.alignments[ATTRIBUTE](attribute_core), attribute_prototypes)
        object_scores = -squared_distances(self.alignments[OBJECT](object_core), object_prototypes)
        return attribute_scores, object_scores, image

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return pairs, self.generate(self.prototypes(), pairs)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        attribute_scores, object_scores, image = images
        indices, generated = pairs
        attribute_term, object_term = by_label(attribute_scores, object_scores, indices)
        return attribute_term + object_term - self.settings.mu * squared_distances(image, generated)

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.cores(self.projection(features))
