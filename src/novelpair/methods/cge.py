"""CGE: a graph convolution over the attributes, the objects and their pairs gives each pair its classifier.

The graph holds the training pairs only. Any other pair is a node that receives from its two labels and sends nothing.
So asking for it changes no other node, and the list of test pairs is never needed.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Dropout, Words, normalized_layer
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import OneOf, Share, WordSettings


class CGESettings(WordSettings):
    learning_rate: PositiveFloat = 3e-4
    batch_size: Annotated[int, Field(ge=2)] = 512
    patience: PositiveInt = 300
    max_steps: PositiveInt = 2000
    hidden_size: PositiveInt = 768
    second_hidden_size: PositiveInt = 1024
    graph_size: Annotated[PositiveInt, OneOf(512, 1024, 4096)] = 4096
    """The width between the two graph layers."""
    dropout: Annotated[Share, OneOf(0.1, 0.2, 0.5)] = 0.2
    pair_loops: Annotated[bool, OneOf(False, True)] = False
    """Link each pair's node to itself, as the authors' graph builder does. Their UT-Zappos graph does not."""


class CGE(Method):
    name = "cge"
    paper = "Naeem et al. 2021, Learning graph embeddings for compositional zero-shot learning"
    settings_type = CGESettings
    settings: CGESettings

    def __init__(self, task: Task, settings: CGESettings) -> None:
        super().__init__(task, settings)
        self.image = nn.Sequential(
            *normalized_layer(task.feature_size, settings.hidden_size, settings.dropout),
            *normalized_layer(settings.hidden_size, settings.second_hidden_size, settings.dropout),
            nn.Linear(settings.second_hidden_size, settings.embedding_size),
            nn.ReLU(inplace=True),
        )
        self.words = Words(task, settings).requires_grad_(False)
        self.dropout = Dropout(settings.dropout)
        self.first = nn.Linear(settings.embedding_size, settings.graph_size)
        self.second = nn.Linear(settings.graph_size, settings.embedding_size)

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        scores = self.score(self.encode_images(batch.features), self.encode_pairs(self.seen))
        return {"composition": F.cross_entropy(scores, batch.pairs)}

    def encode_images(self, features: Tensor) -> Encoded:
        return (self.image(features),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        """A layer is linear, so the second is applied before its mean: to each label once, not once for each pair."""
        words = torch.cat([self.words.attributes.weight, self.words.objects.weight])
        labels = self.dropout(words)
        seen = self.dropout(self._sum_of_labels(words, self.seen) / 2)
        total = self._sum_of_labels(self._messages(self._mean_around_labels(labels, seen)), pairs)
        if not self.settings.pair_loops:
            return (F.normalize(total / 2),)
        own = self.dropout(self._sum_of_labels(words, pairs) / 2)
        around = (self._sum_of_labels(labels, pairs) + own) / 3
        return (F.normalize((total + self._messages(around)) / 3),)

    def _messages(self, around: Tensor) -> Tensor:
        """What nodes send in the second layer, given the mean of what they received in the first."""
        return self.second(self.dropout(F.relu(self.first(around))))

    def _label_nodes(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """The objects' nodes come after the attributes'."""
        return pairs[:, 0], self.task.attributes + pairs[:, 1]

    def _sum_of_labels(self, values: Tensor, pairs: Tensor) -> Tensor:
        attributes, objects = self._label_nodes(pairs)
        return values.index_select(0, attributes) + values.index_select(0, objects)

    def _mean_around_labels(self, labels: Tensor, seen: Tensor) -> Tensor:
        """[A + O, E]. A label's neighbours are itself, its seen pairs, and the other label of each of those."""
        attributes, objects = self._label_nodes(self.seen)
        total = labels.index_add(0, attributes, seen + labels[objects])
        total = total.index_add(0, objects, seen + labels[attributes])
        pair_counts = torch.cat([attributes, objects]).bincount(minlength=len(labels))
        return total / (1 + 2 * pair_counts[:, None])
