"""What a source of evidence is. In the shapes, N counts products and V a field's values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, Self

import numpy as np

from novelpair.backbones.spec import FeatureSpec
from novelpair.evidence.products import Products
from novelpair.labels.schema import Field, Schema
from novelpair.pairs.trained_head import TrainedHead


@dataclass(frozen=True)
class Findings:
    """Features of a few of the products' values. Each array has an entry for each. Of equal ones, the first counts."""

    rows: np.ndarray
    values: np.ndarray
    """An index from V upward stands for one of the product's `Scores.copied`."""
    features: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scores:
    """What one source makes of one field. A feature is of about unit size, and 0 if there is nothing to say."""

    logits: np.ndarray
    """[N, V], or [N, V + C] with `copied`. The sources' logits are added up to choose the candidates."""
    features: dict[str, np.ndarray] = field(default_factory=dict)
    """For the ranker. Each is [N, V], [N, 1] or [V]."""
    findings: Findings | None = None
    copied: np.ndarray | None = None
    """[N, C]: values that the field lacks, as strings. An empty one is none."""


@dataclass(frozen=True)
class Evidence:
    """What in a row speaks for a value.

    Attributes:
        words: Those of its text.
        photo: Whether the photo alone suggests the value.
        cells: The fields whose given cells make it likelier.
        similar: The title of a labelled row that is much like this one and has the value.
    """

    words: list[str] = field(default_factory=list)
    photo: bool = False
    cells: list[str] = field(default_factory=list)
    similar: str | None = None

    def __add__(self, other: "Evidence") -> "Evidence":
        words = list(dict.fromkeys(self.words + other.words))
        return Evidence(words, self.photo or other.photo, self.cells + other.cells, self.similar or other.similar)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    products: Products
    schema: Schema
    """By which the products' cells are coded."""
    fields: Sequence[Field]
    """Those to learn."""
    head: TrainedHead | None = None
    """The method that was trained on these products' photos."""
    features: FeatureSpec | None = None
    device: str = "cpu"


class Source(Protocol):
    """A frozen dataclass of plain values and arrays, whose fields' names are a stored format."""

    name: ClassVar[str]
    reads_photos: ClassVar[bool]

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        """None if the products lack what this source reads."""

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        """For each of the fields in turn, or None where it has nothing to say."""

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        """What speaks for one value [N] of each product, with the product's index. BLANK asks for nothing."""


def log_odds(hits: np.ndarray, trials: np.ndarray, usual: float, prior_trials: float = 1) -> np.ndarray:
    """Of a share that is smoothed toward the usual one."""
    usual = min(max(usual, 0.01), 0.99)
    return np.log((hits + prior_trials * usual) / (trials - hits + prior_trials * (1 - usual))).astype(np.float32)
