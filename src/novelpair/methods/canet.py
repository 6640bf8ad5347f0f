"""CANet: an attribute's vector depends on the image, and on the object that is recognised in it."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Dropout, product_score, projector
from novelpair.methods.examples import Batch
from novelpair.methods.settings import LogRange, OneOf, Share, TrainedSettings

_ATTRIBUTES_AT_ONCE = 32  # Each takes a hidden layer for every image.


class CANetSettings(TrainedSettings):
    # The weights start so small that a high rate leaves the pairs' vectors all alike.
    learning_rate: Annotated[PositiveFloat, LogRange(2e-5, 5e-4)] = 1e-4
    hidden_size: PositiveInt = 512
    """Of the three image heads."""
    embedding_size: PositiveInt = 300
    dropout: Share = 0.5
    scale: Annotated[PositiveFloat, LogRange(10, 100)] = 50.0
    """Multiplies the cosines in the losses."""
    alpha: Annotated[float, Field(ge=0, le=1), OneOf(0.2, 0.4, 0.6)] = 0.4
    """Weight of the two labels' product in the score. The pair has the rest."""


class ConditionalAttributes(nn.Module):
    """A network over the attributes' vectors, whose two layers are gated by each image and its object."""

    def __init__(self, feature_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.condition = projector(size + feature_size, size, size, dropout).append(nn.ReLU())
        self.hidden_gate = nn.Linear(size, 2 * size)
        self.output_gate = nn.Linear(size, size)
        self.hidden = nn.Linear(size, 2 * size)
        self.output = nn.Sequential(
            nn.LayerNorm(2 * size), nn.ReLU(inplace=True), Dropout(dropout), nn.Linear(2 * size, size)
        )

    def forward(self, features: Tensor, objects: Tensor, attributes: Tensor, codes: Tensor) -> Tensor:
        """[N, A]: the cosine of each image's unit code [N, E] to each attribute's vector for that image."""
        condition = self.condition(torch.cat([objects, features], dim=1))
        hidden_gate = self.hidden_gate(condition)[:, None]
        output_gate = self.output_gate(condition)[:, None]
        cosines = []
        for hidden in self.hidden(attributes).split(_ATTRIBUTES_AT_ONCE):
            vectors = self.output(hidden * hidden_gate) * output_gate  # [N, attributes, E]
            products = (vectors @ codes[:, :, None])[:, :, 0]
            cosines.append(products / vectors.norm(dim=2).clamp(min=1e-12))
        return torch.cat(cosines, dim=1)


class CANet(Method):
    name = "canet"
    paper = "Wang et al. 2023, Learning conditional attributes for compositional zero-shot learning"
    settings_type = CANetSettings
    settings: CANetSettings

    def __init__(self, task: Task, settings: CANetSettings) -> None:
        super().__init__(task, settings)
        size = settings.embedding_size
        self.attributes = nn.Parameter(0.01 * torch.randn(task.attributes, size))
        self.objects = nn.Parameter(0.01 * torch.randn(task.objects, size))
        self.attribute_head = projector(task.feature_size, settings.hidden_size, size, settings.dropout)
        self.object_head = projector(task.feature_size, settings.hidden_size, size, settings.dropout)
        self.pair_head = projector(task.feature_size, settings.hidden_size, size, settings.dropout)
        self.conditional = ConditionalAttributes(task.feature_size, size, settings.dropout)
        self.composer = projector(2 * size, 2 * size, size, settings.dropout).append(nn.ReLU())
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.001)
                nn.init.zeros_(layer.bias)
        nn.init.kaiming_normal_(self.conditional.hidden_gate.weight)
        nn.init.kaiming_normal_(self.conditional.output_gate.weight)

    def _label_cosines(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """[N, A] and [N, O]. The attributes depend on the recognised object, in training too."""
        object_cosines = F.normalize(self.object_head(features)) @ F.normalize(self.objects).T
        recognised = self.objects.index_select(0, object_cosines.argmax(dim=1))
        attribute_codes = F.normalize(self.attribute_head(features))
        return self.conditional(features, recognised, self.attributes, attribute_codes), object_cosines

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        scale = self.settings.scale
        attribute_cosines, object_cosines = self._label_cosines(batch.features)
        _, pair_vectors = self.encode_pairs(self.seen)
        pair_cosines = F.normalize(self.pair_head(batch.features)) @ pair_vectors.T
        return {
            "attribute": F.cross_entropy(scale * attribute_cosines, batch.attributes) / 2,
            "object": F.cross_entropy(scale * object_cosines, batch.objects) / 2,
            "composition": F.cross_entropy(scale * pair_cosines, batch.pairs),
        }

    def encode_images(self, features: Tensor) -> Encoded:
        attribute_cosines, object_cosines = self._label_cosines(features)
        return (attribute_cosines + 1) / 2, (object_cosines + 1) / 2, F.normalize(self.pair_head(features))

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        attributes = self.attributes.index_select(0, pairs[:, ATTRIBUTE])
        objects = self.objects.index_select(0, pairs[:, OBJECT])
        return pairs, F.normalize(self.composer(torch.cat([attributes, objects], dim=1)))

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        _, _, image_vectors = images
        _, pair_vectors = pairs
        pair_term = (image_vectors @ pair_vectors.T + 1) / 2
        return (1 - self.settings.alpha) * pair_term + self.settings.alpha * product_score(images, pairs)
