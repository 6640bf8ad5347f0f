"""What `compare` returns: two models' figures, and their mistakes pair by pair."""

from dataclasses import asdict, dataclass, field
from typing import Any

from novelpair.evaluation.paired import Difference
from novelpair.evaluation.results import ErrorAnalysis
from novelpair.labels.vocabulary import Pair

_LEAST_ROWS = 10  # For a verdict. With fewer, no interval here keeps its promise.

HEADLINES = {
    "auc": "AUC",
    "best_hm": "Best harmonic mean",
    "best_seen": "Best seen",
    "best_unseen": "Best unseen",
    "calibrated.seen": "Seen, at each model's bias",
    "calibrated.unseen": "Unseen, at each model's bias",
    "calibrated.hm": "Harmonic, at each model's bias",
    "causal_protocol.harmonic": "Causal's harmonic",
    "causal_protocol.closed": "Causal's closed",
    "causal_protocol.ausuc": "Causal's AUSUC",
    "attribute_accuracy": "Attribute",
    "object_accuracy": "Object",
}
"""The figures that a table shows, with their titles."""


@dataclass(frozen=True)
class Mistake:
    """An image that a model got wrong.

    Attributes:
        path: The image's file.
        tag: The pair that the model gave it.
    """

    path: str
    tag: Pair


@dataclass(frozen=True)
class PairErrors:
    """One model's mistakes on the images of one pair, as `predict` tags them.

    Attributes:
        seen: Whether the model was trained on the pair.
        error_rate: The percentage of the images that it got wrong.
        mistaken_for: Its commonest wrong tag.
        examples: A few images that it got wrong and the other model got right.
    """

    seen: bool
    error_rate: float
    mistaken_for: Pair | None
    examples: list[Mistake]


@dataclass(frozen=True)
class PairComparison:
    """Both models on the images of one pair.

    Attributes:
        attribute: The pair's attribute.
        object: The pair's object.
        images: The number of its images.
        a: Model A's mistakes.
        b: Model B's mistakes.
    """

    attribute: str
    object: str
    images: int
    a: PairErrors
    b: PairErrors

    @property
    def lead(self) -> float:
        """By how many points A's error rate is the lower."""
        return self.b.error_rate - self.a.error_rate


@dataclass(frozen=True)
class Disagreement:
    """A cell that one model gets right, and the other wrong.

    Attributes:
        row: Its row's number, as an editor shows it.
        title: The row's title, or "".
        path: The row's photo, or "".
        field: Its column.
        winner: "a" or "b": the model that is right.
        value: That model's value.
        mistaken_for: The other's.
    """

    row: int
    title: str
    path: str
    field: str
    winner: str
    value: str
    mistaken_for: str


@dataclass(frozen=True)
class Side:
    """What concerns one of the two models alone.

    Attributes:
        method: The name of its method.
        errors: Its kinds of mistake on unseen pairs.
        error_ratio: Unseen images taken for a seen pair, over those taken for another unseen pair. 1 is balanced.
        curve: The (seen, unseen) points of its sweep.
    """

    method: str
    errors: ErrorAnalysis | None
    error_ratio: float | None
    curve: list[tuple[float, float]] = field(repr=False)


@dataclass(frozen=True)
class Comparison:
    """Two models on the same rows.

    The figures are those of `Evaluation`. Each is None where either model's is undefined.

    Attributes:
        fields: The accuracy of each field that both models have.
        rows: The share of rows in which all those fields are right.
        is_benchmark: Whether the task is the papers', and both models saw the same pairs. Then the AUC decides.
        is_about_pairs: Whether the task is the papers': photos, one pair of labels, and a split.
        disagreements: The cells that only one of the models gets right.
        source: The data that they were compared on.
        auc: The area under the sweep's curve.
        best_hm: The best harmonic mean of seen and unseen accuracy.
        best_seen: The best accuracy on seen pairs.
        best_unseen: The best accuracy on unseen pairs.
        attribute_accuracy: How often the attribute is right, without bias.
        object_accuracy: How often the object is right, without bias.
        attribute_accuracy_at_max_bias: How often the attribute is right when unseen pairs are preferred outright.
        object_accuracy_at_max_bias: How often the object is right when unseen pairs are preferred outright.
        calibrated: The accuracies at each model's own bias, by name.
        causal_protocol: Causal's figures by name, averaged over images.
        causal_protocol_balanced: Causal's figures by name, averaged over pairs.
        split: The split that was compared, if any.
        split_fingerprint: Identifies the labels and the split of the whole data set.
        world: "closed" or "open".
        images: The number of rows.
        a: Model A's mistakes and curve.
        b: Model B's mistakes and curve.
        pairs: Every pair, from A's biggest win to its biggest loss.
        warnings: Reasons to read the comparison with care.
        skipped: The rows that were left out.
        undefined: The reason for each figure that is None, by its dotted name.
    """

    fields: dict[str, Difference]
    rows: Difference
    is_benchmark: bool
    is_about_pairs: bool
    disagreements: list[Disagreement] = field(repr=False)
    source: str
    auc: Difference | None
    best_hm: Difference | None
    best_seen: Difference | None
    best_unseen: Difference | None
    attribute_accuracy: Difference | None
    object_accuracy: Difference | None
    attribute_accuracy_at_max_bias: Difference | None
    object_accuracy_at_max_bias: Difference | None
    calibrated: dict[str, Difference | None]
    causal_protocol: dict[str, Difference | None]
    causal_protocol_balanced: dict[str, Difference | None]
    split: str | None
    split_fingerprint: str
    world: str
    images: int
    a: Side
    b: Side
    pairs: list[PairComparison] = field(repr=False)
    warnings: list[str]
    skipped: list[str]
    undefined: dict[str, str]

    def figure(self, name: str) -> Difference | None:
        """Look up one figure.

        Args:
            name: Its dotted name, such as `calibrated.hm`.
        """
        group, _, member = name.rpartition(".")
        return getattr(self, group)[member] if group else getattr(self, name)

    def wins(self) -> list[PairComparison]:
        """The pairs on which A errs less, by the most first."""
        return [pair for pair in self.pairs if pair.lead > 0]

    def losses(self) -> list[PairComparison]:
        """The pairs on which B errs less, by the most first."""
        return [pair for pair in reversed(self.pairs) if pair.lead < 0]

    def verdict(self) -> str:
        """A sentence on the AUC for a benchmark, and otherwise on the share of rows that are right."""
        if self.images < _LEAST_ROWS:
            return f"These rows are too few to say which model is better. That takes at least {_LEAST_ROWS}."
        title, found = ("AUC", self.auc) if self.is_benchmark and self.auc else ("Rows right", self.rows)
        interval = f"the 95% interval of A − B, {found.low:+.1f} to {found.high:+.1f},"
        if not found.excludes_zero:
            return f"{title}: {interval} includes zero, so these rows do not show which is better."
        return f"{title}: {interval} excludes zero, so {'A' if found.low > 0 else 'B'} is better."

    def to_dict(self) -> dict[str, Any]:
        """The comparison as nested dicts, ready for JSON."""
        return asdict(self)
