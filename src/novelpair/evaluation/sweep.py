"""Accuracy as a function of the bias added to unseen pairs.

An image's top k changes from right to wrong, or from wrong to right, at one bias only. Everything here works on
those turning points, in float64.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from novelpair.pairs.ranking import NO_COLUMN, Best, Indices

Floats = NDArray[np.float64]
_MARGIN = 1e-4
_FIELD_POINTS = 20


def harmonic(seen: Floats | float, unseen: Floats | float) -> Floats:
    return 2 * np.multiply(seen, unseen) / np.maximum(np.add(seen, unseen), 1e-300)


def finite(biases: Floats) -> Floats:
    """Infinities become the largest floats."""
    limits = np.finfo(float)
    return np.clip(biases, limits.min, limits.max)


def _by_row(condition: NDArray[np.bool_], if_true: Best, if_false: Best) -> Best:
    scores = np.where(condition[:, None], if_true.scores, if_false.scores)
    columns = np.where(condition[:, None], if_true.columns, if_false.columns)
    return Best(scores, columns)


def _share_reached(thresholds: Floats, weights: Floats, biases: Floats) -> Floats:
    """For each bias, the weighted share of thresholds at or below it."""
    order = np.argsort(thresholds)
    cumulative = np.concatenate([[0], np.cumsum(weights[order])])
    reached = np.searchsorted(thresholds[order], biases, side="right")
    return cumulative[reached] / cumulative[-1]


@dataclass(frozen=True)
class Sweep:
    is_seen: NDArray[np.bool_]
    turns: Floats
    """[N]: a seen image is right below this bias, an unseen one above it. ±inf for always and never."""
    wins_tie: NDArray[np.bool_]
    field_gaps: Floats
    """For the unseen images that can be right: the k-th seen score less the true one.

    With fewer than k seen pairs there is no such score, and the image's own turning point stands in.
    """

    @classmethod
    def of(cls, seen: Best, unseen: Best, truth: Indices, is_seen: NDArray[np.bool_]) -> "Sweep":
        rows = np.arange(len(truth))
        k = seen.scores.shape[1]
        # An image's own columns are of its true pair's kind, seen or unseen. Its rivals are of the other kind.
        own = _by_row(is_seen, seen, unseen)
        rivals = _by_row(is_seen, unseen, seen)
        is_truth = own.columns == truth[:, None]
        can_be_right = is_truth.any(axis=1)
        rank = is_truth.argmax(axis=1)
        true_scores = np.where(can_be_right, own.scores[rows, rank], 0)

        # With `rank` columns of its own kind ahead, the true pair must beat the (k − rank)-th rival.
        rival_scores = rivals.scores[rows, k - 1 - rank]
        rival_columns = rivals.columns[rows, k - 1 - rank]
        lead = np.where(can_be_right, true_scores - rival_scores, -np.inf)
        wins_tie = can_be_right & ((truth < rival_columns) | (rival_columns == NO_COLUMN))
        turns = np.where(is_seen, lead, -lead)

        too_few_seen = seen.columns[:, -1] == NO_COLUMN
        gaps = np.where(too_few_seen, turns, seen.scores[:, -1] - true_scores)
        return cls(is_seen, turns, wins_tie, gaps[can_be_right & ~is_seen])

    def hits(self, bias: float) -> NDArray[np.bool_]:
        right = np.where(self.is_seen, bias < self.turns, bias >= self.turns)
        return np.where(self.turns == bias, self.wins_tie, right)

    def accuracies(self, biases: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Seen and unseen accuracy, as shares, at each bias. Both kinds of image must be present."""
        if weights is None:
            weights = np.ones(len(self.turns))
        # A seen image that wins a tie, or an unseen one that loses it, changes just above its turning point.
        changes_late = np.where(self.is_seen, self.wins_tie, ~self.wins_tie) & np.isfinite(self.turns)
        changes_at = np.where(changes_late, np.nextafter(self.turns, np.inf), self.turns)
        biases = finite(biases)
        seen_wrong = _share_reached(changes_at[self.is_seen], weights[self.is_seen], biases)
        unseen_right = _share_reached(changes_at[~self.is_seen], weights[~self.is_seen], biases)
        return 1 - seen_wrong, unseen_right

    def field_biases(self) -> Floats:
        """About 20 biases chosen as TMN, czsl and IVR choose them, then the largest float for infinity."""
        gaps = np.sort(self.field_gaps)
        biases = np.minimum(gaps - _MARGIN, np.nextafter(gaps, -np.inf))
        step = max(len(gaps) // _FIELD_POINTS, 1)
        return finite(np.append(biases[::step], np.inf))

    def field_curve(self) -> tuple[Floats, Floats]:
        """Seen and unseen accuracy at the `field_biases`."""
        seen, unseen = self.accuracies(self.field_biases())
        if unseen[0] > 0:
            # With fewer than k seen pairs, some unseen images are right at any bias. The area still begins at zero.
            seen = np.insert(seen, 0, seen[0])
            unseen = np.insert(unseen, 0, 0.0)
        return seen, unseen

    def every_bias(self) -> Floats:
        """One bias inside each interval between turning points, ascending."""
        turns = np.unique(self.turns[np.isfinite(self.turns)])
        if not len(turns):
            return np.zeros(1)
        step = (turns[-1] - turns[0]) / len(turns)
        if step == 0:
            step = max(abs(turns[0]), 1.0)
        midpoints = (turns[1:] + turns[:-1]) / 2
        return np.concatenate([[turns[0] - step], midpoints, [turns[-1] + step]])

    def exact_area(self) -> float:
        seen, unseen = self.accuracies(self.every_bias())
        return float(np.trapezoid(seen, unseen) + seen[0] * unseen[0])

    def best_bias(self) -> float:
        """The bias with the highest harmonic mean; of equals, the middle one."""
        biases = self.every_bias()
        means = harmonic(*self.accuracies(biases))
        best = np.flatnonzero(means == means.max())
        return float(biases[best[len(best) // 2]])
