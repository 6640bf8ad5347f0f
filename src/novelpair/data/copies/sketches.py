"""Decodes each photo once, and keeps a sketch of it: 24 × 24 pixels, whatever its size and shape."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image

from novelpair.compute.devices import cores
from novelpair.io.images import Picture, UnreadableImage, decode, digest, read_file
from novelpair.io.items import Item
from novelpair.progress import progress

_SIDE = 24
_DECODED_SIDE = 3 * _SIDE
_FILES_AT_ONCE = 1024


@dataclass(frozen=True)
class Sketches:
    """The photos that could be read, in their order."""

    items: list[Item]
    pixels: np.ndarray
    """[N, 3, 24, 24] bytes: brightness, then two channels of colour."""
    sizes: np.ndarray
    """[N, 2]: the width and height as decoded. A large JPEG is decoded smaller than it is."""
    digests: list[bytes]
    """Of each file. Empty for an image in memory."""
    pixel_digests: list[bytes]
    """Of each decoded image."""


def picture_of(item: Item) -> Picture:
    if item.fault:
        raise UnreadableImage(item.fault)
    return read_file(item.path) if item.picture is None else item.picture


def read_sketches(items: Sequence[Item]) -> tuple[Sketches, dict[int, str]]:
    """The sketches of the readable photos, and the faults of the others by position."""
    pixels = np.empty((len(items), 3, _SIDE, _SIDE), np.uint8)
    sizes = np.empty((len(items), 2), np.int64)
    readable: list[Item] = []
    digests = []
    pixel_digests = []
    faults = {}
    with ThreadPoolExecutor(cores()) as pool, progress("Checking images", len(items)) as advance:
        for start in range(0, len(items), _FILES_AT_ONCE):
            batch = items[start : start + _FILES_AT_ONCE]
            for position, outcome in enumerate(pool.map(_sketch, batch), start):
                if isinstance(outcome, str):
                    faults[position] = outcome
                    continue
                pixels[len(readable)] = outcome.pixels
                sizes[len(readable)] = outcome.size
                digests.append(outcome.digest)
                pixel_digests.append(outcome.pixel_digest)
                readable.append(items[position])
            advance(len(batch))
    return Sketches(readable, pixels[: len(readable)], sizes[: len(readable)], digests, pixel_digests), faults


@dataclass(frozen=True)
class _Sketch:
    pixels: np.ndarray
    size: tuple[int, int]
    digest: bytes
    pixel_digest: bytes


def _sketch(item: Item) -> _Sketch | str:
    """Or what is wrong with the photo."""
    try:
        picture = picture_of(item)
        image = decode(picture, _DECODED_SIDE)
    except UnreadableImage as error:
        return str(error)
    small = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=4).convert("YCbCr")
    file_digest = digest(picture) if isinstance(picture, bytes) else b""
    pixel_digest = digest(str(image.size).encode() + image.tobytes())
    return _Sketch(np.asarray(small).transpose(2, 0, 1), image.size, file_digest, pixel_digest)
