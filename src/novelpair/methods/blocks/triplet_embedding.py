"""What LabelEmbed+ and AttrAsOp share: images and composed pairs in one space, learnt with a triplet loss."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Words, once_each, relu_stack, squared_distances
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import WordSettings


class MetricSettings(WordSettings):
    margin: NonNegativeFloat = 0.5
    squared: bool = True
    """Score by the squared distance, as czsl does, rather than by the distance."""


class MetricEmbedding(Method):
    paper = "Nagarajan and Grauman 2018, Attributes as operators"

    def __init__(self, task: Task, settings: MetricSettings) -> None:
        super().__init__(task, settings)
        self.image = relu_stack(task.feature_size, settings.embedding_size)
        self.words = Words(task, settings)

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()

    def compose_seen(self, *indices: Tensor) -> tuple[Tensor, ...]:
        """The vectors of several lists of seen pairs, composing each distinct pair once."""

        def compose(pairs: Tensor) -> Tensor:
            return self.encode_pairs(self.seen[pairs])[0]

        vectors = once_each(compose, torch.cat(indices))
        return vectors.chunk(len(indices))

    def triplet_inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Image, true pair and negative pair."""
        true, negative = self.compose_seen(batch.pairs, batch.negatives())
        return self.image(batch.features), true, negative

    def encode_images(self, features: Tensor) -> Encoded:
        return (self.image(features),)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        distances = squared_distances(images[0], pairs[0])
        if self.settings.squared:
            return -distances
        return -distances.clamp(min=0).sqrt()
