"""What LabelEmbed+ and AttrAsOp share: images and composed pairs in one space, learnt with a triplet loss."""

from pydantic import NonNegativeFloat
from torch import Tensor

from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Words, relu_stack, squared_distances
from novelpair.methods.examples import Examples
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

    def encode_images(self, features: Tensor) -> Encoded:
        return (self.image(features),)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        distances = squared_distances(images[0], pairs[0])
        if self.settings.squared:
            return -distances
        return -distances.clamp(min=0).sqrt()
