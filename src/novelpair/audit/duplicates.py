"""The public function that finds copies among any images."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from novelpair.data.collection import Images, collect
from novelpair.data.copies.grouping import copy_groups
from novelpair.data.copies.sketches import read_sketches
from novelpair.errors import NovelpairError, some
from novelpair.io.items import Item, Skipped


@dataclass(frozen=True)
class Duplicates:
    """The copies among some images.

    Attributes:
        groups: The paths of each photo's copies, two or more, in the order in which they were given.
        images: How many images were compared.
        skipped: The images that could not be read.
    """

    groups: list[list[str]]
    images: int
    skipped: list[Skipped]


def duplicates(images: Images | Iterable[Item]) -> Duplicates:
    """Find copies of a photo: identical, resized, saved again in any format, or slightly cropped. It needs no model.

    The same product in another colour is not a copy. A file that is given twice, or through a link, counts once.

    Args:
        images: Files, folders, tables with a path column, or PIL images.

    Returns:
        The groups of copies, and the images that were skipped.

    Example:
        for paths in novelpair.duplicates("photos").groups:
            print(paths)
    """
    items = _each_file_once(collect(images))
    sketches, faults = read_sketches(items)
    skipped = [Skipped(items[position].path, reason) for position, reason in faults.items()]
    if skipped and not sketches.items:
        reasons = some([f"{image.path} ({image.reason})" for image in skipped])
        raise NovelpairError(f"No image could be read: {reasons}. Give files, folders, or a table of their paths.")
    groups = [[sketches.items[position].path for position in group] for group in copy_groups(sketches)]
    return Duplicates(groups, len(sketches.items), skipped)


def _each_file_once(items: Iterable[Item]) -> list[Item]:
    """Otherwise a file would be called its own copy, and someone would delete it."""
    distinct: dict[str | int, Item] = {}
    for position, item in enumerate(items):
        is_file = item.picture is None and not item.fault
        distinct.setdefault(os.path.realpath(item.path) if is_file else position, item)
    return list(distinct.values())
