"""What prediction and search return. Confidences are probabilities."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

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
class Evidence:
    """What in a row speaks for a value.

    Attributes:
        words: Those of its text.
        photo: Whether the photo alone suggests the value.
        cells: The fields whose given cells make it likelier.
    """

    words: list[str]
    photo: bool
    cells: list[str]


@dataclass(frozen=True)
class FieldGuess:
    """The likeliest value of one field.

    Attributes:
        value: The value, or a list of them in a multi-valued field.
        confidence: The probability that it is exactly right.
        accepted: Whether it is sure enough for `min_precision`, which is 0.9 by default.
        applies: False where such a product has no such field.
        evidence: What speaks for the value.
    """

    value: str | list[str]
    confidence: float
    accepted: bool
    applies: bool
    evidence: Evidence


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
    """

    path: str
    tags: list[Tag]
    status: str | None = None
    suggestions: list[Tag] = field(default_factory=list)
    fields: dict[str, FieldGuess] = field(default_factory=dict)
    unfamiliar: bool = False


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


@dataclass(frozen=True)
class Match:
    """An image that a search found.

    Attributes:
        path: The image's file or name.
        score: The probability that the image shows what was asked for. Unlike a tag's confidence, it makes no
            allowance for wrong labels, so it leans high. With `like` or words that name no label, it is a measure
            between 0 and 1 that is good only for ranking.
    """

    path: str
    score: float


@dataclass(frozen=True)
class Term:
    """How one part of a search was understood.

    Attributes:
        words: What was typed. None for a field that stays as it is in the `like` photo.
        field: The field that the words speak of. None for words that the backbone read as text.
        values: The values that they stand for, of which any will do.
    """

    words: str | None
    field: str | None
    values: list[str]

    def __str__(self) -> str:
        if self.field is None:
            return f'text: "{self.words}"'
        if self.words and self.words.startswith("not "):
            return f"{self.field}: {self.words}"
        return f"{self.field}: {' or '.join(self.values)}{'' if self.words else ' (as in the photo)'}"


@dataclass(frozen=True)
class Matches:
    """What a search found. Also a sequence of its `results`.

    Attributes:
        seen: Whether training had the pair. True if no pair was asked for.
        results: The best images, best first.
        skipped: The images that could not be read, with the reasons.
        understood: How each part of the search was understood.
        nothing_fits: Whether even the best image is unlikely to be what was asked for.
    """

    seen: bool
    results: list[Match]
    skipped: list[Skipped]
    understood: list[Term] = field(default_factory=list, compare=False)
    nothing_fits: bool = False

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Match:
        return self.results[index]

    def __iter__(self) -> Iterator[Match]:
        return iter(self.results)

    def to_dict(self) -> dict[str, Any]:
        """The result as nested dicts, ready for JSON."""
        return asdict(self)
