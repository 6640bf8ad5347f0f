"""One image on its way to a vector."""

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
    """

    path: str
    picture: Picture | None = None
    known_object: str | None = None
    fault: str | None = None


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
