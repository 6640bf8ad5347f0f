"""What `predict` returns. Confidences are probabilities."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from novelpair.evidence.source import Evidence
from novelpair.io.items import Skipped


@dataclass(frozen=True)
class Tag:
    """A pair that an image may show.

    Attributes:
        attribute: None under `min_precision` where only the object is sure, and in a model without an attribute.
        object: Likewise.
        confidence: The probability that the tag is right.
        seen: Whether training had this pair. True of a label alone.
    """

    attribute: str | None
    object: str | None
    confidence: float
    seen: bool


@dataclass(frozen=True)
class FieldGuess:
    """The likeliest value of one field.

    Attributes:
        value: The value, or a list of them in a multi-valued field.
        confidence: The probability that it is exactly right.
        accepted: Whether it is sure enough for `min_precision`, which is 0.9 by default.
        applies: False where such a product has no such field.
        evidence: What speaks for the value.
        is_new: Whether the value was copied from the text, and no labelled row has it.
    """

    value: str | list[str]
    confidence: float
    accepted: bool
    applies: bool
    evidence: Evidence
    is_new: bool = False


@dataclass(frozen=True)
class Prediction:
    """What a model makes of one image.

    Attributes:
        path: The image's file or name. For a row without a photo, its table and number.
        tags: The likeliest pairs, best first. Under `min_precision`, the one tag that is sure enough, or none.
        status: Under `min_precision`, what is sure enough: "pair", "object", "attribute", or "review" for nothing.
        suggestions: Under `min_precision`, where no pair is sure: the likeliest pairs, for a reviewer.
        fields: The likeliest value of every label column, by its header.
        unfamiliar: Whether the photo is unlike every training photo, so that no guess should be trusted.
        unread: The product's photos that could not be read, with the reasons. It was tagged without them.
    """

    path: str
    tags: list[Tag]
    status: str | None = None
    suggestions: list[Tag] = field(default_factory=list)
    fields: dict[str, FieldGuess] = field(default_factory=dict)
    unfamiliar: bool = False
    unread: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class Predictions:
    """Also a sequence of its `predictions`.

    Attributes:
        predictions: One for each usable image, in input order.
        skipped: The images that could not be used, with the reasons.
    """

    predictions: list[Prediction]
    skipped: list[Skipped]

    def __len__(self) -> int:
        return len(self.predictions)

    def __getitem__(self, index: int) -> Prediction:
        return self.predictions[index]

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self.predictions)

    def to_dict(self) -> dict[str, Any]:
        """The predictions as nested dicts, ready for JSON."""
        return asdict(self)
