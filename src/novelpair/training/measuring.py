"""Calibrates a method on its folds' held-out images, and measures what to expect of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.inference.fields import micro_f1
from novelpair.inference.guessing import Guessed
from novelpair.inference.new_share import BALANCED_SHARE, Gaps, share_weights
from novelpair.inference.summary import Estimate, Expected, FieldEstimate
from novelpair.inference.trained_head import Prior, outcomes_by_field, shifted_bias
from novelpair.labels.schema import Schema, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.training.calibration import Calibrator, ScoredFold
from novelpair.training.estimates import clusters_of, field_estimate, pair_estimate
from novelpair.training.folds import Folds

_FEW_PAIRS_IN_VALIDATION = 10
_TOO_FEW_PAIRS = 4
_MARGIN_AFTER_REFITTING = 0.5  # The final model is a little better than those that were measured.


@dataclass(frozen=True)
class Measured:
    prior: Prior
    balanced: Prior
    gaps: Gaps
    expected: Expected


def measure(schema: Schema, scored: Sequence[ScoredFold], folds: Folds) -> Measured:
    """A model that is its first fold's is calibrated on that fold alone. A refitted one is calibrated on them all."""
    calibrator = Calibrator(schema, scored if folds.refit else scored[:1])
    gaps = calibrator.gaps
    equal_weights = np.ones(len(gaps.values), np.float32)
    weights = share_weights(gaps.is_new, gaps.is_seen, folds.share)

    def fit(share: float, bias: float, weights: np.ndarray) -> tuple[Prior, list[Guessed]]:
        calibration, guesses = calibrator.fit(bias, weights)
        held_out = calibrator.held_out(guesses, weights)
        if folds.refit:
            held_out = replace(held_out, margin=_MARGIN_AFTER_REFITTING)
        return Prior(share, calibration, held_out), guesses

    has_both_kinds = gaps.is_new.any() and gaps.is_seen.any()
    if folds.source == "balanced" and has_both_kinds:
        prior, guesses = fit(BALANCED_SHARE, calibrator.balanced_bias(), equal_weights)
        balanced = prior
    else:
        prior, guesses = fit(folds.share, gaps.bias_for(folds.share), weights)
        balanced_bias = calibrator.balanced_bias() if has_both_kinds else shifted_bias(prior)
        balanced, _ = fit(BALANCED_SHARE, balanced_bias, equal_weights)

    fields = _field_estimates(schema, calibrator, prior, guesses, weights)
    undefined = {f"fields.{name}": "no held-out photo has a value" for name in fields if fields[name] is None}
    seen = _pair_estimate(calibrator, prior.held_out.pair.right, gaps.is_seen)
    if seen is None:
        undefined["seen"] = "no held-out photo shows a pair that training had"
    new = _pair_estimate(calibrator, prior.held_out.pair.right, gaps.is_new)
    if new and new.pairs < _FEW_PAIRS_IN_VALIDATION and not folds.refit and len(scored) > 1:
        new = _new_pairs_of_every_fold(schema, scored, prior)
    if new is None or new.pairs < _TOO_FEW_PAIRS:
        undefined["new"] = f"the held-out photos show {new.pairs if new else 'none'}, which is too few to tell"
        new = None
    expected = Expected(
        fields=fields, seen=seen, new=new, new_share=folds.share, new_share_source=folds.source, undefined=undefined
    )
    return Measured(prior, balanced, gaps, expected)


def _field_estimates(
    schema: Schema, calibrator: Calibrator, prior: Prior, guesses: list[Guessed], weights: np.ndarray
) -> dict[str, FieldEstimate | None]:
    truths = {schema.object: calibrator.labels[:, OBJECT], schema.attribute: calibrator.labels[:, ATTRIBUTE]}
    truths.update(calibrator.other_labels.items())
    clusters = clusters_of(calibrator.labels, calibrator.gaps.is_new)
    estimates = {}
    for name, outcomes in outcomes_by_field(schema, prior.held_out).items():
        truth = truths[name]
        known = has_label(truth)
        f1 = None
        if truth.ndim == 2 and known.any():
            f1 = micro_f1(np.concatenate([guessed.labels[name] for guessed in guesses])[known], truth[known])
        estimates[name] = field_estimate(outcomes, prior.held_out, truth, weights, clusters, f1)
    return estimates


def _pair_estimate(calibrator: Calibrator, right: np.ndarray, rows: np.ndarray) -> Estimate | None:
    if not rows.any():
        return None
    clusters = clusters_of(calibrator.labels, calibrator.gaps.is_new)
    return pair_estimate(right[rows], calibrator.labels[rows], clusters[rows])


def _new_pairs_of_every_fold(schema: Schema, scored: Sequence[ScoredFold], prior: Prior) -> Estimate | None:
    """Where the user's validation split has only a few unseen pairs, the re-drawn splits add theirs."""
    calibrator = Calibrator(schema, scored)
    held_out = calibrator.held_out(calibrator.guesses(prior.calibration), np.ones(len(calibrator.labels)))
    return _pair_estimate(calibrator, held_out.pair.right, calibrator.gaps.is_new)
