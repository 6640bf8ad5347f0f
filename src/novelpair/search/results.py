"""What a search returns."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from novelpair.io.items import Skipped
from novelpair.labels.vocabulary import fold


@dataclass(frozen=True)
class Match:
    """A row or a photo that a search found.

    Attributes:
        path: The photo's file or name. For a row it is the first that could be read, and None if it has none.
        score: The probability that it is what was asked for. Unlike a tag's confidence, it makes no allowance for
            wrong labels, so it leans high. With `like` or words that name no label, it is a measure between 0 and 1
            that is good only for ranking.
        row_id: The table's own id of the row, if it has a column of ids.
        row: The row's number, where the header is 1. None for a photo that came from no table.
        title: The row's title, if it has one.
        id: Its number in the index, which `like` takes.
    """

    path: str | None
    score: float
    row_id: str | None = None
    row: int | None = None
    title: str | None = None
    id: int = field(default=-1, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. Only a result from a table has `row_id`, `row` and `title`."""
        of_row = {"row_id": self.row_id, "row": self.row, "title": self.title} if self.row or self.title else {}
        return {"path": self.path, "score": self.score, **of_row}


@dataclass(frozen=True)
class Term:
    """How one part of a search was understood.

    Attributes:
        words: What was typed. None for a field that stays as it is in `like`.
        field: The field that the words speak of. None for words that name no label.
        values: The values that they stand for, of which any will do.
    """

    words: str | None
    field: str | None
    values: list[str]

    @property
    def is_negated(self) -> bool:
        """Whether the words say what to leave out. `values` are then the field's others."""
        return bool(self.words and self.words.startswith("not ") and self.words not in map(fold, self.values))

    def __str__(self) -> str:
        if self.field is None:
            return f'text: "{self.words}"'
        if self.is_negated:
            return f"{self.field}: {self.words}"
        return f"{self.field}: {' or '.join(self.values)}{'' if self.words else ' (as in the example)'}"


@dataclass(frozen=True)
class Matches:
    """What a search found. Also a sequence of its `results`.

    Attributes:
        seen: Whether training had the pair. True if no pair was asked for.
        results: The best rows or photos, best first.
        skipped: The images that could not be read, with the reasons.
        understood: How each part of the search was understood.
        nothing_fits: Whether even the best result is unlikely to be what was asked for.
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
        return asdict(self) | {"results": [match.to_dict() for match in self.results]}
