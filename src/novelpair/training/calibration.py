"""Fits the bias and the confidences on held-out images, with every pair a candidate, as in `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from novelpair.evaluation.sweep import Sweep
from novelpair.inference.abstention import HeldOut, Outcomes
from novelpair.inference.fields import best_sets, is_right
from novelpair.inference.guessing import Guessed, decide, guess
from novelpair.inference.new_share import Gaps
from novelpair.inference.probabilities import Calibration, Candidates, Scaling
from novelpair.inference.ranking import NO_COLUMN, Best
from novelpair.inference.scoring import Scorer
from novelpair.labels.schema import Schema, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, Codes, is_complete
from novelpair.training.scaling import fit_scaling, fit_set_scaling, score_summary


@dataclass(frozen=True)
class ScoredFold:
    """Held-out images, as the method that was trained without them sees them. Labels are coded as the model's are."""

    scorer: Scorer
    candidates: Candidates
    """Every attribute with every object."""
    associations: dict[str, np.ndarray]
    labels: Codes
    other_labels: dict[str, np.ndarray]

    def true_columns(self) -> np.ndarray:
        """[N]: BLANK where the model has no such candidate."""
        shape = self.candidates.shape
        is_candidate = is_complete(self.labels) & (self.labels < shape).all(axis=1)
        return np.where(is_candidate, self.labels[:, ATTRIBUTE] * shape[OBJECT] + self.labels[:, OBJECT], BLANK)


class Calibrator:
    """Pools the images of several folds."""

    def __init__(self, schema: Schema, folds: Sequence[ScoredFold]) -> None:
        self._schema = schema
        self._folds = folds
        self.labels = self._pooled(lambda fold: fold.labels)
        self.other_labels = {name: self._pooled_labels(name) for name in folds[0].other_labels}
        self._truth = self._pooled(ScoredFold.true_columns)
        self._best_seen = self._best(lambda candidates: candidates.unbiased)
        self._best_unseen = self._best(lambda candidates: ~candidates.unbiased)
        is_seen = self._pooled(lambda fold: fold.candidates.seen[fold.true_columns()]) & (self._truth != BLANK)
        gaps = self._best_seen.scores[:, 0] - self._best_unseen.scores[:, 0]
        self.gaps = Gaps(gaps, is_complete(self.labels) & ~is_seen, is_seen)

    def balanced_bias(self) -> float:
        """The bias with the best harmonic mean of seen and unseen accuracy. Both kinds of image must be present."""
        rows = is_complete(self.labels)
        seen = Best(self._best_seen.scores[rows], self._best_seen.columns[rows])
        unseen = Best(self._best_unseen.scores[rows], self._best_unseen.columns[rows])
        truth = np.where(self._truth == BLANK, NO_COLUMN - 1, self._truth)[rows]
        return float(np.clip(Sweep.of(seen, unseen, truth, self.gaps.is_seen[rows]).best_bias(), -1e20, 1e20))

    def fit(self, bias: float, weights: np.ndarray) -> tuple[Calibration, list[Guessed]]:
        """The confidences that go with a bias, and each fold's guesses under them."""
        summaries = [score_summary(fold.scorer, fold.candidates, bias) for fold in self._folds]
        scores, multiples, best_columns = zip(*summaries, strict=True)
        right = np.concatenate(best_columns) == self._truth
        choices = len(self._folds[0].candidates.pairs)
        pair = fit_scaling(np.concatenate(scores), right, weights * is_complete(self.labels), multiples[0], choices)

        guesses = self.guesses(Calibration(bias=bias, pair=pair))
        sides = []
        for column in ATTRIBUTE, OBJECT:
            marginals = np.concatenate([guessed.posterior.marginals[column] for guessed in guesses])
            sides.append(_fit_field(np.log(np.maximum(marginals, 1e-30)), self.labels[:, column], weights))
        others = {}
        for name, labels in self.other_labels.items():
            others[name] = _fit_field(
                np.concatenate([guessed.other_logits[name] for guessed in guesses]), labels, weights
            )
        calibration = Calibration(bias=bias, pair=pair, attribute=sides[ATTRIBUTE], object=sides[OBJECT], others=others)
        return calibration, [
            decide(guessed.posterior, guessed.other_logits, calibration, fold.candidates, self._schema, {})
            for guessed, fold in zip(guesses, self._folds, strict=True)
        ]

    def guesses(self, calibration: Calibration) -> list[Guessed]:
        return [
            guess(fold.scorer, calibration, fold.candidates, self._schema, fold.associations) for fold in self._folds
        ]

    def held_out(self, guesses: list[Guessed], weights: np.ndarray) -> HeldOut:
        def outcomes(predicted: list[np.ndarray], confidences: list[np.ndarray], truth: np.ndarray) -> Outcomes:
            return Outcomes(np.concatenate(confidences), is_right(np.concatenate(predicted), truth), has_label(truth))

        def side(column: int) -> Outcomes:
            predicted = [guessed.pair.labels[:, column] for guessed in guesses]
            confidences = [guessed.pair.label_confidences[:, column] for guessed in guesses]
            return outcomes(predicted, confidences, self.labels[:, column])

        others = {}
        for name, truth in self.other_labels.items():
            predicted = [guessed.labels[name] for guessed in guesses]
            others[name] = outcomes(predicted, [guessed.confidences[name] for guessed in guesses], truth)
        pair = Outcomes(
            np.concatenate([guessed.pair.pair_confidences for guessed in guesses]),
            (np.concatenate([guessed.pair.pairs for guessed in guesses]) == self.labels).all(axis=1),
            is_complete(self.labels),
        )
        return HeldOut(pair, side(OBJECT), side(ATTRIBUTE), weights, others)

    def _pooled(self, of_fold: Callable[[ScoredFold], np.ndarray]) -> np.ndarray:
        return np.concatenate([of_fold(fold) for fold in self._folds])

    def _pooled_labels(self, name: str) -> np.ndarray:
        return self._pooled(lambda fold: fold.other_labels[name])

    def _best(self, among: Callable[[Candidates], np.ndarray]) -> Best:
        """Each image's best column of some kind."""
        parts = []
        for fold in self._folds:
            columns = np.flatnonzero(among(fold.candidates))
            best = Best.empty(len(fold.scorer), 1)
            for tile in fold.scorer.tiles(fold.candidates.pairs[columns]):
                best.absorb(tile.rows, tile.scores, columns[tile.columns])
            parts.append(best)
        return Best(np.concatenate([part.scores for part in parts]), np.concatenate([part.columns for part in parts]))


def _fit_field(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Scaling:
    weights = weights * has_label(truth)
    if truth.ndim == 2:
        return fit_set_scaling(logits, is_right(best_sets(logits), truth), weights)
    return fit_scaling(logits, logits.argmax(axis=1) == truth, weights, np.ones(logits.shape[1]), logits.shape[1])
