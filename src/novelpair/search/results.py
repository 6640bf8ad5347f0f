"""What a search returns."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from novelpair.io.items import Skipped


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
