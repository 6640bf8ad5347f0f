"""Kernel ridge regression from an image to the values of every field, fitted in closed form."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.linalg import blas, cho_factor, cho_solve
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

    def fit(self, features: np.ndarray, targets: list[np.ndarray]) -> None:
        """`targets` holds a mask [N, V] for each field. An empty row is a blank. `features` are overwritten."""
        features *= 127 / np.maximum(np.abs(features).max(axis=1, keepdims=True), 1e-12)
        references = features.round(out=features).astype(np.int8)
        lengths = np.maximum(np.linalg.norm(features, axis=1), 1)
        features /= lengths[:, None]

        fields_by_rows = defaultdict(list)
        for place, table in enumerate(targets):
            known = table.any(axis=1)
            fields_by_rows[(known | (known.mean() >= _NEARLY_FULL)).tobytes()].append(place)
        means = [(table.sum(axis=0) / max(table.any(axis=1).sum(), 1)).astype(np.float32) for table in targets]
        coefficients = [np.zeros(table.shape, np.float32) for table in targets]
        for key, places in fields_by_rows.items():
            rows = np.frombuffer(key, bool)
            solve = _solver(features if rows.all() else features[rows])
            for place in places:
                table = targets[place][rows]
                coefficients[place][rows] = solve((table - means[place]) * table.any(axis=1, keepdims=True))
            del solve  # Two factors need not be held at once.
        self.references = torch.from_numpy(references)
        self.lengths = torch.from_numpy(lengths)
        self.coefficients = torch.from_numpy(np.hstack(coefficients))
        self.means = torch.from_numpy(np.concatenate(means))


def _solver(units: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Only one triangle of the kernel is computed, and it is factorised in place."""
    if not len(units):
        return lambda values: values
    kernel = blas.ssyrk(1, units.T, trans=True)
    kernel -= 1
    np.exp(kernel, out=kernel)
    kernel[np.diag_indices_from(kernel)] += _RIDGE
    return partial(cho_solve, cho_factor(kernel, overwrite_a=True, check_finite=False), check_finite=False)
