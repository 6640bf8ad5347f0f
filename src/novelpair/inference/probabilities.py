"""The one way from scores to probabilities over pairs, attributes and objects."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from novelpair.inference.ranking import RULED_OUT, Best, Indices
from novelpair.inference.scoring import Scorer
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, Mask, Vocabulary, is_among

_LEAST_EXPONENT = -80  # Below this, exp gives subnormal floats, which are slow.


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(np.maximum(shifted, _LEAST_EXPONENT)).sum(axis=-1, keepdims=True))


class Scaling(BaseModel, frozen=True):
    """p = (1 − floor) · softmax(logit / temperature) + floor / choices. The floor allows for wrong labels."""

    temperature: float = 1.0
    floor: float = 0.0

    def floored(self, probabilities: np.ndarray, choices: np.ndarray | int) -> np.ndarray:
        return (1 - self.floor) * probabilities + self.floor / choices

    def of_marginals(self, marginals: np.ndarray) -> np.ndarray:
        """Calibrated probabilities [N, C], from sums of pair probabilities."""
        logits = np.log(np.maximum(marginals, 1e-30)) / self.temperature
        return self.floored(np.exp(log_softmax(logits)), marginals.shape[1])


class Calibration(BaseModel, frozen=True):
    bias: float = 0.0
    """Added to the score of every unseen pair."""
    pair: Scaling = Scaling()
    attribute: Scaling = Scaling()
    object: Scaling = Scaling()
    others: dict[str, Scaling] = {}
    """For each field besides the pair."""

    def logits(self, scores: np.ndarray, seen: Mask) -> np.ndarray:
        """A new array, from scores [N, P] and a mask [P] of the pairs that get no bias."""
        logits = scores + np.where(seen, 0, self.bias).astype(scores.dtype)
        logits /= self.pair.temperature
        return logits


class RunningSoftmax:
    """A softmax over all pairs that is given one tile of logits at a time.

    With `shape`, the numbers of attributes and objects, it also sums each image's probabilities by label.
    """

    def __init__(self, images: int, shape: tuple[int, ...] = ()) -> None:
        self._peaks = np.full((images, 1), RULED_OUT / 2, np.float32)
        self._totals = np.zeros((images, 1), np.float32)
        self._sums = [np.zeros((images, size), np.float32) for size in shape]

    def absorb(self, rows: slice, logits: np.ndarray, pairs: Codes) -> None:
        peaks = np.maximum(self._peaks[rows], logits.max(axis=1, keepdims=True))
        rescaling = np.exp(self._peaks[rows] - peaks)
        weights = logits - peaks
        np.exp(np.maximum(weights, _LEAST_EXPONENT, out=weights), out=weights)
        self._peaks[rows] = peaks
        self._totals[rows] = self._totals[rows] * rescaling + weights.sum(axis=1, keepdims=True)
        for column, sums in enumerate(self._sums):
            order = np.argsort(pairs[:, column], kind="stable")
            labels, starts = np.unique(pairs[order, column], return_index=True)
            sums[rows] *= rescaling
            sums[rows, labels] += np.add.reduceat(weights.take(order, axis=1), starts, axis=1)

    def normalizers(self) -> np.ndarray:
        """[N]: the logarithm of each image's denominator."""
        return (self._peaks.astype(np.float64) + np.log(self._totals))[:, 0]

    def marginals(self, column: int) -> np.ndarray:
        return self._sums[column] / self._totals


def pair_confidences(log_probabilities: np.ndarray, calibration: Calibration, choices: np.ndarray | int) -> np.ndarray:
    """From logits less their normalizers. `choices` is the number of candidates."""
    return calibration.pair.floored(np.exp(np.minimum(log_probabilities, 0)), choices)


@dataclass(frozen=True)
class Evidence:
    """What is known of each image besides its pixels, as log-likelihoods. RULED_OUT excludes a label."""

    attributes: np.ndarray
    """[N, A]"""
    objects: np.ndarray
    """[N, O]"""


