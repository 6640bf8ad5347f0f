"""The linear-kernel HSIC within groups of a batch (Atzmon et al. 2020, eq. S.19).

For a group of n rows, with each column's mean removed, it is ‖UᵀV‖² / (n − 1)². The result is the mean over all
`group_count` groups, so a group with fewer than two rows in the batch counts as zero.
"""

from typing import Any

import torch
from torch import Tensor

_BLOCK_ROWS = 128


def conditional_hsic(u: Tensor, v: Tensor, groups: Tensor, group_count: int) -> Tensor:
    """Between u [B, D] and v [B, E], given each row's group [B]."""
    return _ConditionalHSIC.apply(u, v, groups, group_count)


def conditional_hsic_with_labels(u: Tensor, labels: Tensor, groups: Tensor, group_count: int) -> Tensor:
    """Between u [B, D] and the one-hot form of `labels` [B].

    With a one-hot V, a column of UᵀV is the sum of the centred rows that have one label. No product is needed.
    """
    cells, cell_of_row, cell_sizes = (labels * group_count + groups).unique(return_inverse=True, return_counts=True)
    group_of_cell = cells % group_count
    group_sizes = torch.bincount(groups, minlength=group_count)

    cell_sums = _sums(u, cell_of_row, len(cells))
    group_means = _sums(cell_sums, group_of_cell, group_count) / group_sizes.clamp(min=1)[:, None]
    centred_sums = cell_sums - cell_sizes[:, None] * group_means.index_select(0, group_of_cell)
    divisors = (group_sizes - 1).clamp(min=1)[group_of_cell]
    return (centred_sums / divisors[:, None]).square().sum() / group_count


def _sums(values: Tensor, groups: Tensor, group_count: int) -> Tensor:
    return values.new_zeros(group_count, values.shape[1]).index_add_(0, groups, values)


class _ConditionalHSIC(torch.autograd.Function):
    """The gradient is written out, because autograd spends longer on the sorting and centring than on the products.

    For C = UᵀV, the gradient of ‖C‖² is 2·VCᵀ for U and 2·UC for V. Both are centred already.
    """

    @staticmethod
    def forward(context: Any, u: Tensor, v: Tensor, groups: Tensor, group_count: int) -> Tensor:
        groups, order = groups.sort(stable=True)
        sizes = torch.bincount(groups, minlength=group_count)
        weights = (sizes - 1).clamp(min=1).to(u.dtype) ** -2 / group_count
        u = _centre(u.index_select(0, order), groups, sizes)
        v = _centre(v.index_select(0, order), groups, sizes)

        u_slope = torch.empty_like(u)
        v_slope = torch.empty_like(v)
        total = u.new_zeros(())
        for rows in _blocks(sizes):
            block_weights = weights[groups[rows]]
            if rows.stop - rows.start > _BLOCK_ROWS:
                covariance = u[rows].T @ v[rows]
                weighted = covariance * block_weights[0]
                total += weighted.flatten().dot(covariance.flatten())
                torch.mm(v[rows], weighted.T, out=u_slope[rows])
                torch.mm(u[rows], weighted, out=v_slope[rows])
            else:
                # ‖UᵀV‖² also equals Σ (UUᵀ ⊙ VVᵀ), which is cheaper for few rows, and serves several groups at once.
                same_group = (groups[rows, None] == groups[rows]) * block_weights
                u_kernel = u[rows] @ u[rows].T
                v_kernel = (v[rows] @ v[rows].T).mul_(same_group)
                total += u_kernel.flatten().dot(v_kernel.flatten())
                torch.mm(v_kernel, u[rows], out=u_slope[rows])
                torch.mm(u_kernel.mul_(same_group), v[rows], out=v_slope[rows])
        context.save_for_backward(u_slope, v_slope, order.argsort())
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        u_slope, v_slope, unsorted = context.saved_tensors
        factor = 2 * gradients[0]
        u_gradient = u_slope.index_select(0, unsorted).mul_(factor)
        v_gradient = v_slope.index_select(0, unsorted).mul_(factor)
        return u_gradient, v_gradient, None, None


def _centre(values: Tensor, groups: Tensor, sizes: Tensor) -> Tensor:
    """In place."""
    means = _sums(values, groups, len(sizes)) / sizes.clamp(min=1)[:, None]
    return values.sub_(means.index_select(0, groups))


def _blocks(sizes: Tensor) -> list[slice]:
    """Runs of sorted rows: one large group, or as many small groups as fit in _BLOCK_ROWS."""
    blocks = []
    start = 0
    stop = 0
    for size in sizes[sizes > 0].tolist():
        if stop > start and stop + size - start > _BLOCK_ROWS:
            blocks.append(slice(start, stop))
            start = stop
        stop += size
    return [*blocks, slice(start, stop)]
