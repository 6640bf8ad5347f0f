"""Problems that the labels and the split alone show. No file is opened."""

import difflib
import re
from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from novelpair.datasets.dataset import FEW_IMAGES, SPLITS, Dataset, Problem, part_or_all
from novelpair.errors import some
from novelpair.labels.vocabulary import Codes, distinct_pairs, fold, is_among, positions

_MOST_NAMED = 10


def label_problems(data: Dataset) -> Iterator[Problem]:
    train = part_or_all(data, "train")
    if not len(train):
        yield Problem("no_training_images", "No usable image is in the train split. Run novelpair split.", True)
        return
    pairs = distinct_pairs(train.labels)
    for column, kind in enumerate(("attribute", "object")):
        if len(np.unique(pairs[:, column])) < 2:
            yield Problem("too_few_labels", f"Training has only one {kind}. Add images of a second one.", True)
    yield from _untrained_labels(data, pairs)
    yield from _doubtful_labels(train)
    yield from _unconnected(train, pairs)
    pair_of = positions(train.labels, pairs)
    if (thin := np.bincount(pair_of) < FEW_IMAGES).any():
        message = (
            f"{thin.sum()} training pair(s) have fewer than {FEW_IMAGES} images; add more, or check their spelling: "
            f"{_names(data, pairs[thin])} (rows {some(train.rows[thin[pair_of]].tolist())})."
        )
        yield Problem("few_images", message)
    if data.splits is None:
        yield Problem("no_split", "There is no split, so train will make its own. To fix one, run novelpair split.")
        return
    listed = data.pairs("train")
    if len(empty := listed[~is_among(listed, pairs)]):
        message = f"{len(empty)} listed training pair(s) have no image, yet count as seen: {_names(data, empty)}."
        yield Problem("pair_without_images", f"{message} Add images, or take them off the list.")
    for split in SPLITS[1:]:
        seen = is_among(data.part(split).labels, listed)
        for kind, present in ("seen", seen.any()), ("unseen", (~seen).any()):
            if not present:
                message = f"The {split} split has no images of {kind} pairs, so its AUC is undefined."
                yield Problem(f"no_{kind}_images", f"{message} Add some, or run novelpair split.")


def _names(data: Dataset, pairs: Codes) -> str:
    return some([" ".join(pair) for pair in data.vocabulary.decode(pairs)])


def _untrained_labels(data: Dataset, pairs: Codes) -> Iterator[Problem]:
    trained = [np.isin(data.labels[:, column], pairs[:, column]) for column in (0, 1)]
    unseen = ~is_among(data.labels, data.pairs("train"))
    ceilings = [
        f"{100 * (trained[0] & trained[1])[rows].mean():.1f}% in {split}"
        for split in SPLITS[1:]
        if data.splits is not None and (rows := unseen & (data.splits == split)).any()
    ]
    vocabulary = data.vocabulary
    for column, (kind, names) in enumerate((("attribute", vocabulary.attributes), ("object", vocabulary.objects))):
        if missing := [names[i] for i in np.setdiff1d(np.arange(len(names)), pairs[:, column])]:
            rows = data.rows[~trained[column]].tolist()
            message = f"{len(missing)} {kind}(s) have no training image: {some(missing)}"
            message += f" (rows {some(rows)})." if rows else "."
            if ceilings:
                message += f" Short of luck, the ceiling on unseen accuracy is {' and '.join(ceilings)}."
            yield Problem(f"untrained_{kind}", f"{message} Move some of their images to train.", serious=bool(rows))


def _doubtful_labels(train: Dataset) -> Iterator[Problem]:
    """Labels with a photo or two, and those that differ from a commoner one only in punctuation."""
    doubts: list[str] = []
    for column, names in enumerate((train.vocabulary.attributes, train.vocabulary.objects)):
        counts = np.bincount(train.labels[:, column], minlength=len(names))
        commoner: dict[str, str] = {}
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
            letters = re.sub(r"[\s_'’.-](?!\d)", "", fold(names[index]))
            if letters not in commoner and counts[index] >= FEW_IMAGES:
                commoner[letters] = names[index]
                continue
            near = difflib.get_close_matches(letters, commoner, 1, 0.8) if len(doubts) < _MOST_NAMED else []
            hint = f'; did you mean "{commoner[near[0]]}"?' if near else ""
            doubts.append(
                f'"{names[index]}" (rows {some(train.rows[train.labels[:, column] == index].tolist(), 3)}{hint})'
            )
    if doubts:
        message = (
            f"{len(doubts)} label(s) have fewer than {FEW_IMAGES} training images or repeat another, yet will be "
            f"given as tags. Correct any that are misspelt: {some(doubts, _MOST_NAMED)}."
        )
        yield Problem("doubtful_labels", message)


def _unconnected(train: Dataset, pairs: Codes) -> Iterator[Problem]:
    attributes, objects = train.vocabulary.shape
    graph = coo_array((np.ones(len(pairs)), (pairs[:, 0], attributes + pairs[:, 1])), shape=(attributes + objects,) * 2)
    component = connected_components(graph, directed=False)[1][pairs[:, 0]]
    if (count := len(np.unique(component))) > 1:
        apart = pairs[component != np.bincount(component).argmax()]
        message = (
            f"The training pairs fall into {count} unconnected groups, across which attribute and object cannot be "
            f"told apart. Outside the largest: {_names(train, apart)} "
            f"(rows {some(train.rows[is_among(train.labels, apart)].tolist())}). Add a pair that links them."
        )
        yield Problem("unconnected_pairs", message, serious=True)
