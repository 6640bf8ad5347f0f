"""One image on its way to a vector."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from novelpair.io.images import Picture

NO_PHOTO = "the path is empty"


@dataclass(frozen=True, slots=True)
class Item:
    """One image to be read.

    Attributes:
        path: Its file, or its name where there is no file.
        picture: Its content, where there is no file.
        fault: Why it is already known to be unusable.
        text: Its row's title and description.
        cells: The labels that its row has, by field.
        is_further: Whether it is one more photo of the product that the item before it shows.
        is_index: Whether it is a stored index, which only searching can use.
    """

    path: str
    picture: Picture | None = None
    fault: str | None = None
    text: str = ""
    cells: Mapping[str, str] = field(default_factory=dict, hash=False)
    is_index: bool = False
    is_further: bool = False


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


def photos_by_product(images: Iterable[EmbeddedImage]) -> Iterator[list[EmbeddedImage]]:
    photos: list[EmbeddedImage] = []
    for image in images:
        if photos and not image.item.is_further:
            yield photos
            photos = []
        photos.append(image)
    if photos:
        yield photos
