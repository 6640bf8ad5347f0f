"""The field's bias-sweep protocol and Causal's, from one pass over the scores. See docs/evaluation.md."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from novelpair.errors import check_choice
from novelpair.evaluation.diagnostics import analyse_errors
from novelpair.evaluation.results import Calibrated, CausalProtocol, Evaluation, flatten
from novelpair.evaluation.sweep import Floats, Sweep, finite, harmonic
from novelpair.labels.vocabulary import Codes, Mask
from novelpair.pairs.ranking import NO_COLUMN, Best, Indices, Tiles, check_top_k

WORLDS = ("closed", "open")
NEED_A_MODEL = ("retrieval", "reliability", "pida", "row_accuracy")
"""The figures that scores alone cannot give."""
_CURVE_POINTS = 101
_FEW_UNSEEN_IMAGES = 100  # With as many, an accuracy is still uncertain by ten points either way.


def ausuc_is_defined(seen: Floats, unseen: Floats) -> bool:
    """Whether each accuracy falls to 1% or less at its end of Causal's sweep."""
    # The rounding makes exactly 1% count, however it was summed.
    return bool(round(max(seen.min(), unseen.min()), 12) <= 0.01)


@dataclass(frozen=True)
class PairColumns:
    """The scored pairs, and the part that each plays."""

    pairs: Codes
    seen: Mask
    evaluated: Mask
    """Belongs to the split under evaluation."""
    listed: Mask
    """Belongs to any split."""


class _Accuracies(NamedTuple):
    """In percent. None where there is no image of that kind."""

    seen: float | None
    unseen: float | None
    harmonic: float | None


def _percent_right(hits: Mask, weights: Floats) -> float | None:
    if len(hits) == 0:
        return None
    return 100 * float(np.average(hits, weights=weights))


