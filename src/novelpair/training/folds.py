"""Decides which photos are held out to choose settings, calibrate and measure, and what share of new pairs to expect.

Held-out photos should resemble the photos to come. A real catalogue has a long tail, so photos held out at random do.
A curated table has none, and its user wants the pairs that it lacks, so whole pairs are held out.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.data.dataset import Dataset, group_columns, one_row_each, product_numbers, split_names
from novelpair.data.splitting import TooFewPairs, spare_pairs
from novelpair.labels.schema import has_label
from novelpair.labels.vocabulary import distinct_pairs, is_among, is_complete, positions
from novelpair.pairs.familiarity import near_copies
from novelpair.pairs.new_share import BALANCED_SHARE, FEW_NEW_PHOTOS, NewShare, ShareSource
from novelpair.text.tokens import Tokens
from novelpair.text.variants import alike_titles
from novelpair.training.request import AnyRequest

_HELD_OUT_PAIRS = 0.25
_RANDOM_FOLDS = 5
_ENOUGH_ROWS = 1500
_ENOUGH_CELLS = 150
_FEW_CELLS = 20
_MOST_VARIANTS = 60
"""More titles than this that differ only in a word or two are a line of products, and not one."""
_FEW_PAIRED_ROWS = 10
_MOST_REDRAWS = 3
ENOUGH_UNSEEN_PAIRS = 30
_LONG_TAIL = 0.25
"""Below this share of new pairs, accuracy matters to the user and the area under the seen-unseen curve does not."""


@dataclass(frozen=True)
class Folds:
    splits: list[Dataset]
    """The same rows each time, divided into train and val."""
    refit: bool
    """Whether the final model is trained again on all rows. Otherwise it is the first fold's."""
    share: float
    source: ShareSource
    groups: np.ndarray | None = None
    """[N]: the rows that random folds keep together."""

    @property
    def is_long_tailed(self) -> bool:
        return self.share < _LONG_TAIL


def plan_folds(request: AnyRequest, images: EmbeddedDataset) -> tuple[EmbeddedDataset, Folds]:
    """The rows to use, and their folds. Only a method that is quick, and needs no checkpoint chosen, gets several."""
    data = images.data
    several = request.cross_validated
    has_photos = bool(images.vectors.shape[1])
    if is_judgeable(data):
        share = float(_is_new(data).sum() / is_complete(data.part("val").labels).sum())
        # A split with mostly new pairs was designed so, and says little of the photos to come.
        share = min(share, BALANCED_SHARE)
        redraws = list(redrawn(data, request.seed, ENOUGH_UNSEEN_PAIRS)) if several and has_photos else []
        return images, _with_share(Folds([data, *redraws], False, share, "validation"), request.new_share)

    images = images.part("train")
    images = replace(images, data=replace(images.data, listed_pairs={"train": data.pairs("train")}))
    counts = _pair_counts(one_row_each(images.data) if request.many_fields else images.data)
    lacks_no_pair = len(counts) == math.prod(data.vocabulary.shape)
    if not has_photos or not has_paired_rows(images.data) or lacks_no_pair or _has_rare_pairs(counts):
        # Good and Turing: the next photo is of a new pair about as often as a photo's pair occurs only once.
        folds = Folds([], True, float((counts == 1).sum() / max(counts.sum(), 1)), "estimated")
    else:
        folds = Folds([], True, BALANCED_SHARE, "balanced")
    at_random = folds.source == "estimated"
    folds = _with_share(folds, request.new_share)

    groups = product_groups(images, request.group)
    folds = replace(folds, groups=groups)
    drawn = list(random_folds(images.data, groups, request.seed))
    if not has_photos and (drawn or data.listed_values):
        return images, replace(folds, splits=drawn)
    splits = _enough_of(drawn, images.data) if several else []
    # Choosing a checkpoint needs photos of new pairs, and so does a share that the user gave.
    needs_new_photos = not several or request.new_share != "auto"
    splits = splits or drawn[:1]
    lacks_new_photos = sum(_is_new(split).sum() for split in splits) < FEW_NEW_PHOTOS
    if not splits and not data.listed_values:
        raise _too_few_images(data)
    if not at_random or (needs_new_photos and lacks_new_photos):
        try:
            first = held_out_split(images, request.seed, request.group).data
            first = replace(first, splits=np.where(first.splits == "test", "val", split_names(first)))
            splits = [first, *redrawn(first, request.seed, ENOUGH_UNSEEN_PAIRS)] if several else [first]
        except TooFewPairs:
            if not several:
                raise
    return images, replace(folds, splits=splits)


def has_paired_rows(data: Dataset) -> bool:
    """Whether enough rows have both labels of the pair for pairs to be learnt."""
    complete = is_complete(data.labels)
    return bool(data.schema.has_pair and complete.any() and (complete.all() or complete.sum() >= _FEW_PAIRED_ROWS))


def _with_share(folds: Folds, new_share: NewShare) -> Folds:
    if new_share == "balanced":
        return replace(folds, share=BALANCED_SHARE, source="balanced")
    return folds if isinstance(new_share, str) else replace(folds, share=new_share, source="given")


def _pair_counts(data: Dataset) -> np.ndarray:
    labels = data.labels[is_complete(data.labels)]
    return np.bincount(positions(labels, distinct_pairs(labels)))


