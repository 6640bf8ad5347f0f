"""Everything a careful person would check about a data set before trusting a figure from it."""

from dataclasses import dataclass, field

import numpy as np

from novelpair.audit.columns import Columns, read_or_choose
from novelpair.audit.file_problems import duplicate_problems, near_duplicate_problems, without_unreadable
from novelpair.audit.label_problems import label_problems
from novelpair.data.copies.sketches import read_sketches
from novelpair.data.dataset import SPLITS, Dataset, Problem, labels_by_field, one_row_each
from novelpair.io.files import PathLike
from novelpair.io.items import Item
from novelpair.labels.schema import has_label, used_values
from novelpair.labels.vocabulary import distinct_pairs, is_among


@dataclass(frozen=True)
class Audit:
    """Counts of what is usable, and every problem.

    Attributes:
        images: Usable products. One with several photos counts once, here and in every other count.
        attributes: Distinct attributes.
        objects: Distinct objects.
        pairs: Distinct pairs.
        splits: For each split, its counts of `images`, `seen_pairs` and `unseen_pairs`.
        problems: Everything that is wrong or suspect.
        fields: For each label column, its counts of distinct `values` and of `blanks`.
        columns: The choice that `fill` would make, where nothing named the label columns.
    """

    images: int
    attributes: int
    objects: int
    pairs: int
    splits: dict[str, dict[str, int]]
    problems: list[Problem]
    fields: dict[str, dict[str, int]] = field(default_factory=dict)
    columns: Columns | None = None


def check(data: Dataset | PathLike) -> Audit:
    """Audit the labels, the split and every image file, and look for copies.

    Args:
        data: A data set, or the path of one.

    Returns:
        Counts of what is usable, and every problem found.

    Example:
        for problem in novelpair.check("labels.csv").problems:
            print(problem.message)
    """
    columns = None
    if not isinstance(data, Dataset):
        data, columns = read_or_choose(data)
    copies = []
    if data.features is None:
        rows = np.flatnonzero(data.paths != "")
        sketches, faults = read_sketches([Item(path) for path in data.paths[rows]])
        data = without_unreadable(data, {int(rows[place]): reason for place, reason in faults.items()})
        photos = data.take(data.paths != "")
        copies = [*duplicate_problems(photos, sketches.digests), *near_duplicate_problems(photos, sketches)]
    problems = [*data.problems, *copies, *label_problems(data)]
    data = one_row_each(data)
    fields = {}
    for column, labels in labels_by_field(data).items():
        values = used_values(column, labels).values
        fields[column.name] = {"values": len(values), "blanks": int((~has_label(labels)).sum())}
    return Audit(
        images=len(data),
        attributes=fields[data.schema.attribute]["values"] if data.schema.attribute else 0,
        objects=fields[data.schema.object]["values"] if data.schema.object else 0,
        pairs=len(distinct_pairs(data.labels)),
        splits=split_counts(data),
        problems=problems,
        fields=fields,
        columns=columns,
    )


def split_counts(data: Dataset) -> dict[str, dict[str, int]]:
    data = one_row_each(data)
    splits = {}
    seen = data.pairs("train")
    for split in SPLITS if data.splits is not None else ():
        part = data.part(split)
        known = is_among(distinct_pairs(part.labels), seen)
        splits[split] = {"images": len(part), "seen_pairs": int(known.sum()), "unseen_pairs": int((~known).sum())}
    return splits
