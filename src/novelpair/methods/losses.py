"""Loss terms that several methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK_ROWS = 128


def weighted_mean(values: Tensor, weights: Tensor | None) -> Tensor:
    """Zero where every weight is zero."""
    return values.mean() if weights is None else (values * weights).sum() / weights.sum().clamp(min=1e-12)


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    return weighted_mean(F.cross_entropy(logits, labels, reduction="none"), weights)


def triplet(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float, weights: Tensor | None = None) -> Tensor:
    """Hinge on unsquared distances."""
    return weighted_mean(F.relu((anchor - positive).norm(dim=1) - (anchor - negative).norm(dim=1) + margin), weights)


def conditional_hsic(u: Tensor, v: Tensor, groups: Tensor, group_count: int) -> Tensor:
    """Mean linear-kernel HSIC of u [B, D] and v [B, E] within each group (Atzmon et al. 2020, eq. S.19).

    ‖UᵀV‖² equals Σ (UUᵀ ⊙ VVᵀ). A large group takes the first form; small ones are packed into blocks that take the
    second, so neither a B×B kernel nor a covariance for every rare label is ever formed.
    """
    groups, order = groups.sort(stable=True)
    sizes = torch.bincount(groups, minlength=group_count)

    def centred(values: Tensor) -> Tensor:
        values = values.index_select(0, order)
        sums = values.new_zeros(group_count, values.shape[1]).index_add(0, groups, values)
        return values - (sums / sizes.clamp(min=1)[:, None]).index_select(0, groups)

    u, v = centred(u), centred(v) / (sizes - 1).clamp(min=1)[groups, None]
    blocks = [0]
    for size in sizes[sizes > 0].tolist():
        if blocks[-1] and blocks[-1] + size > _BLOCK_ROWS:
            blocks.append(0)
        blocks[-1] += size
    total = u.new_zeros(())
    for u_block, v_block, group in zip(u.split(blocks), v.split(blocks), groups.split(blocks), strict=True):
        if len(group) > _BLOCK_ROWS:
            total = total + (u_block.T @ v_block).square().sum()
        else:
            total = total + ((u_block @ u_block.T) * (v_block @ v_block.T) * (group[:, None] == group)).sum()
    return total / group_count
