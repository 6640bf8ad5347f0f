"""The difference between two models' figures, with an interval from a paired bootstrap over pairs.

Photos of one pair succeed and fail together, so whole pairs are resampled. The biases stay those of the full sample,
which makes every figure a function of a few counts for each pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from novelpair.evaluation.protocols import Ranked, ausuc_is_defined
from novelpair.evaluation.sweep import Floats, Sweep, harmonic
from novelpair.labels.vocabulary import Mask, Pair

RESAMPLES = 2000
_LABEL_FIGURES = (
    "attribute_accuracy",
    "object_accuracy",
    "attribute_accuracy_at_max_bias",
    "object_accuracy_at_max_bias",
)
_CAUSAL_FIGURES = ("unseen", "seen", "harmonic", "closed", "ausuc")
FIGURES = (
    *("auc", "best_hm", "best_seen", "best_unseen"),
    *_LABEL_FIGURES,
    *("calibrated.seen", "calibrated.unseen", "calibrated.hm"),
    *(f"causal_protocol.{name}" for name in _CAUSAL_FIGURES),
    *(f"causal_protocol_balanced.{name}" for name in _CAUSAL_FIGURES),
)
"""The figures that can be resampled."""


class PairOutcomes(BaseModel):
    """How many images of each true pair one model got right. Every list has an entry for each pair."""

    version: Literal[1] = 1
    pairs: list[Pair]
    """Sorted, and spelt as in the data."""
    seen: list[bool]
    images: list[int]
    hits: dict[str, list[int]]
    """By the rule that judged them: unbiased, closed, calibrated, or the name of a single label's accuracy."""
    field_hits: list[list[int]]
    """At each of the field's biases. With one kind of image only, at the bias that favours it outright."""
    ausuc_hits: list[list[int]]
    """At each of Causal's biases. With one kind of image only, at none."""


