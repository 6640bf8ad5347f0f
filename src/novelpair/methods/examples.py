"""Training images as tensors, and vectorised draws of partners and negatives."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT


class Partners:
    """Draws, for a row of `labels` [N, 2], another with the same label in `column` and a different one in the other.

    In sorted order the eligible rows are one block with a hole in it, so a draw is uniform and takes constant time.
    """

    def __init__(self, labels: Tensor, column: int) -> None:
        shared = labels[:, column].contiguous()
        other = labels[:, 1 - column]
        keys = shared * (int(labels.max()) + 1) + other
        sorted_keys, self._order = keys.sort(stable=True)
        sorted_shared = shared[self._order]
        # A row's block is the rows that share its label. The hole is those of them that have its very pair.
        self._start = torch.searchsorted(sorted_shared, shared)
        end = torch.searchsorted(sorted_shared, shared, right=True)
        self._hole_start = torch.searchsorted(sorted_keys, keys)
        hole_end = torch.searchsorted(sorted_keys, keys, right=True)
        self._hole_size = hole_end - self._hole_start
        self._count = end - self._start - self._hole_size

    def draw(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The partners, and a mask of the rows that have one. A row without one gets itself."""
        count = self._count[rows]
        found = count > 0
        offset = torch.randint_like(rows, 2**62) % count.clamp(min=1)
        place = self._start[rows] + offset
        place = torch.where(place >= self._hole_start[rows], place + self._hole_size[rows], place)
        partners = self._order[place.clamp(max=len(self._order) - 1)]
        return torch.where(found, partners, rows), found


@dataclass(frozen=True, eq=False)
class Examples:
    """All the training images, as tensors.

    Attributes:
        features: [N, D]: their vectors.
        labels: [N, 2]: their attribute and object indices.
        pairs: [N]: the index of each image's pair in `seen`.
        seen: [S, 2]: the training pairs.
        other_labels: For each of the task's other fields, [N] indices or a mask [N, V]. Only a method with
            `many_fields` is given these. It and one with `partial_labels` may also be given a blank, which is -1 in
            `labels` and `pairs`.
    """

    features: Tensor
    labels: Tensor
    pairs: Tensor
    seen: Tensor
    other_labels: tuple[Tensor, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Tensor) -> "Batch":
        """Gather some of the images.

        Args:
            rows: [B]: their indices.
        """
        labels = self.labels[rows]
        return Batch(self, rows, self.features.index_select(0, rows), labels[:, 0], labels[:, 1], self.pairs[rows])

    @cached_property
    def partners(self) -> tuple[Partners, Partners]:
        """What `Batch.partners` draws from: images that share the attribute, and images that share the object."""
        return Partners(self.labels, ATTRIBUTE), Partners(self.labels, OBJECT)

    @cached_property
    def same_object_pairs(self) -> Partners:
        """Its `draw(pairs)` gives other seen pairs with the same objects, and a mask of the pairs that have one."""
        return Partners(self.seen, OBJECT)

    @cached_property
    def pair_means(self) -> Tensor:
        """[S, D]: each seen pair's mean features, or zero if it has no image."""
        places = self.pairs + 1  # The first place takes the rows with a blank.
        sums = self.features.new_zeros(len(self.seen) + 1, self.features.shape[1])
        sums.index_add_(0, places, self.features)
        counts = places.bincount(minlength=len(sums))
        return (sums / counts.clamp(min=1)[:, None])[1:]

    @cached_property
    def rarity(self) -> Tensor:
        """[N, 2]: one over the number of training images with each image's attribute, and with its object."""
        return torch.stack([1 / torch.bincount(column)[column] for column in self.labels.T], dim=1)


@dataclass(frozen=True, eq=False)
class Batch:
    """The images of one training step.

    Attributes:
        examples: All the training images.
        rows: [B]: the batch's indices in `examples`.
        features: [B, D]: the images' vectors.
        attributes: [B]: their attribute indices.
        objects: [B]: their object indices.
        pairs: [B]: the indices of their pairs among the seen pairs.
    """

    examples: Examples
    rows: Tensor
    features: Tensor
    attributes: Tensor
    objects: Tensor
    pairs: Tensor

    def negatives(self) -> Tensor:
        """[B]: for each image, the index of a random seen pair other than its own."""
        count = len(self.examples.seen)
        return (self.pairs + torch.randint_like(self.pairs, 1, count)) % count

    def partners(self, column: int) -> tuple["Batch", Tensor]:
        """Draw for each image another that shares one label and differs in the other.

        Args:
            column: The label to share: 0 for the attribute, 1 for the object.

        Returns:
            The partners, and a mask [B] of the images that have one. An image without one gets itself.
        """
        rows, found = self.examples.partners[column].draw(self.rows)
        return self.examples.batch(rows), found
