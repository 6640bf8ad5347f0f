"""What an evaluation returns. Accuracies and areas are percentages; None means undefined."""

from dataclasses import asdict, dataclass, field, fields, is_dataclass
from types import UnionType
from typing import Any, cast, get_args


@dataclass(frozen=True)
class Calibrated:
    """Accuracy at the one bias that was chosen beforehand."""

    bias: float
    seen: float | None
    unseen: float | None
    hm: float | None


@dataclass(frozen=True)
class CausalProtocol:
    """Atzmon et al. 2020: top-1 and without bias, except for the area."""

    unseen: float | None
    seen: float | None
    harmonic: float | None
    closed: float | None
    ausuc: float | None


@dataclass(frozen=True)
class ErrorAnalysis:
    """Mistakes on images of unseen pairs (Atzmon et al. 2020, appendix G).

    The first three divide the mistakes; the last two are shares of all unseen images.
    """

    attribute_right: float
    object_right: float
    neither_right: float
    unseen_as_seen: float
    unseen_as_unseen: float


@dataclass(frozen=True)
class Retrieval:
    """Ranking the images for each pair, averaged over pairs."""

    k: int
    seen_precision: float | None
    unseen_precision: float | None
    seen_map: float | None
    unseen_map: float | None


@dataclass(frozen=True)
class Reliability:
    """Whether the best tag's confidence matches how often it is right."""

    error: float
    """Expected calibration error over ten equal bins, as a probability."""
    bins: list[tuple[float, float, int]]
    """Mean confidence, share right and images, for each bin that has any."""


@dataclass(frozen=True)
class Pida:
    """Post-interventional disagreement: 0 when a label's mean representation ignores the other label."""

    attribute: float
    object: float


@dataclass(frozen=True)
class Evaluation:
    split: str | None
    world: str
    top_k: int
    images: int
    candidates: int
    auc: float | None
    best_hm: float | None
    best_seen: float | None
    best_unseen: float | None
    attribute_accuracy: float
    object_accuracy: float
    attribute_accuracy_at_max_bias: float
    """With unseen pairs preferred outright, as IVR's tables report it."""
    object_accuracy_at_max_bias: float
    exact_auc: float | None
    calibrated: Calibrated
    causal_protocol: CausalProtocol
    causal_protocol_balanced: CausalProtocol
    """Averaged over pairs rather than images, as for AO-CLEVr."""
    errors: ErrorAnalysis | None
    curve: list[tuple[float, float]] = field(repr=False)
    """Up to 101 (seen, unseen) points of the exact curve."""
    retrieval: Retrieval | None = None
    reliability: Reliability | None = None
    pida: Pida | None = None
    skipped: list[str] = field(default_factory=list)
    undefined: dict[str, str] = field(default_factory=dict)
    """Why each None is None, by its dotted name."""
    split_fingerprint: str | None = None
    """Identifies the labels and the split of the whole data set. None where only scores were given."""

    def to_dict(self) -> dict[str, Any]:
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
    for entry in fields(record):
        kinds = get_args(entry.type) if isinstance(entry.type, UnionType) else (entry.type,)
        if is_dataclass(kinds[0]):
            names += figure_names(cast(type, kinds[0]), f"{prefix}{entry.name}.")
        elif kinds[0] is float:
            names.append(prefix + entry.name)
    return names