def _has_rare_pairs(counts: np.ndarray) -> bool:
    """A fifth of the pairs have a photo or two, or a fifth of the usual number. One misspelt label is not enough."""
    return bool(np.quantile(counts, 0.2, method="higher") <= max(2, counts.mean() / 5))


def _is_new(data: Dataset) -> np.ndarray:
    """For each validation photo, whether it has both labels and training lacks their pair."""
    labels = data.part("val").labels
    return is_complete(labels) & ~is_among(labels, data.pairs("train"))


def is_judgeable(data: Dataset) -> bool:
    """Whether the val split has images of seen and of unseen pairs."""
    return bool(_is_new(data).any() and is_among(data.part("val").labels, data.pairs("train")).any())


def photo_groups(images: EmbeddedDataset, column: str | None) -> np.ndarray:
    """[N]: a number shared by the rows with one value in `column`, of one product, or with copies of one photo."""
    data = images.data
    keys_by_kind = [short_digests(images).tolist()]
    for name in group_columns(data, column):
        keys_by_kind.append(data.columns[name].tolist())
    linked = DisjointSet(range(len(data)))
    for keys in keys_by_kind:
        first_row_with: dict[object, int] = {}
        for row, key in enumerate(keys):
            if key != "":
                linked.merge(row, first_row_with.setdefault(key, row))
    with_photo = np.flatnonzero(data.paths != "")
    for row, other in near_copies(images.vectors, with_photo) if data.features is None else ():
        linked.merge(row, other)
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(linked[row], len(numbers)) for row in range(len(data))], np.int64)


def product_groups(images: EmbeddedDataset, column: str | None) -> np.ndarray:
    """[N]: as `photo_groups`, and the variants of a product share a number too."""
    data = images.data
    groups = photo_groups(images, column)
    if not data.schema.text:
        return groups
    firsts = np.unique(product_numbers(data), return_index=True)[1]
    products = np.bincount(groups[firsts], minlength=groups.max(initial=0) + 1)
    most = np.clip(len(firsts) // 10, 2, _MOST_VARIANTS)
    linked = DisjointSet(range(len(products)))
    for alike in alike_titles(Tokens([data.texts[row].partition("\n")[0] for row in firsts.tolist()])):
        roots = {linked[group] for group in groups[firsts[alike]].tolist()}
        if products[list(roots)].sum() <= most:
            total = products[list(roots)].sum()
            for root in roots:
                linked.merge(root, min(roots))
            products[linked[min(roots)]] = total
    return np.unique([linked[group] for group in groups.tolist()], return_inverse=True)[1]


def random_folds(data: Dataset, groups: np.ndarray, seed: int) -> Iterator[Dataset]:
    """Each holds out a fifth of the groups."""
    fold_of = np.random.default_rng(seed).permutation(groups.max(initial=0) + 1)[groups] % _RANDOM_FOLDS
    counts_as_row = is_complete(data.labels) | (not has_paired_rows(data))
    for fold in range(_RANDOM_FOLDS):
        is_held = fold_of == fold
        if counts_as_row[is_held].any() and counts_as_row[~is_held].sum() > 1:
            yield replace(data, splits=np.where(is_held, "val", "train"), listed_pairs={})


def _enough_of(splits: Sequence[Dataset], data: Dataset) -> list[Dataset]:
    """Until they hold out enough rows, and enough cells of each field that could be measured."""
    labelled = [rows for rows in map(has_label, data.codes.values()) if rows.sum() >= _FEW_CELLS]
    chosen = []
    held = np.zeros(len(data), bool)
    for split in splits:
        chosen.append(split)
        held |= split.splits == "val"
        if held.sum() >= _ENOUGH_ROWS and all((held & rows).sum() >= _ENOUGH_CELLS for rows in labelled):
            break
    return chosen


def held_out_split(images: EmbeddedDataset, seed: int, group: str | None) -> EmbeddedDataset:
    """A split that holds out whole pairs. Of very few pairs, validation and test share the unseen ones."""
    for overlapping in False, True:
        try:
            divided = images.split(unseen=_HELD_OUT_PAIRS, group=group, overlapping=overlapping, seed=seed)
        except TooFewPairs:
            if overlapping:
                raise
        else:
            if is_judgeable(divided.data):
                return divided
    raise _too_few_images(images.data)


def _too_few_images(data: Dataset) -> TooFewPairs:
    return TooFewPairs(f"{data.source} has too few images to hold any out. Add images, about ten for each pair.")


def redrawn(data: Dataset, seed: int, enough_pairs: int) -> Iterator[Dataset]:
    """Splits that hold out as many pairs as validation does, but others, until enough have been held out in all.

    Images of seen pairs keep their split, so a grouping that the user made still holds.
    """
    random = np.random.default_rng(seed)
    pairs = distinct_pairs(data.labels)
    unseen = ~is_among(pairs, data.pairs("train"))
    count = int(unseen.sum())
    times_held = unseen.astype(float)
    stays_held = (data.splits == "val") & ~is_among(data.labels, pairs[unseen])
    for _ in range(min(_MOST_REDRAWS, (enough_pairs - 1) // count)):
        spare, _ = spare_pairs(pairs, np.argsort(times_held + random.random(len(pairs))))
        held = spare[:count]
        times_held[held] += 1
        is_held = is_among(data.labels, pairs[held]) | stays_held
        drawn = replace(data, splits=np.where(is_held, "val", "train"), listed_pairs={})
        if is_judgeable(drawn):
            yield drawn
