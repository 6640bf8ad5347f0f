"""Fits each field's combiner on held-out cells."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from novelpair.filling.combiner import KINDS, NO_TEXT, SOURCES, WITH_PHOTO, Combiner, likeliest
from novelpair.filling.learning.cases import IS_PHOTO, USUAL_WEIGHTS, Cases
from novelpair.labels.schema import Field
from novelpair.pairs.fields import is_right
from novelpair.pairs.probabilities import log_softmax, sigmoid
from novelpair.training.folds import LEAST_MEASURED_CELLS

_PULL = 1.0
"""Of the weights toward the usual ones. A few dozen cells outweigh it."""
_PULL_OF_JUDGES = 3.0
_PHOTO_BESIDE_TEXT = 0.5
_MOST_NOVEL_SHARE = 0.1
_LEAST_SUREST_CELLS = 15
_MOST_MISLEADING = 0.01
_MAY_BE_NEGATIVE = "commonness", "untaught", "constant"

_Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From logits to each case's loss, and its gradient."""


def fit_combiner(field: Field, cases: Cases, counts: np.ndarray, is_first: bool) -> Combiner:
    """`counts` are those of the field's values in training. The first field says what kind of product a row is."""
    # Between Witten and Bell's estimate, from all values, and Good and Turing's, from those that occur once.
    novel_share = min((len(counts) + (counts == 1).sum()) / 2 / (len(counts) + counts.sum()), _MOST_NOVEL_SHARE)
    weights = np.tile(USUAL_WEIGHTS, (KINDS, 1))
    as_claimed = np.eye(len(SOURCES) + 1)[-1]
    right_weights = np.tile(as_claimed, (KINDS, 1))
    novelty_weights = np.zeros_like(right_weights)
    measured = np.zeros(KINDS, bool)
    ceilings = np.ones(KINDS)
    for kind in range(1, KINDS):
        if kind > WITH_PHOTO:  # It starts from what text alone has shown.
            weights[kind] = np.where(IS_PHOTO, weights[kind], weights[kind - WITH_PHOTO])
            weights[kind, SOURCES.index("photo")] = _PHOTO_BESIDE_TEXT
        shown = cases.shown_as(kind >= WITH_PHOTO, kind % WITH_PHOTO != NO_TEXT)
        measured[kind] = shown.is_real.sum() >= LEAST_MEASURED_CELLS and np.count_nonzero(counts) > 1
        known = shown.take(shown.truth.any(axis=1)).of_kind(kind)
        if not len(known.truth):
            continue
        bounds = [(None if source in _MAY_BE_NEGATIVE else 0, None) for source in SOURCES]
        loss = _logistic_loss(known.truth) if field.multi_valued else _first_value_loss
        weights[kind] = _fit(known.stack, loss, known.weights, weights[kind], _PULL, bounds)

        _, labels, traits = likeliest(field, known.stack, known.stack @ weights[kind])
        right = is_right(labels, known.truth) if field.multi_valued else labels == 0
        right_weights[kind] = _judge(traits, right, known.weights, as_claimed)
        ceilings[kind] = np.sort(sigmoid(traits @ right_weights[kind]))[-_LEAST_SUREST_CELLS:][0]
        if not field.multi_valued and len(field.values) > 2:
            own = shown.without_their_values().of_kind(kind)
            _, _, novel_traits = likeliest(field, own.stack, own.stack @ weights[kind])
            is_novel = np.arange(len(traits) + len(novel_traits)) >= len(traits)
            # A title may well be silent on a colour. One that is silent on the kind of product suggests a new kind.
            case_weights = np.concatenate([known.weights * (known.is_real | (not is_first)), own.weights])
            novelty_weights[kind] = _judge(np.vstack([traits, novel_traits]), is_novel, case_weights, 0 * as_claimed)
    if field.multi_valued or len(field.values) <= 2:
        novel_share = 1e-6
    return Combiner(weights, right_weights, novelty_weights, measured, ceilings, float(novel_share), _names_hold(cases))


def _names_hold(cases: Cases) -> bool:
    named = cases.stack[:, :, SOURCES.index("named")] > 0
    names_some = cases.is_real & named.any(axis=1)
    misleads = names_some & ~(named & cases.truth).any(axis=1)
    return bool(misleads.sum() <= _MOST_MISLEADING * names_some.sum())


def _judge(traits: np.ndarray, holds: np.ndarray, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A logistic regression. Platt's softened targets keep a few flawless cases from yielding certainty."""
    targets = np.where(holds, (holds.sum() + 1) / (holds.sum() + 2), min(1 / ((~holds).sum() + 2), 0.05))
    return _fit(traits[:, None], _logistic_loss(targets[:, None]), weights, start, _PULL_OF_JUDGES, None)


def _logistic_loss(targets: np.ndarray) -> _Loss:
    return lambda logits: ((np.logaddexp(0, logits) - targets * logits).sum(axis=1), sigmoid(logits) - targets)


def _first_value_loss(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    log_probabilities = log_softmax(logits)
    gradient = np.exp(log_probabilities)
    gradient[:, 0] -= 1
    return -log_probabilities[:, 0], gradient


def _fit(
    stack: np.ndarray, loss: _Loss, weights: np.ndarray, start: np.ndarray, pull: float, bounds: list | None
) -> np.ndarray:
    """The coefficients [S] of `stack` [N, C, S] with the least loss, pulled toward `start`."""
    flat = stack.reshape(-1, stack.shape[-1]).astype(np.float64)
    scale = np.sqrt(
        stack.var(axis=int(stack.shape[1] > 1)).reshape(-1, len(start)).mean(axis=0) + 0.1
    )  # For a quick descent.

    def cost(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = scaled / scale
        losses, gradient = loss((flat @ coefficients).reshape(stack.shape[:2]))
        gap = coefficients - start
        total = weights @ losses + pull * gap @ gap / 2
        return total, ((gradient * weights[:, None]).ravel() @ flat + pull * gap) / scale

    return minimize(cost, start * scale, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-6}).x / scale
