"""Which tag can be given at a wanted precision: the pair, else the object, else the attribute, else none."""

from dataclasses import dataclass

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import Mask

_MARGIN = 1.0  # In standard errors, so that the precision holds on new images more often than not.


@dataclass(frozen=True)
class Outcomes:
    """For each held-out image, the confidence of one kind of guess, and whether the guess was right."""

    confidences: np.ndarray
    right: Mask

    def take(self, rows: Mask) -> "Outcomes":
        return Outcomes(self.confidences[rows], self.right[rows])


@dataclass(frozen=True)
class HeldOut:
    """How the model did on images that it was not trained on."""

    pair: Outcomes
    object: Outcomes
    attribute: Outcomes


@dataclass(frozen=True)
class Thresholds:
    """The least confidence at which each kind of tag is given."""

    pair: float
    object: float
    attribute: float

    def status(self, pair: float, object: float, attribute: float) -> str:
        """For an image with these confidences."""
        if pair >= self.pair:
            return "pair"
        if object >= self.object:
            return "object"
        if attribute >= self.attribute:
            return "attribute"
        return "review"


def thresholds(held_out: HeldOut, precision: float) -> Thresholds:
    """Each threshold is measured on the images that those before it left untagged."""
    pair = threshold(held_out.pair, precision)
    untagged = held_out.pair.confidences < pair
    object_ = threshold(held_out.object.take(untagged), precision)
    untagged &= held_out.object.confidences < object_
    attribute = threshold(held_out.attribute.take(untagged), precision)
    return Thresholds(pair, object_, attribute)


def threshold(outcomes: Outcomes, precision: float) -> float:
    """The lowest confidence above which guesses were right often enough. Infinite if there is none."""
    if not 0 < precision < 1:
        raise NovelpairError(f"--min-precision is {precision}. Give a share between 0 and 1, such as 0.9.")
    order = np.argsort(-outcomes.confidences, kind="stable")
    confidences = outcomes.confidences[order]
    counts = np.arange(1, len(order) + 1)
    precisions = np.cumsum(outcomes.right[order]) / counts
    lower_bounds, _ = wilson_interval(precisions, counts, _MARGIN)
    can_cut = np.diff(confidences, append=-1) < 0  # A threshold cannot fall between equal confidences.
    good_cuts = np.flatnonzero((lower_bounds >= precision) & can_cut)
    return float(confidences[good_cuts[-1]]) if len(good_cuts) else np.inf


def wilson_interval(share: np.ndarray | float, count: np.ndarray | float, z: float) -> tuple[np.ndarray, np.ndarray]:
    centre = share + z**2 / (2 * count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    divisor = 1 + z**2 / count
    return (centre - half) / divisor, (centre + half) / divisor
