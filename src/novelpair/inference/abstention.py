"""What is sure enough for a wanted precision: each field by itself, and the pair or else one of its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from novelpair.errors import NovelpairError, suggestion
from novelpair.labels.vocabulary import Mask, fold

MinPrecision = float | Mapping[str, float]
"""One precision for every field, or one for each by name. The name "*" stands for the fields that are not named."""


@dataclass(frozen=True)
class Outcomes:
    """For each held-out image, the confidence of one kind of guess, and whether the guess was right."""

    confidences: np.ndarray
    right: Mask
    known: Mask
    """False where the true label is a blank."""

    def among(self, rows: Mask) -> "Outcomes":
        return replace(self, known=self.known & rows)


@dataclass(frozen=True)
class HeldOut:
    """How the model did on images that it was not trained on."""

    pair: Outcomes
    object: Outcomes
    attribute: Outcomes
    weights: np.ndarray
    """Of each image, so that new pairs have the share that is expected."""
    others: dict[str, Outcomes] = field(default_factory=dict)
    """The fields besides the pair."""
    margin: float = 1.0
    """Standard errors to spare in a threshold, so that its precision holds on new images more often than not."""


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


def parse_precisions(entries: Sequence[str] | None) -> dict[str, float] | None:
    """Each entry is C=P for one field, or P for those that are not named, which comes under "*"."""
    precisions: dict[str, float] = {}
    for entry in entries or ():
        name, _, share = entry.rpartition("=")
        name = name.strip() or "*"
        if fold(name) in map(fold, precisions):
            raise NovelpairError(f'--min-precision "{entry}" repeats an earlier one. Give each field one precision.')
        try:
            precisions[name] = float(share)
        except ValueError:
            raise NovelpairError(
                f'--min-precision is "{entry}". Give a share such as 0.9, or one for a column such as colour=0.9.'
            ) from None
    return precisions or None


def precisions_by_field(wanted: MinPrecision | None, names: list[str]) -> dict[str, float]:
    """Without the fields for which no precision was asked."""
    if wanted is None:
        return {}
    given = dict(wanted) if isinstance(wanted, Mapping) else {"*": wanted}
    for precision in given.values():
        if not 0 < precision < 1:
            raise NovelpairError(f"--min-precision is {precision}. Give a share between 0 and 1, such as 0.9.")
    precisions = dict.fromkeys(names, given.pop("*")) if "*" in given else {}
    by_folded = {fold(name): name for name in names}
    for name, precision in given.items():
        if fold(name) not in by_folded:
            raise NovelpairError(f'--min-precision names "{name}", which is no field. {suggestion(name, names)}')
        precisions[by_folded[fold(name)]] = precision
    return precisions


def thresholds(held_out: HeldOut, precision: float) -> Thresholds:
    """Each threshold is measured on the images that those before it left untagged."""
    pair = threshold(held_out.pair, held_out, precision)
    untagged = held_out.pair.confidences < pair
    object_ = threshold(held_out.object.among(untagged), held_out, precision)
    untagged &= held_out.object.confidences < object_
    attribute = threshold(held_out.attribute.among(untagged), held_out, precision)
    return Thresholds(pair, object_, attribute)


def threshold(outcomes: Outcomes, held_out: HeldOut, precision: float) -> float:
    """The lowest confidence above which guesses were right often enough. Infinite if there is none."""
    rows = np.flatnonzero(outcomes.known & (held_out.weights > 0))
    rows = rows[np.argsort(-outcomes.confidences[rows], kind="stable")]
    confidences = outcomes.confidences[rows]
    weights = held_out.weights[rows].astype(np.float64)
    totals = np.cumsum(weights)
    precisions = np.minimum(np.cumsum(weights * outcomes.right[rows]) / totals, 1)
    effective_counts = totals**2 / np.cumsum(weights**2)
    lower_bounds, _ = wilson_interval(precisions, effective_counts, held_out.margin)
    can_cut = np.diff(confidences, append=-1) < 0  # A threshold cannot fall between equal confidences.
    good_cuts = np.flatnonzero((lower_bounds >= precision) & can_cut)
    return float(confidences[good_cuts[-1]]) if len(good_cuts) else np.inf


def wilson_interval(share: np.ndarray | float, count: np.ndarray | float, z: float) -> tuple[np.ndarray, np.ndarray]:
    centre = share + z**2 / (2 * count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    divisor = 1 + z**2 / count
    return (centre - half) / divisor, (centre + half) / divisor
