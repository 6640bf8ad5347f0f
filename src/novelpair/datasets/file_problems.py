"""Problems with the image files: those that cannot be read, and those that are identical."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from novelpair.compute.devices import cores
from novelpair.datasets.dataset import Dataset, Finding, Problem, findings_in, labels_by_field
from novelpair.errors import some
from novelpair.io.images import UnreadableImage, decode, digest, read_file
from novelpair.labels.schema import has_label
from novelpair.progress import progress

_FILES_AT_ONCE = 1024


def inspect_files(paths: list[str]) -> tuple[list[bytes], dict[int, str]]:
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
    copies = defaultdict(list)
    for index, content in enumerate(digests):
        copies[content].append(index)
    found = defaultdict(list)
    copies_by_kind = defaultdict(list)
    columns = labels_by_field(data).values()
    for indices in (indices for indices in copies.values() if len(indices) > 1):
        kinds = []
        if data.splits is not None and len(set(data.splits[indices])) > 1:
            kinds.append("duplicate_across_splits")
        if any(_disagree(labels[indices]) for labels in columns):
            kinds.append("duplicate_with_other_label")
        where = " = ".join(f"row {data.rows[i]} ({os.path.basename(data.paths[i])})" for i in indices[:4])
        for kind in kinds or ["duplicate"]:
            found[kind].append(where + (f" = {len(indices) - 4} more" if len(indices) > 4 else ""))
            copies_by_kind[kind].append(indices)
    wording = {
        "duplicate_across_splits": "are in different splits, which flatters the figures. Keep each in one split",
        "duplicate_with_other_label": "have different labels. Correct or remove one of each",
        "duplicate": "count more than once. Remove the copies",
    }
    for kind, sets in found.items():
        message = f"{len(sets)} set(s) of identical files {wording[kind]}: {some(sets)}."
        findings: list[Finding] = []
        for indices in copies_by_kind[kind]:
            note = f"The identical files in rows {some(data.rows[indices].tolist())} {wording[kind]}."
            findings += findings_in(data, indices, kind, note)
        yield Problem(kind, message, serious=kind != "duplicate", findings=tuple(findings))


def _disagree(labels: np.ndarray) -> bool:
    """Whether some cells of one field differ. A blank agrees with anything."""
    known = labels[has_label(labels)]
    return bool((known != known[:1]).any())
