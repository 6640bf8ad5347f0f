"""Turns a model's outcomes on held-out products into what its user should expect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from novelpair.filling.bars import USUAL_BAR
from novelpair.filling.held_out import HeldOut
from novelpair.filling.summary import Estimate, Expected, FieldEstimate
from novelpair.labels.schema import Field, Schema, as_mask, has_label
from novelpair.labels.vocabulary import Codes, Mask
from novelpair.pairs.fields import wilson_interval
from novelpair.progress import log
from novelpair.training.folds import Folds
from novelpair.training.request import AnyRequest

_TOO_FEW_PAIRS = 4
_WIDEST_INTERVAL = 67


@dataclass(frozen=True)
class Measured:
    """Some products of one fold."""

    held_out: HeldOut
    weights: np.ndarray
    """Under these, new pairs have the share that is expected. They are 0 in a fold that only adds new pairs."""
    is_first: bool


def expectations(schema: Schema, measured: Sequence[Measured], folds: Folds) -> Expected:
    fields = {}
    for field in schema.fields:
        own = [part for part in measured if field.name in part.held_out.labels]
        fields[field.name] = _field_estimate(field, own, folds) if own else None
    seen = new = None
    if paired := [part for part in measured if schema.has_pair and part.held_out.predictor.schema.has_pair]:
        pairs = np.concatenate([part.held_out.data.labels for part in paired])
        right = np.concatenate([_pair_is_right(part.held_out) for part in paired])
        is_seen = np.concatenate([part.held_out.is_seen & (part.weights > 0) for part in paired])
        is_new = np.concatenate([part.held_out.is_new for part in paired])
        in_first = np.concatenate([np.full(len(part.weights), part.is_first) for part in paired])
        clusters = _clusters(paired, folds)
        seen, new = (_pair_estimate(right, pairs, clusters, rows, in_first) for rows in (is_seen, is_new))

    undefined = {f"fields.{name}": "no held-out row has a value" for name in fields if fields[name] is None}
    if seen is None:
        undefined["seen"] = "no held-out row shows a pair that training had"
    if new is None or new.pairs < _TOO_FEW_PAIRS or new.high - new.low > _WIDEST_INTERVAL:
        undefined["new"] = f"the held-out photos show {new.pairs if new else 'none'}, which is too few to tell"
        new = None
    return Expected(
        fields=fields, seen=seen, new=new, new_share=folds.share, new_share_source=folds.source, undefined=undefined
    )


def _pair_is_right(held_out: HeldOut) -> Mask:
    return (held_out.outcomes.pairs == held_out.pairs).all(axis=1)


def _clusters(measured: Sequence[Measured], folds: Folds) -> np.ndarray:
    """The products of a pair succeed and fail together. That matters wherever pairs were chosen, and not drawn."""
    pairs = np.concatenate([part.held_out.data.labels for part in measured])
    were_chosen = np.concatenate([part.held_out.is_new for part in measured]) | (folds.source == "validation")
    return np.where(were_chosen, np.unique(pairs, axis=0, return_inverse=True)[1], len(pairs) + np.arange(len(pairs)))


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


def _field_estimate(field: Field, measured: Sequence[Measured], folds: Folds) -> FieldEstimate | None:
    name = field.name
    truth = np.concatenate([part.held_out.data.codes[name] for part in measured])
    weights = np.concatenate([part.weights for part in measured])
    rows = has_label(truth) & (weights > 0)
    if not rows.any():
        return None
    right = np.concatenate([part.held_out.right[name] for part in measured])[rows]
    accepted = np.concatenate([part.held_out.outcomes.sureness[name] for part in measured])[rows] >= USUAL_BAR
    accuracy, low, high = _interval(right, weights[rows], _clusters(measured, folds)[rows])
    values = np.unique(truth[rows], axis=0, return_inverse=True)[1]
    return FieldEstimate(
        accuracy=accuracy,
        low=low,
        high=high,
        images=int(rows.sum()),
        commonest=100 * np.bincount(values, weights[rows]).max() / weights[rows].sum(),
        accepted=100 * np.average(accepted, weights=weights[rows]),
        f1=_f1(name, measured) if field.multi_valued else None,
    )


def _f1(name: str, measured: Sequence[Measured]) -> float:
    """Micro-averaged over values, in percent."""
    hits = total = 0
    for part in measured:
        rows = has_label(part.held_out.labels[name]) & (part.weights > 0)
        predicted, truth = part.held_out.outcomes.labels[name][rows], part.held_out.labels[name][rows]
        hits += (predicted & as_mask(truth, predicted.shape[1])).sum()
        total += predicted.sum() + truth.sum()
    return float(200 * hits / total)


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


def warn_at_chance(request: AnyRequest, expected: Expected, schema: Schema) -> None:
    """Chance is what guesses that ignore the row would score, give or take."""
    for name in filter(None, (schema.object, schema.attribute)):
        estimate = expected.fields[name]
        uniform = 100 / len(schema.field(name).values)
        if not estimate or uniform == 100:
            continue
        noise = 2 * np.sqrt(uniform * (100 - uniform) / estimate.images)
        if estimate.accuracy <= min(estimate.commonest, 2 * uniform) + noise:
            log.warning(
                f"{request.method_name} (seed {request.seed}) is at chance on validation: %.0f%% of the column %s is "
                "right. Check that the labels belong to the rows.",
                estimate.accuracy,
                name,
            )
