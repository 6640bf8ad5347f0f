"""Fits a head's bias and confidences on held-out photos, with every pair a candidate, as in `predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.evaluation.sweep import Sweep
from novelpair.labels.schema import Labels, has_label, pair_labels
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, is_complete
from novelpair.pairs.fields import best_sets, is_right
from novelpair.pairs.guessing import guess
from novelpair.pairs.new_share import BALANCED_SHARE, Gaps, share_weights
from novelpair.pairs.probabilities import Calibration, Scaling
from novelpair.pairs.ranking import NO_COLUMN, Best
from novelpair.pairs.scoring import Scorer
from novelpair.pairs.trained_head import Prior, TrainedHead, shifted_bias
from novelpair.training.folds import Folds
from novelpair.training.scaling import fit_scaling, fit_set_scaling, score_summary


@dataclass(frozen=True)
class ScoredFold:
    """Held-out photos, as the head that was trained without them sees them. Labels are coded as its own are."""

    head: TrainedHead
    scorer: Scorer
    labels: Labels


def calibrate(scored: Sequence[ScoredFold], folds: Folds) -> dict[str, Any]:
    """The `prior`, `balanced` and `gaps` of a head."""
    calibrator = _Calibrator(scored)
    gaps = calibrator.gaps
    has_both_kinds = gaps.is_new.any() and gaps.is_seen.any()
    equal_weights = np.ones(len(gaps.values), np.float32)
    if folds.source == "balanced" and has_both_kinds:
        prior = balanced = Prior(BALANCED_SHARE, calibrator.fit(calibrator.balanced_bias(), equal_weights))
    else:
        weights = share_weights(gaps.is_new, gaps.is_seen, folds.share)
        prior = Prior(folds.share, calibrator.fit(gaps.bias_for(folds.share), weights))
        bias = calibrator.balanced_bias() if has_both_kinds else shifted_bias(prior)
        balanced = Prior(BALANCED_SHARE, calibrator.fit(bias, equal_weights))
    return {"prior": prior, "balanced": balanced, "gaps": gaps}


class _Calibrator:
    """Pools the photos of several folds."""

    def __init__(self, folds: Sequence[ScoredFold]) -> None:
        self._folds = folds
        self._schema = folds[0].head.schema
        self._candidates = [fold.head.candidates() for fold in folds]
        self._labels = {name: np.concatenate([fold.labels[name] for fold in folds]) for name in folds[0].labels}
        pairs = pair_labels(self._schema, self._labels)
        self._is_complete = is_complete(pairs)
        columns = pairs[:, ATTRIBUTE] * len(self._schema.vocabulary.objects) + pairs[:, OBJECT]
        self._truth = np.where(self._is_complete & self._schema.vocabulary.holds(pairs), columns, BLANK)

        self._best_seen = self._best(unbiased=True)
        self._best_unseen = self._best(unbiased=False)
        fold_of = np.repeat(np.arange(len(folds)), [len(fold.scorer) for fold in folds])
        seen = np.stack([candidates.seen for candidates in self._candidates])
        is_seen = seen[fold_of, self._truth] & (self._truth != BLANK)
        gaps = self._best_seen.scores[:, 0] - self._best_unseen.scores[:, 0]
        self.gaps = Gaps(gaps, self._is_complete & ~is_seen, is_seen)

    def balanced_bias(self) -> float:
        """The bias with the best harmonic mean of seen and unseen accuracy. Both kinds of image must be present."""
        rows = self._is_complete
        seen = Best(self._best_seen.scores[rows], self._best_seen.columns[rows])
        unseen = Best(self._best_unseen.scores[rows], self._best_unseen.columns[rows])
        truth = np.where(self._truth == BLANK, NO_COLUMN - 1, self._truth)[rows]
        return float(np.clip(Sweep.of(seen, unseen, truth, self.gaps.is_seen[rows]).best_bias(), -1e20, 1e20))

    def fit(self, bias: float, weights: np.ndarray) -> Calibration:
        """The confidences that go with a bias."""
        summaries = [
            score_summary(fold.scorer, own, bias) for fold, own in zip(self._folds, self._candidates, strict=True)
        ]
        scores, multiples, best_columns = zip(*summaries, strict=True)
        right = np.concatenate(best_columns) == self._truth
        choices = len(self._candidates[0].pairs)
        pair = fit_scaling(np.concatenate(scores), right, weights * self._is_complete, multiples[0], choices)

        so_far = Prior(BALANCED_SHARE, Calibration(bias=bias, pair=pair))
        guesses = [guess(replace(fold.head, prior=so_far), fold.scorer) for fold in self._folds]
        scalings: dict[Any, Scaling] = {}
        for name, labels in self._labels.items():
            scalings[name] = _fit_field(np.concatenate([guessed.logits[name] for guessed in guesses]), labels, weights)
        attribute, object_ = (scalings.pop(name, Scaling()) for name in (self._schema.attribute, self._schema.object))
        return Calibration(bias=bias, pair=pair, attribute=attribute, object=object_, others=scalings)

    def _best(self, unbiased: bool) -> Best:
        """Each photo's best column among those that get no bias, or among the others."""
        parts = []
        for fold, candidates in zip(self._folds, self._candidates, strict=True):
            columns = np.flatnonzero(candidates.unbiased == unbiased)
            best = Best.empty(len(fold.scorer), 1)
            for tile in fold.scorer.tiles(candidates.pairs[columns]):
                best.absorb(tile.rows, tile.scores, columns[tile.columns])
            parts.append(best)
        return Best(np.concatenate([part.scores for part in parts]), np.concatenate([part.columns for part in parts]))


def _fit_field(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Scaling:
    weights = weights * has_label(truth)
    if truth.ndim == 2:
        return fit_set_scaling(logits, is_right(best_sets(logits), truth), weights)
    return fit_scaling(logits, logits.argmax(axis=1) == truth, weights, np.ones(logits.shape[1]), logits.shape[1])
