"""Kernel ridge regression from an image to the values of every field, fitted in closed form."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from scipy.linalg import lapack
from torch import Tensor

from novelpair.methods.fitted_module import FittedModule

_RIDGE = 0.05
_FEATURES_AT_ONCE = 128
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
        """`targets` holds a mask [N, V] for each field. An empty row is a blank."""
        gains = 127 / np.maximum(np.maximum(features.max(axis=1), -features.min(axis=1)), 1e-12)
        references = np.empty(features.shape, np.int8)
        for row, gain in enumerate(gains):
            references[row] = (features[row] * gain).round()
        lengths = np.array([max(np.linalg.norm(row), 1) for row in references], np.float32)

        fields_by_rows = defaultdict(list)
        for place, table in enumerate(targets):
            known = table.any(axis=1)
            fields_by_rows[(known | (known.mean() >= _NEARLY_FULL)).tobytes()].append(place)
        means = [(table.sum(axis=0) / max(table.any(axis=1).sum(), 1)).astype(np.float32) for table in targets]
        coefficients = [np.zeros(table.shape, np.float32) for table in targets]
        for key, places in fields_by_rows.items():
            rows = np.frombuffer(key, bool)
            solve = _solver(references if rows.all() else references[rows], lengths[rows])
            for place in places:
                table = targets[place][rows]
                coefficients[place][rows] = solve((table - means[place]) * table.any(axis=1, keepdims=True))
            del solve  # Two factors need not be held at once.
        self.references = torch.from_numpy(references)
        self.lengths = torch.from_numpy(lengths)
        self.coefficients = torch.from_numpy(np.hstack(coefficients))
        self.means = torch.from_numpy(np.concatenate(means))


def _solver(references: np.ndarray, lengths: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Only one triangle of the kernel is held, in LAPACK's rectangular full packed form. It is factorised in place."""
    count = len(references)
    if not count:
        return lambda values: values
    kernel = np.full(count * (count + 1) // 2, -1, np.float32)
    for start in range(0, references.shape[1], _FEATURES_AT_ONCE):
        units = references[:, start : start + _FEATURES_AT_ONCE] / lengths[:, None]
        lapack.ssfrk(count, units.shape[1], 1, units.T, 1, kernel, trans="T", overwrite_c=True)
    np.exp(kernel, out=kernel)
    rectangle = kernel.reshape(-1, (count + 1) // 2, order="F")
    for first_row in count // 2, count // 2 + 1:  # That form has the diagonal in two pieces.
        np.fill_diagonal(rectangle[first_row:], 1 + _RIDGE)
    factor, _ = lapack.spftrf(count, kernel, overwrite_a=True)
    return lambda values: lapack.spftrs(count, factor, values)[0]
