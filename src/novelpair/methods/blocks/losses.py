"""Loss terms that several methods share."""

import torch.nn.functional as F
from torch import Tensor


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    """Zero where every weight is zero."""
    return values.mean() if weights is None else (values * weights).sum() / weights.sum().clamp(min=1e-12)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    return weighted_mean(F.cross_entropy(logits, labels, reduction="none"), weights)


def triplet(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float, weights: Tensor | None = None) -> Tensor:
    """Hinge on unsquared distances."""
    return weighted_mean(F.relu((anchor - positive).norm(dim=1) - (anchor - negative).norm(dim=1) + margin), weights)