class Ranked:
    """Each image's best seen and unseen columns."""

    def __init__(
        self,
        tiles: Tiles,
        truth: Indices,
        columns: PairColumns,
        world: str = "closed",
        top_k: int = 1,
        feasible: Mask | None = None,
    ) -> None:
        """`feasible` narrows the open world's candidates. It must hold the seen pairs."""
        check_choice("world", world, WORLDS)
        check_top_k(top_k)
        self.truth = truth
        self.columns = columns
        self.world = world
        self.top_k = top_k
        self.is_seen = columns.seen[truth]
        self.is_masked = feasible is not None
        if feasible is not None:
            self.candidates = int(feasible.sum())
        elif world == "open":
            self.candidates = len(columns.pairs)
        else:
            self.candidates = int(np.count_nonzero(columns.seen | columns.evaluated))

        def best(mask: Mask) -> Best:
            return Best.among(tiles, np.flatnonzero(mask), len(truth), min(top_k, self.candidates))

        others = ~columns.seen & ~columns.evaluated
        self.seen = best(columns.seen)
        self.evaluated = best(~columns.seen & columns.evaluated)
        self.listed = self.evaluated.merge(best(others & columns.listed))
        if feasible is not None:
            self.unseen = best(~columns.seen & feasible)
        elif world == "open":
            self.unseen = self.listed.merge(best(others & ~columns.listed))
        else:
            self.unseen = self.evaluated

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.is_seen.any() and not self.is_seen.all())

    @cached_property
    def sweep(self) -> Sweep:
        return Sweep.of(self.seen, self.unseen, self.truth, self.is_seen)

    @cached_property
    def causal_sweep(self) -> Sweep:
        """Top-1, among the seen pairs and the split's."""
        return Sweep.of(self.seen.first(), self.evaluated.first(), self.truth, self.is_seen)

    def field_biases(self) -> Floats:
        return self.sweep.field_biases()

    def ausuc_biases(self) -> Floats:
        """Causal's 100 biases, descending. Both kinds of image must be present."""
        gaps = self.evaluated.scores[:, 0] - self.seen.scores[:, 0]
        reach = 1 + abs(gaps.min()) + abs(gaps.max())
        steps = reach ** (np.arange(50) / 49) - 1
        return finite(np.concatenate([steps[::-1], -steps]))

    def label_hits(self) -> Mask:
        """[N, 4]: whether the attribute and the object are right without bias, then with unseen pairs preferred."""
        pairs = self.columns.pairs
        true_labels = pairs[self.truth][:, None]
        unbiased = pairs[self.seen.merge(self.unseen).columns] == true_labels
        unseen_preferred = pairs[self._unseen_first()] == true_labels
        return np.hstack([unbiased.any(axis=1), unseen_preferred.any(axis=1)])

    def figure(self, name: str, balanced: bool) -> float:
        """One figure to select by, in percent. Both kinds of image must be present."""
        if name == "auc":
            seen, unseen = self.sweep.field_curve()
            return 100 * float(np.trapezoid(seen, unseen))
        if name == "hm":
            seen, unseen = self.sweep.field_curve()
            return 100 * float(harmonic(seen, unseen).max())
        return getattr(self._causal(balanced), name) or 0.0

    def evaluation(self, bias: float = 0.0, split: str | None = None) -> Evaluation:
        auc = best_hm = best_seen = best_unseen = exact_auc = None
        curve = []
        if self.has_both_kinds:
            seen, unseen = self.sweep.field_curve()
            auc = self.figure("auc", balanced=False)
            best_hm = self.figure("hm", balanced=False)
            best_seen = 100 * float(seen.max())
            best_unseen = 100 * float(unseen.max())
            exact_auc = 100 * self.sweep.exact_area()
            curve = self._exact_curve()
        elif self.is_seen.all():
            best_seen = 100 * float(self.sweep.hits(-np.inf).mean())
        else:
            best_unseen = 100 * float(self.sweep.hits(np.inf).mean())
        calibrated = self._accuracies(self.sweep.hits(bias), np.ones(len(self.truth)))
        label_accuracies = 100 * self.label_hits().mean(axis=0)
        attribute, object_, attribute_at_max_bias, object_at_max_bias = label_accuracies.tolist()
        result = Evaluation(
            split=split,
            world=self.world,
            top_k=self.top_k,
            images=len(self.truth),
            candidates=self.candidates,
            auc=auc,
            best_hm=best_hm,
            best_seen=best_seen,
            best_unseen=best_unseen,
            attribute_accuracy=attribute,
            object_accuracy=object_,
            attribute_accuracy_at_max_bias=attribute_at_max_bias,
            object_accuracy_at_max_bias=object_at_max_bias,
            exact_auc=exact_auc,
            calibrated=Calibrated(bias, calibrated.seen, calibrated.unseen, calibrated.harmonic),
            causal_protocol=self._causal(balanced=False),
            causal_protocol_balanced=self._causal(balanced=True),
            errors=analyse_errors(self.columns.pairs, self.columns.seen, self.truth, self.unbiased_best()),
            curve=curve,
            chance=self._chance() if self.top_k == 1 and not self.is_masked else {},
            notes=self._notes(),
        )
        return replace(result, undefined=self._reasons(result))

    def _chance(self) -> dict[str, float]:
        """Under random scores the sweep is a straight line, from one in S seen pairs to one in U unseen ones."""
        columns = self.columns
        seen = int(columns.seen.sum())
        unseen = self.candidates - seen
        evaluated = int((columns.evaluated & ~columns.seen).sum())
        listed = int((columns.seen | columns.evaluated | columns.listed).sum())
        attributes, objects = (len(np.unique(labels)) for labels in columns.pairs.T)
        choices = {"attribute_accuracy": attributes, "object_accuracy": objects, "best_seen": seen}
        choices |= {f"calibrated.{name}": self.candidates for name in ("seen", "unseen", "hm")}
        choices |= {"best_unseen": unseen, "auc": 2 * seen * unseen, "exact_auc": 2 * seen * unseen}
        choices["best_hm"] = (seen**0.5 + unseen**0.5) ** 2 / 2
        for protocol in "causal_protocol", "causal_protocol_balanced":
            choices |= {f"{protocol}.{name}": listed for name in ("seen", "unseen", "harmonic")}
            choices |= {f"{protocol}.closed": evaluated, f"{protocol}.ausuc": 2 * seen * evaluated}
        return {name: 100 / count for name, count in choices.items() if count}

    def _notes(self) -> list[str]:
        unseen = int((~self.is_seen).sum())
        if not self.has_both_kinds or unseen >= _FEW_UNSEEN_IMAGES:
            return []
        return [f"The AUC means little: it rests on {unseen} unseen image(s), where {_FEW_UNSEEN_IMAGES} are needed."]

    def _unseen_first(self) -> Indices:
        columns = np.hstack([self.unseen.columns, self.seen.columns])
        order = np.argsort(columns == NO_COLUMN, axis=1, kind="stable")
        return np.take_along_axis(columns, order[:, : self.seen.columns.shape[1]], 1)

    def _exact_curve(self) -> list[tuple[float, float]]:
        biases = self.sweep.every_bias()
        chosen = np.unique(np.linspace(0, len(biases) - 1, _CURVE_POINTS).astype(int))
        seen, unseen = self.sweep.accuracies(biases[chosen])
        return list(zip((100 * seen).tolist(), (100 * unseen).tolist(), strict=True))

    def _accuracies(self, hits: Mask, weights: Floats) -> _Accuracies:
        seen = _percent_right(hits[self.is_seen], weights[self.is_seen])
        unseen = _percent_right(hits[~self.is_seen], weights[~self.is_seen])
        if seen is None or unseen is None:
            return _Accuracies(seen, unseen, None)
        return _Accuracies(seen, unseen, float(harmonic(seen, unseen)))

    def unbiased_best(self) -> Indices:
        return self.seen.merge(self.listed).columns[:, 0]

    def _causal(self, balanced: bool) -> CausalProtocol:
        weights = 1 / np.bincount(self.truth)[self.truth] if balanced else np.ones(len(self.truth))
        among_listed = self._accuracies(self.unbiased_best() == self.truth, weights)
        among_unseen = self._accuracies(self.evaluated.columns[:, 0] == self.truth, weights)
        return CausalProtocol(
            unseen=among_listed.unseen,
            seen=among_listed.seen,
            harmonic=among_listed.harmonic,
            closed=among_unseen.unseen,
            ausuc=self._ausuc(weights) if self.has_both_kinds else None,
        )

    def _ausuc(self, weights: Floats) -> float | None:
        seen, unseen = self.causal_sweep.accuracies(self.ausuc_biases(), weights)
        if not ausuc_is_defined(seen, unseen):
            return None
        return 100 * float(np.trapezoid([unseen[0], *unseen, 0], [0, *seen, seen[-1]]))

    def _reasons(self, result: Evaluation) -> dict[str, str]:
        reasons = {}
        for name, value in flatten(result.to_dict()).items():
            if value is not None or name in ("split", "split_fingerprint"):
                continue
            if name in NEED_A_MODEL:
                reasons[name] = "needs a model, not only its scores"
            elif name == "errors" and not self.is_seen.all():
                reasons[name] = "no image of an unseen pair was mistaken"
            elif self.has_both_kinds:
                reasons[name] = "tied scores keep an accuracy from reaching zero at either end of the sweep"
            elif self.is_seen.all():
                reasons[name] = "no image is of an unseen pair"
            else:
                reasons[name] = "no image is of a seen pair"
        return reasons
