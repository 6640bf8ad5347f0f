"""What an evaluation returns. Accuracies and areas are percentages; None means undefined."""

import dataclasses
from dataclasses import asdict, dataclass, field, is_dataclass
from types import UnionType
from typing import Any, cast, get_args


@dataclass(frozen=True)
class Calibrated:
    """Accuracy at the one bias that was chosen beforehand.

    Attributes:
        bias: What was added to the scores of unseen pairs.
        seen: Accuracy on images of seen pairs.
        unseen: Accuracy on images of unseen pairs.
        hm: The harmonic mean of the two.
    """

    bias: float
    seen: float | None
    unseen: float | None
    hm: float | None


@dataclass(frozen=True)
class CausalProtocol:
    """The figures of Atzmon et al. 2020. They are top-1, and all but the area are without bias.

    Attributes:
        unseen: Accuracy on images of unseen pairs.
        seen: Accuracy on images of seen pairs.
        harmonic: The harmonic mean of the two.
        closed: Accuracy on images of unseen pairs, when the split's unseen pairs are the only candidates.
        ausuc: The area under the curve of seen against unseen accuracy, over 100 biases.
    """

    unseen: float | None
    seen: float | None
    harmonic: float | None
    closed: float | None
    ausuc: float | None


@dataclass(frozen=True)
class ErrorAnalysis:
    """Mistakes on images of unseen pairs, in percent (Atzmon et al. 2020, appendix G).

    Attributes:
        attribute_right: The share of mistakes in which only the attribute was right.
        object_right: The share of mistakes in which only the object was right.
        neither_right: The share of mistakes in which both labels were wrong.
        unseen_as_seen: The share of unseen images that were taken for a seen pair.
        unseen_as_unseen: The share of unseen images that were taken for another unseen pair.
    """

    attribute_right: float
    object_right: float
    neither_right: float
    unseen_as_seen: float
    unseen_as_unseen: float


@dataclass(frozen=True)
class Retrieval:
    """How well the images are ranked for each pair, averaged over pairs.

    Attributes:
        k: How many of the best images the precision counts.
        seen_precision: Precision at k, for seen pairs.
        unseen_precision: Precision at k, for unseen pairs.
        seen_map: Mean average precision, for seen pairs.
        unseen_map: Mean average precision, for unseen pairs.
    """

    k: int
    seen_precision: float | None
    unseen_precision: float | None
    seen_map: float | None
    unseen_map: float | None


@dataclass(frozen=True)
class Reliability:
    """Whether the best tag's confidence matches how often it is right.

    Attributes:
        error: Expected calibration error over ten equal bins, as a probability.
        bins: For each bin that has images: their mean confidence, the share that are right, and their number.
    """

    error: float
    bins: list[tuple[float, float, int]]


@dataclass(frozen=True)
class Pida:
    """Post-interventional disagreement: 0 when a label's mean representation ignores the other label.

    Attributes:
        attribute: How far the object shifts the attribute's representation.
        object: How far the attribute shifts the object's representation.
    """

    attribute: float
    object: float


_UNDEFINED_AT_BIAS = Calibrated(0.0, None, None, None)
_UNDEFINED_PROTOCOL = CausalProtocol(None, None, None, None, None)


@dataclass(frozen=True)
class Evaluation:
    """The figures of one evaluation. Accuracies and areas are percentages, and None means undefined.

    The sweep adds a varying bias to the scores of unseen pairs, which trades seen accuracy for unseen accuracy.

    Attributes:
        split: The split that was evaluated, if any.
        world: "closed" or "open".
        top_k: An image counted as right if its pair was among this many best.
        images: The number of rows that have both labels of the pair.
        candidates: The number of pairs that they were ranked against.
        auc: The area under the sweep's curve, at the 20 or so biases that the papers use.
        best_hm: The best harmonic mean of seen and unseen accuracy at those biases.
        best_seen: The best accuracy on images of seen pairs at those biases.
        best_unseen: The best accuracy on images of unseen pairs at those biases.
        attribute_accuracy: How often the attribute is right, without bias.
        object_accuracy: How often the object is right, without bias.
        attribute_accuracy_at_max_bias: How often the attribute is right when unseen pairs are preferred outright,
            as in IVR's tables.
        object_accuracy_at_max_bias: How often the object is right when unseen pairs are preferred outright.
        exact_auc: The area under the curve over every bias.
        calibrated: Accuracy at the bias that was chosen beforehand.
        causal_protocol: Causal's figures, averaged over images.
        causal_protocol_balanced: Causal's figures, averaged over pairs, as for AO-CLEVr.
        errors: The kinds of mistake on unseen pairs.
        curve: Up to 101 (seen, unseen) points of the exact curve.
        retrieval: How well images are found by their pair.
        reliability: How far the confidences can be trusted.
        pida: How well the attribute and the object are disentangled.
        skipped: The rows that were left out.
        undefined: The reason for each figure that is None, by its dotted name.
        split_fingerprint: Identifies the labels and the split of the whole data set. None where only scores were
            given.
        chance: What random scores would give, by each figure's dotted name. Empty under a mask or a `top_k` above 1.
        notes: Reasons to read the figures with care.
        feasibility: The mask's `words` and `threshold`. Empty if there was no mask.
    """

    split: str | None
    world: str
    top_k: int
    images: int
    candidates: int
    auc: float | None = None
    best_hm: float | None = None
    best_seen: float | None = None
    best_unseen: float | None = None
    attribute_accuracy: float | None = None
    object_accuracy: float | None = None
    attribute_accuracy_at_max_bias: float | None = None
    object_accuracy_at_max_bias: float | None = None
    exact_auc: float | None = None
    calibrated: Calibrated = _UNDEFINED_AT_BIAS
    causal_protocol: CausalProtocol = _UNDEFINED_PROTOCOL
    causal_protocol_balanced: CausalProtocol = _UNDEFINED_PROTOCOL
    errors: ErrorAnalysis | None = None
    curve: list[tuple[float, float]] = field(default_factory=list, repr=False)
    retrieval: Retrieval | None = None
    reliability: Reliability | None = None
    pida: Pida | None = None
    skipped: list[str] = field(default_factory=list)
    undefined: dict[str, str] = field(default_factory=dict)
    split_fingerprint: str | None = None
    chance: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    fields: dict[str, dict[str, float | None]] = field(default_factory=dict)
    """For each label column, what `predict` gets right: `images`, and `accuracy`, or `f1` if it is multi-valued."""
    row_accuracy: float | None = None
    """The share of rows in which every cell that is not blank is right."""
    feasibility: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The figures as nested dicts, ready for JSON."""
        return asdict(self)


def flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted names: `causal_protocol.unseen`."""
    flat = {}
    for key, value in record.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def figure_names(record: type = Evaluation, prefix: str = "") -> list[str]:
    """The dotted name of every single figure."""
    names = []
    for entry in dataclasses.fields(record):
        kinds = get_args(entry.type) if isinstance(entry.type, UnionType) else (entry.type,)
        if is_dataclass(kinds[0]):
            names += figure_names(cast(type, kinds[0]), f"{prefix}{entry.name}.")
        elif kinds[0] is float:
            names.append(prefix + entry.name)
    return names
