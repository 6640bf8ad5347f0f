"""Which tags can be given at a wanted precision: the pair, else the object, else the attribute, else none."""

import numpy as np
from numpy.typing import NDArray

from novelpair.errors import NovelpairError
from novelpair.training.calibration import LEVELS, Outcomes

REVIEW = len(LEVELS)
_MARGIN = 1.0  # In standard errors, so that the precision holds on new images more often than not.


def wilson_interval(share: np.ndarray | float, count: np.ndarray | int, z: float) -> tuple[np.ndarray, np.ndarray]:
    centre = share + z**2 / (2 * count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    return (centre - half) / (1 + z**2 / count), (centre + half) / (1 + z**2 / count)


def thresholds(held_out: Outcomes, precision: float) -> NDArray[np.float64]:
    """The least confidence for each of LEVELS. Each is measured on the images that the levels before it left."""
    if not 0 < precision < 1:
        raise NovelpairError(f"--min-precision is {precision}. Give a share between 0 and 1, such as 0.9.")
    least, left = np.full(len(LEVELS), np.inf), np.arange(len(held_out.right))
    for level in range(len(LEVELS)):
        left = left[np.argsort(-held_out.confidences[left, level], kind="stable")]
        confidences, counts = held_out.confidences[left, level], np.arange(1, len(left) + 1)
        lowest = wilson_interval(np.cumsum(held_out.right[left, level]) / counts, counts, _MARGIN)[0]
        # A threshold cannot cut between equal confidences.
        if (enough := np.flatnonzero((lowest >= precision) & (np.diff(confidences, append=-1) < 0))).size:
            least[level], left = confidences[enough[-1]], left[enough[-1] + 1 :]
    return least


def levels(confidences: NDArray[np.floating], least: NDArray[np.float64]) -> NDArray[np.int64]:
    """[N] the first level that is sure enough, or REVIEW."""
    sure = confidences >= least
    return np.where(sure.any(axis=1), sure.argmax(axis=1), REVIEW)
