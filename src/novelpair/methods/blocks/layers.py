"""Building blocks that several methods share."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from novelpair.backbones.encoders.text import word_vectors
from novelpair.methods.base import Encoded, Task
from novelpair.methods.settings import WordSettings


class Dropout(nn.Module):
    """Spends one random byte on each value, which is several times faster on a CPU. The rate is rounded to 1/256."""

    def __init__(self, rate: float = 0.5) -> None:
        super().__init__()
        self.dropped = min(round(rate * 256), 255)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.dropped:
            return values
        if not values.is_cpu:
            return nn.functional.dropout(values, self.dropped / 256)
        # Each random 64-bit integer gives eight bytes.
        integers = torch.empty(math.ceil(values.numel() / 8), dtype=torch.int64, device=values.device)
        integers.random_(-(2**63), None)
        random_bytes = integers.view(torch.uint8)[: values.numel()]
        mask = random_bytes.view(values.shape).to(values.dtype)
        mask.ge_(self.dropped)
        mask.mul_(256 / (256 - self.dropped))
        return values * mask


def normalized_layer(inputs: int, outputs: int, dropout: float) -> list[nn.Module]:
    """The hidden layer that the czsl family of methods shares."""
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU(inplace=True), Dropout(dropout)]


def projector(inputs: int, hidden: int, outputs: int, dropout: float = 0.5) -> nn.Sequential:
    """The image network of CompCos and IVR."""
    return nn.Sequential(*normalized_layer(inputs, hidden, dropout), nn.Linear(hidden, outputs))


def relu_stack(*sizes: int) -> nn.Sequential:
    """Linear layers through these sizes, each followed by a ReLU."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class Words(nn.Module):
    """A vector for each attribute and each object."""

    def __init__(self, task: Task, settings: WordSettings) -> None:
        super().__init__()
        self.vocabulary = task.vocabulary
        self.source = settings.words
        self.attributes = nn.Embedding(task.attributes, settings.embedding_size)
        self.objects = nn.Embedding(task.objects, settings.embedding_size)

    def initialize(self) -> None:
        if self.source != "random":
            labels = [*self.vocabulary.attributes, *self.vocabulary.objects]
            vectors = torch.from_numpy(word_vectors(self.source, labels, self.objects.embedding_dim))
            self.attributes.weight.data.copy_(vectors[: self.attributes.num_embeddings])
            self.objects.weight.data.copy_(vectors[self.attributes.num_embeddings :])

    def forward(self, pairs: Tensor) -> Tensor:
        """[P, 2E]: the two vectors side by side."""
        return torch.cat([self.attributes(pairs[:, 0]), self.objects(pairs[:, 1])], dim=1)

    def through(self, layer: nn.Linear, pairs: Tensor) -> Tensor:
        """`layer(self(pairs))`. Where pairs outnumber labels, each label goes through its half of the layer once."""
        if 2 * len(pairs) <= self.attributes.num_embeddings + self.objects.num_embeddings:
            return layer(self(pairs))
        attribute_weights, object_weights = layer.weight.chunk(2, dim=1)
        attributes = nn.functional.linear(self.attributes.weight, attribute_weights, layer.bias)
        objects = self.objects.weight @ object_weights.T
        return attributes.index_select(0, pairs[:, 0]) + objects.index_select(0, pairs[:, 1])


def once_each(function: Callable[[Tensor], Tensor], indices: Tensor) -> Tensor:
    """`function(indices)` for a row-wise function, computed once for each distinct index."""
    distinct, inverse = indices.unique(return_inverse=True)
    return function(distinct).index_select(0, inverse)


def by_label(attribute_scores: Tensor, object_scores: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Scores [N, A] and [N, O], each spread over pairs as [N, P]."""
    return attribute_scores.index_select(1, pairs[:, 0]), object_scores.index_select(1, pairs[:, 1])


def product_score(images: Encoded, pairs: Encoded) -> Tensor:
    """p(a)·p(o), from the first two image codes and the pairs' indices."""
    attribute_probabilities, object_probabilities = by_label(images[0], images[1], pairs[0])
    return attribute_probabilities * object_probabilities


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """[N, P] between the rows of [N, D] and [P, D], with no [N, P, D] temporary."""
    # ‖x − y‖² = ‖y‖² − 2·x·y + ‖x‖²
    partial = torch.addmm(second.square().sum(1), first, second.T, alpha=-2)
    return partial + first.square().sum(1, keepdim=True)
