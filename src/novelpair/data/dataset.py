"""Labelled images, whatever layout they were read from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from novelpair.errors import NovelpairError, check_choice, some
from novelpair.labels.schema import Field, Labels, Schema, pair_labels, translate_labels
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, Codes, Vocabulary, distinct_pairs, translate
from novelpair.text.markup import row_text

SPLITS = ("train", "val", "test")
FEW_IMAGES = 3
"""A pair with fewer is too thin to learn from."""
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
PRODUCT_COLUMN = "same_product"
"""Photos with one value in this column stay in one split. The table reader fills it for products with several."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One case of a problem.

    Attributes:
        row: Its row, or None if it concerns no single one.
        path: Its photo, or None.
        kind: The problem's kind.
        message: What is wrong here.
    """

    row: int | None
    path: str | None
    kind: str
    message: str


@dataclass(frozen=True)
class Problem:
    """Something wrong with a data set.

    Attributes:
        kind: A short name for programs, such as "broken_file".
        message: What is wrong, in which rows, and the remedy.
        serious: Whether it would make training or its figures misleading.
        skipped: Every row that was left out for it. The message names only the first few.
        findings: Every case of it. A problem of the whole data set has none.
    """

    kind: str
    message: str
    serious: bool = False
    skipped: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows: one for each photo, or for each text without a photo. `read_dataset` and `from_arrays` make it.

    Attributes:
        source: Where it was read from, for messages.
        schema: The fields with their values, and the other columns that were read.
        codes: For each field, [N] indices of values with -1 for an empty cell, or a mask [N, V] if it is multi-valued.
        paths: [N] absolute paths as strings, or "" for a row without a photo. They are only names where `features`
            stands in for the files.
        rows: [N] row numbers as the user's editor shows them, for messages.
        splits: [N] "train", "val" or "test", or None where the source has no split.
        listed_pairs: A benchmark's own pair list for each split. It may name pairs that have no image.
        columns: A table's columns that are not labels, as text.
        features: [N, D] vectors that came with the data, used in place of a backbone's.
        problems: What was noticed while reading.
        tables: The tables that were read. With each comes what was added to its row numbers, so that no two tables
            share one. For the first, that is 0.
        text_was_named: Whether the user chose the text columns. Only `auto` reads them otherwise.
        listed_values: The values that each listed field may take.
        product_rows: [N] the number of the row whose product each photo shows. By default, that of its own.
    """

    source: str
    schema: Schema
    codes: Labels
    paths: NDArray[np.object_]
    rows: NDArray[np.int64]
    splits: NDArray[np.str_] | None = None
    listed_pairs: Mapping[str, Codes] = field(default_factory=dict)
    columns: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    features: NDArray[np.float32] | None = None
    problems: tuple[Problem, ...] = ()
    tables: Mapping[str, int] = field(default_factory=dict)
    text_was_named: bool = False
    listed_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    product_rows: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"Dataset({self.source!r}: {len(self)} rows of {', '.join(self.codes)})"

    @property
    def vocabulary(self) -> Vocabulary:
        """The names of the attributes and objects."""
        return self.schema.vocabulary

    @cached_property
    def labels(self) -> Codes:
        """[N, 2] each row's attribute and object, as indices into the vocabulary. An empty cell is -1."""
        return pair_labels(self.schema, self.codes)

    @cached_property
    def texts(self) -> list[str]:
        """Each row's text, with a line for each text column."""
        columns = [self.columns[name] for name in self.schema.text]
        return [row_text(cells) for cells in zip(*columns, strict=True)] if columns else [""] * len(self)

    def take(self, which: NDArray[Any] | Sequence[int]) -> "Dataset":
        """Some of the rows, with the same vocabulary.

        Args:
            which: A mask, or a list of indices.
        """
        return replace(
            self,
            paths=self.paths[which],
            codes={name: labels[which] for name, labels in self.codes.items()},
            rows=self.rows[which],
            splits=None if self.splits is None else self.splits[which],
            columns={name: values[which] for name, values in self.columns.items()},
            features=None if self.features is None else self.features[which],
            product_rows=None if self.product_rows is None else self.product_rows[which],
        )

    def part(self, *splits: str) -> "Dataset":
        """The rows of some splits. The result still knows the pairs of the others.

        Args:
            splits: "train", "val" or "test".
        """
        rows = np.zeros(len(self), bool) if self.splits is None else np.isin(self.splits, splits)
        return replace(self.take(rows), listed_pairs={split: self.pairs(split) for split in SPLITS})

    def named_part(self, word: str) -> "Dataset":
        """The rows of one split, which must have some.

        Args:
            word: The split as a user may spell it, such as "Validation".
        """
        split = SPLIT_WORDS.get(word.lower(), word)
        check_choice("split", split, SPLITS)
        part = self.part(split)
        if not len(part):
            thing = "row" if self.schema.text else "image"
            raise NovelpairError(f"{self.source} has no usable {thing} in a {split} split. Choose another --split.")
        return part

    def pairs(self, split: str) -> Codes:
        """A split's sorted pairs: those listed for it and those of its images.

        Args:
            split: "train", "val" or "test".
        """
        own = self.labels[:0] if self.splits is None else self.labels[self.splits == split]
        return distinct_pairs(own, self.listed_pairs.get(split, own))


