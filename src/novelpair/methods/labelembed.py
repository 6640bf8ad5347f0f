"""LabelEmbed+: a network composes the two word vectors."""

from torch import Tensor

from novelpair.methods.base import Encoded, Task
from novelpair.methods.blocks.layers import relu_stack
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
        image, true, negative = self.triplet_inputs(batch)
        return {"triplet": triplet(image, true, negative, self.settings.margin)}

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (self.composer(self.words(pairs)),)
