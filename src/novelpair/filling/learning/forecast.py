"""Turns a model's outcomes on held-out rows into what its user should expect."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from novelpair.filling.deciding import USUAL_BAR
from novelpair.filling.held_out import HeldOut
from novelpair.filling.summary import Estimate, Expected, FieldEstimate
from novelpair.labels.schema import Field, Schema, has_label
from novelpair.labels.vocabulary import Codes, Mask
from novelpair.pairs.fields import is_right, micro_f1, wilson_interval
from novelpair.training.folds import Folds

_TOO_FEW_PAIRS = 4
_WIDEST_INTERVAL = 67


def expectations(schema: Schema, held_out: Sequence[HeldOut], weights: Sequence[np.ndarray], folds: Folds) -> Expected:
    """`weights` are those of the rows of the folds that measure the fields. Further folds only add new pairs."""
    fields: dict[str, FieldEstimate | None] = dict.fromkeys(field.name for field in schema.fields)
    seen = new = None
    if held_out:
        pairs = np.concatenate([fold.pairs for fold in held_out])
        is_new = np.concatenate([fold.is_new for fold in held_out])
        is_seen = np.concatenate([fold.is_seen for fold in held_out])
        row_weights = np.concatenate([*weights, np.zeros(len(pairs))])[: len(pairs)]
        # The photos of a pair succeed and fail together. That matters wherever pairs were chosen, and not drawn.
        were_chosen = is_new | (folds.source == "validation")
        pair_of = np.unique(pairs, axis=0, return_inverse=True)[1]
        clusters = np.where(were_chosen, pair_of, len(pairs) + np.arange(len(pairs)))
        for field in schema.fields:
            truth = np.concatenate([fold.labels[field.name] for fold in held_out])
            labels = np.concatenate([fold.outcomes.labels[field.name] for fold in held_out])
            sureness = np.concatenate([fold.outcomes.sureness[field.name] for fold in held_out])
            fields[field.name] = _field_estimate(field, truth, labels, sureness >= USUAL_BAR, row_weights, clusters)
        right = (np.concatenate([fold.outcomes.pairs for fold in held_out]) == pairs).all(axis=1)
        in_first = np.arange(len(pairs)) < len(held_out[0].pairs)
        seen, new = (
            _pair_estimate(right, pairs, clusters, rows, in_first) for rows in (is_seen & (row_weights > 0), is_new)
        )

    undefined = {f"fields.{name}": "no held-out row has a value" for name in fields if fields[name] is None}
    if seen is None or not schema.has_pair:
        undefined["seen"] = "no held-out row shows a pair that training had"
        seen = None
    if new is None or new.pairs < _TOO_FEW_PAIRS or new.high - new.low > _WIDEST_INTERVAL:
        undefined["new"] = f"the held-out photos show {new.pairs if new else 'none'}, which is too few to tell"
        new = None
    return Expected(
        fields=fields, seen=seen, new=new, new_share=folds.share, new_share_source=folds.source, undefined=undefined
    )


def _pair_estimate(right: Mask, pairs: Codes, clusters: np.ndarray, rows: Mask, in_first: Mask) -> Estimate | None:
    """The next photos are taken to show other pairs, about as many as the first fold holds out.

    Any of those may fail whole, even if no held-out pair did. So a pair is worth one trial, however many photos it has.
    """
    if not rows.any():
        return None
    measured, to_come = (max(len(np.unique(clusters[own])), 1) for own in (rows, rows & in_first))
    accuracy = float(right[rows].mean())
    low, high = np.clip(wilson_interval(accuracy, 1 / (1 / measured + 1 / to_come)), [0, accuracy], [accuracy, 1])
    count = len(np.unique(pairs[rows], axis=0))
    return Estimate(accuracy=100 * accuracy, low=100 * low, high=100 * high, images=int(rows.sum()), pairs=count)


def _field_estimate(
    field: Field, truth: np.ndarray, labels: np.ndarray, accepted: Mask, weights: np.ndarray, clusters: np.ndarray
) -> FieldEstimate | None:
    rows = has_label(truth) & (weights > 0)
    if not rows.any():
        return None
    accuracy, low, high = _interval(is_right(labels, truth)[rows], weights[rows], clusters[rows])
    values = np.unique(truth[rows], axis=0, return_inverse=True)[1]
    return FieldEstimate(
        accuracy=accuracy,
        low=low,
        high=high,
        images=int(rows.sum()),
        commonest=100 * np.bincount(values, weights[rows]).max() / weights[rows].sum(),
        accepted=100 * np.average(accepted[rows], weights=weights[rows]),
        f1=micro_f1(labels[rows], truth[rows]) if field.multi_valued else None,
    )


def _interval(right: Mask, weights: np.ndarray, clusters: np.ndarray) -> tuple[float, float, float]:
    """The accuracy and its 95% interval, in percent: Wilson's, for as many independent rows as these are worth."""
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