@dataclass(frozen=True)
class Posterior:
    columns: Indices
    """[N, k]: the best candidates."""
    confidences: np.ndarray
    """[N, k]: their calibrated probabilities."""
    possible: Mask
    """[N, k]: False where the evidence leaves an image fewer than k candidates."""
    marginals: tuple[np.ndarray, np.ndarray]
    """[N, A] and [N, O]: sums of the softmax over pairs, not yet calibrated."""
    normalizers: np.ndarray
    """[N]: the logarithm of the softmax's denominator."""


@dataclass(frozen=True)
class Candidates:
    """The pairs among which a tag is chosen."""

    pairs: Codes
    seen: Mask
    """[P]: whether training had each."""
    unbiased: Mask
    """[P]: the seen pairs, and those of a label that only ever occurred beside a blank, so has no pair."""
    shape: tuple[int, int]
    """The model's numbers of attributes and objects."""

    @classmethod
    def among(cls, vocabulary: Vocabulary, seen: Codes, pairs: Codes | None = None) -> "Candidates":
        """These pairs, or else every attribute with every object."""
        pairs = vocabulary.all_pairs() if pairs is None else pairs
        is_seen = is_among(pairs, seen)
        is_anchored = np.isin(pairs[:, ATTRIBUTE], seen[:, ATTRIBUTE]) & np.isin(pairs[:, OBJECT], seen[:, OBJECT])
        return cls(pairs, is_seen, is_seen | ~is_anchored, vocabulary.shape)


def posterior(
    scorer: Scorer, calibration: Calibration, candidates: Candidates, top_k: int = 1, evidence: Evidence | None = None
) -> Posterior:
    """In one pass over the tiles."""
    softmax = RunningSoftmax(len(scorer), candidates.shape)
    best = Best.empty(len(scorer), min(top_k, len(candidates.pairs)))
    choices = np.full((len(scorer), 1), len(candidates.pairs))
    for rows, columns, scores in scorer.tiles(candidates.pairs):
        pairs = candidates.pairs[columns]
        logits = calibration.logits(scores, candidates.unbiased[columns])
        if evidence:
            logits += evidence.attributes[rows].take(pairs[:, ATTRIBUTE], axis=1)
            logits += evidence.objects[rows].take(pairs[:, OBJECT], axis=1)
            choices[rows] -= (logits < RULED_OUT / 2).sum(axis=1, keepdims=True)
        softmax.absorb(rows, logits, pairs)
        best.absorb(rows, logits, columns.start + np.arange(len(pairs)))

    normalizers = softmax.normalizers()
    confidences = pair_confidences(best.scores - normalizers[:, None], calibration, np.maximum(choices, 1))
    marginals = softmax.marginals(ATTRIBUTE), softmax.marginals(OBJECT)
    return Posterior(best.columns, confidences, best.scores > RULED_OUT / 2, marginals, normalizers)


@dataclass(frozen=True)
class Guesses:
    """Each image's likeliest pair, and its likeliest attribute and object taken singly."""

    pairs: Codes
    pair_confidences: np.ndarray
    labels: Codes
    """[N, 2]: the attribute and the object."""
    label_confidences: np.ndarray
    """[N, 2]"""


def best_guesses(result: Posterior, calibration: Calibration, candidates: Candidates) -> Guesses:
    pairs = candidates.pairs[result.columns[:, 0]]
    confidences = result.confidences[:, 0]
    labels = np.empty_like(pairs)
    label_confidences = np.empty(pairs.shape)
    for column, scaling in (ATTRIBUTE, calibration.attribute), (OBJECT, calibration.object):
        marginals = result.marginals[column]
        labels[:, column] = marginals.argmax(axis=1)
        # A label is at least as likely as a pair that has it.
        least = np.where(labels[:, column] == pairs[:, column], confidences, 0)
        label_confidences[:, column] = np.maximum(scaling.of_marginals(marginals).max(axis=1), least)
    return Guesses(pairs, confidences, labels, label_confidences)