def product_numbers(data: Dataset) -> np.ndarray:
    """[N]: a number that the photos of one product share. They count from 0, in the order of the rows."""
    _, firsts, numbers = np.unique(
        data.rows if data.product_rows is None else data.product_rows, return_index=True, return_inverse=True
    )
    return np.argsort(np.argsort(firsts))[numbers]


def one_row_each(data: Dataset) -> Dataset:
    """Each product's first row. Whatever counts products counts these."""
    return data.take(np.unique(product_numbers(data), return_index=True)[1])


def counted_as(data: Dataset) -> str:
    """The word for what `one_row_each` leaves."""
    return "products" if data.schema.text or PRODUCT_COLUMN in data.columns else "images"


def labels_by_field(data: Dataset) -> dict[Field, np.ndarray]:
    return {column: data.codes[column.name] for column in data.schema.fields}


def labels_for(schema: Schema, data: Dataset, known_only: bool = False) -> Labels:
    """The labels as another schema codes them. A field that the data lacks is blank."""
    own = {column.name: column for column in data.schema.fields}
    labels = {}
    for column in schema.fields:
        blank = np.zeros((len(data), 0), bool) if column.multi_valued else np.full(len(data), BLANK)
        source = own.get(column.name, Field(column.name))
        labels[column.name] = translate_labels(data.codes.get(column.name, blank), source, column, known_only)
    return labels


def recoded(data: Dataset, schema: Schema) -> Dataset:
    """With another schema's fields and values. A value that it lacks becomes a blank."""
    listed = {}
    if (schema.attribute, schema.object) == (data.schema.attribute, data.schema.object):
        for split, pairs in data.listed_pairs.items():
            translated = translate(pairs, data.vocabulary, schema.vocabulary)
            listed[split] = distinct_pairs(translated[schema.vocabulary.holds(translated)])
    return replace(data, schema=schema, codes=labels_for(schema, data, known_only=True), listed_pairs=listed)


def without_text(data: Dataset) -> Dataset:
    """For work on photos alone. The rows that have none are left out, and named."""
    places = tuple(f"row {number}" for number in data.rows[data.paths == ""])
    if len(places) == len(data):
        raise NovelpairError(f"{data.source} has no usable images, and its text is not read here. See --path-column.")
    data = replace(data, schema=replace(data.schema, text=()))
    if not places:
        return data
    message = f"{len(places)} skipped, the path is empty or names no photo (fill it in): {some(places)}."
    return replace(data.take(data.paths != ""), problems=(*data.problems, Problem("empty_cell", message, True, places)))


def without_photos(data: Dataset) -> Dataset:
    """For work on text alone, with a row for each product. Those that have no text are left out, and named."""
    if data.schema.no_photos:
        return data
    data = one_row_each(data)
    has_text = np.array([bool(text) for text in data.texts], bool)
    if not has_text.any():
        raise no_text_to_read(data.source)
    problems = data.problems
    if places := tuple(f"row {number}" for number in data.rows[~has_text]):
        message = f"{len(places)} skipped, the text is empty (fill it in): {some(places)}."
        problems += (Problem("empty_cell", message, True, places),)
    schema = replace(data.schema, no_photos=True)
    no_paths = np.full(len(data), "", object)
    return replace(data, schema=schema, paths=no_paths, features=None, problems=problems).take(has_text)


def no_text_to_read(source: object) -> NovelpairError:
    return NovelpairError(f"{source} has no text. Name a table's with --text-column, or leave out --no-photos.")


def findings_in(data: Dataset, which: NDArray[Any] | Sequence[int], kind: str, message: str) -> tuple[Finding, ...]:
    """The same finding for each of some rows, given as a mask or as indices."""
    rows = data.rows[which].tolist()
    return tuple(Finding(row, path, kind, message) for row, path in zip(rows, data.paths[which], strict=True))


def group_columns(data: Dataset, column: str | None) -> list[str]:
    """The columns whose equal values keep rows together: the one that the user named, and the products'."""
    return [name for name in dict.fromkeys([column, PRODUCT_COLUMN]) if name is not None and name in data.columns]


def blank_pair_problems(data: Dataset, reason: str) -> tuple[Problem, ...]:
    """Names the rows that lack the attribute or the object, for work that must skip them."""
    problems = []
    for column, kind in (ATTRIBUTE, "attribute"), (OBJECT, "object"):
        blank = data.labels[:, column] == BLANK
        if column == OBJECT:
            blank &= data.labels[:, ATTRIBUTE] != BLANK
        places = tuple(f"row {number}" for number in data.rows[blank])
        if places:
            message = f"{len(places)} skipped, the {kind} is empty (fill it in; {reason}): {some(places)}."
            problems.append(Problem("empty_cell", message, serious=True, skipped=places))
    return tuple(problems)


def part_or_all(data: Dataset, *splits: str) -> Dataset:
    """The rows of the named splits, or every row of data that has none."""
    return data if data.splits is None else data.part(*splits)


def split_names(data: Dataset) -> list[str]:
    """Each row's split, or "" where it has none."""
    return [""] * len(data) if data.splits is None else data.splits.tolist()


def skipped_rows(data: Dataset) -> list[str]:
    return [place for problem in data.problems for place in problem.skipped]
