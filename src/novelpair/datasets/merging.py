"""Joins several data sets into one. What a later one says about a photo overrides an earlier one, cell by cell."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.datasets.dataset import PRODUCT_COLUMN, Dataset, Problem, labels_by_field, split_names
from novelpair.datasets.readers.assembly import Assembly, Row
from novelpair.datasets.readers.headers import plain_header
from novelpair.errors import NovelpairError
from novelpair.labels.schema import Field, cell_values, fields_of, find_value

_LEAST_ROW_STEP = 1000


@dataclass
class _Photo:
    number: int
    path: str
    split: str
    labels: dict[str, str]
    """The cells that have a value, by the first data set's headers."""
    columns: dict[str, str]
    vector: np.ndarray | None


def merge_datasets(parts: Sequence[Dataset]) -> Dataset:
    """The first gives the label columns. A blank cell overrides nothing, and a photo without a split is trained on."""
    if not parts:
        raise NovelpairError("No data was given. Name a table, a folder tree or a benchmark.")
    if len(parts) == 1:
        return parts[0]
    if len({None if part.features is None else part.features.shape[1] for part in parts}) > 1:
        raise NovelpairError("These data sets cannot be joined. Give vectors of one length in all of them, or in none.")

    step = max(_LEAST_ROW_STEP, 10 ** len(str(max(part.rows.max(initial=0) for part in parts))))
    photos: list[_Photo] = []
    by_identity: dict[str | bytes, list[_Photo]] = defaultdict(list)
    for place, part in enumerate(parts):
        for photo in _photos(part, parts[0], place * step):
            identity = os.path.realpath(photo.path) if photo.vector is None else photo.vector.tobytes()
            earlier_rows = by_identity[identity]
            if place == 0 or not earlier_rows:
                earlier_rows.append(photo)
                photos.append(photo)
                continue
            for earlier in earlier_rows:
                earlier.labels |= photo.labels
                earlier.split = photo.split or earlier.split

    data = _assemble(photos, parts)
    tables = {}
    for place, part in enumerate(parts):
        for table, offset in (part.tables or {part.source: 0}).items():
            tables[table] = place * step + offset
    starts = ", ".join(f"{table} from {offset + 1}" for table, offset in tables.items())
    problems = [Problem("row_numbers", f"Rows are numbered by table: {starts}.")]
    for part in parts:
        problems += [replace(problem, message=f"{part.source}: {problem.message}") for problem in part.problems]
    return replace(data, tables=tables, problems=(*problems, *data.problems))


def _photos(part: Dataset, first: Dataset, offset: int) -> list[_Photo]:
    cells = {}
    for column, labels in labels_by_field(part).items():
        own = _matching_field(column, part, first)
        if own:
            spelt = replace(column, values=tuple(_spelling(own, value) for value in column.values))
            cells[own.name] = [first.schema.separator.join(values) for values in cell_values(spelt, labels)]
    if not cells:
        names = ", ".join(field.name for field in fields_of(first.schema, first.vocabulary))
        raise NovelpairError(f"{part.source} has none of the label columns of {first.source} ({names}). Rename them.")

    photos = []
    for row, split in enumerate(split_names(part)):
        given = {name: column[row] for name, column in cells.items() if column[row]}
        columns = {name: column[row] for name, column in part.columns.items()}
        if columns.get(PRODUCT_COLUMN):  # Two tables' "row 5" are different products.
            columns[PRODUCT_COLUMN] = f"{part.source} {columns[PRODUCT_COLUMN]}"
        vector = None if part.features is None else part.features[row]
        photos.append(_Photo(offset + int(part.rows[row]), part.paths[row], split, given, columns, vector))
    return photos


def _matching_field(column: Field, part: Dataset, first: Dataset) -> Field | None:
    """The first data set's field with the same header, or else with the same role in the pair."""
    by_header = {plain_header(field.name): field for field in fields_of(first.schema, first.vocabulary)}
    by_role = {part.schema.attribute: first.schema.attribute, part.schema.object: first.schema.object}
    own = by_header.get(plain_header(column.name)) or by_header.get(plain_header(by_role.get(column.name) or ""))
    if own and column.multi_valued and not own.multi_valued:
        raise NovelpairError(f'"{own.name}" is multi-valued in {part.source}, but not in {first.source}.')
    return own


def _spelling(field: Field, value: str) -> str:
    index = find_value(field, value)
    return value if index is None else field.values[index]


def _assemble(photos: list[_Photo], parts: Sequence[Dataset]) -> Dataset:
    first = parts[0]
    schema = first.schema
    has_splits = any(part.splits is not None for part in parts)
    columns = list(dict.fromkeys(name for part in parts for name in part.columns))
    assembly = Assembly(" + ".join(part.source for part in parts), schema)
    for photo in photos:
        row = Row(
            number=photo.number,
            path=photo.path if photo.vector is None else f"{photo.number}",
            attribute=photo.labels.get(schema.attribute or "", ""),
            object=photo.labels.get(schema.object or "", ""),
            split=(photo.split or "train") if has_splits else None,
            other=[photo.columns.get(name, "") for name in columns],
            other_labels=[photo.labels.get(field.name, "") for field in schema.others],
        )
        assembly.rows.append(row)
    listed = {split: first.vocabulary.decode(pairs) for split, pairs in first.listed_pairs.items()}
    data = assembly.dataset(columns, listed)
    if first.features is None:
        return data
    return replace(data, features=np.array([photo.vector for photo in photos]))
