"""One image on its way to a vector."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from novelpair.io.images import Picture

NO_PHOTO = "the path is empty"
Photo = TypeVar("Photo")


class RowOrigin(NamedTuple):
    """The row of a table that an item comes from. An index stores it, in this order.

    Attributes:
        table: The table's file.
        number: The row's number.
        id: The table's own id of the row, if it has one.
        title: The row's title, if it has one.
        details: Its cells that the model does not read, and by which it may be searched for.
    """

    table: str
    number: int
    id: str | None
    title: str | None
    details: Sequence[str] = ()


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
        row: Where its product stands in a table.
    """

    path: str
    picture: Picture | None = None
    fault: str | None = None
    text: str = ""
    cells: Mapping[str, str] = field(default_factory=dict, hash=False)
    is_index: bool = False
    is_further: bool = False
    row: RowOrigin | None = None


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


def items_by_product(items: Iterable[Item]) -> Iterator[list[Item]]:
    return _by_product(items, lambda item: item.is_further)


def photos_by_product(images: Iterable[EmbeddedImage]) -> Iterator[list[EmbeddedImage]]:
    return _by_product(images, lambda image: image.item.is_further)


def _by_product(photos: Iterable[Photo], is_further: Callable[[Photo], bool]) -> Iterator[list[Photo]]:
    product: list[Photo] = []
    for photo in photos:
        if product and not is_further(photo):
            yield product
            product = []
        product.append(photo)
    if product:
        yield product
