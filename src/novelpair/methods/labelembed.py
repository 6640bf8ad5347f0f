"""LabelEmbed+: a network composes the two word vectors."""

import torch
from torch import Tensor

from novelpair.methods.base import Encoded, Task
from novelpair.methods.blocks.layers import once_each, relu_stack
from novelpair.methods.blocks.losses import triplet
from novelpair.methods.blocks.triplet_embedding import MetricEmbedding, MetricSettings
from novelpair.methods.examples import Batch


class LabelEmbed(MetricEmbedding):
    name = "labelembed"
    settings_type = MetricSettings

    def __init__(self, task: Task, settings: MetricSettings) -> None:
        super().__init__(task, settings)
        self.composer = relu_stack(2 * settings.embedding_size, 2 * settings.embedding_size, settings.embedding_size)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        true_and_negative = torch.cat([batch.pairs, batch.negatives()])
        composed = once_each(lambda pairs: self.encode_pairs(self.seen[pairs])[0], true_and_negative)
        true, negative = composed.chunk(2)
        return {"triplet": triplet(self.image(batch.features), true, negative, self.settings.margin)}

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (self.composer(self.words(pairs)),)
