"""Seeded compositional splits.

Pairs are edges between attributes and objects. A pair may be held out only if a spanning forest stays in training,
which keeps every label there and keeps attributes and objects comparable.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from novelpair.data.copies.grouping import copy_groups
from novelpair.data.copies.sketches import read_sketches
from novelpair.data.dataset import FEW_IMAGES, SPLITS, Dataset, group_columns
from novelpair.data.reading import as_dataset
from novelpair.errors import NovelpairError, check_choice, some
from novelpair.io.files import PathLike
from novelpair.io.images import UnreadableImage, digest, read_file
from novelpair.io.items import Item
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, distinct_pairs, is_complete, positions
from novelpair.progress import log

# A pair's home is where its images belong. A seen pair's home is _TRAIN, although some of its images go to val and
# test. The first three numbers are also places in SPLITS.
_TRAIN = 0
_VAL = 1
_TEST = 2
_VAL_AND_TEST = 3

_MOST_FOR_VALIDATION = 0.2
_SEEN_SHARES = 0.7, 0.15, 0.15
_UNSEEN_SHARES = 0.0, 0.5, 0.5
_NO_SPLIT = ""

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
    """Split a data set so that some of its pairs are never seen in training.

    Images of seen pairs go to train, val and test in the ratio 70:15:15.

    Args:
        data: A data set, or the path of one. Any split that it has is replaced.
        unseen: The share of pairs kept out of training. Validation takes half of them (at most a fifth of all
            pairs), and test takes the rest.
        group: A column, such as a product number. Rows with the same value in it stay in one split, as copies
            of a photo and the photos of one product always do.
        overlapping: Give every unseen pair to both validation and test.
        exact_ratio: Meet `unseen` even if that disconnects the pairs or drops a label from training, as the
            AO-CLEVr splits do.
        seed: The same seed gives the same split.

    Returns:
        The same images, with the new split.

    Example:
        data = novelpair.split_dataset("labels.csv", unseen=0.3, group="product")
        novelpair.write_dataset(data, "split.csv")
    """
    data = as_dataset(data)
    if not is_complete(data.labels).any():
        raise TooFewPairs(
            f"No row of {data.source} has both an attribute and an object, so it has no pairs to hold out."
        )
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
    homes = _homes(len(pairs), held, overlapping)
    pair_of = positions(data.labels, pairs)
    if not is_complete(data.labels).all():  # Rows with a blank are divided as if they were one more seen pair.
        pair_of[~is_complete(data.labels)] = len(pairs)
        homes = np.append(homes, _TRAIN)
    splits = _assign(pair_of, homes, _groups(data, group), random)
    left_out = data.rows[splits == _NO_SPLIT].tolist()
    if left_out:
        message = "%d rows are in no split, as their group also holds pairs of another: rows %s."
        log.warning(message, len(left_out), some(left_out))
    return replace(data, splits=splits, listed_pairs={})


def spare_pairs(pairs: Codes, order: Indices) -> tuple[list[int], list[int]]:
    """Divide `order` into the pairs that a spanning forest can do without, and the forest. Later pairs are kept."""
    forest = DisjointSet()
    spare = []
    needed = []
    for index in order[::-1].tolist():
        attribute = ("attribute", int(pairs[index, ATTRIBUTE]))
        object_ = ("object", int(pairs[index, OBJECT]))
        forest.add(attribute)
        forest.add(object_)
        if forest.connected(attribute, object_):
            spare.append(index)
        else:
            forest.merge(attribute, object_)
            needed.append(index)
    return spare[::-1], needed[::-1]


def _held_pairs(data: Dataset, random: np.random.Generator, wanted: int, least: int, exact: bool) -> Indices:
    pairs = distinct_pairs(data.labels)
    order = random.permutation(len(pairs))
    counts = np.bincount(positions(data.labels[is_complete(data.labels)], pairs))
    # A pair with a photo or two is a poor anchor for its labels, so the forest takes it last.
    has_enough_images = counts[order] >= FEW_IMAGES
    order = order[np.argsort(has_enough_images, kind="stable")]
    spare, needed = spare_pairs(pairs, order)
    held = random.permutation(spare)[:wanted].astype(np.int64).tolist()
    while exact and len(held) < wanted and len(needed) > 1:
        index = _least_needed(pairs, needed)
        needed.remove(index)
        held.append(index)
    if len(held) < least:
        attributes = len(np.unique(pairs[:, ATTRIBUTE]))
        objects = len(np.unique(pairs[:, OBJECT]))
        raise TooFewPairs(
            f"{data.source} has {attributes} attribute(s) and {objects} object(s) in {len(pairs)} pair(s), too few to "
            "hold any out. Add images so that at least two attributes each appear with the same three objects."
        )
    return random.permutation(held)


def _least_needed(pairs: Codes, needed: list[int]) -> int:
    """The first of `needed` whose two labels both occur in another of them. Failing that, the first of all."""
    attribute_uses = Counter(pairs[needed, ATTRIBUTE].tolist())
    object_uses = Counter(pairs[needed, OBJECT].tolist())
    for index in needed:
        attribute, object_ = pairs[index].tolist()
        if attribute_uses[attribute] > 1 and object_uses[object_] > 1:
            return index
    return needed[0]


def _homes(pair_count: int, held: Indices, overlapping: bool) -> Indices:
    """[pairs]: each pair's home, given the pairs that are held out of training."""
    homes = np.full(pair_count, _TRAIN)
    if overlapping:
        homes[held] = _VAL_AND_TEST
        return homes
    most = round(_MOST_FOR_VALIDATION * pair_count)
    validation_count = max(1, min(len(held) // 2, most))
    homes[held[:validation_count]] = _VAL
    homes[held[validation_count:]] = _TEST
    return homes


def _groups(data: Dataset, column: str | None) -> Indices:
    """[N]: a number shared by rows with the same value in `column`, of one product, or with copies of one photo."""
    if column is not None:
        if not data.columns:
            raise NovelpairError(f'{data.source} has no column "{column}" to group by, besides its labels.')
        check_choice("column", column, data.columns)
    linked = DisjointSet(range(len(data)))
    columns = group_columns(data, column)
    first_row_with: dict[tuple[str, str] | bytes, int] = {}
    for row in range(len(data)):
        keys: list[tuple[str, str] | bytes] = [_identity(data, row)]
        for name in columns:
            if data.columns[name][row]:
                keys.append((name, data.columns[name][row]))
        for key in keys:
            first_row_with.setdefault(key, row)
            linked.merge(row, first_row_with[key])
    for first, *others in _near_copies(data):
        for row in others:
            linked.merge(row, first)
    roots = [linked[row] for row in range(len(data))]
    _, group_of = np.unique(roots, return_inverse=True)
    return group_of


def _near_copies(data: Dataset) -> list[list[int]]:
    """Groups of rows. Ready-made vectors have no photos to compare."""
    if data.features is not None:
        return []
    sketches, faults = read_sketches([Item(path) for path in data.paths])
    readable = [row for row in range(len(data)) if row not in faults]
    return [[readable[position] for position in group] for group in copy_groups(sketches)]


def _identity(data: Dataset, row: int) -> bytes:
    if data.features is not None:
        return digest(data.features[row].tobytes())
    try:
        return digest(read_file(data.paths[row]))
    except UnreadableImage:
        return digest(ascii(data.paths[row] or data.texts[row]).encode())


def _assign(pair_of: Indices, homes: Indices, group_of: Indices, random: np.random.Generator) -> NDArray[np.str_]:
    """[N]: each row's split. The rows of a group go to one split.

    A group may hold pairs with different homes, so a perfect answer need not exist. A row that cannot follow its
    group, such as an unseen pair's row in a training group, gets no split. The groups are placed greedily:

    1. Every seen pair gets a training image, from the groups that lose the fewest unseen images by going there.
    2. The other groups with an unseen pair choose a split. They go first because they have little choice.
    3. The groups of seen pairs alone fill whichever split is furthest below its share.
    """
    placement = _Placement(pair_of, homes)
    groups = _shuffled(_rows_by_group(group_of), random)

    waiting = []
    for rows in sorted(groups, key=placement.count_unseen):
        if placement.has_untrained_pair(rows):
            placement.place(rows, _TRAIN)
        else:
            waiting.append(rows)

    waiting = _shuffled(waiting, random)
    with_unseen = [rows for rows in waiting if placement.count_unseen(rows) > 0]
    seen_only = [rows for rows in waiting if placement.count_unseen(rows) == 0]
    for rows in with_unseen + seen_only:
        placement.place(rows, placement.best_split(rows, random))
    return placement.splits


def _rows_by_group(group_of: Indices) -> list[Indices]:
    rows = np.argsort(group_of, kind="stable")
    group_ends = np.cumsum(np.bincount(group_of))
    return np.split(rows, group_ends[:-1])


def _shuffled(groups: list[Indices], random: np.random.Generator) -> list[Indices]:
    return [groups[index] for index in random.permutation(len(groups))]


class _Placement:
    """The splits given so far. Each method takes the rows of one group."""

    def __init__(self, pair_of: Indices, homes: Indices) -> None:
        self.splits = np.full(len(pair_of), _NO_SPLIT, dtype="U5")
        self._pair_of = pair_of
        self._homes = homes
        self._images = np.bincount(pair_of)
        # For each pair and split: the images placed there, and the share that should end up there.
        self._placed = np.zeros((len(homes), len(SPLITS)))
        self._shares = np.where(homes[:, None] == _TRAIN, _SEEN_SHARES, _UNSEEN_SHARES)

    def count_unseen(self, rows: Indices) -> int:
        homes = self._homes[self._pair_of[rows]]
        return int(np.count_nonzero(homes != _TRAIN))

    def has_untrained_pair(self, rows: Indices) -> bool:
        """Whether one of the group's seen pairs has no training image yet."""
        pairs = self._pair_of[rows]
        seen_pairs = pairs[self._homes[pairs] == _TRAIN]
        return bool((self._placed[seen_pairs, _TRAIN] == 0).any())

    def place(self, rows: Indices, split: int) -> None:
        """Put in `split` the rows that may go there, and leave the others without one."""
        homes = self._homes[self._pair_of[rows]]
        allowed = (homes == _TRAIN) | (homes == split)
        if split != _TRAIN:
            allowed |= homes == _VAL_AND_TEST
        rows = rows[allowed]
        self.splits[rows] = SPLITS[split]
        np.add.at(self._placed[:, split], self._pair_of[rows], 1)

    def best_split(self, rows: Indices, random: np.random.Generator) -> int:
        pairs = self._pair_of[rows]
        homes = self._homes[pairs]
        if self._training_runs_short(pairs):
            return _TRAIN
        # Where rows can go to one split only, the group follows the majority, so that the fewest are lost.
        val_rows = np.count_nonzero(homes == _VAL)
        test_rows = np.count_nonzero(homes == _TEST)
        if val_rows > test_rows:
            return _VAL
        if test_rows > 0:
            return _TEST
        unseen_pairs = pairs[homes == _VAL_AND_TEST]
        if len(unseen_pairs) > 0:
            return self._furthest_below_share(unseen_pairs, random)
        return self._furthest_below_share(pairs, random)

    def _training_runs_short(self, pairs: Indices) -> bool:
        """Whether val and test hold half the images of these seen pairs, and no pair depends on this group alone.

        Where most groups mix seen and unseen pairs, nearly all would otherwise follow their unseen pairs.
        """
        seen_pairs = pairs[self._homes[pairs] == _TRAIN]
        if len(seen_pairs) == 0:
            return False
        held_out = self._placed[seen_pairs, _VAL].sum() + self._placed[seen_pairs, _TEST].sum()
        every_pair_has_an_image = (self._placed[pairs].sum(axis=1) > 0).all()
        return bool(held_out >= self._images[seen_pairs].sum() / 2 and every_pair_has_an_image)

    def _furthest_below_share(self, pairs: Indices, random: np.random.Generator) -> int:
        """The split that most lacks images of these pairs, which all have the same home. Ties fall at random."""
        shares = self._shares[pairs]
        placed = self._placed[pairs]
        due = shares * (placed.sum(axis=1, keepdims=True) + 1)
        shortfall = (due - placed).sum(axis=0)
        shortfall += 1e-6 * random.random(len(SPLITS))
        shortfall[shares[0] == 0] = -np.inf
        return int(np.argmax(shortfall))
