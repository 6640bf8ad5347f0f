"""Turns any reader's rows into a Dataset: one spelling per label, and an account of what was left out."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from novelpair.datasets.dataset import Dataset, Finding, Problem
from novelpair.datasets.readers.list_cells import listed_values
from novelpair.errors import NovelpairError, some
from novelpair.labels.schema import Field, Schema, split_values
from novelpair.labels.vocabulary import BLANK, MAX_PAIRS, Pair, Vocabulary, distinct_pairs, fold

_MOST_VALUES_IN_SETS = 2000


class Row(NamedTuple):
    """An empty string is a blank."""

    number: int
    path: str
    attribute: str
    object: str
    split: str | None = None
    other: Sequence[str] = ()
    """The cells that are not labels."""
    other_labels: Sequence[str] = ()
    """The cells of the schema's other fields."""


class Assembly:
    """Collects rows. The schema's other fields need no values yet."""

    def __init__(self, source: str, schema: Schema | None = None) -> None:
        self.source = source
        self.schema = schema or Schema()
        self.rows: list[Row] = []
        self._places: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._findings: dict[tuple[str, str], list[Finding]] = defaultdict(list)

    def skip(self, kind: str, reason: str, where: str, finding: Finding | None = None) -> None:
        """Leave a row out. `reason` gives the cause and the remedy. Without a `finding`, `where` is a file's name."""
        self._places[kind, reason].append(where)
        self._findings[kind, reason].append(finding or Finding(None, where, kind, reason))

    def dataset(self, other_columns: Sequence[str] = (), listed: Mapping[str, list[Pair]] | None = None) -> Dataset:
        problems = []
        for (kind, reason), places in self._places.items():
            message = f"{len(places)} skipped, {reason}: {some(places)}."
            problems.append(Problem(kind, message, True, tuple(places), tuple(self._findings[kind, reason])))
        if not self.rows:
            commonest = max(problems, key=lambda problem: len(problem.skipped)).message if problems else ""
            raise NovelpairError(f"{self.source} has no usable images. {commonest}".strip())
        self._refuse_shared_paths()

        # The listed pairs are coded together with the rows, so that they share one spelling of each label.
        listed = listed or {}
        pairs = [(row.attribute, row.object) for row in self.rows]
        spans = {}
        for split, own in listed.items():
            spans[split] = slice(len(pairs), len(pairs) + len(own))
            pairs += own
        attributes, attribute_codes = self._side(self.schema.attribute, [pair[0] for pair in pairs], problems)
        objects, object_codes = self._side(self.schema.object, [pair[1] for pair in pairs], problems)
        codes = np.column_stack([attribute_codes, object_codes])
        if len(attributes) * len(objects) > MAX_PAIRS:
            raise NovelpairError(
                f"{self.source} has {len(attributes):,} attributes × {len(objects):,} objects, "
                f"above the limit of {MAX_PAIRS:,} pairs. Check that the right columns were read."
            )

        others = {}
        for place, column in enumerate(self.schema.others):
            cells = [row.other_labels[place] for row in self.rows]
            field, labels = _coded(column, cells, self.schema.separator, problems)
            others[field] = labels
        columns = {}
        for place, name in enumerate(other_columns):
            columns[name] = np.array([row.other[place] for row in self.rows], dtype=object)
        return Dataset(
            self.source,
            Vocabulary(attributes, objects),
            paths=np.array([row.path for row in self.rows], dtype=object),
            labels=codes[: len(self.rows)],
            rows=np.array([row.number for row in self.rows]),
            splits=None if self.rows[0].split is None else np.array([row.split for row in self.rows], dtype="U5"),
            listed_pairs={split: distinct_pairs(codes[span]) for split, span in spans.items()},
            columns=columns,
            problems=tuple(problems),
            schema=replace(self.schema, others=tuple(others)),
            other_labels={field.name: labels for field, labels in others.items()},
        )

    def _side(self, name: str | None, cells: list[str], problems: list[Problem]) -> tuple[tuple[str, ...], np.ndarray]:
        """The values and codes of the pair's attribute, or of its object."""
        if name is None:
            return ("",), np.zeros(len(cells), np.int64)
        field, codes = _coded(Field(name, ()), cells, self.schema.separator, problems)
        return field.values, codes

    def _refuse_shared_paths(self) -> None:
        first: dict[str, Row] = {}
        for row in self.rows:
            earlier = first.setdefault(row.path, row)
            if earlier.split != row.split:
                raise NovelpairError(
                    f"{self.source}, rows {earlier.number} and {row.number}: {row.path} is in both {earlier.split} "
                    f"and {row.split}. Keep it in one split."
                )


def values_of_set(cell: str, separator: str) -> list[str]:
    """The values of a multi-valued cell, which holds them between separators or as a list."""
    listed = listed_values(cell)
    return split_values(cell if listed is None else separator.join(listed), separator)


def _coded(column: Field, cells: list[str], separator: str, problems: list[Problem]) -> tuple[Field, np.ndarray]:
    """The field with the values that its cells have, and the cells' codes."""
    if column.multi_valued:
        rows = [values_of_set(cell, separator) for cell in cells]
    else:
        rows = [[cell] if cell else [] for cell in cells]
    spellings = _spellings(column.name, (value for row in rows for value in row), problems)
    field = replace(column, values=tuple(sorted(set(spellings.values()))))
    places = {value: index for index, value in enumerate(field.values)}
    if not field.multi_valued:
        return field, np.array([places[spellings[row[0]]] if row else BLANK for row in rows], np.int64)
    if len(field.values) > _MOST_VALUES_IN_SETS:
        raise NovelpairError(
            f"The column {field.name} has {len(field.values):,} values, above the limit of {_MOST_VALUES_IN_SETS:,} "
            "for a multi-valued column. Check that it holds labels, and check --value-separator."
        )
    mask = np.zeros((len(rows), len(field.values)), bool)
    for number, row in enumerate(rows):
        mask[number, [places[spellings[value]] for value in row]] = True
    return field, mask


def _spellings(kind: str, labels: Iterable[str], problems: list[Problem]) -> dict[str, str]:
    """Map each spelling to the most frequent one that differs only in case, spacing or Unicode form."""
    variants = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        variants[fold(label)].append(label)
    merged = ["/".join(f'"{label}"' for label in group) for group in variants.values() if len(group) > 1]
    if merged:
        message = f"Spellings of one {kind} were merged into the first: {some(merged)}. Rename any that differ."
        findings = [Finding(None, None, "merged_spellings", f"Merged into the first: {group}.") for group in merged]
        problems.append(Problem("merged_spellings", message, findings=tuple(findings)))
    return {label: unicodedata.normalize("NFC", group[0]) for group in variants.values() for label in group}
