"""A Gaussian classifier whose class means are an attribute's effect plus an object's, fitted in closed form."""

import torch
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Task
from novelpair.methods.examples import Examples

_IMAGES_FOR_HALF_WEIGHT = 10  # In fitting the effects: beyond a few images, a pair's mean is no better a witness.
_IMAGES_FOR_HALF_RESIDUAL = 100
_MOST_RESIDUALS = 512
_ROWS_AT_ONCE = 4096


class AdditiveGaussian(nn.Module):
    """log N(x; m_a + m_o + r_ao, Σ), up to a term that depends on x alone.

    r is what a seen pair's own mean adds, shrunk, and kept for the pairs with most images. Σ includes the covariance
    of those residuals, so directions in which pairs are not sums of their labels count for little. An image is
    projected once onto each effect; a score is then three look-ups.
    """

    directions: Tensor
    offsets: Tensor
    residual_of: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.shape = task.vocabulary.shape
        self.kept = min(len(task.seen), _MOST_RESIDUALS)
        # Rows: attributes, objects, a zero for the pairs without a residual, then the residuals.
        self.register_buffer("directions", torch.zeros(sum(self.shape) + 1 + self.kept, task.feature_size))
        self.register_buffer("offsets", torch.zeros(self.shape))
        self.register_buffer("residual_of", torch.zeros(self.shape, dtype=torch.int16))

    def fit(self, examples: Examples, shrinkage: float, ridge: float) -> None:
        features, pair_of, seen = examples.features.cpu(), examples.pairs.cpu(), examples.seen.cpu()
        attributes, labels = self.shape[0], sum(self.shape)
        counts = pair_of.bincount(minlength=len(seen)).float()[:, None]
        means = examples.pair_means.cpu()
        weights, members = counts / (counts + _IMAGES_FOR_HALF_WEIGHT), seen + torch.tensor([0, attributes])
        effects = _additive_effects(means, weights, members, labels, ridge)
        residuals = means - effects[members[:, 0]] - effects[members[:, 1]]

        covariance = (residuals * weights).T @ residuals / weights.sum()
        for rows, pairs in zip(features.split(_ROWS_AT_ONCE), pair_of.split(_ROWS_AT_ONCE), strict=True):
            centred = rows - means[pairs]
            covariance.addmm_(centred.T, centred, alpha=1 / len(features))
        sphere = covariance.diagonal().mean() * max(shrinkage, 1e-3) + 1e-4
        covariance.mul_(1 - shrinkage).diagonal().add_(sphere)

        largest = counts[:, 0].argsort(descending=True, stable=True)[: self.kept]
        own = (residuals * counts / (counts + _IMAGES_FOR_HALF_RESIDUAL))[largest]
        parts = torch.cat([effects, torch.zeros_like(effects[:1]), own])
        directions = torch.cholesky_solve(parts.T, torch.linalg.cholesky(covariance)).T
        lengths = (parts * directions).sum(dim=1)
        offsets = -(lengths[:attributes, None] + lengths[attributes:labels]) / 2
        offsets -= directions[:attributes] @ effects[attributes:].T
        places = tuple(seen[largest].T)
        offsets[places] -= (directions[labels + 1 :] * effects[members[largest]].sum(dim=1)).sum(dim=1) + lengths[
            labels + 1 :
        ] / 2
        self.directions.copy_(directions)
        self.offsets.copy_(offsets)
        self.residual_of[places] = torch.arange(1, self.kept + 1).to(self.residual_of)

    def encode_images(self, features: Tensor) -> Tensor:
        return features @ self.directions.T

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        attributes, objects = pairs.T
        residuals = self.residual_of[attributes, objects].long() + sum(self.shape)
        return attributes, objects + self.shape[0], residuals, self.offsets[attributes, objects]

    def score(self, projections: Tensor, pairs: Encoded) -> Tensor:
        attribute, object_, residual = (projections.index_select(1, rows) for rows in pairs[:3])
        return attribute.add_(object_).add_(residual).add_(pairs[3])


def _additive_effects(means: Tensor, weights: Tensor, members: Tensor, labels: int, ridge: float) -> Tensor:
    """Weighted ridge regression of the pairs' means [S, D] on their two labels, by the normal equations."""
    gram, moments = ridge * torch.eye(labels, dtype=torch.float64), torch.zeros(labels, means.shape[1])
    for first in members.T:
        moments.index_add_(0, first, weights * means)
        for second in members.T:
            gram.index_put_((first, second), weights[:, 0].double(), accumulate=True)
    return torch.linalg.solve(gram, moments.double()).float()
