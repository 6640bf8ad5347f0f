"""Fits a temperature and a floor, so that a guess's confidence is the probability that it is right."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from novelpair.labels.vocabulary import Mask
from novelpair.pairs.fields import best_sets, set_confidences
from novelpair.pairs.probabilities import Calibration, Candidates, Scaling
from novelpair.pairs.ranking import Best
from novelpair.pairs.running_softmax import LEAST_EXPONENT
from novelpair.pairs.scoring import Scorer

_EXACT_SCORES = 24
_SAMPLED_SCORES = 512
_FLOORS = np.array([0, 0.003, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7])


def score_summary(scorer: Scorer, candidates: Candidates, bias: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Enough to give the softmax at any temperature: each image's best scores, and a sample of the rest.

    Returns those scores, how many pairs each of their columns stands for, and each image's best candidate.
    """
    pairs = candidates.pairs
    sampled = np.random.default_rng(0).permutation(len(pairs)) < _SAMPLED_SCORES
    place = np.cumsum(sampled) - 1
    best = Best.empty(len(scorer), min(_EXACT_SCORES, len(pairs)))
    sample = np.empty((len(scorer), sampled.sum()))
    for rows, columns, scores in scorer.tiles(pairs):
        scores = Calibration(bias=bias).logits(scores, candidates.unbiased[columns])
        sample[rows, place[columns][sampled[columns]]] = scores[:, sampled[columns]]
        best.absorb(rows, scores, np.arange(columns.start, columns.start + scores.shape[1]))
    images, ranks = np.nonzero(sampled[best.columns])
    sample[images, place[best.columns[images, ranks]]] = -np.inf
    multiples = np.repeat([1, len(pairs) / sampled.sum()], [best.scores.shape[1], sample.shape[1]])
    return np.hstack([best.scores, sample]), multiples, best.columns[:, 0]


def fit_scaling(logits: np.ndarray, right: Mask, weights: np.ndarray, multiples: np.ndarray, choices: int) -> Scaling:
    """Minimises the log loss of "the best guess is right". `weights` are the images', `multiples` the columns'."""
    if choices == 1 or not weights.any():
        return Scaling()
    gaps = (logits - logits.max(axis=1, keepdims=True)).astype(np.float32)

    def losses(log_temperature: float) -> np.ndarray:
        """For each of the floors."""
        exponents = np.maximum(gaps / float(np.exp(log_temperature)), LEAST_EXPONENT)
        top = 1 / (np.exp(exponents) @ multiples.astype(np.float32))[:, None]
        return _log_loss((1 - _FLOORS) * top + _FLOORS / choices, right, weights)

    # Methods' scores differ in scale by many orders of magnitude.
    usual_gap = max(float(-np.partition(gaps, -2, axis=1)[:, -2].mean()), 1e-20)
    log_temperature = _best_log_temperature(lambda value: float(losses(value).min()), np.log(usual_gap))
    return Scaling(temperature=np.exp(log_temperature), floor=float(_FLOORS[losses(log_temperature).argmin()]))


def fit_set_scaling(logits: np.ndarray, right: Mask, weights: np.ndarray) -> Scaling:
    """Likewise for a multi-valued field, whose guess is right if the whole set is."""
    if not weights.any():
        return Scaling()
    chosen = best_sets(logits)

    def loss(log_temperature: float) -> float:
        claimed = set_confidences(logits, chosen, np.exp(log_temperature))
        return float(_log_loss(claimed[:, None], right, weights)[0])

    return Scaling(temperature=np.exp(_best_log_temperature(loss, 1.0)))


def _log_loss(claimed: np.ndarray, right: Mask, weights: np.ndarray) -> np.ndarray:
    """The weighted sum over images, for each column of confidences [N, K]."""
    # Platt's softened targets keep a flawless validation set from yielding certainty.
    hits = float(weights[right].sum())
    misses = float(weights[~right].sum())
    targets = np.where(right, (hits + 1) / (hits + 2), min(1 / (misses + 2), 0.05))[:, None]
    claimed = np.clip(claimed, 1e-9, 1 - 1e-6)
    return -weights @ (targets * np.log(claimed) + (1 - targets) * np.log1p(-claimed))


def _best_log_temperature(loss: Callable[[float], float], around: float) -> float:
    def cost(log_temperature: float) -> float:
        # Where the images cannot tell temperatures apart, the second term prefers the more cautious.
        return loss(log_temperature) - log_temperature

    start = min(around + np.arange(-7.0, 4.0), key=cost)
    return float(minimize_scalar(cost, bounds=(start - 1, start + 1), options={"xatol": 0.01}).x)
