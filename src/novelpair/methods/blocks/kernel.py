"""Kernel ridge regression from an image to the values of every field, fitted in closed form."""

import torch
import torch.nn.functional as F
from torch import Tensor

from novelpair.methods.blocks.fitted import FittedModule

_RIDGE = 0.05
_NEARLY_FULL = 0.98  # A field with fewer blanks than this leaves shares the factorisation of all rows.


class KernelRidge(FittedModule):
    """The kernel is exp(cosine − 1). An output is about the probability of its value.

    The references, which are training images, are kept as int8 and their lengths. Fitting uses them as they are kept.
    """

    references: Tensor
    lengths: Tensor
    coefficients: Tensor
    means: Tensor

    def __init__(self) -> None:
        super().__init__("references", "lengths", "coefficients", "means")

    def fit(self, features: Tensor, targets: list[Tensor]) -> None:
        """`targets` holds a 0/1 table [N, V] for each field. A row of zeros is a blank."""
        peaks = features.abs().amax(dim=1, keepdim=True).clamp(min=1e-12)
        rounded = (features * (127 / peaks)).round_()
        self.references = rounded.to(torch.int8)
        self.lengths = rounded.norm(dim=1).clamp(min=1)
        units = rounded.div_(self.lengths[:, None])
        kernel = (units @ units.T).sub_(1).exp_()
        kernel.diagonal().add_(_RIDGE)

        full_factor = None
        coefficients = []
        means = []
        for table in targets:
            known = table.any(dim=1)
            mean = table.sum(dim=0) / known.sum().clamp(min=1)
            centred = (table - mean) * known[:, None]
            if known.float().mean() >= _NEARLY_FULL:
                if full_factor is None:
                    full_factor = torch.linalg.cholesky(kernel)
                solution = _solve(full_factor, centred)
            else:
                solution = torch.zeros_like(centred)
                solution[known] = _solve(torch.linalg.cholesky(kernel[known][:, known]), centred[known])
            coefficients.append(solution)
            means.append(mean)
        self.coefficients = torch.cat(coefficients, dim=1)
        self.means = torch.cat(means)

    def forward(self, features: Tensor) -> Tensor:
        cosines = F.normalize(features) @ self.references.to(features.dtype).T / self.lengths
        return torch.addmm(self.means, (cosines - 1).exp(), self.coefficients)


def _solve(factor: Tensor, values: Tensor) -> Tensor:
    """`torch.cholesky_solve`, without its copy of the factor."""
    halfway = torch.linalg.solve_triangular(factor, values, upper=False)
    return torch.linalg.solve_triangular(factor.T, halfway, upper=True)
