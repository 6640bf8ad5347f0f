"""Turns any reader's rows into a Dataset: one spelling per label, and an account of what was left out."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from novelpair.data.dataset import Dataset, Finding, Problem
from novelpair.errors import NovelpairError, some
from novelpair.labels.schema import Field, Schema, encode_cells, values_in
from novelpair.labels.vocabulary import MAX_PAIRS, Pair, distinct_pairs, fold

_MOST_VALUES_IN_SETS = 2000


class Assembly:
    """Collects rows. The schema's fields need no values yet."""

    def __init__(self, source: str, schema: Schema | None = None) -> None:
        self.source = source
        self.schema = schema or Schema()
        self._numbers: list[int] = []
        self._product_rows: list[int] = []
        self._paths: list[str] = []
        self._labels: list[Mapping[str, str]] = []
        self._splits: list[str | None] = []
        self._columns: list[Mapping[str, str]] = []
        self._places: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._findings: dict[tuple[str, str], list[Finding]] = defaultdict(list)

    def add(
        self,
        number: int,
        path: str,
        labels: Mapping[str, str] | Pair,
        split: str | None = None,
        columns: Mapping[str, str] | None = None,
        product_row: int | None = None,
    ) -> None:
        """`labels` are by field, and `columns` are the other cells. A further photo names its product's row."""
        self._numbers.append(number)
        self._product_rows.append(number if product_row is None else product_row)
        self._paths.append(path)
        self._labels.append({"attribute": labels[0], "object": labels[1]} if isinstance(labels, tuple) else labels)
        self._splits.append(split)
        self._columns.append(columns or {})

    def skip(self, kind: str, reason: str, where: str, finding: Finding | None = None) -> None:
        """Leave a row out. `reason` gives the cause and the remedy. Without a `finding`, `where` is a file's name."""
        self._places[kind, reason].append(where)
        self._findings[kind, reason].append(finding or Finding(None, where, kind, reason))

    def dataset(self, listed: Mapping[str, list[Pair]] | None = None) -> Dataset:
        problems = []
        for (kind, reason), places in self._places.items():
            message = f"{len(places)} skipped, {reason}: {some(places)}."
            problems.append(Problem(kind, message, True, tuple(places), tuple(self._findings[kind, reason])))
        if not self._paths:
            commonest = max(problems, key=lambda problem: len(problem.skipped)).message if problems else ""
            things = "rows" if self.schema.text else "images"
            raise NovelpairError(f"{self.source} has no usable {things}. {commonest}".strip())
        self._refuse_shared_paths()

        listed = listed or {}
        sides = {self.schema.attribute: 0, self.schema.object: 1}
        codes = {}
        fields = []
        for column in self.schema.fields:
            cells = [labels.get(column.name, "") for labels in self._labels]
            # The listed pairs count too, so that they share one spelling of each label with the rows.
            in_lists = [pair[sides[column.name]] for own in listed.values() for pair in own if column.name in sides]
            fields.append(_with_values(column, [*cells, *in_lists], self.schema.separator, problems))
            codes[column.name] = encode_cells(fields[-1], cells, self.schema.separator)
        schema = replace(self.schema, fields=tuple(fields))
        attributes, objects = schema.vocabulary.shape
        if attributes * objects > MAX_PAIRS:
            raise NovelpairError(
                f"{self.source} has {attributes:,} attributes × {objects:,} objects, "
                f"above the limit of {MAX_PAIRS:,} pairs. Check that the right columns were read."
            )
        names = dict.fromkeys([*(name for cells in self._columns for name in cells), *schema.text])
        return Dataset(
            self.source,
            schema,
            codes,
            paths=np.array(self._paths, dtype=object),
            rows=np.array(self._numbers),
            splits=None if self._splits[0] is None else np.array(self._splits, dtype="U5"),
            listed_pairs={split: distinct_pairs(schema.vocabulary.encode(own)) for split, own in listed.items()},
            columns={name: np.array([cells.get(name, "") for cells in self._columns], object) for name in names},
            problems=tuple(problems),
            product_rows=np.array(self._product_rows),
        )

    def _refuse_shared_paths(self) -> None:
        first: dict[str, int] = {}
        for row, path in enumerate(self._paths):
            earlier = first.setdefault(path, row)
            if path and self._splits[earlier] != self._splits[row]:
                raise NovelpairError(
                    f"{self.source}, rows {self._numbers[earlier]} and {self._numbers[row]}: {path} is in both "
                    f"{self._splits[earlier]} and {self._splits[row]}. Keep it in one split."
                )


def _with_values(column: Field, cells: Sequence[str], separator: str, problems: list[Problem]) -> Field:
    """The field with the values that its cells have."""
    values = (value for cell in cells for value in values_in(column, cell, separator))
    field = replace(column, values=tuple(sorted(_spellings(column.name, values, problems))))
    if field.multi_valued and len(field.values) > _MOST_VALUES_IN_SETS:
        raise NovelpairError(
            f"The column {field.name} has {len(field.values):,} values, above the limit of {_MOST_VALUES_IN_SETS:,} "
            "for a multi-valued column. Check that it holds labels, and check --value-separator."
        )
    return field


def _spellings(kind: str, labels: Iterable[str], problems: list[Problem]) -> list[str]:
    """Of the spellings that differ only in case, spacing or Unicode form, the most frequent."""
    variants = defaultdict(list)
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        variants[fold(label)].append(label)
    merged = ["/".join(f'"{label}"' for label in group) for group in variants.values() if len(group) > 1]
    if merged:
        message = f"Spellings of one {kind} were merged into the first: {some(merged)}. Rename any that differ."
        findings = [Finding(None, None, "merged_spellings", f"Merged into the first: {group}.") for group in merged]
        problems.append(Problem("merged_spellings", message, findings=tuple(findings)))
    return [unicodedata.normalize("NFC", group[0]) for group in variants.values()]
