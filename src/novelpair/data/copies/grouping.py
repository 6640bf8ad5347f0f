"""From sketches to groups of copies."""

import functools
from collections import defaultdict
from contextlib import suppress

import numpy as np

from novelpair.data.copies.candidates import candidate_pairs
from novelpair.data.copies.comparison import are_copies, compare_sketches, planes
from novelpair.data.copies.sketches import Sketches, picture_of
from novelpair.io.images import UnreadableImage
from novelpair.progress import progress

_LEAST_SIDE = 16
"""A smaller image shows too little to tell a near copy from a likeness."""
_CLOSE_LOOKS = 3
_PAIRS_AT_ONCE = 512
_PHOTOS_KEPT_DECODED = 32


def copy_groups(sketches: Sketches) -> list[list[int]]:
    """The positions of the photos that have a copy, group by group, in order.

    Each photo of a group is a copy of one photo in it, the group's head. So a series of small changes, in which only
    neighbours are alike, never becomes one group.
    """
    twins = _twins(sketches)
    comparable = np.array([first for first in twins if sketches.sizes[first].min() >= _LEAST_SIDE])
    judge = _Judge(sketches)
    links = _links(judge, _lookalikes(sketches.pixels, comparable)) if len(comparable) > 1 else {}

    groups = []
    free = set(twins)
    # An original is linked to each of its copies, which need not be linked to one another.
    for head in sorted(twins, key=lambda photo: -len(links.get(photo, []))):
        if head in free:
            members = _gather(judge, head, links, free)
            free.difference_update(members)
            groups.append(sorted(twin for member in members for twin in twins[member]))
    return sorted(group for group in groups if len(group) > 1)


def _twins(sketches: Sketches) -> dict[int, list[int]]:
    """Photos with the very same pixels, under the first of them. Only that one needs comparing."""
    by_content = defaultdict(list)
    for photo, content in enumerate(sketches.pixel_digests):
        by_content[content].append(photo)
    return {photos[0]: photos for photos in by_content.values()}


def _lookalikes(pixels: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """[P, 2]: each of `photos` with the few candidates whose aligned sketches match its own best."""
    pairs = candidate_pairs(pixels, photos)
    matches = defaultdict(list)
    with progress("Comparing sketches", len(pairs)) as advance:
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            batch = pairs[start : start + _PAIRS_AT_ONCE]
            mismatches, _ = compare_sketches(pixels[batch[:, 0]], pixels[batch[:, 1]])
            for place in np.flatnonzero(mismatches < 1).tolist():
                for photo in batch[place].tolist():
                    matches[photo].append((mismatches[place], start + place))
            advance(len(batch))
    chosen = {place for found in matches.values() for _, place in sorted(found)[:_CLOSE_LOOKS]}
    return pairs[sorted(chosen)]


class _Judge:
    """Compares photos by their positions. It reads a photo again only where the sketches agree."""

    def __init__(self, sketches: Sketches) -> None:
        self._pixels = sketches.pixels
        self._planes = functools.lru_cache(_PHOTOS_KEPT_DECODED)(
            lambda photo: planes(picture_of(sketches.items[photo]))
        )

    def copies_among(self, pairs: np.ndarray) -> list[tuple[int, int]]:
        mismatches, frames = compare_sketches(self._pixels[pairs[:, 0]], self._pixels[pairs[:, 1]])
        alike = mismatches < 1
        copies = []
        for (first, second), frame in zip(pairs[alike].tolist(), frames[alike], strict=True):
            with suppress(UnreadableImage):  # The file has changed since it was sketched.
                if are_copies(self._planes(first), self._planes(second), frame):
                    copies.append((first, second))
        return copies


def _links(judge: _Judge, pairs: np.ndarray) -> dict[int, list[int]]:
    """For each photo that has any, its copies among these pairs."""
    links = defaultdict(list)
    with progress("Comparing images", len(pairs)) as advance:
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            batch = pairs[start : start + _PAIRS_AT_ONCE]
            for first, second in judge.copies_among(batch):
                links[first].append(second)
                links[second].append(first)
            advance(len(batch))
    return dict(links)


def _gather(judge: _Judge, head: int, links: dict[int, list[int]], free: set[int]) -> list[int]:
    """The head and its copies. Their own links are tried too, because a photo has only a few candidates."""
    members = [head]
    tried = {head}
    for member in members:  # The list grows as copies are found.
        for other in links.get(member, []):
            if other in free and other not in tried:
                tried.add(other)
                if member == head or judge.copies_among(np.array([[head, other]])):
                    members.append(other)
    return members
