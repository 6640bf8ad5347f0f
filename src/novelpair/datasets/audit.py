"""Everything a careful person would check about a data set before trusting a figure from it."""

from dataclasses import dataclass

import numpy as np

from novelpair.datasets.dataset import SPLITS, Dataset, Problem
from novelpair.datasets.file_problems import duplicate_problems, inspect_files, without_unreadable
from novelpair.datasets.label_problems import label_problems
from novelpair.datasets.reading import as_dataset
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import distinct_pairs, is_among


@dataclass(frozen=True)
class Audit:
    """Counts of what is usable, and every problem.

    Attributes:
        images: Usable images.
        attributes: Distinct attributes.
        objects: Distinct objects.
        pairs: Distinct pairs.
        splits: For each split, its counts of `images`, `seen_pairs` and `unseen_pairs`.
        problems: Everything that is wrong or suspect.
    """

    images: int
    attributes: int
    objects: int
    pairs: int
    splits: dict[str, dict[str, int]]
    problems: list[Problem]


def check(data: Dataset | PathLike) -> Audit:
    """Audit the labels, the split and every image file.

    Args:
        data: A data set, or the path of one.

    Returns:
        Counts of what is usable, and every problem found.

    Example:
        for problem in novelpair.check("labels.csv").problems:
            print(problem.message)
    """
    data, digests = as_dataset(data), list[bytes]()
    if data.features is None:
        digests, faults = inspect_files(data.paths.tolist())
        data = without_unreadable(data, faults)
    problems = [*data.problems, *duplicate_problems(data, digests), *label_problems(data)]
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