@dataclass(frozen=True)
class Difference:
    """One figure of two models, in percent.

    Attributes:
        a: Model A's figure.
        b: Model B's figure.
        difference: a − b.
        low: The lower end of the difference's 95% interval.
        high: Its upper end.
    """

    a: float
    b: float
    difference: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval lies on one side of zero."""
        return self.low > 0 or self.high < 0


def outcomes_of(ranked: Ranked, labels: Sequence[Pair], bias: float) -> PairOutcomes:
    """`labels` names each image's true pair, and `bias` is the model's own."""
    _, first_images, pair_of_image = np.unique(ranked.truth, return_index=True, return_inverse=True)
    order = sorted(range(len(first_images)), key=lambda pair: labels[int(first_images[pair])])

    def count(hits: Mask) -> list[int]:
        return np.bincount(pair_of_image[hits], minlength=len(order))[order].tolist()

    def count_along(sweep: Sweep, biases: Floats) -> list[list[int]]:
        counts = [count(sweep.hits(point)) for point in biases]
        return np.reshape(counts, (len(biases), len(order))).T.tolist()

    if ranked.has_both_kinds:
        field_biases = ranked.field_biases()
        ausuc_biases = ranked.ausuc_biases()
    else:
        field_biases = np.array([-np.inf if ranked.is_seen.all() else np.inf])
        ausuc_biases = np.empty(0)
    label_hits = dict(zip(_LABEL_FIGURES, ranked.label_hits().T, strict=True))
    hits = {
        "unbiased": ranked.unbiased_best() == ranked.truth,
        "closed": ranked.evaluated.columns[:, 0] == ranked.truth,
        "calibrated": ranked.sweep.hits(bias),
        **label_hits,
    }
    return PairOutcomes(
        pairs=[labels[image] for image in first_images[order]],
        seen=ranked.is_seen[first_images[order]].tolist(),
        images=count(np.ones(len(ranked.truth), dtype=bool)),
        hits={rule: count(right) for rule, right in hits.items()},
        field_hits=count_along(ranked.sweep, field_biases),
        ausuc_hits=count_along(ranked.causal_sweep, ausuc_biases),
    )


def paired_difference(a: Sequence[PairOutcomes], b: Sequence[PairOutcomes], figure: str) -> Difference | None:
    """The mean of a figure over the runs `a`, less its mean over the runs `b`, with a 95% interval.

    The interval covers the choice of pairs, not the choice of seeds.

    Args:
        a: One model's runs.
        b: The other's. `b[i]` is on the same split as `a[i]`.
        figure: A dotted name from an evaluation, such as `auc` or `causal_protocol.unseen`.

    Returns:
        None if the figure is not among FIGURES or is undefined in a run, or if the runs do not match.
    """
    if figure not in FIGURES or not a or len(a) != len(b):
        return None
    generator = np.random.default_rng(0)
    weights_of_split: dict[object, Floats] = {}
    values_a = []
    values_b = []
    for run_a, run_b in zip(a, b, strict=True):
        if run_a.pairs != run_b.pairs:
            return None
        # Models that were trained on different pairs make up to four kinds: seen by both, by either, or by neither.
        kinds = 2 * np.array(run_a.seen) + np.array(run_b.seen)
        split = (tuple(run_a.pairs), tuple(kinds))
        if split not in weights_of_split:
            weights_of_split[split] = resampled_weights(kinds, generator)
        value_a = weighted_figure(run_a, figure, weights_of_split[split])
        value_b = weighted_figure(run_b, figure, weights_of_split[split])
        if value_a is None or value_b is None:
            return None
        values_a.append(value_a)
        values_b.append(value_b)
    mean_a = np.mean(values_a, axis=0)
    mean_b = np.mean(values_b, axis=0)
    differences = mean_a - mean_b
    # Rounding keeps an error in the last bit from passing for an interval that excludes zero.
    low, high = np.percentile(differences[1:], [2.5, 97.5]).round(9)
    return Difference(float(mean_a[0]), float(mean_b[0]), float(differences[0]), float(low), float(high))


def resampled_weights(kinds: NDArray[np.int64], generator: np.random.Generator) -> Floats:
    """[1 + RESAMPLES, pairs]: how often each pair is drawn from among its kind. The first row is the full sample."""
    weights = np.ones((1 + RESAMPLES, len(kinds)))
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        chances = np.full(len(members), 1 / len(members))
        weights[1:, members] = generator.multinomial(len(members), chances, size=RESAMPLES)
    return weights


def weighted_figure(outcomes: PairOutcomes, figure: str, weights: Floats) -> Floats | None:
    """[samples]: the figure, in percent, with each pair counted as often as a row of `weights` says.

    The first row decides whether the figure is defined.
    """
    protocol, _, name = figure.rpartition(".")
    images = np.array(outcomes.images)
    is_seen = np.array(outcomes.seen)
    if protocol == "causal_protocol_balanced":
        weights = weights / images

    def accuracy(hits: list[int] | list[list[int]], among: Mask) -> Floats:
        """[samples, biases]"""
        counts = np.reshape(hits, (len(images), -1))[among]
        chosen = weights[:, among]
        return (chosen @ counts) / (chosen @ images[among])[:, None]

    if name in _LABEL_FIGURES:
        return 100 * accuracy(outcomes.hits[name], np.ones_like(is_seen))[:, 0]

    hits: list[int] | list[list[int]]
    if not protocol:
        hits = outcomes.field_hits
    elif protocol == "calibrated":
        hits = outcomes.hits["calibrated"]
    elif name == "ausuc":
        hits = outcomes.ausuc_hits
    elif name == "closed":
        hits = outcomes.hits["closed"]
    else:
        hits = outcomes.hits["unbiased"]

    if name in ("seen", "best_seen"):
        return 100 * accuracy(hits, is_seen).max(axis=1) if is_seen.any() else None
    if name in ("unseen", "best_unseen", "closed"):
        return None if is_seen.all() else 100 * accuracy(hits, ~is_seen).max(axis=1)
    if is_seen.all() or not is_seen.any():
        return None
    seen = accuracy(hits, is_seen)
    unseen = accuracy(hits, ~is_seen)
    if name == "auc":
        # Under a large top-k some unseen images are right at any bias. The area still begins at zero.
        return 100 * (np.trapezoid(seen, unseen) + seen[:, 0] * unseen[:, 0])
    if name == "ausuc":
        if not ausuc_is_defined(seen[0], unseen[0]):
            return None
        return 100 * (np.trapezoid(unseen, seen) + seen[:, 0] * unseen[:, 0])
    return 100 * harmonic(seen, unseen).max(axis=1)
