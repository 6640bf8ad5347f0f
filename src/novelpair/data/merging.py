"""Joins several data sets into one. What a later one says about a row overrides an earlier one, cell by cell."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.data.answers.store import answered_fields
from novelpair.data.dataset import PRODUCT_COLUMN, Dataset, Problem, labels_by_field, split_names
from novelpair.data.headers import plain_header
from novelpair.data.identity import Identity, RowIndex, is_id_header
from novelpair.data.readers.assembly import Assembly
from novelpair.data.readers.label_table import row_step
from novelpair.data.row import ANSWERED
from novelpair.errors import NovelpairError
from novelpair.labels.schema import EMPTIED, Field, cell_values, spelling


@dataclass
class _Entry:
    number: int
    product_row: int
    path: str
    split: str
    labels: dict[str, str]
    """The cells that have a value, by the first data set's headers."""
    columns: dict[str, str]
    vector: np.ndarray | None
    identity: Identity


def merge_datasets(parts: Sequence[Dataset]) -> Dataset:
    """The first gives the label columns. A blank cell overrides nothing, and a row without a split is trained on."""
    if not parts:
        raise NovelpairError("No data was given. Name a table, a folder tree or a benchmark.")
    if len(parts) == 1:
        return parts[0]
    if len({None if part.features is None else part.features.shape[1] for part in parts}) > 1:
        raise NovelpairError("These data sets cannot be joined. Give vectors of one length in all of them, or in none.")
    step = row_step(int(part.rows.max(initial=0)) for part in parts)
    id_header = _id_header(parts)
    entries: list[_Entry] = []
    index = RowIndex()
    indexed: list[list[_Entry]] = []
    for place, part in enumerate(parts):
        by_row = defaultdict(list)
        for entry in _entries(part, parts[0], place * step, id_header):
            by_row[entry.number].append(entry)
        for photos in by_row.values():
            entry = photos[0]
            found = [indexed[at] for at in index.find(entry.identity).places] if place else []
            earlier_entries = [other for row in found if _overrides(entry, row[0], place * step) for other in row]
            paths = {other.path for other in earlier_entries}
            if not earlier_entries:
                index.add(entry.identity)
                indexed.append(photos)
                entries += photos
            elif not entry.identity.id:  # Without an id, a photo that the earlier row lacks is a row of its own.
                entries += [other for other in photos[1:] if other.path not in paths]
            said = list(entry.labels)
            if ANSWERED in entry.columns:  # Its other cells were copied, and may be out of date.
                said = answered_fields(entry.columns[ANSWERED], said)
            for earlier in earlier_entries:
                earlier.labels |= {name: entry.labels[name] for name in said}
                earlier.split = entry.split or earlier.split

    data = _assemble(entries, parts)
    tables = {}
    for place, part in enumerate(parts):
        for table, offset in (part.tables or {part.source: 0}).items():
            tables[table] = place * step + offset
    starts = ", ".join(f"{table} from {offset + 1}" for table, offset in tables.items())
    problems = [Problem("row_numbers", f"Rows are numbered by table: {starts}.")]
    for part in parts:
        problems += [replace(problem, message=f"{part.source}: {problem.message}") for problem in part.problems]
    return replace(data, tables=tables, problems=(*problems, *data.problems))


def _overrides(entry: _Entry, other: _Entry, offset: int) -> bool:
    """Within one table, rows that share only a title are two products, as are variants that share a photo."""
    own = entry.identity
    return other.number < offset or (bool(own.id or own.photo) and own.text == other.identity.text)


def _id_header(parts: Sequence[Dataset]) -> str:
    """Of a column that names the rows of the last data set, and those of an earlier one."""
    for name, cells in parts[-1].columns.items():
        sharing = [part for part in parts if name in part.columns]
        if is_id_header(name) and len(sharing) > 1 and any(cells) and all(_is_id(part, name) for part in sharing):
            return name
    return ""


def _is_id(data: Dataset, name: str) -> bool:
    """A few ids may occur twice."""
    named = {(cell, number) for cell, number in zip(data.columns[name], data.rows.tolist(), strict=True) if cell}
    return 2 * len(dict(named)) > len(named)


def _entries(part: Dataset, first: Dataset, offset: int, id_header: str) -> list[_Entry]:
    cells = {}
    for column, labels in labels_by_field(part).items():
        own = _matching_field(column, part, first)
        if own:
            spelt = replace(column, values=tuple(spelling(own, value) for value in column.values))
            cells[own.name] = [first.schema.separator.join(values) for values in cell_values(spelt, labels)]
    if not cells:
        raise NovelpairError(
            f"{part.source} has none of the label columns of {first.source} ({', '.join(first.codes)}). Rename them."
        )
    product_rows = part.rows if part.product_rows is None else part.product_rows
    entries = []
    for row, split in enumerate(split_names(part)):
        given = {name: column[row] for name, column in cells.items() if column[row]}
        columns = {name: column[row] for name, column in part.columns.items()}
        columns |= {name: columns[own] for name, own in zip(first.schema.text, part.schema.text, strict=False)}
        if columns.get(PRODUCT_COLUMN):  # Two tables' "row 5" are different products.
            columns[PRODUCT_COLUMN] = f"{part.source} {columns[PRODUCT_COLUMN]}"
        path = part.paths[row]
        vector = None if part.features is None else part.features[row]
        photo = path and os.path.realpath(path) if vector is None else vector.tobytes().hex()
        identity = Identity(columns.get(id_header, ""), photo, part.texts[row])
        number, product_row = offset + int(part.rows[row]), offset + int(product_rows[row])
        entries.append(_Entry(number, product_row, path, split, given, columns, vector, identity))
    return entries


def _matching_field(column: Field, part: Dataset, first: Dataset) -> Field | None:
    """The first data set's field with the same header, or else with the same role in the pair."""
    by_header = {plain_header(field.name): field for field in first.schema.fields}
    by_role = {part.schema.attribute: first.schema.attribute, part.schema.object: first.schema.object}
    own = by_header.get(plain_header(column.name)) or by_header.get(plain_header(by_role.get(column.name) or ""))
    if own and column.multi_valued and not own.multi_valued:
        raise NovelpairError(f'"{own.name}" is multi-valued in {part.source}, but not in {first.source}.')
    return own


def _assemble(entries: list[_Entry], parts: Sequence[Dataset]) -> Dataset:
    first = parts[0]
    has_splits = any(part.splits is not None for part in parts)
    assembly = Assembly(" + ".join(part.source for part in parts), first.schema)
    for entry in entries:
        labels = {name: cell for name, cell in entry.labels.items() if cell != EMPTIED}
        path = entry.path if entry.vector is None else str(entry.number)
        if path or entry.identity.text:
            split = (entry.split or "train") if has_splits else None
            assembly.add(entry.number, path, labels, split, entry.columns, entry.product_row)
        else:
            reason = "no photo was found, and no earlier table has its id (correct the path)"
            assembly.skip("missing_file", reason, f"row {entry.number}")
    data = assembly.dataset({split: first.vocabulary.decode(pairs) for split, pairs in first.listed_pairs.items()})
    features = None if first.features is None else np.array([entry.vector for entry in entries])
    return replace(data, features=features, text_was_named=first.text_was_named, listed_values=first.listed_values)
