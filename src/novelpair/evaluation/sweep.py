"""Accuracy as a function of the bias added to unseen pairs.

An image's top k changes from right to wrong, or from wrong to right, at one bias only. Everything here works on
those turning points, in float64.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from novelpair.inference.ranking import NO_COLUMN, Best, Indices

Floats = NDArray[np.float64]
_MARGIN = 1e-4
_FIELD_POINTS = 20


def harmonic(seen: Floats | float, unseen: Floats | float) -> Floats:
    return 2 * np.multiply(seen, unseen) / np.maximum(np.add(seen, unseen), 1e-300)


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
        def choose(first: NDArray, second: NDArray) -> NDArray:
            return np.where(is_seen[:, None], first, second)

        rows, k = np.arange(len(truth)), seen.scores.shape[1]
        match = choose(seen.columns, unseen.columns) == truth[:, None]
        possible, rank = match.any(axis=1), match.argmax(axis=1)
        true_scores = np.where(possible, choose(seen.scores, unseen.scores)[rows, rank], 0)
        # With `rank` columns of its own kind ahead, the true pair must beat the other kind's (k − rank)-th.
        rival_scores = choose(unseen.scores, seen.scores)[rows, k - 1 - rank]
        rival_columns = choose(unseen.columns, seen.columns)[rows, k - 1 - rank]
        lead = np.where(possible, true_scores - rival_scores, -np.inf)
        wins_tie = possible & ((truth < rival_columns) | (rival_columns == NO_COLUMN))
        turns = np.where(is_seen, lead, -lead)
        gaps = np.where(seen.columns[:, -1] == NO_COLUMN, turns, seen.scores[:, -1] - true_scores)
        return cls(is_seen, turns, wins_tie, gaps[possible & ~is_seen])

    def hits(self, bias: float) -> NDArray[np.bool_]:
        return np.where(self.turns == bias, self.wins_tie, (bias < self.turns) == self.is_seen)

    def accuracies(self, biases: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Seen and unseen accuracy, as shares, at each bias. Both kinds of image must be present."""
        weights = np.ones(len(self.turns)) if weights is None else weights
        # A tie is a turning point moved by the smallest step.
        above = np.where(self.wins_tie == self.is_seen, np.nextafter(self.turns, np.inf), self.turns)
        above = np.where(np.isinf(self.turns), self.turns, above)
        biases = np.clip(biases, np.finfo(float).min, np.finfo(float).max)
        passed = []
        for kind in self.is_seen, ~self.is_seen:
            order = np.argsort(above[kind])
            cumulative = np.concatenate([[0], np.cumsum(weights[kind][order])])
            passed.append(cumulative[np.searchsorted(above[kind][order], biases, side="right")] / cumulative[-1])
        return 1 - passed[0], passed[1]

    def field_curve(self) -> tuple[Floats, Floats]:
        """About 20 points chosen as TMN, czsl and IVR choose them, then the end point at an infinite bias."""
        gaps = np.sort(self.field_gaps)
        biases = np.minimum(gaps - _MARGIN, np.nextafter(gaps, -np.inf))
        step = max(len(gaps) // _FIELD_POINTS, 1)
        seen, unseen = self.accuracies(np.append(biases[::step], np.inf))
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
        step = (turns[-1] - turns[0]) / len(turns) or max(abs(turns[0]), 1.0)
        return np.concatenate([[turns[0] - step], (turns[1:] + turns[:-1]) / 2, [turns[-1] + step]])

    def exact_area(self) -> float:
        seen, unseen = self.accuracies(self.every_bias())
        return float(np.trapezoid(seen, unseen) + seen[0] * unseen[0])

    def best_bias(self) -> float:
        """The bias with the highest harmonic mean; of equals, the middle one."""
        biases = self.every_bias()
        means = harmonic(*self.accuracies(biases))
        best = np.flatnonzero(means == means.max())
        return float(biases[best[len(best) // 2]])
