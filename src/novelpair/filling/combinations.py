"""The combinations of values that a user allows or forbids."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from novelpair.data.headers import Role, read_table
from novelpair.errors import NovelpairError, some
from novelpair.io.files import PathLike, existing_path
from novelpair.labels.schema import Field, Labels, Schema, value_index
from novelpair.labels.vocabulary import BLANK, Mask, Pair
from novelpair.progress import log
from novelpair.tables.grids import Grid
from novelpair.tables.nested_tables import frame_grid, is_frame

Listed = Iterable[Pair] | Iterable[Mapping[str, str]] | PathLike


@dataclass(frozen=True, eq=False)
class Combinations:
    """Values of some single-valued fields that are the only ones to occur together, or that never do."""

    fields: tuple[str, ...]
    values: np.ndarray
    """[M, K]: a column for each field."""
    allowed: bool = True

    def possible(self, name: str, size: int, settled: Labels) -> Mask:
        """[N, V]: the values of one of the fields that can go with each row's settled cells."""
        own = self.fields.index(name)
        cells = np.column_stack([settled[other] for other in self.fields])
        cells[:, own] = BLANK
        distinct, row_of = np.unique(cells, axis=0, return_inverse=True)
        listed = np.zeros((len(distinct), size), bool)
        for place, row in enumerate(distinct):
            # A blank could be anything: so any listed row allows, and none forbids.
            is_open = row == BLANK if self.allowed else np.arange(len(row)) == own
            listed[place, self.values[((self.values == row) | is_open).all(axis=1), own]] = True
        return listed[row_of] == self.allowed


def possible_values(combinations: Sequence[Combinations], field: Field, settled: Labels) -> Mask:
    """[N, V]: the values that can go with each row's settled cells."""
    possible = np.ones((len(settled[field.name]), len(field.values)), bool)
    for listed in combinations:
        if field.name in listed.fields:
            possible &= listed.possible(field.name, len(field.values), settled)
    return possible


def read_combinations(schema: Schema, allowed: Listed | None, forbidden: Listed | None) -> list[Combinations]:
    found = []
    for source, is_allowed in (allowed, True), (forbidden, False):
        if source is None:
            continue
        if is_frame(source):
            names, rows = _read(Path("allowed" if is_allowed else "forbidden"), schema, [frame_grid(source)])
        elif isinstance(source, str | os.PathLike):
            names, rows = _read(existing_path(source), schema)
        else:
            listed: list = list(source)
            names = list(listed[0]) if listed and isinstance(listed[0], Mapping) else [schema.attribute, schema.object]
            rows = [[row[name] for name in names] if isinstance(row, Mapping) else row for row in listed]
        fields = [schema.field(name or "") for name in names]
        if sets := [field.name for field in fields if field.multi_valued]:
            raise NovelpairError(f"{some(sets)} is multi-valued, and combinations are of single values. Leave it out.")
        found.append(Combinations(tuple(field.name for field in fields), _encode_known(fields, rows), is_allowed))
    return found


def _read(path: Path, schema: Schema, grids: list[Grid] | None = None) -> tuple[list, list[Sequence[str]]]:
    """The table may have any of the fields. The pair's are also found under the usual headers."""
    roles = {schema.attribute: "attribute", schema.object: "object"}
    wanted = {roles.get(field.name, f'column "{field.name}"'): Role(field.name) for field in schema.fields}
    table = read_table(path, wanted, grids)
    others = [name for column, name in enumerate(table.header) if name and column not in table.roles.values()]
    if others and len(table.roles) < 2:
        raise NovelpairError(
            f"{path}: {some(others)} is no field. The fields are {some([f.name for f in schema.fields])}."
        )
    rows = {number: [cells[column] for column in table.roles.values()] for number, cells in table.rows}
    if bad := table.overlong + [number for number, cells in rows.items() if not all(cells)]:
        raise NovelpairError(f"{path}, row {bad[0]}: give exactly one value in each column.")
    return [wanted[role].header for role in table.roles], list(rows.values())


def _encode_known(fields: Sequence[Field], rows: Iterable[Sequence[str]]) -> np.ndarray:
    """A shop's list may well have values that the model lacks. Their rows are passed over, with a warning."""
    known = []
    complaints = []
    for row in rows:
        try:
            known.append([value_index(field, value) for field, value in zip(fields, row, strict=True)])
        except NovelpairError as error:
            complaints.append(str(error))
    if complaints and not known:
        raise NovelpairError(complaints[0])
    if complaints:
        log.warning("%d listed row(s) are ignored. %s", len(complaints), some(list(dict.fromkeys(complaints)), 3))
    return np.array(known, np.int64).reshape(-1, len(fields))
