"""SymNet: adding and removing an attribute are transformations that obey the axioms of a group."""

from typing import Annotated, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Dropout, Words, product_score
from novelpair.methods.blocks.losses import cross_entropy, triplet
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, Share, WordSettings

_ATTRIBUTES_AT_ONCE = 8


class SymNetSettings(WordSettings):
    batch_size: Annotated[int, Field(ge=2)] = 128
    patience: PositiveInt = 200
    max_steps: PositiveInt = 1500
    hidden_size: PositiveInt = 768
    dropout: Share = 0.5
    lambda_attribute: NonNegativeFloat = 1.0
    lambda_object: Annotated[NonNegativeFloat, LogRange(0.01, 3)] = 1.0
    lambda_triplet: Annotated[NonNegativeFloat, LogRange(0.1, 3)] = 0.5
    lambda_symmetry: Annotated[NonNegativeFloat, LogRange(1e-3, 0.3)] = 0.01
    lambda_axioms: Annotated[NonNegativeFloat, LogRange(1e-3, 0.3)] = 0.03
    margin: NonNegativeFloat = 1.0
    discrepancy: Literal["squared", "norm"] = "squared"
    """Mean squared error (czsl) or the L2 norm (the original)."""
    distance_loss: Literal["joint", "separate"] = "joint"
    """CE(d⁻ − d⁺) (czsl) or CE(−d⁺) + CE(d⁻) (the original)."""
    class_weights: bool = False
    """Weigh each label by −log of its frequency, as the original does."""


def _perceptron(inputs: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 512), nn.ReLU(), Dropout(dropout), nn.Linear(512, outputs))


def _absence_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean of −log(1 − p(label)), without the rounding error of 1 − p."""
    every_class = logits.logsumexp(1)
    other_classes = logits.scatter(1, labels[:, None], -torch.inf).logsumexp(1)
    return (every_class - other_classes).mean()


class Conditions(NamedTuple):
    """What a transformation takes from each attribute's word vector."""

    gains: Tensor
    """1 + γ"""
    offsets: Tensor
    """The word's contribution to the hidden layer."""

    def of(self, attributes: Tensor) -> "Conditions":
        return Conditions(self.gains.index_select(0, attributes), self.offsets.index_select(0, attributes))


class Transformation(nn.Module):
    """MLP([(1 + γ)⊙v; e]). What depends on the attribute alone is computed once for each attribute."""

    def __init__(self, size: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.gate = _perceptron(size, size, dropout)
        self.hidden = nn.Linear(2 * size, hidden)
        self.output = nn.Sequential(nn.ReLU(inplace=True), Dropout(dropout), nn.Linear(hidden, size))

    def conditions(self, words: Tensor) -> Conditions:
        gains = 1 + self.gate(words).sigmoid()
        word_weights = self.hidden.weight[:, words.shape[1] :]
        return Conditions(gains, F.linear(words, word_weights, self.hidden.bias))

    def forward(self, vectors: Tensor, gains: Tensor, offsets: Tensor) -> Tensor:
        image_weights = self.hidden.weight[:, : vectors.shape[-1]]
        return self.output(F.linear(gains * vectors, image_weights) + offsets)

    def distances(self, vectors: Tensor, gains: Tensor, offsets: Tensor) -> Tensor:
        """[N, A]: how far each attribute's transformation moves each vector."""
        gain_blocks = gains.split(_ATTRIBUTES_AT_ONCE)
        offset_blocks = offsets.split(_ATTRIBUTES_AT_ONCE)
        distances = []
        for gain, offset in zip(gain_blocks, offset_blocks, strict=True):
            moved = self(vectors[:, None], gain, offset)
            distances.append((moved - vectors[:, None]).norm(dim=2))
        return torch.cat(distances, dim=1)


class SymNet(Method):
    name = "symnet"
    paper = "Li et al. 2020, Symmetry and group in attribute-object compositions"
    settings_type = SymNetSettings
    settings: SymNetSettings

    def __init__(self, task: Task, settings: SymNetSettings) -> None:
        super().__init__(task, settings)
        size = settings.embedding_size
        self.image = nn.Linear(task.feature_size, size)
        self.words = Words(task, settings).requires_grad_(False)
        self.couple = Transformation(size, settings.hidden_size, settings.dropout)
        self.decouple = Transformation(size, settings.hidden_size, settings.dropout)
        self.attribute = _perceptron(size, task.attributes, settings.dropout)
        self.object = _perceptron(size, task.objects, settings.dropout)

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """`v` is the image's vector, `a` its attribute, and `b` a random attribute that it lacks."""
        settings = self.settings
        a = batch.attributes
        b = (a + torch.randint_like(a, 1, self.task.attributes)) % self.task.attributes
        adding = self.couple.conditions(self.words.attributes.weight)
        removing = self.decouple.conditions(self.words.attributes.weight)

        def add(attributes: Tensor, vectors: Tensor) -> Tensor:
            return self.couple(vectors, *adding.of(attributes))

        def remove(attributes: Tensor, vectors: Tensor) -> Tensor:
            return self.decouple(vectors, *removing.of(attributes))

        def gap(first: Tensor, second: Tensor) -> Tensor:
            if settings.discrepancy == "squared":
                return F.mse_loss(first, second)
            return (first - second).norm(dim=1).mean()

        v = self.image(batch.features)
        plus_a = add(a, v)
        minus_a = remove(a, v)
        plus_b = add(b, v)
        minus_b = remove(b, v)
        closure = gap(remove(a, plus_a), minus_a) + gap(add(b, minus_b), plus_b)
        invertibility = gap(add(a, minus_a), v) + gap(remove(b, plus_b), v)
        commutativity = gap(remove(b, plus_a), add(a, minus_b))

        attribute_weights = None
        object_weights = None
        if settings.class_weights:
            inverse_frequencies = batch.examples.rarity[batch.rows] * len(batch.examples)
            attribute_weights, object_weights = inverse_frequencies.log().T

        # Adding an attribute that the image has should move it little, and removing it should move it far.
        added = self.couple.distances(v, *adding)
        removed = self.decouple.distances(v, *removing)
        distance_logits = [removed - added] if settings.distance_loss == "joint" else [-added, removed]
        present = [cross_entropy(logits, a, attribute_weights) for logits in (self.attribute(v), *distance_logits)]
        absent = _absence_loss(self.attribute(minus_a), a)
        objects = [cross_entropy(self.object(part), batch.objects, object_weights) for part in (v, minus_a, plus_b)]
        triplets = triplet(v, plus_a, minus_a, settings.margin) + triplet(v, minus_b, plus_b, settings.margin)
        return {
            "symmetry": settings.lambda_symmetry * (gap(plus_a, v) + gap(minus_b, v)),
            "axioms": settings.lambda_axioms * (closure + invertibility + commutativity),
            "triplet": settings.lambda_triplet * triplets,
            "attribute": settings.lambda_attribute * torch.stack([*present, absent]).sum(),
            "object": settings.lambda_object * torch.stack(objects).sum(),
        }

    def encode_images(self, features: Tensor) -> Encoded:
        v = self.image(features)
        words = self.words.attributes.weight
        added = self.couple.distances(v, *self.couple.conditions(words))
        removed = self.decouple.distances(v, *self.decouple.conditions(words))
        return (removed - added).softmax(dim=1), self.object(v).softmax(dim=1)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (pairs,)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        return product_score(images, pairs)
