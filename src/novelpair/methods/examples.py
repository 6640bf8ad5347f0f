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
        keys = shared * (int(labels.max()) + 1) + labels[:, 1 - column]
        sorted_keys, self._order = keys.sort(stable=True)
        self._start = torch.searchsorted(shared[self._order], shared)
        self._hole_start = torch.searchsorted(sorted_keys, keys)
        self._hole = torch.searchsorted(sorted_keys, keys, right=True) - self._hole_start
        self._count = torch.searchsorted(shared[self._order], shared, right=True) - self._start - self._hole

    def draw(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The partners, and a mask of the rows that have one. A row without one gets itself."""
        count = self._count[rows]
        place = self._start[rows] + torch.randint_like(rows, 2**62) % count.clamp(min=1)
        place += self._hole[rows] * (place >= self._hole_start[rows])
        return torch.where(count > 0, self._order[place.clamp(max=len(self._order) - 1)], rows), count > 0


@dataclass(frozen=True, eq=False)
class Examples:
    features: Tensor
    """[N, D]"""
    labels: Tensor
    """[N, 2]"""
    pairs: Tensor
    """[N] each image's index in `seen`."""
    seen: Tensor
    """[S, 2]"""

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, rows: Tensor) -> "Batch":
        labels = self.labels[rows]
        return Batch(self, rows, self.features.index_select(0, rows), labels[:, 0], labels[:, 1], self.pairs[rows])

    @cached_property
    def partners(self) -> tuple[Partners, Partners]:
        """Over images, sharing the attribute and sharing the object."""
        return Partners(self.labels, ATTRIBUTE), Partners(self.labels, OBJECT)

    @cached_property
    def same_object_pairs(self) -> Partners:
        """Over seen pairs."""
        return Partners(self.seen, OBJECT)

    @cached_property
    def pair_means(self) -> Tensor:
        """[S, D]: each seen pair's mean features, or zero if it has no image."""
        sums = self.features.new_zeros(len(self.seen), self.features.shape[1]).index_add_(0, self.pairs, self.features)
        return sums / self.pairs.bincount(minlength=len(self.seen)).clamp(min=1)[:, None]

    @cached_property
    def rarity(self) -> Tensor:
        """[N, 2]: one over the number of training images with each image's attribute, and with its object."""
        return torch.stack([1 / torch.bincount(column)[column] for column in self.labels.T], dim=1)


@dataclass(frozen=True, eq=False)
class Batch:
    examples: Examples
    rows: Tensor
    features: Tensor
    attributes: Tensor
    objects: Tensor
    pairs: Tensor
    """[B] indices into the seen pairs."""

    def negatives(self) -> Tensor:
        """[B] a seen pair other than the true one, uniformly."""
        count = len(self.examples.seen)
        return (self.pairs + torch.randint_like(self.pairs, 1, count)) % count

    def partners(self, column: int) -> tuple["Batch", Tensor]:
        """Images that share this label and differ in the other, and a mask of the rows that have one."""
        rows, found = self.examples.partners[column].draw(self.rows)
        return self.examples.batch(rows), found
