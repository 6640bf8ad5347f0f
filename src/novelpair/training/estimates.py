"""Turns a model's outcomes on held-out images into what its user should expect."""

from collections import Counter

import numpy as np
from scipy.special import stdtrit

from novelpair.inference.abstention import HeldOut, Outcomes, threshold, thresholds, wilson_interval
from novelpair.inference.summary import Coverage, Estimate, FieldEstimate
from novelpair.labels.vocabulary import Codes, Mask

_PRECISIONS = 0.8, 0.9, 0.95
_USUAL_PRECISION = 0.9


def clusters_of(labels: Codes, is_new: Mask) -> np.ndarray:
    """[N]: a number shared by images that succeed and fail together, as those of one new pair do."""
    pairs = np.unique(labels, axis=0, return_inverse=True)[1]
    return np.where(is_new, pairs, len(labels) + np.arange(len(labels)))


def pair_estimate(right: Mask, labels: Codes, clusters: np.ndarray) -> Estimate:
    accuracy, low, high = _interval(right, np.ones(len(right)), clusters)
    return Estimate(accuracy=accuracy, low=low, high=high, images=len(right), pairs=len(np.unique(labels, axis=0)))


def field_estimate(
    outcomes: Outcomes,
    held_out: HeldOut,
    truth: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
    f1: float | None,
) -> FieldEstimate | None:
    rows = outcomes.known & (weights > 0)
    if not rows.any():
        return None
    accuracy, low, high = _interval(outcomes.right[rows], weights[rows], clusters[rows])
    values = np.unique(truth[rows], axis=0, return_inverse=True)[1]
    commonest = np.bincount(values, weights[rows]).max() / weights[rows].sum()
    accepted = outcomes.confidences[rows] >= threshold(outcomes, held_out, _USUAL_PRECISION)
    return FieldEstimate(
        accuracy=accuracy,
        low=low,
        high=high,
        images=int(rows.sum()),
        commonest=100 * commonest,
        accepted=100 * np.average(accepted, weights=weights[rows]),
        f1=f1,
    )


def _interval(right: Mask, weights: np.ndarray, clusters: np.ndarray) -> tuple[float, float, float]:
    """The accuracy and its 95% interval, in percent: Wilson's, for as many independent images as these are worth."""
    weights = weights.astype(np.float64)
    accuracy = min(float(np.average(right, weights=weights)), 1.0)
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    cluster_count = int(cluster_of.max()) + 1
    freedom = max(cluster_count - 1, 1)
    deviations = np.bincount(cluster_of, weights * (right - accuracy)) / weights.sum()
    variance = np.square(deviations).sum() * cluster_count / freedom
    worth = weights.sum() ** 2 / np.square(weights).sum()
    if variance > 1e-12:
        worth = min(worth, accuracy * (1 - accuracy) / variance)
    low, high = wilson_interval(accuracy, worth, float(stdtrit(freedom, 0.975)))
    return 100 * accuracy, 100 * float(np.clip(low, 0, accuracy)), 100 * float(np.clip(high, accuracy, 1))


def coverage(held_out: HeldOut) -> list[Coverage]:
    confidences = held_out.pair.confidences, held_out.object.confidences, held_out.attribute.confidences
    shares = 100 * held_out.weights.astype(np.float64) / held_out.weights.sum(dtype=np.float64)
    rows = []
    for precision in _PRECISIONS:
        totals: Counter[str] = Counter()
        for status, share in zip(map(thresholds(held_out, precision).status, *confidences), shares, strict=True):
            totals[status] += share
        by_status = {status: totals[status] for status in ("pair", "object", "attribute", "review")}
        rows.append(Coverage(precision=precision, **by_status))
    return rows
