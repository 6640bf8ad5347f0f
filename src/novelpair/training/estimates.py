"""Measures, on held-out images, the accuracy and coverage that a model's summary gives."""

from collections import Counter

import numpy as np

from novelpair.evaluation.targets import Targets
from novelpair.inference.abstention import HeldOut, thresholds, wilson_interval
from novelpair.inference.summary import Coverage, Estimate

_PRECISIONS = 0.8, 0.9, 0.95
_RESAMPLES = 1000


def estimates(measured: HeldOut, targets: Targets) -> tuple[Estimate | None, Estimate | None]:
    """For seen and for unseen pairs."""
    is_seen = targets.columns.seen[targets.truth]
    seen, unseen = (
        _estimate(measured.pair.right[rows], targets.truth[rows]) if rows.any() else None
        for rows in (is_seen, ~is_seen)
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


def coverage(held_out: HeldOut, measured: HeldOut) -> list[Coverage]:
    rows = []
    for precision in _PRECISIONS:
        status = thresholds(held_out, precision).status
        counts = Counter(
            map(status, measured.pair.confidences, measured.object.confidences, measured.attribute.confidences)
        )
        shares = {name: 100 * counts[name] / counts.total() for name in ("pair", "object", "attribute", "review")}
        rows.append(Coverage(precision=precision, **shares))
    return rows
