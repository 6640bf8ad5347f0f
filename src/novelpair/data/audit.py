"""Everything a careful person would check about a data set before trusting a figure from it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from novelpair.compute.devices import cores
from novelpair.data.dataset import SPLITS, Dataset, Problem, some
from novelpair.data.images import UnreadableImage, decode, digest, read_file
from novelpair.data.reading import as_dataset
from novelpair.data.vocabulary import Codes, distinct_pairs, is_among, positions
from novelpair.errors import NovelpairError
from novelpair.files import PathLike
from novelpair.progress import log, progress

FATAL = "no_training_images", "too_few_labels"
_FEW_IMAGES = 3
_FILES_AT_ONCE = 1024


@dataclass(frozen=True)
class Audit:
    """Counts of what is usable, and every problem."""

    images: int
    attributes: int
    objects: int
    pairs: int
    splits: dict[str, dict[str, int]]
    """For each split: images, seen_pairs and unseen_pairs."""
    problems: list[Problem]


class Warnings:
    """Shows each serious problem once, and stops at those that make training impossible."""

    def __init__(self, source: str, strict: bool = False) -> None:
        self._source, self._strict = source, strict
        self._shown: set[Problem] = set()

    def show(self, *problems: Problem) -> None:
        for problem in problems:
            if problem.kind in FATAL or (self._strict and problem.skipped):
                raise NovelpairError(f"{self._source}: {problem.message}")
            if problem not in self._shown and (problem.serious or problem.kind == "merged_spellings"):
                self._shown.add(problem)
                log.warning("%s: %s", self._source, problem.message)


def check(data: Dataset | PathLike) -> Audit:
    """Audit the labels, the split and every image file."""
    data = as_dataset(data)
    problems = list(data.problems)
    if data.features is None:
        digests, faults = _inspect_files(data.paths.tolist())
        if faults:
            problems.append(unreadable_problem(data, faults))
            data = data.take([i for i in range(len(data)) if i not in faults])
        problems += duplicate_problems(data, digests)
    problems += label_problems(data)
    pairs = distinct_pairs(data.labels)
    attributes, objects = (len(np.unique(column)) for column in pairs.T)
    return Audit(len(data), attributes, objects, len(pairs), split_counts(data), problems)


def split_counts(data: Dataset) -> dict[str, dict[str, int]]:
    splits, seen = {}, data.pairs("train")
    for split in SPLITS if data.splits is not None else ():
        part = data.part(split)
        known = is_among(distinct_pairs(part.labels), seen)
        splits[split] = {"images": len(part), "seen_pairs": int(known.sum()), "unseen_pairs": int((~known).sum())}
    return splits


def _inspect_files(paths: list[str]) -> tuple[list[bytes], dict[int, str]]:
    """The digests of the readable files, and the faults of the others by position."""

    def inspect(path: str) -> bytes | str:
        try:
            content = read_file(path)
            decode(content, enough=1)
            return digest(content)
        except UnreadableImage as error:
            return str(error)

    outcomes: list[bytes | str] = []
    with ThreadPoolExecutor(cores()) as pool, progress("Checking images", len(paths)) as advance:
        for start in range(0, len(paths), _FILES_AT_ONCE):
            outcomes += pool.map(inspect, paths[start : start + _FILES_AT_ONCE])
            advance(len(outcomes) - start)
    faults = {i: outcome for i, outcome in enumerate(outcomes) if isinstance(outcome, str)}
    return [outcome for outcome in outcomes if isinstance(outcome, bytes)], faults


def unreadable_problem(data: Dataset, faults: dict[int, str]) -> Problem:
    """`faults` holds reasons by position in `data`."""
    places = [f"row {data.rows[i]} ({os.path.basename(data.paths[i])}: {reason})" for i, reason in faults.items()]
    message = f"{len(faults)} skipped, not readable as images (replace the files): {some(places)}."
    return Problem("broken_file", message, serious=True, skipped=tuple(places))


def duplicate_problems(data: Dataset, digests: Sequence[bytes]) -> Iterator[Problem]:
    copies = defaultdict(list)
    for index, content in enumerate(digests):
        copies[content].append(index)
    found = defaultdict(list)
    for indices in (indices for indices in copies.values() if len(indices) > 1):
        kinds = []
        if data.splits is not None and len(set(data.splits[indices])) > 1:
            kinds.append("duplicate_across_splits")
        if len(distinct_pairs(data.labels[indices])) > 1:
            kinds.append("duplicate_with_other_label")
        where = " = ".join(f"row {data.rows[i]} ({os.path.basename(data.paths[i])})" for i in indices[:4])
        for kind in kinds or ["duplicate"]:
            found[kind].append(where + (f" = {len(indices) - 4} more" if len(indices) > 4 else ""))
    wording = {
        "duplicate_across_splits": "are in different splits, which flatters the figures. Keep each in one split",
        "duplicate_with_other_label": "have different labels. Correct or remove one of each",
        "duplicate": "count more than once. Remove the copies",
    }
    for kind, sets in found.items():
        message = f"{len(sets)} set(s) of identical files {wording[kind]}: {some(sets)}."
        yield Problem(kind, message, serious=kind != "duplicate")


def label_problems(data: Dataset) -> Iterator[Problem]:
    """What the labels and the split alone show; no file is opened."""
    train = data if data.splits is None else data.part("train")
    if not len(train):
        yield Problem("no_training_images", "No usable image is in the train split. Run novelpair split.", True)
        return
    pairs = distinct_pairs(train.labels)
    for column, kind in enumerate(("attribute", "object")):
        if len(np.unique(pairs[:, column])) < 2:
            yield Problem("too_few_labels", f"Training has only one {kind}. Add images of a second one.", True)
    yield from _untrained_labels(data, pairs)
    yield from _unconnected(train, pairs)
    pair_of = positions(train.labels, pairs)
    if (thin := np.bincount(pair_of) < _FEW_IMAGES).any():
        message = (
            f"{thin.sum()} training pair(s) have fewer than {_FEW_IMAGES} images; add more, or check their spelling: "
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
