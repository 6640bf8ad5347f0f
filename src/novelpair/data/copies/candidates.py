"""Chooses the few pairs of sketches that are worth comparing, in time that grows about as their number does."""

from collections.abc import Iterator

import numpy as np

from novelpair.data.copies.alignment import WHOLE, view

_NEIGHBOURS = 10
_GRID = 6, 6
_DIMENSIONS = 32
_TRIAL_CROPS = 1000
_LARGEST_TRIAL_CROP = 0.08
_NOISE_VARIANCE = 1.0  # What saving again adds to a cell of the grid, in levels squared.
_TREES = 8
_LEAF_SIZE = 512
_AT_ONCE = 1024


def candidate_pairs(sketches: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """[P, 2]: each of `photos`, which are positions in `sketches`, with its nearest among them. No pair repeats."""
    random = np.random.default_rng(0)
    neighbours = _nearest(_descriptors(sketches, photos, random), random)
    pairs = np.stack([np.repeat(photos, _NEIGHBOURS), photos[neighbours.ravel()]], axis=1)
    return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)


def _descriptors(sketches: np.ndarray, photos: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A coarse grid of colours, in the directions that tell these photos apart and that cropping changes least.

    On a plain grid, a cropped shoe is nearer to many other shoes than to its own original.
    """
    batches = [photos[start : start + _AT_ONCE] for start in range(0, len(photos), _AT_ONCE)]
    grids = np.concatenate([_grids(sketches[batch], WHOLE[None]) for batch in batches])
    grids -= grids.mean(axis=0)

    sample = sketches[random.choice(photos, _TRIAL_CROPS)]
    margins = random.uniform(0, _LARGEST_TRIAL_CROP, (_TRIAL_CROPS, 2, 2)) * [1, -1]
    changes = _grids(sample, WHOLE + margins) - _grids(sample, WHOLE[None])
    variances, directions = np.linalg.eigh(changes.T @ changes / _TRIAL_CROPS)
    whitened = grids @ (directions / np.sqrt(variances + _NOISE_VARIANCE)).astype(np.float32)
    _, components = np.linalg.eigh(whitened.T @ whitened)
    return whitened @ components[:, -_DIMENSIONS:]


def _grids(sketches: np.ndarray, windows: np.ndarray) -> np.ndarray:
    return view(sketches, windows, _GRID, blur=0.6).reshape(len(sketches), -1)


def _nearest(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[N, neighbours]: the nearest points among those that share a leaf in any of several random trees.

    A point that has too few neighbours has itself in the other places.
    """
    nearest = np.tile(np.arange(len(points))[:, None], _NEIGHBOURS)
    distances = np.full(nearest.shape, np.inf, np.float32)
    place_in_leaf = np.empty(len(points), np.int64)
    for _ in range(_TREES):
        for leaf in _leaves(points, np.arange(len(points)), random):
            squares = (points[leaf] ** 2).sum(axis=1)
            among = squares[:, None] + squares - 2 * points[leaf] @ points[leaf].T
            np.fill_diagonal(among, np.inf)
            # A neighbour that an earlier tree found must not take a second place.
            place_in_leaf[leaf] = np.arange(len(leaf))
            rows, places = np.nonzero(np.isin(nearest[leaf], leaf))
            among[rows, place_in_leaf[nearest[leaf[rows], places]]] = np.inf

            all_distances = np.hstack([distances[leaf], among])
            all_points = np.hstack([nearest[leaf], np.broadcast_to(leaf, among.shape)])
            best = np.argpartition(all_distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
            distances[leaf] = np.take_along_axis(all_distances, best, axis=1)
            nearest[leaf] = np.take_along_axis(all_points, best, axis=1)
    return nearest


def _leaves(points: np.ndarray, members: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Halves the members again and again, each time across the line between two of them."""
    if len(members) <= _LEAF_SIZE:
        yield members
        return
    first, second = points[random.choice(members, 2, replace=False)]
    order = np.argsort(points[members] @ (first - second), kind="stable")
    for half in np.array_split(members[order], 2):
        yield from _leaves(points, half, random)
