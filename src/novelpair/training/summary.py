"""What to expect of a model, and how that was measured."""

import numpy as np
from pydantic import BaseModel

from novelpair.training.abstention import REVIEW, levels, thresholds, wilson_interval
from novelpair.training.calibration import Outcomes
from novelpair.training.layout import Layout

_PRECISIONS = 0.8, 0.9, 0.95
_RESAMPLES = 1000


class Estimate(BaseModel, frozen=True):
    """Top-1 accuracy in percent among every attribute × object, with a 95% interval."""

    accuracy: float
    low: float
    high: float
    images: int
    pairs: int


class Coverage(BaseModel, frozen=True):
    """Percent of images that get each outcome at one precision."""

    precision: float
    pair: float
    object: float
    attribute: float
    review: float


class Summary(BaseModel, frozen=True):
    images: int
    """Trained on."""
    epochs: list[int]
    """Kept by each stage of training."""
    validation: float
    """The figure that the `select` setting names."""
    refitted: bool
    """Whether the estimates come from a split made for the purpose, after which all its images were trained on."""
    seen: Estimate | None
    unseen: Estimate | None
    coverage: list[Coverage]

    def sentences(self) -> list[str]:
        lines = [
            f"On photos of {kind}, expect about {estimate.accuracy:.0f}% of tags to be exactly right (95% interval "
            f"{estimate.low:.0f} to {estimate.high:.0f}%, from {estimate.images:,} photos "
            f"of {estimate.pairs:,} pair{'s' * (estimate.pairs > 1)})."
            for kind, estimate in (("pairs seen in training", self.seen), ("new pairs", self.unseen))
            if estimate
        ]
        lines += [
            f"With --min-precision 0.9, expect {row.pair:.0f}% of photos to get a full tag, "
            f"{row.object:.0f}% the object alone, {row.attribute:.0f}% the attribute alone "
            f"and {row.review:.0f}% to be marked for review."
            for row in self.coverage
            if row.precision == 0.9
        ]
        if self.refitted:
            source = (
                "The data had no validation split with seen and unseen pairs, so a split was made: some pairs and "
                "photos were held out to measure this, and the model was then refitted with them."
            )
        else:
            source = "These figures are from the validation split, which also tuned the model, so they lean high."
        return [*lines, source]


def estimates(measured: Outcomes, layout: Layout) -> tuple[Estimate | None, Estimate | None]:
    """For seen and for unseen pairs."""
    is_seen = layout.columns.seen[layout.truth]
    seen, unseen = (
        _estimate(measured.right[rows, 0], layout.truth[rows]) if rows.any() else None for rows in (is_seen, ~is_seen)
    )
    return seen, unseen


def _estimate(right: np.ndarray, truth: np.ndarray) -> Estimate:
    """Photos of one pair succeed and fail together, so pairs are resampled. Never narrower than Wilson's."""
    pair_of = np.unique(truth, return_inverse=True)[1]
    hits, counts = np.bincount(pair_of, right), np.bincount(pair_of)
    draws = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    low, high = np.quantile(hits[draws].sum(axis=1) / counts[draws].sum(axis=1), [0.025, 0.975])
    least, most = wilson_interval(right.mean(), len(right), 1.96)
    bounds = {"low": 100 * min(low, least), "high": 100 * max(high, most)}
    return Estimate(accuracy=100 * right.mean(), images=len(right), pairs=len(counts), **bounds)


def coverage(held_out: Outcomes, measured: Outcomes) -> list[Coverage]:
    rows = []
    for precision in _PRECISIONS:
        given = levels(measured.confidences, thresholds(held_out, precision))
        pair, object_, attribute, review = 100 * np.bincount(given, minlength=REVIEW + 1) / len(given)
        rows.append(Coverage(precision=precision, pair=pair, object=object_, attribute=attribute, review=review))
    return rows
