"""Decides which photos are held out to choose settings, calibrate and measure, and what share of new pairs to expect.

Held-out photos should resemble the photos to come. A real catalogue has a long tail, so photos held out at random do.
A curated table has none, and its user wants the pairs that it lacks, so whole pairs are held out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.datasets.dataset import Dataset, group_columns, split_names
from novelpair.datasets.splitting import TooFewPairs, spare_pairs
from novelpair.inference.new_share import BALANCED_SHARE, FEW_NEW_PHOTOS, NewShare
from novelpair.inference.summary import ShareSource
from novelpair.labels.vocabulary import distinct_pairs, is_among, is_complete, positions

_HELD_OUT_PAIRS = 0.25
_RANDOM_FOLDS = 5
_ENOUGH_PHOTOS = 1500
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

    @property
    def is_long_tailed(self) -> bool:
        return self.share < _LONG_TAIL


def plan_folds(
    images: EmbeddedDataset, new_share: NewShare, several: bool, seed: int, group: str | None
) -> tuple[EmbeddedDataset, Folds]:
    """The rows to use, and their folds. `several` is for methods that are quick, and need no checkpoint chosen."""
    data = images.data
    if is_judgeable(data):
        share = float(_is_new(data).sum() / is_complete(data.part("val").labels).sum())
        redraws = list(redrawn(data, seed, ENOUGH_UNSEEN_PAIRS)) if several else []
        return images, _with_share(Folds([data, *redraws], False, share, "validation"), new_share)

    images = images.part("train")
    images = replace(images, data=replace(images.data, listed_pairs={"train": data.pairs("train")}))
    counts = _pair_counts(images.data)
    has_one_side = not (data.schema.attribute and data.schema.object)  # Then there are no pairs to hold out.
    if _has_rare_pairs(counts) or has_one_side:
        # Good and Turing: the next photo is of a new pair about as often as a photo's pair occurs only once.
        folds = Folds([], True, float((counts == 1).sum() / counts.sum()), "estimated")
    else:
        folds = Folds([], True, BALANCED_SHARE, "balanced")
    at_random = folds.source == "estimated"
    folds = _with_share(folds, new_share)

    splits = _random_folds(images, several, seed, group)
    # Choosing a checkpoint needs photos of new pairs, and so does a share that the user gave.
    needs_new_photos = not several or new_share != "auto"
    lacks_new_photos = sum(_is_new(split).sum() for split in splits) < FEW_NEW_PHOTOS
    if not at_random or (needs_new_photos and lacks_new_photos):
        try:
            first = held_out_split(images, seed, group).data
            first = replace(first, splits=np.where(first.splits == "test", "val", split_names(first)))
            splits = [first, *redrawn(first, seed, ENOUGH_UNSEEN_PAIRS)] if several else [first]
        except TooFewPairs:
            if not several:
                raise
    return images, replace(folds, splits=splits)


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
    """[N]: a number shared by the rows with one value in `column`, of one product, or with identical files."""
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
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(linked[row], len(numbers)) for row in range(len(data))])


def _random_folds(images: EmbeddedDataset, several: bool, seed: int, group: str | None) -> list[Dataset]:
    data = images.data
    groups = photo_groups(images, group)
    fold_of = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _RANDOM_FOLDS
    splits: list[Dataset] = []
    held = 0
    for fold in range(_RANDOM_FOLDS):
        is_held = fold_of == fold
        if is_complete(data.labels[is_held]).any() and is_complete(data.labels[~is_held]).sum() > 1:
            splits.append(replace(data, splits=np.where(is_held, "val", "train"), listed_pairs={}))
            held += is_held.sum()
        if splits and (held >= _ENOUGH_PHOTOS or not several):
            break
    if not splits:
        raise _too_few_images(data)
    return splits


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
