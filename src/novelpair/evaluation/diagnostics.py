"""Figures that explain an accuracy: kinds of mistake, disentanglement and retrieval."""

import numpy as np
from numpy.typing import NDArray

from novelpair.evaluation.results import ErrorAnalysis, Reliability
from novelpair.inference.ranking import Indices
from novelpair.labels.vocabulary import Codes, distinct_pairs, positions


def analyse_errors(pairs: Codes, seen: NDArray[np.bool_], truth: Indices, predicted: Indices) -> ErrorAnalysis | None:
    unseen = ~seen[truth]
    wrong = unseen & (predicted != truth)
    if not wrong.any():
        return None
    right = pairs[predicted[wrong]] == pairs[truth[wrong]]
    as_seen = seen[predicted[wrong]]
    shares = [
        *right.mean(axis=0),
        (~right.any(axis=1)).mean(),
        *(np.array([as_seen.sum(), (~as_seen).sum()]) / unseen.sum()),
    ]
    return ErrorAnalysis(*(100 * float(share) for share in shares))


def pida(representation: NDArray[np.floating], labels: Codes, column: int) -> float:
    """Mean over pairs of ‖E[φ | a] − E[φ | a, o]‖ (Atzmon et al. 2020, eq. S.23), or the same for objects.

    E[φ | do(a)] weighs a's objects equally. The distance is in units of φ's overall spread, so methods compare.
    """
    pairs = distinct_pairs(labels)
    pair_means = _group_means(representation, positions(labels, pairs))
    label_of = np.unique(pairs[:, column], return_inverse=True)[1]
    shifts = np.linalg.norm(pair_means - _group_means(pair_means, label_of)[label_of], axis=1)
    return float(shifts.mean() / max(np.sqrt(representation.var(axis=0).sum()), 1e-12))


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
    return float(hits[: min(k, len(places))].mean()), float((np.arange(1, len(places) + 1) / places).mean())


def reliability(confidences: NDArray[np.floating], right: NDArray[np.bool_]) -> Reliability:
    bin_of = np.minimum((10 * confidences).astype(int), 9)
    members = [bin_of == index for index in np.unique(bin_of)]
    bins = [(float(confidences[rows].mean()), float(right[rows].mean()), int(rows.sum())) for rows in members]
    return Reliability(sum(abs(claimed - share) * count for claimed, share, count in bins) / len(right), bins)
