"""Seeded compositional splits.

Pairs are edges between attributes and objects. A pair may be held out only if a spanning forest stays in training,
which keeps every label there and keeps attributes and objects comparable.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from novelpair.datasets.dataset import FEW_IMAGES, SPLITS, Dataset
from novelpair.datasets.reading import as_dataset
from novelpair.errors import NovelpairError, check_choice, some
from novelpair.io.files import PathLike
from novelpair.io.images import UnreadableImage, digest, read_file
from novelpair.labels.vocabulary import Codes, distinct_pairs, positions
from novelpair.progress import log

_TRAIN, _VAL, _TEST, _EITHER = range(4)
_MOST_FOR_VALIDATION = 0.2
_SEEN_SHARES = 0.7, 0.15, 0.15

Indices = NDArray[np.int64]


class TooFewPairs(NovelpairError):
    """Nothing can be held out."""


def split_dataset(
    data: Dataset | PathLike,
    *,
    unseen: float = 0.3,
    group: str | None = None,
    overlapping: bool = False,
    exact_ratio: bool = False,
    seed: int = 0,
) -> Dataset:
    """The same images with a new split. Images of seen pairs go 70:15:15 to train, val and test.

    `unseen` is the share of pairs kept out of training. Validation takes half of them (at most a fifth of all pairs)
    and test the rest, unless `overlapping` gives all to both. Rows with one value in the column `group`, and identical
    files, stay together. `exact_ratio` meets `unseen` even where that disconnects the pairs or drops a label from
    training, as the AO-CLEVr splits do.
    """
    data = as_dataset(data)
    if not 0 < unseen < 1 or seed < 0:
        raise NovelpairError("--unseen is a share between 0 and 1, such as 0.3, and --seed is at least 0.")
    random = np.random.default_rng(seed)
    pairs = distinct_pairs(data.labels)
    least = 1 if overlapping else 2
    wanted = max(least, min(round(unseen * len(pairs)), len(pairs) - 1))
    held = _held_pairs(data, random, wanted, least, exact_ratio)
    if len(held) < wanted:
        log.warning(
            "Only %d of %d pairs can be unseen with the rest connected; see --exact-ratio.", len(held), len(pairs)
        )
    homes = np.full(len(pairs), _TRAIN)
    homes[held] = _EITHER if overlapping else _TEST
    if not overlapping:
        homes[held[: max(1, min(len(held) // 2, round(_MOST_FOR_VALIDATION * len(pairs))))]] = _VAL
    splits = _assign(positions(data.labels, pairs), homes, _groups(data, group), random)
    if (left_out := data.rows[splits == ""]).size:
        log.warning("%d rows are in no split, as their group also holds pairs of another: rows %s.",
                    len(left_out), some(left_out.tolist()))  # fmt: skip
    return replace(data, splits=splits, listed_pairs={})


def spare_pairs(pairs: Codes, order: Indices) -> tuple[list[int], list[int]]:
    """Divide `order` into the pairs that a spanning forest can do without, and the forest. Later pairs are kept."""
    forest = DisjointSet([(column, int(code)) for column in (0, 1) for code in pairs[:, column]])
    spare: list[int] = []
    needed: list[int] = []
    for index in order[::-1].tolist():
        (needed if forest.merge((0, int(pairs[index, 0])), (1, int(pairs[index, 1]))) else spare).append(index)
    return spare[::-1], needed[::-1]


def _held_pairs(data: Dataset, random: np.random.Generator, wanted: int, least: int, exact: bool) -> Indices:
    pairs = distinct_pairs(data.labels)
    order = random.permutation(len(pairs))
    counts = np.bincount(positions(data.labels, pairs))
    # A pair with a photo or two is a poor anchor for its labels, so the forest takes it last.
    spare, needed = spare_pairs(pairs, order[np.argsort(counts[order] >= FEW_IMAGES, kind="stable")])
    held = random.permutation(spare)[:wanted].astype(np.int64).tolist()
    while exact and len(held) < wanted and len(needed) > 1:
        uses = Counter((column, pairs[index, column]) for index in needed for column in (0, 1))
        held.append(max(needed, key=lambda index: min(uses[0, pairs[index, 0]], uses[1, pairs[index, 1]], 2)))
        needed.remove(held[-1])
    if len(held) < least:
        attributes, objects = (len(np.unique(pairs[:, column])) for column in (0, 1))
        raise TooFewPairs(
            f"{data.source} has {attributes} attribute(s) and {objects} object(s) in {len(pairs)} pair(s), too few to "
            "hold any out. Add images so that at least two attributes each appear with the same three objects."
        )
    return random.permutation(held)


def _groups(data: Dataset, column: str | None) -> Indices:
    """[N]: a number shared by rows with the same value in `column`, or with identical images."""
    if column is not None:
        if not data.columns:
            raise NovelpairError(f'{data.source} has no column "{column}" to group by, besides its labels.')
        check_choice("column", column, data.columns)
    linked = DisjointSet(range(len(data)))
    first: dict[str | bytes, int] = {}
    for row in range(len(data)):
        linked.merge(row, first.setdefault(_identity(data, row), row))
        if column is not None and (value := data.columns[column][row]):
            linked.merge(row, first.setdefault(value, row))
    return np.unique([linked[row] for row in range(len(data))], return_inverse=True)[1]


def _identity(data: Dataset, row: int) -> bytes:
    if data.features is not None:
        return digest(data.features[row].tobytes())
    try:
        return digest(read_file(data.paths[row]))
    except UnreadableImage:
        return digest(ascii(data.paths[row]).encode())


def _assign(pair_of: Indices, homes: Indices, groups: Indices, random: np.random.Generator) -> NDArray[np.str_]:
    """Give each group one split. `homes` says where each pair belongs; a row that cannot follow its group gets ""."""
    by_group = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    members = [by_group[index] for index in random.permutation(len(by_group))]
    placed = np.zeros((len(homes), 3))
    sizes = np.bincount(pair_of)
    targets = np.where(homes[:, None] == _TRAIN, _SEEN_SHARES, (0, 0.5, 0.5))
    splits = np.full(len(pair_of), "", dtype="U5")

    def place(rows: Indices, split: int) -> None:
        home = homes[pair_of[rows]]
        fits = rows[(home == _TRAIN) | (home == split) | ((home == _EITHER) & (split != _TRAIN))]
        splits[fits] = SPLITS[split]
        np.add.at(placed[:, split], pair_of[fits], 1)

    # First each seen pair gets a training image, at the least cost in unseen images.
    waiting = []
    for rows in sorted(members, key=lambda rows: np.count_nonzero(homes[pair_of[rows]])):
        if ((homes[pair_of[rows]] == _TRAIN) & (placed[pair_of[rows], _TRAIN] == 0)).any():
            place(rows, _TRAIN)
        else:
            waiting.append(rows)
    # Groups with unseen pairs choose next; the others then make up each split's share.
    for index in sorted(random.permutation(len(waiting)), key=lambda index: not homes[pair_of[waiting[index]]].any()):
        pairs = pair_of[waiting[index]]
        seen, votes = pairs[homes[pairs] == _TRAIN], np.bincount(homes[pairs], minlength=4)
        if len(seen) and placed[seen, _VAL:].sum() >= sizes[seen].sum() / 2 and placed[pairs].sum(axis=1).all():
            split = _TRAIN  # Where most groups mix seen and unseen pairs, training would otherwise starve.
        elif votes[_VAL] or votes[_TEST]:
            split = _VAL if votes[_VAL] > votes[_TEST] else _TEST
        else:
            own = pairs[homes[pairs] == homes[pairs].max()]
            shortfall = (targets[own] * (placed[own].sum(axis=1, keepdims=True) + 1) - placed[own]).sum(axis=0)
            split = int(np.argmax(np.where(targets[own[0]] > 0, shortfall + 1e-6 * random.random(3), -np.inf)))
        place(waiting[index], split)
    return splits
