"""Turns any reader's rows into a Dataset: one spelling per label, and an account of what was left out."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from novelpair.datasets.dataset import Dataset, Problem
from novelpair.errors import NovelpairError, some
from novelpair.labels.vocabulary import MAX_PAIRS, Pair, Vocabulary, distinct_pairs, fold


class Row(NamedTuple):
    number: int
    path: str
    attribute: str
    object: str
    split: str | None = None
    other: Sequence[str] = ()


class Assembly:
    def __init__(self, source: str) -> None:
        self.source = source
        self.rows: list[Row] = []
        self._left_out: dict[tuple[str, str], list[str]] = defaultdict(list)

    def skip(self, kind: str, reason: str, where: str) -> None:
        """Leave a row out. `reason` gives the cause and the remedy."""
        self._left_out[kind, reason].append(where)

    def dataset(self, other_columns: Sequence[str] = (), listed: Mapping[str, list[Pair]] | None = None) -> Dataset:
        problems = [
            Problem(kind, f"{len(places)} skipped, {reason}: {some(places)}.", serious=True, skipped=tuple(places))
            for (kind, reason), places in self._left_out.items()
        ]
        if not self.rows:
            raise NovelpairError(
                f"{self.source} has no usable images. {problems[0].message if problems else ''}".strip()
            )
        self._refuse_shared_paths()
        listed = listed or {}
        named = [(row.attribute, row.object) for row in self.rows]
        everything = named + [pair for pairs in listed.values() for pair in pairs]
        attributes = _spellings("attribute", (pair[0] for pair in everything), problems)
        objects = _spellings("object", (pair[1] for pair in everything), problems)

        def respell(pairs: list[Pair]) -> list[Pair]:
            return [(attributes[attribute], objects[object_]) for attribute, object_ in pairs]

        vocabulary = Vocabulary.of(respell(everything))
        if len(vocabulary.attributes) * len(vocabulary.objects) > MAX_PAIRS:
            raise NovelpairError(
                f"{self.source} has {len(vocabulary.attributes):,} attributes × {len(vocabulary.objects):,} objects, "
                f"above the limit of {MAX_PAIRS:,} pairs. Check that the right columns were read."
            )
        return Dataset(
            self.source,
            vocabulary,
            paths=np.array([row.path for row in self.rows], dtype=object),
            labels=vocabulary.encode(respell(named)),
            rows=np.array([row.number for row in self.rows]),
            splits=None if self.rows[0].split is None else np.array([row.split for row in self.rows], dtype="U5"),
            listed_pairs={split: distinct_pairs(vocabulary.encode(respell(pairs))) for split, pairs in listed.items()},
            columns={
                name: np.array([row.other[i] for row in self.rows], dtype=object)
                for i, name in enumerate(other_columns)
            },
            problems=tuple(problems),
        )

    def _refuse_shared_paths(self) -> None:
        first: dict[str, Row] = {}
        for row in self.rows:
            earlier = first.setdefault(row.path, row)
            if earlier.split != row.split:
                raise NovelpairError(
                    f"{self.source}, rows {earlier.number} and {row.number}: {row.path} is in both {earlier.split} "
                    f"and {row.split}. Keep it in one split."
                )


def _spellings(kind: str, labels: Iterable[str], problems: list[Problem]) -> dict[str, str]:
    """Map each spelling to the most frequent one that differs only in case, spacing or Unicode form."""
    variants = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        variants[fold(label)].append(label)
    merged = ["/".join(f'"{label}"' for label in group) for group in variants.values() if len(group) > 1]
    if merged:
        message = f"Spellings of one {kind} were merged into the first: {some(merged)}. Rename any that differ."
        problems.append(Problem("merged_spellings", message))
    return {label: unicodedata.normalize("NFC", group[0]) for group in variants.values() for label in group}
