"""Problems with the image files: those that cannot be read, and those that are copies."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from novelpair.data.copies.grouping import copy_groups
from novelpair.data.copies.sketches import Sketches
from novelpair.data.dataset import Dataset, Finding, Problem, findings_in, labels_by_field
from novelpair.errors import some
from novelpair.labels.schema import has_label

_REMEDIES = {
    "duplicate_across_splits": "are in different splits, which flatters the figures. Keep each in one split",
    "duplicate_with_other_label": "have different labels. Correct or remove one of each",
    "duplicate": "count more than once. Remove the copies",
}


def without_unreadable(data: Dataset, faults: dict[int, str]) -> Dataset:
    """The other rows, with a problem that names these. `faults` holds reasons by position in `data`."""
    if not faults:
        return data
    places = [f"row {data.rows[i]} ({os.path.basename(data.paths[i])}: {reason})" for i, reason in faults.items()]
    message = f"{len(faults)} skipped, not readable as images (replace the files): {some(places)}."
    findings = tuple(Finding(int(data.rows[i]), data.paths[i], "broken_file", reason) for i, reason in faults.items())
    problem = Problem("broken_file", message, serious=True, skipped=tuple(places), findings=findings)
    return replace(data.take([i for i in range(len(data)) if i not in faults]), problems=(*data.problems, problem))


def duplicate_problems(data: Dataset, digests: Sequence[bytes]) -> Iterator[Problem]:
    """Of files that are identical, byte for byte."""
    copies = defaultdict(list)
    for index, content in enumerate(digests):
        if data.paths[index]:
            copies[content].append(index)
    groups = [indices for indices in copies.values() if len(indices) > 1]
    for kind, found in _groups_by_kind(data, groups).items():
        yield _problem(data, found, kind, "identical files", _REMEDIES[kind], serious=kind != "duplicate")


def near_duplicate_problems(data: Dataset, sketches: Sketches) -> Iterator[Problem]:
    """Of copies that are not all identical files.

    Other labels are not serious here, because two close shades of one product can pass for copies.
    """
    groups = [group for group in copy_groups(sketches) if len({sketches.digests[index] for index in group}) > 1]
    for kind, found in _groups_by_kind(data, groups).items():
        serious = kind == "duplicate_across_splits"
        yield _problem(data, found, f"near_{kind}", "near copies", _REMEDIES[kind], serious)


def _groups_by_kind(data: Dataset, groups: list[list[int]]) -> dict[str, list[list[int]]]:
    by_kind = defaultdict(list)
    columns = labels_by_field(data).values()
    for indices in groups:
        kinds = []
        if data.splits is not None and len(set(data.splits[indices])) > 1:
            kinds.append("duplicate_across_splits")
        if any(_disagree(labels[indices]) for labels in columns):
            kinds.append("duplicate_with_other_label")
        for kind in kinds or ["duplicate"]:
            by_kind[kind].append(indices)
    return by_kind


def _problem(data: Dataset, groups: list[list[int]], kind: str, what: str, remedy: str, serious: bool) -> Problem:
    places = []
    findings: list[Finding] = []
    for indices in groups:
        where = " = ".join(f"row {data.rows[i]} ({os.path.basename(data.paths[i])})" for i in indices[:4])
        places.append(where + (f" = {len(indices) - 4} more" if len(indices) > 4 else ""))
        note = f"The {what} in rows {some(data.rows[indices].tolist())} {remedy}."
        findings += findings_in(data, indices, kind, note)
    message = f"{len(groups)} set(s) of {what} {remedy}: {some(places)}."
    return Problem(kind, message, serious=serious, findings=tuple(findings))


def _disagree(labels: np.ndarray) -> bool:
    """Whether some cells of one field differ. A blank agrees with anything."""
    known = labels[has_label(labels)]
    return bool((known != known[:1]).any())
