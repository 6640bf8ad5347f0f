"""Fits the bias and the confidences on held-out images, with every pair a candidate, as in `predict`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from novelpair.evaluation.targets import Targets
from novelpair.inference.abstention import HeldOut, Outcomes
from novelpair.inference.probabilities import Calibration, Candidates, Scaling, best_guesses, posterior
from novelpair.inference.ranking import Best
from novelpair.inference.scoring import Scorer
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Mask

_EXACT_SCORES = 24
_SAMPLED_SCORES = 512
_FLOORS = np.array([0, 0.003, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7])


def calibrate(scorer: Scorer, targets: Targets) -> Calibration:
    """`targets` are of the open world. The bias gives the best harmonic mean of seen and unseen accuracy."""
    ranked = targets.rank(scorer)
    bias = float(np.clip(ranked.sweep.best_bias(), -1e20, 1e20))
    pair = calibrate_pairs(scorer, targets, bias, ranked.sweep.hits(bias))
    scalings = []
    for column, sums in enumerate(posterior(scorer, Calibration(bias=bias, pair=pair), targets.candidates).marginals):
        right = sums.argmax(axis=1) == targets.labels[:, column]
        scalings.append(_fit(np.log(np.maximum(sums, 1e-30)), np.ones(sums.shape[1]), right, sums.shape[1]))
    return Calibration(bias=bias, pair=pair, attribute=scalings[ATTRIBUTE], object=scalings[OBJECT])


def calibrate_pairs(scorer: Scorer, targets: Targets, bias: float, right: Mask) -> Scaling:
    return _fit(*_score_summary(scorer, targets.candidates, bias), right, len(targets.candidates.pairs))


def outcomes(scorer: Scorer, targets: Targets, calibration: Calibration) -> HeldOut:
    guesses = best_guesses(posterior(scorer, calibration, targets.candidates), calibration, targets.candidates)
    right = guesses.labels == targets.labels
    return HeldOut(
        pair=Outcomes(guesses.pair_confidences, (guesses.pairs == targets.labels).all(axis=1)),
        object=Outcomes(guesses.label_confidences[:, OBJECT], right[:, OBJECT]),
        attribute=Outcomes(guesses.label_confidences[:, ATTRIBUTE], right[:, ATTRIBUTE]),
    )


def _score_summary(scorer: Scorer, candidates: Candidates, bias: float) -> tuple[np.ndarray, np.ndarray]:
    """Enough to give the softmax at any temperature: each image's best scores, and a weighted sample of the rest."""
    pairs = candidates.pairs
    sampled = np.random.default_rng(0).permutation(len(pairs)) < _SAMPLED_SCORES
    place = np.cumsum(sampled) - 1
    best = Best.empty(len(scorer), min(_EXACT_SCORES, len(pairs)))
    sample = np.empty((len(scorer), sampled.sum()))
    for rows, columns, scores in scorer.tiles(pairs):
        scores += bias * ~candidates.seen[columns]
        sample[rows, place[columns][sampled[columns]]] = scores[:, sampled[columns]]
        best.absorb(rows, scores, np.arange(columns.start, columns.start + scores.shape[1]))
    images, ranks = np.nonzero(sampled[best.columns])
    sample[images, place[best.columns[images, ranks]]] = -np.inf
    weights = np.repeat([1, len(pairs) / sampled.sum()], [best.scores.shape[1], sample.shape[1]])
    return np.hstack([best.scores, sample]), weights


def _fit(logits: np.ndarray, weights: np.ndarray, right: Mask, choices: int) -> Scaling:
    """Minimises the log loss of "the best guess is right"."""
    gaps = (logits - logits.max(axis=1, keepdims=True)).astype(np.float32)
    # Platt's softened targets keep a flawless validation set from yielding certainty.
    hits = int(right.sum())
    misses = len(right) - hits
    targets = np.where(right, (hits + 1) / (hits + 2), min(1 / (misses + 2), 0.05))[:, None]

    def losses(log_temperature: float) -> np.ndarray:
        exponents = np.maximum(gaps / float(np.exp(log_temperature)), -80)
        top = 1 / (np.exp(exponents) @ weights.astype(np.float32))[:, None]
        claimed = np.clip((1 - _FLOORS) * top + _FLOORS / choices, 1e-9, 1 - 1e-6)
        return -(targets * np.log(claimed) + (1 - targets) * np.log1p(-claimed)).mean(axis=0)

    # Methods' scores differ in scale by many orders of magnitude.
    runner_up = np.sort(gaps, axis=1)[:, -min(2, choices)]
    scale = np.log(max(float(-runner_up.mean()), 1e-20))
    # Where the images cannot tell temperatures apart, the second term prefers the more cautious.
    log_temperature = _minimum(
        lambda value: len(right) * float(losses(value).min()) - value, scale + np.arange(-7.0, 4.0)
    )
    return Scaling(temperature=np.exp(log_temperature), floor=float(_FLOORS[losses(log_temperature).argmin()]))


def _minimum(function: Callable[[float], float], grid: NDArray[np.float64]) -> float:
    start = min(grid, key=function)
    return float(minimize_scalar(function, bounds=(start - 1, start + 1), options={"xatol": 0.01}).x)
