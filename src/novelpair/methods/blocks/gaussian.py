"""A Gaussian classifier whose class means are an attribute's effect plus an object's, fitted in closed form."""

import torch
from torch import Tensor, nn

from novelpair.labels.vocabulary import BLANK
from novelpair.methods.base import Task
from novelpair.methods.examples import Examples

_IMAGES_FOR_HALF_WEIGHT = 10  # In fitting the effects: beyond a few images, a pair's mean is no better a witness.
_IMAGES_FOR_HALF_RESIDUAL = 100
_MOST_RESIDUALS = 512
_ROWS_AT_ONCE = 512


class AdditiveGaussian(nn.Module):
    """log N(x; m_a + m_o + r_ao, Σ), up to a term that depends on x alone.

    m_a and m_o are the effects of the two labels. r_ao is what a seen pair's own mean adds to them; it is shrunk, and
    kept only for the pairs with most images. Σ includes the covariance of those residuals, so directions in which pairs
    are not sums of their labels count for little.

    For a mean m, the log-likelihood is x·Σ⁻¹m − m·Σ⁻¹m / 2. The first term is a sum over m's three parts, so an image
    is projected once onto each part's direction Σ⁻¹m, and a score is three look-ups. The second is the pair's offset.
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
        """A blank counts as one more label. So a label that only stands beside blanks is learnt without a guess."""
        shape = self.shape[0] + 1, self.shape[1] + 1
        labels = torch.where(examples.labels == BLANK, examples.labels.new_tensor(self.shape), examples.labels)
        pairs, places = torch.cat([labels, examples.seen]).unique(dim=0, return_inverse=True)
        examples = Examples(examples.features, labels, places[: len(labels)], pairs)
        attributes, objects = examples.seen.cpu().T
        means = examples.pair_means.cpu()
        counts = examples.pairs.cpu().bincount(minlength=len(means)).float()[:, None]
        weights = counts / (counts + _IMAGES_FOR_HALF_WEIGHT)

        attribute_effects, object_effects = _label_effects(means, weights, attributes, objects, shape, ridge)
        sums = attribute_effects[attributes] + object_effects[objects]
        residuals = means - sums
        cholesky = torch.linalg.cholesky(_covariance(examples, residuals, weights, shrinkage))

        def direction_of(parts: Tensor) -> Tensor:
            return torch.cholesky_solve(parts.T, cholesky).T

        attribute_directions = direction_of(attribute_effects)
        object_directions = direction_of(object_effects)
        attribute_lengths = (attribute_effects * attribute_directions).sum(dim=1)
        object_lengths = (object_effects * object_directions).sum(dim=1)
        offsets = -(attribute_lengths[:, None] + object_lengths) / 2 - attribute_directions @ object_effects.T

        is_complete = (attributes < self.shape[0]) & (objects < self.shape[1])
        largest = torch.where(is_complete, counts[:, 0], -1).argsort(descending=True, stable=True)[: self.kept]
        kept_residuals = (residuals * counts / (counts + _IMAGES_FOR_HALF_RESIDUAL))[largest]
        residual_directions = direction_of(kept_residuals)
        places = attributes[largest], objects[largest]
        offsets[places] -= (residual_directions * (sums[largest] + kept_residuals / 2)).sum(dim=1)

        no_residual = torch.zeros(1, means.shape[1])
        self.directions.copy_(
            torch.cat([attribute_directions[:-1], object_directions[:-1], no_residual, residual_directions])
        )
        self.offsets.copy_(offsets[:-1, :-1])
        self.residual_of[places] = torch.arange(1, self.kept + 1).to(self.residual_of)


def _covariance(examples: Examples, residuals: Tensor, weights: Tensor, shrinkage: float) -> Tensor:
    """That of the pairs' residuals plus that of images around their pair's mean, shrunk toward a sphere."""
    covariance = (residuals * weights).T @ residuals / weights.sum()
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        centred = (examples.features[rows] - examples.pair_means[examples.pairs[rows]]).cpu()
        covariance.addmm_(centred.T, centred, alpha=1 / len(examples))
    sphere = covariance.diagonal().mean() * max(shrinkage, 1e-3) + 1e-4
    covariance *= 1 - shrinkage
    covariance.diagonal().add_(sphere)
    return covariance


def _label_effects(
    means: Tensor, weights: Tensor, attributes: Tensor, objects: Tensor, shape: tuple[int, int], ridge: float
) -> tuple[Tensor, Tensor]:
    """Weighted ridge regression of the pairs' means [S, D] on their two labels: [A, D] and [O, D].

    No pair has two labels of one kind, so that kind's block of the normal equations is diagonal. Eliminating the more
    numerous kind leaves a system only as large as the other.
    """
    if shape[0] > shape[1]:
        return _label_effects(means, weights, objects, attributes, shape[::-1], ridge)[::-1]
    table = torch.zeros(shape, dtype=torch.float64)
    table[attributes, objects] = weights[:, 0].double()
    weighted = weights * means
    attribute_sums = means.new_zeros(shape[0], means.shape[1]).index_add_(0, attributes, weighted)
    object_sums = means.new_zeros(shape[1], means.shape[1]).index_add_(0, objects, weighted)
    object_totals = table.sum(dim=0) + ridge

    shares = table / object_totals
    system = torch.diag(table.sum(dim=1) + ridge) - shares @ table.T
    attribute_effects = torch.linalg.solve(system, (attribute_sums - shares.float() @ object_sums).double()).float()
    object_effects = object_sums.addmm_(table.T.float(), attribute_effects, alpha=-1).div_(
        object_totals.float()[:, None]
    )
    return attribute_effects, object_effects
