"""Labelled images, whatever layout they were read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from novelpair.errors import NovelpairError, check_choice
from novelpair.labels.vocabulary import Codes, Vocabulary, distinct_pairs

SPLITS = ("train", "val", "test")
FEW_IMAGES = 3
"""A pair with fewer is too thin to learn from."""
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Problem:
    """Something wrong with a data set. The message names the rows and the remedy."""

    kind: str
    message: str
    serious: bool = False
    """Whether it would make training or its figures misleading."""
    skipped: tuple[str, ...] = ()
    """Every row that was left out for it; the message names only the first few."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row per image. Every per-row field is an array of the same length."""

    source: str
    """Where it was read from, for messages."""
    vocabulary: Vocabulary
    paths: NDArray[np.object_]
    """[N] absolute paths as strings; only names where `features` stands in for the files."""
    labels: Codes
    """[N, 2]"""
    rows: NDArray[np.int64]
    """[N] row numbers as the user's editor shows them, for messages."""
    splits: NDArray[np.str_] | None = None
    """[N] values from SPLITS, or None where the source has no split."""
    listed_pairs: Mapping[str, Codes] = field(default_factory=dict)
    """A benchmark's own pair list for each split; it may name pairs that have no image."""
    columns: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    """A table's other columns, as text."""
    features: NDArray[np.float32] | None = None
    """[N, D] vectors that came with the data, used in place of a backbone's."""
    problems: tuple[Problem, ...] = ()
    """What was noticed while reading."""

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        attributes, objects = self.vocabulary.shape
        return f"Dataset({self.source!r}: {len(self)} images, {attributes} attributes, {objects} objects)"

    def take(self, which: NDArray[Any] | Sequence[int]) -> "Dataset":
        """The rows that a mask or a list of indices selects, with the same vocabulary."""
        return replace(
            self,
            paths=self.paths[which],
            labels=self.labels[which],
            rows=self.rows[which],
            splits=None if self.splits is None else self.splits[which],
            columns={name: values[which] for name, values in self.columns.items()},
            features=None if self.features is None else self.features[which],
        )

    def part(self, *splits: str) -> "Dataset":
        """The rows of the named splits. It still knows the pairs of the others."""
        rows = np.zeros(len(self), bool) if self.splits is None else np.isin(self.splits, splits)
        return replace(self.take(rows), listed_pairs={split: self.pairs(split) for split in SPLITS})

    def named_part(self, word: str) -> "Dataset":
        """The split that a user asked for, which must have rows."""
        check_choice("split", split := SPLIT_WORDS.get(word.lower(), word), SPLITS)
        if not len(part := self.part(split)):
            raise NovelpairError(f"{self.source} has no usable image in a {split} split. Choose another --split.")
        return part

    def pairs(self, split: str) -> Codes:
        """A split's sorted pairs: those listed for it and those of its images."""
        own = self.labels[:0] if self.splits is None else self.labels[self.splits == split]
        return distinct_pairs(own, self.listed_pairs.get(split, own))


def part_or_all(data: Dataset, *splits: str) -> Dataset:
    """The rows of the named splits, or every row of data that has none."""
    return data if data.splits is None else data.part(*splits)


def split_names(data: Dataset) -> list[str]:
    """Each row's split, or "" where it has none."""
    return [""] * len(data) if data.splits is None else data.splits.tolist()


def skipped_rows(data: Dataset) -> list[str]:
    return [place for problem in data.problems for place in problem.skipped]
