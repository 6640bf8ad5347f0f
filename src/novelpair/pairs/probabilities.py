"""The one way from scores to probabilities over pairs, attributes and objects."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, Mask, Vocabulary, is_among
from novelpair.pairs.ranking import RULED_OUT, Best, Indices
from novelpair.pairs.running_softmax import LEAST_EXPONENT, RunningSoftmax
from novelpair.pairs.scoring import Scorer


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(np.maximum(shifted, LEAST_EXPONENT)).sum(axis=-1, keepdims=True))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


class Scaling(BaseModel, frozen=True):
    """p = (1 − floor) · softmax(logit / temperature) + floor / choices. The floor allows for wrong labels."""

    temperature: float = 1.0
    floor: float = 0.0

    def floored(self, probabilities: np.ndarray, choices: np.ndarray | int) -> np.ndarray:
        return (1 - self.floor) * probabilities + self.floor / choices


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


@dataclass(frozen=True)
class KnownSides:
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


class RunningPosterior:
    """Takes tiles of scores in any order, until each image has met each candidate once."""

    def __init__(
        self,
        images: int,
        calibration: Calibration,
        candidates: Candidates,
        top_k: int = 1,
        evidence: KnownSides | None = None,
    ) -> None:
        self._calibration = calibration
        self._candidates = candidates
        self._evidence = evidence
        self._softmax = RunningSoftmax(images, candidates.shape)
        self._best = Best.empty(images, min(top_k, len(candidates.pairs)))
        self._choices = np.full((images, 1), len(candidates.pairs))

    def absorb(self, rows: slice, scores: np.ndarray, columns: Indices) -> None:
        """`columns` are ascending places among the candidates. `scores` is left as it is."""
        pairs = self._candidates.pairs[columns]
        logits = self._calibration.logits(scores, self._candidates.unbiased[columns])
        if self._evidence:
            logits += self._evidence.attributes[rows].take(pairs[:, ATTRIBUTE], axis=1)
            logits += self._evidence.objects[rows].take(pairs[:, OBJECT], axis=1)
            self._choices[rows] -= (logits < RULED_OUT / 2).sum(axis=1, keepdims=True)
        self._softmax.absorb(rows, logits, pairs)
        self._best.absorb(rows, logits, columns)

    def result(self) -> Posterior:
        best = self._best
        normalizers = self._softmax.normalizers()
        probabilities = np.exp(np.minimum(best.scores - normalizers[:, None], 0))
        confidences = self._calibration.pair.floored(probabilities, np.maximum(self._choices, 1))
        return Posterior(best.columns, confidences, best.scores > RULED_OUT / 2, self._softmax.marginals(), normalizers)


def posterior(
    scorer: Scorer, calibration: Calibration, candidates: Candidates, top_k: int = 1, evidence: KnownSides | None = None
) -> Posterior:
    """In one pass over the tiles."""
    running = RunningPosterior(len(scorer), calibration, candidates, top_k, evidence)
    places = np.arange(len(candidates.pairs))
    for rows, columns, scores in scorer.tiles(candidates.pairs):
        running.absorb(rows, scores, places[columns])
    return running.result()
