"""Decides whether two photos are copies: roughly from their sketches, then closely from the photos themselves.

The limits are in levels of 255. They were set on planted copies of training photos (benchmarks/planted_copies.py),
so that about one in a hundred fails.
"""

import functools

import numpy as np

from novelpair.data.copies.alignment import WHOLE, gaussian_weights, improved, overlap
from novelpair.io.images import Picture, decode

_SKETCH_GRID = 12, 12
_SKETCH_STEPS = 5
_LONGEST_COMPARED_SIDE = 128
_SHORTEST_COMPARED_SIDE = 16
_ALIGNING_BLUR = 0.7
_FINE_DETAIL = 1.5  # Detail is what a blur of this many pixels removes.
_TO_BRIGHTNESS_AND_COLOUR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


def compare_sketches(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For pairs of sketches [P, 3, H, W]: their mismatch, which is below 1 for copies, and their frames."""
    frames = np.tile(WHOLE, (len(first), 1, 1))
    for _ in range(_SKETCH_STEPS):
        frames = _aligned(first, second, frames, _SKETCH_GRID)
    first_view, second_view = overlap(first, second, frames, _SKETCH_GRID, blur=1)
    difference = np.sqrt(((first_view - second_view) ** 2).mean(axis=(2, 3)).sum(axis=1))
    contrast = np.sqrt(first_view.var(axis=(2, 3)).sum(axis=1))
    return difference / (2 + 0.04 * contrast), frames


def planes(picture: Picture) -> np.ndarray:
    """[3, H, W]: brightness, then two channels of colour, at no more than twice the size that is compared."""
    side = 2 * _LONGEST_COMPARED_SIDE
    image = decode(picture, side)
    image.thumbnail((side, side))
    return np.tensordot(_TO_BRIGHTNESS_AND_COLOUR, np.asarray(image), axes=(1, 2))


def are_copies(first: np.ndarray, second: np.ndarray, frame: np.ndarray) -> bool:
    """Compares two photos' `planes` at the size of the smaller. `frame` comes from their sketches."""
    size = np.minimum(first.shape[1:], second.shape[1:])
    size = size * min(1, _LONGEST_COMPARED_SIDE / size.max())
    height, width = np.maximum(size, _SHORTEST_COMPARED_SIDE).astype(int).tolist()
    frames = frame[None]
    for grid in (height // 2, width // 2), (height, width):
        frames = _aligned(first[None], second[None], frames, grid)
    first_view, second_view = overlap(first[None], second[None], frames, (height, width), blur=0.55)
    return _same_tones(first_view[0], second_view[0]) and _same_detail(first_view[0, 0], second_view[0, 0])


def _aligned(first: np.ndarray, second: np.ndarray, frames: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Better frames, from the brightness alone."""
    first_view, second_view = overlap(first[:, :1], second[:, :1], frames, grid, _ALIGNING_BLUR)
    return improved(frames, first_view[:, 0], second_view[:, 0])


def _same_tones(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether no spot or patch differs in brightness or colour by more than copying explains.

    Compression and resizing leave fine noise, and disturb edges. So more is allowed where the difference is noisy or
    the photo has contrast. A lipstick's new shade, in an otherwise untouched photo, has neither excuse.
    """
    difference = first - second
    noise = np.sqrt(_blurred(_detail(difference) ** 2, 6))
    brightness_noise = noise[0]
    colour_noise = np.hypot(*noise[1:])
    mean = (first + second) / 2
    brightness_contrast = _contrast(mean[0], 3)
    colour_contrast = np.hypot(*_contrast(mean[1:], 4))

    spots = np.abs(_blurred(difference[0], 1.2))
    patches = _blurred(difference, 3)
    # Noise in a strong colour is clipped at 0 or 255, which changes the brightness too.
    allowed_in_spots = 1.2 + 2.4 * brightness_noise + colour_noise + 0.036 * brightness_contrast
    allowed_in_patches = 1.2 + 1.1 * brightness_noise + 0.8 * colour_noise + 0.02 * brightness_contrast
    allowed_in_colour = 2 + 0.5 * brightness_noise + colour_noise + 0.1 * colour_contrast
    return bool(
        (spots < allowed_in_spots).all()
        and (np.abs(patches[0]) < allowed_in_patches).all()
        and (np.hypot(*patches[1:]) < allowed_in_colour).all()
    )


def _same_detail(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the two show the same detail wherever both show some.

    A copy may lose detail, or gain noise where there was none. Another print or another grain means another photo.
    """
    first = _detail(first)
    second = _detail(second)
    in_both = np.minimum(_blurred(first**2, 2), _blurred(second**2, 2))
    unshared = np.maximum(in_both - _blurred(first * second, 2), 0)
    faint_and_widespread = (unshared / (in_both + 1)).mean()
    strong_in_one_place = (unshared / (in_both + 20)).max()
    return bool(faint_and_widespread < 0.045 and strong_in_one_place < 0.3)


def _detail(values: np.ndarray) -> np.ndarray:
    return values - _blurred(values, _FINE_DETAIL)


def _contrast(values: np.ndarray, radius: float) -> np.ndarray:
    """The standard deviation around each pixel."""
    return np.sqrt(np.maximum(_blurred(values**2, radius) - _blurred(values, radius) ** 2, 0))


def _blurred(values: np.ndarray, radius: float) -> np.ndarray:
    return _gaussian(values.shape[-2], radius) @ values @ _gaussian(values.shape[-1], radius).T


@functools.lru_cache(maxsize=256)
def _gaussian(size: int, radius: float) -> np.ndarray:
    places = np.arange(size, dtype=np.float32)
    return gaussian_weights((places[:, None] - places) / radius)
