"""One image on its way to a vector."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from novelpair.io.images import Picture


@dataclass(frozen=True, slots=True)
class Item:
    """One image to be read.

    Attributes:
        path: Its file, or its name where there is no file.
        picture: Its content, where there is no file.
        known_object: Its object, if the user knows it.
        fault: Why it is already known to be unusable.
        known_cells: The labels that the user knows, by field.
        is_index: Whether it is a stored index, which only searching can use.
    """

    path: str
    picture: Picture | None = None
    known_object: str | None = None
    fault: str | None = None
    known_cells: Mapping[str, str] | None = None
    is_index: bool = False


@dataclass(frozen=True)
class Skipped:
    """An image that could not be used.

    Attributes:
        path: Its file or name.
        reason: What is wrong with it.
    """

    path: str
    reason: str


@dataclass(slots=True)
class EmbeddedImage:
    """One image's outcome: a vector or a fault."""

    item: Item
    digest: bytes | None = None
    """Of the file's content. None for an image in memory, which is never cached."""
    vector: np.ndarray | None = None
    fault: str | None = None

    @property
    def skipped(self) -> Skipped:
        return Skipped(self.item.path, self.fault or "")


@dataclass(frozen=True, slots=True)
class RowToFill:
    """One row of a table whose blanks are to be filled.

    Attributes:
        number: As an editor shows it.
        photo: Its image.
        given: The labels that people gave it, by field.
        blanks: The fields whose cells are empty.
        group: Its product. Empty if it stands alone.
    """

    number: int
    photo: Item
    given: dict[str, str]
    blanks: list[str]
    group: str = ""


@dataclass(frozen=True, slots=True)
class Suggestion:
    """What a model makes of one blank cell.

    Attributes:
        status: "filled", "review" or "skipped".
        value: The likeliest value as a cell's text, or None if there is none.
        confidence: The probability that it is right.
    """

    status: str
    value: str | None = None
    confidence: float | None = None
