"""Figures that explain an accuracy: kinds of mistake, disentanglement and retrieval."""

import numpy as np
from numpy.typing import NDArray

from novelpair.evaluation.results import ErrorAnalysis, Reliability
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, distinct_pairs, positions
from novelpair.pairs.ranking import Indices


def analyse_errors(pairs: Codes, seen: NDArray[np.bool_], truth: Indices, predicted: Indices) -> ErrorAnalysis | None:
    unseen = ~seen[truth]
    wrong = unseen & (predicted != truth)
    if not wrong.any():
        return None
    right = pairs[predicted[wrong]] == pairs[truth[wrong]]
    as_seen = seen[predicted[wrong]]
    return ErrorAnalysis(
        attribute_right=100 * float(right[:, ATTRIBUTE].mean()),
        object_right=100 * float(right[:, OBJECT].mean()),
        neither_right=100 * float((~right.any(axis=1)).mean()),
        unseen_as_seen=100 * float(as_seen.sum() / unseen.sum()),
        unseen_as_unseen=100 * float((~as_seen).sum() / unseen.sum()),
    )


def pida(representation: NDArray[np.floating], labels: Codes, column: int) -> float:
    """Mean over pairs of ‖E[φ | a] − E[φ | a, o]‖ (Atzmon et al. 2020, eq. S.23), or the same for objects.

    E[φ | do(a)] weighs a's objects equally. The distance is in units of φ's overall spread, so methods compare.
    """
    pairs = distinct_pairs(labels)
    pair_means = _group_means(representation, positions(labels, pairs))
    _, label_of = np.unique(pairs[:, column], return_inverse=True)
    label_means = _group_means(pair_means, label_of)
    shifts = np.linalg.norm(pair_means - label_means[label_of], axis=1)
    spread = np.sqrt(representation.var(axis=0).sum())
    return float(shifts.mean() / max(spread, 1e-12))


def _group_means(values: NDArray[np.floating], groups: Indices) -> NDArray[np.float64]:
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums / np.bincount(groups)[:, None]


def retrieval_quality(scores: NDArray[np.floating], relevant: NDArray[np.bool_], k: int) -> tuple[float, float]:
    """Precision at k and average precision of one query over all images.

    A pair with fewer than k images is judged on as many places as it has images.
    """
    hits = relevant[np.argsort(-scores, kind="stable")]
    places = np.flatnonzero(hits) + 1
    precision_at_k = hits[: min(k, len(places))].mean()
    precision_at_each_hit = np.arange(1, len(places) + 1) / places
    return float(precision_at_k), float(precision_at_each_hit.mean())


def reliability(confidences: NDArray[np.floating], right: NDArray[np.bool_]) -> Reliability:
    bin_of = np.minimum((10 * confidences).astype(int), 9)
    bins = []
    errors = []
    for index in np.unique(bin_of):
        rows = bin_of == index
        confidence = float(confidences[rows].mean())
        accuracy = float(right[rows].mean())
        count = int(rows.sum())
        bins.append((confidence, accuracy, count))
        errors.append(abs(confidence - accuracy) * count)
    return Reliability(sum(errors) / len(right), bins)
