"""The field's bias-sweep protocol and Causal's, from one pass over the scores. See docs/evaluation.md."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from novelpair.errors import check_choice
from novelpair.evaluation.diagnostics import analyse_errors
from novelpair.evaluation.results import Calibrated, CausalProtocol, Evaluation, flatten
from novelpair.evaluation.sweep import _FIELD_POINTS, _MARGIN, Floats, Sweep, harmonic
from novelpair.inference.ranking import NO_COLUMN, Best, Indices, Tiles, check_top_k
from novelpair.labels.vocabulary import Codes, Mask

WORLDS = ("closed", "open")


def ausuc_is_defined(seen: Floats, unseen: Floats) -> bool:
    """Whether each accuracy falls to 1% or less at its end of Causal's sweep."""
    # The rounding makes exactly 1% count, however it was summed.
    return bool(round(max(seen.min(), unseen.min()), 12) <= 0.01)


@dataclass(frozen=True)
class Columns:
    """The scored pairs, and the part that each plays."""

    pairs: Codes
    seen: Mask
    evaluated: Mask
    """Belongs to the split under evaluation."""
    listed: Mask
    """Belongs to any split."""


class Ranked:
    """Each image's best seen and unseen columns."""

    def __init__(self, tiles: Tiles, truth: Indices, columns: Columns, world: str = "closed", top_k: int = 1) -> None:
        check_choice("world", world, WORLDS)
        check_top_k(top_k)
        self.truth, self.columns, self.world, self.top_k = truth, columns, world, top_k
        self.is_seen = columns.seen[truth]
        self.candidates = len(columns.pairs) if world == "open" else int((columns.seen | columns.evaluated).sum())

        def best(mask: Mask) -> Best:
            return Best.among(tiles, np.flatnonzero(mask), len(truth), min(top_k, self.candidates))

        others = ~columns.seen & ~columns.evaluated
        self.seen = best(columns.seen)
        self.evaluated = best(~columns.seen & columns.evaluated)
        self.listed = self.evaluated.merge(best(others & columns.listed))
        self.unseen = self.listed.merge(best(others & ~columns.listed)) if world == "open" else self.evaluated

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
        """The biases of the sweep's `field_curve`, with the largest float for infinity."""
        gaps = np.sort(self.sweep.field_gaps)
        biases = np.minimum(gaps - _MARGIN, np.nextafter(gaps, -np.inf))
        step = max(len(gaps) // _FIELD_POINTS, 1)
        limits = np.finfo(float)
        return np.clip(np.append(biases[::step], np.inf), limits.min, limits.max)

    def ausuc_biases(self) -> Floats:
        """Causal's 100 biases, descending. Both kinds of image must be present."""
        gaps = self.evaluated.scores[:, 0] - self.seen.scores[:, 0]
        steps = (1 + abs(gaps.min()) + abs(gaps.max())) ** (np.arange(50) / 49) - 1
        limits = np.finfo(float)
        return np.clip(np.concatenate([steps[::-1], -steps]), limits.min, limits.max)

    def label_hits(self) -> Mask:
        """[N, 4]: whether the attribute and the object are right without bias, then with unseen pairs preferred."""
        pairs = self.columns.pairs
        hits = []
        for predicted in self.seen.merge(self.unseen).columns, self._unseen_first():
            hits.append((pairs[predicted] == pairs[self.truth][:, None]).any(axis=1))
        return np.hstack(hits)

    def figure(self, name: str, balanced: bool) -> float:
        """One figure to select by, in percent. Both kinds of image must be present."""
        if name in ("auc", "hm"):
            seen, unseen = self.sweep.field_curve()
            return 100 * float(np.trapezoid(seen, unseen) if name == "auc" else harmonic(seen, unseen).max())
        return getattr(self._causal(balanced), name) or 0.0

    def evaluation(self, bias: float = 0.0, split: str | None = None) -> Evaluation:
        auc = best_hm = best_seen = best_unseen = exact_auc = None
        curve = []
        if self.has_both_kinds:
            seen, unseen = self.sweep.field_curve()
            auc, best_hm = self.figure("auc", False), self.figure("hm", False)
            best_seen, best_unseen = 100 * float(seen.max()), 100 * float(unseen.max())
            exact_auc = 100 * self.sweep.exact_area()
            biases = self.sweep.every_bias()
            seen, unseen = self.sweep.accuracies(biases[np.unique(np.linspace(0, len(biases) - 1, 101).astype(int))])
            curve = list(zip((100 * seen).tolist(), (100 * unseen).tolist(), strict=True))
        elif self.is_seen.all():
            best_seen = 100 * float(self.sweep.hits(-np.inf).mean())
        else:
            best_unseen = 100 * float(self.sweep.hits(np.inf).mean())
        ones = np.ones(len(self.truth))
        label_accuracies = 100 * self.label_hits().mean(axis=0)
        attribute, object_, attribute_at_max_bias, object_at_max_bias = label_accuracies.tolist()
        result = Evaluation(
            split,
            self.world,
            self.top_k,
            len(self.truth),
            self.candidates,
            auc,
            best_hm,
            best_seen,
            best_unseen,
            attribute,
            object_,
            attribute_at_max_bias,
            object_at_max_bias,
            exact_auc,
            Calibrated(bias, *self._by_kind(self.sweep.hits(bias), ones)),
            self._causal(balanced=False),
            self._causal(balanced=True),
            analyse_errors(self.columns.pairs, self.columns.seen, self.truth, self.unbiased_best()),
            curve,
        )
        return replace(result, undefined=self._reasons(result))

    def _unseen_first(self) -> Indices:
        columns = np.hstack([self.unseen.columns, self.seen.columns])
        order = np.argsort(columns == NO_COLUMN, axis=1, kind="stable")
        return np.take_along_axis(columns, order[:, : self.seen.columns.shape[1]], 1)

    def _by_kind(self, hits: Mask, weights: Floats) -> tuple[float | None, float | None, float | None]:
        """Seen accuracy, unseen accuracy and their harmonic mean."""
        seen, unseen = (
            100 * float(np.average(hits[kind], weights=weights[kind])) if kind.any() else None
            for kind in (self.is_seen, ~self.is_seen)
        )
        return seen, unseen, None if seen is None or unseen is None else float(harmonic(seen, unseen))

    def unbiased_best(self) -> Indices:
        return self.seen.merge(self.listed).columns[:, 0]

    def _causal(self, balanced: bool) -> CausalProtocol:
        weights = 1 / np.bincount(self.truth)[self.truth] if balanced else np.ones(len(self.truth))
        seen, unseen, mean = self._by_kind(self.unbiased_best() == self.truth, weights)
        closed = self._by_kind(self.evaluated.columns[:, 0] == self.truth, weights)[1]
        return CausalProtocol(unseen, seen, mean, closed, self._ausuc(weights) if self.has_both_kinds else None)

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
            if name in ("retrieval", "reliability", "pida"):
                reasons[name] = "needs a model, not only its scores"
            elif name == "errors" and not self.is_seen.all():
                reasons[name] = "no image of an unseen pair was mistaken"
            elif self.has_both_kinds:
                reasons[name] = "tied scores keep an accuracy from reaching zero at either end of the sweep"
            else:
                reasons[name] = f"no image is of {'an unseen' if self.is_seen.all() else 'a seen'} pair"
        return reasons
