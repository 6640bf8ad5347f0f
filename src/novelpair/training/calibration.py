"""Fits the bias and the confidences on held-out images, with every pair a candidate, as in `predict`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from torch import Tensor

from novelpair.data.vocabulary import Codes
from novelpair.evaluation.protocols import Mask
from novelpair.evaluation.ranking import Best
from novelpair.training.layout import Layout
from novelpair.training.posterior import Calibration, Posterior, Scaling, posterior
from novelpair.training.scoring import Scorer

LEVELS = ("pair", "object", "attribute")
_EXACT_SCORES, _SAMPLED_SCORES = 24, 512
_FLOORS = torch.tensor([0, 0.003, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7])


@dataclass(frozen=True)
class Outcomes:
    """For each held-out image and each of LEVELS, [N, 3]: the best guess's confidence, and whether it was right."""

    confidences: NDArray[np.float32]
    right: Mask


def calibrate(scorer: Scorer, layout: Layout) -> Calibration:
    """`layout` is of the open world. The bias gives the best harmonic mean of seen and unseen accuracy."""
    ranked = layout.rank(scorer)
    bias = float(np.clip(ranked.sweep.best_bias(), -1e20, 1e20))
    pair, scalings = calibrate_pairs(scorer, layout, bias, ranked.sweep.hits(bias)), []
    for column, sums in enumerate(posterior(scorer, Calibration(bias=bias, pair=pair), *layout.candidates()).marginals):
        right = sums.argmax(dim=1).numpy() == layout.labels[:, column]
        scalings.append(_fit(sums.clamp(min=1e-30).log(), torch.ones(sums.shape[1]), right, sums.shape[1]))
    return Calibration(bias=bias, pair=pair, attribute=scalings[0], object=scalings[1])


def calibrate_pairs(scorer: Scorer, layout: Layout, bias: float, right: Mask) -> Scaling:
    pairs, seen = layout.candidates()
    return _fit(*_score_summary(scorer, pairs, seen, bias), right, len(pairs))


def best_guesses(result: Posterior, calibration: Calibration, pairs: Codes) -> tuple[Codes, Codes, NDArray[np.float32]]:
    """The best pair [N, 2], the best attribute and object alone [N, 2], and confidences [N, 3] in LEVELS' order."""
    best, sure = pairs[result.columns[:, 0]], result.confidences[:, 0].float()
    labels, confidences = [], []
    for column, scaling in enumerate((calibration.attribute, calibration.object)):
        marginals = result.marginals[column]
        label = marginals.argmax(dim=1)
        # A label is at least as likely as a pair that has it.
        least = sure * (label == torch.from_numpy(best[:, column]))
        confidences.append(scaling.of_marginals(marginals).amax(dim=1).maximum(least))
        labels.append(label)
    return best, torch.stack(labels, dim=1).numpy(), torch.stack([sure, *confidences[::-1]], dim=1).numpy()


def outcomes(scorer: Scorer, layout: Layout, calibration: Calibration) -> Outcomes:
    pairs, seen = layout.candidates()
    best, alone, confidences = best_guesses(posterior(scorer, calibration, pairs, seen), calibration, pairs)
    return Outcomes(
        confidences, np.column_stack([(best == layout.labels).all(axis=1), (alone == layout.labels)[:, ::-1]])
    )


def _score_summary(scorer: Scorer, pairs: Codes, seen: Mask, bias: float) -> tuple[Tensor, Tensor]:
    """Enough to give the softmax at any temperature: each image's best scores, and a weighted sample of the rest."""
    sampled = np.random.default_rng(0).permutation(len(pairs)) < _SAMPLED_SCORES
    place = np.cumsum(sampled) - 1
    best = Best.empty(len(scorer), min(_EXACT_SCORES, len(pairs)))
    sample = np.empty((len(scorer), sampled.sum()))
    for rows, columns, scores in scorer.tiles(pairs):
        scores += bias * ~seen[columns]
        sample[rows, place[columns][sampled[columns]]] = scores[:, sampled[columns]]
        best.absorb(rows, scores, np.arange(columns.start, columns.start + scores.shape[1]))
    images, ranks = np.nonzero(sampled[best.columns])
    sample[images, place[best.columns[images, ranks]]] = -np.inf
    weights = np.repeat([1, len(pairs) / sampled.sum()], [best.scores.shape[1], sample.shape[1]])
    return torch.from_numpy(np.hstack([best.scores, sample])), torch.from_numpy(weights).float()


def _fit(logits: Tensor, weights: Tensor, right: Mask, choices: int) -> Scaling:
    """Minimises the log loss of "the best guess is right"."""
    gaps = (logits - logits.amax(dim=1, keepdim=True)).float()
    # Platt's softened targets keep a flawless validation set from yielding certainty.
    hits, misses = int(right.sum()), int((~right).sum())
    targets = torch.where(torch.from_numpy(right), (hits + 1) / (hits + 2), min(1 / (misses + 2), 0.05))[:, None]

    def losses(log_temperature: float) -> Tensor:
        top = 1 / ((gaps / np.exp(log_temperature)).clamp(min=-80).exp_() @ weights)[:, None]
        claimed = ((1 - _FLOORS) * top + _FLOORS / choices).double().clamp(1e-9, 1 - 1e-6)
        return -(targets * claimed.log() + (1 - targets) * (-claimed).log1p()).mean(dim=0)

    # Methods' scores differ in scale by many orders of magnitude.
    scale = np.log(max(float(-gaps.topk(min(2, choices), dim=1).values[:, -1].mean()), 1e-20))
    # Where the images cannot tell temperatures apart, the second term prefers the more cautious.
    log_temperature = _minimum(
        lambda value: len(right) * float(losses(value).min()) - value, scale + np.arange(-7.0, 4.0)
    )
    return Scaling(temperature=np.exp(log_temperature), floor=float(_FLOORS[losses(log_temperature).argmin()]))


def _minimum(function: Callable[[float], float], grid: NDArray[np.float64]) -> float:
    start = min(grid, key=function)
    return float(minimize_scalar(function, bounds=(start - 1, start + 1), options={"xatol": 0.01}).x)
