"""What prediction and search return. Confidences are probabilities."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from novelpair.io.items import Skipped


@dataclass(frozen=True)
class Tag:
    attribute: str | None
    """None only under `min_precision`, where the object alone is sure; likewise `object`."""
    object: str | None
    confidence: float
    seen: bool
    """Whether training had this pair. True of a label alone."""


@dataclass(frozen=True)
class Guess:
    label: str
    confidence: float


@dataclass(frozen=True)
class Prediction:
    path: str
    tags: list[Tag]
    """Best first. Under `min_precision`, the one tag that is sure enough, or none."""
    best_attribute: Guess
    best_object: Guess
    status: str | None = None
    """Under `min_precision`: "pair", "object", "attribute" or "review"."""
    suggestions: list[Tag] = field(default_factory=list)
    """Under `min_precision`, where no pair is sure: the best pairs, for a reviewer."""


@dataclass(frozen=True)
class Predictions:
    """Also a sequence of its `predictions`, which are in input order."""

    predictions: list[Prediction]
    skipped: list[Skipped]

    def __len__(self) -> int:
        return len(self.predictions)

    def __getitem__(self, index: int) -> Prediction:
        return self.predictions[index]

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self.predictions)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Match:
    path: str
    score: float
    """The probability that the image shows what was asked for."""


@dataclass(frozen=True)
class Matches:
    """Also a sequence of its `results`, which are best first."""

    attribute: str | None
    object: str | None
    seen: bool
    """Whether training had the pair."""
    results: list[Match]
    skipped: list[Skipped]

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Match:
        return self.results[index]

    def __iter__(self) -> Iterator[Match]:
        return iter(self.results)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
