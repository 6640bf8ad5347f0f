"""Lays one picture over another that may have been cropped or resized. Every function takes a batch of pairs.

A *window* [P, 2, 2] is a rectangle in each picture: its top and bottom, then its left and right, as shares of the
picture's height and width. A *frame* is the window that the whole first picture takes up in the second.
"""

import numpy as np

WHOLE = np.array([[0, 1], [0, 1]], np.float32)
_FURTHEST_EDGE = 0.25
_MARGIN = 2  # In widths of the blur.
_DAMPING = 0.003


def view(pictures: np.ndarray, windows: np.ndarray, shape: tuple[int, int], blur: float) -> np.ndarray:
    """The windows of pictures [P, C, H, W], resampled to `shape`. `blur` is a Gaussian's width, in the new pixels."""
    down = _resampling(windows[:, 0], pictures.shape[2], shape[0], blur)
    across = _resampling(windows[:, 1], pictures.shape[3], shape[1], blur)
    return down[:, None] @ pictures @ across[:, None].swapaxes(2, 3)


def _resampling(spans: np.ndarray, old_size: int, new_size: int, blur: float) -> np.ndarray:
    """[P, new, old]: the weight of each old pixel in each new one.

    The outermost new pixels keep a margin from the span's ends, so that what lies beyond does not bleed in.
    """
    margin = _MARGIN * blur
    step = np.diff(spans) * old_size / (new_size - 1 + 2 * margin)
    new_centres = spans[:, :1] * old_size + step * (np.arange(new_size, dtype=np.float32) + margin)
    old_centres = np.arange(old_size, dtype=np.float32) + 0.5
    return gaussian_weights((new_centres[:, :, None] - old_centres) / (blur * step[:, :, None]))


def gaussian_weights(distances: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 along the last axis, from distances in standard deviations."""
    weights = np.exp(-0.5 * np.minimum(distances**2, 50))  # Smaller weights would be subnormal floats, which are slow.
    return weights / weights.sum(axis=-1, keepdims=True)


def overlap(
    first: np.ndarray, second: np.ndarray, frames: np.ndarray, shape: tuple[int, int], blur: float
) -> tuple[np.ndarray, np.ndarray]:
    """Views of the part that both pictures show."""
    in_second = np.clip(frames, 0, 1)
    in_first = (in_second - frames[:, :, :1]) / np.diff(frames)
    return view(first, in_first, shape, blur), view(second, in_second, shape, blur)


def improved(frames: np.ndarray, first_view: np.ndarray, second_view: np.ndarray) -> np.ndarray:
    """Frames under which the views [P, H, W] differ less: one Gauss-Newton step, as in Lucas and Kanade's method."""
    pairs, height, width = first_view.shape
    slope_down, slope_across = np.gradient((first_view + second_view) / 2, 1 / height, 1 / width, axis=(1, 2))
    down = ((np.arange(height, dtype=np.float32) + 0.5) / height)[:, None]
    across = (np.arange(width, dtype=np.float32) + 0.5) / width
    # What moving each of the four edges does to the second view.
    effects = [slope_down * (1 - down), slope_down * down, slope_across * (1 - across), slope_across * across]
    jacobian = np.stack(effects, axis=1).reshape(pairs, 4, -1)
    normal = jacobian @ jacobian.swapaxes(1, 2)
    # Stripes do not say how far to move along them.
    normal += np.eye(4, dtype=np.float32) * (1 + _DAMPING * normal.max(axis=(1, 2), keepdims=True))
    steps = np.linalg.solve(normal, jacobian @ (first_view - second_view).reshape(pairs, -1, 1))
    return np.clip(frames + steps.reshape(pairs, 2, 2), WHOLE - _FURTHEST_EDGE, WHOLE + _FURTHEST_EDGE)
