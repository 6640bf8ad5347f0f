"""Sets some cells of a pandas or polars DataFrame, or of the Arrow table in a Parquet file."""

import datetime
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow

from novelpair.io.cells import cell_text
from novelpair.io.edits import Edits
from novelpair.io.grids import Grid

Changes = dict[int, Any]
"""New values by row, counted from 0."""

_PLAIN_TYPES = {int}, {float}, {int, float}, {bool}, {datetime.datetime}, {datetime.date}, {datetime.time}


def edited_frame(original: Grid, edits: Edits) -> Any:
    """Of the same library."""
    if isinstance(original.frame, pyarrow.Table):
        return _edited_table(original.frame, _changed_columns(original, edits))
    if hasattr(original.frame, "iloc"):
        return _edited_pandas(original.frame, _changed_columns(original, edits))
    return _edited_polars(original.frame, _changed_columns(original, edits))


def array_of(values: list[Any]) -> pyarrow.Array:
    """A column of mixed types becomes text. Among dates with a time, one without is midnight."""
    if any(type(value) is datetime.datetime for value in values):
        midnight = datetime.time()
        values = [datetime.datetime.combine(day, midnight) if type(day) is datetime.date else day for day in values]
    if {type(value) for value in values if value is not None} in _PLAIN_TYPES:
        with suppress(OverflowError, pyarrow.ArrowException):
            return pyarrow.array(values)
    return pyarrow.array([None if value is None else str(cell_text(value)) for value in values], pyarrow.string())


def _changed_columns(original: Grid, edits: Edits) -> Iterator[tuple[int, str, Changes]]:
    """A new column has every row. So has a key inside a record, such as style.colour, which becomes a column."""
    header = dict(enumerate(original.rows[0][: edits.width])) | edits.cells.get(0, {})
    for index, name in header.items():
        changes = {number - 1: row[index] for number, row in edits.cells.items() if number and index in row}
        if changes and index < len(original.frame.columns):
            yield index, name, changes
        elif changes or index >= edits.width:
            kept = [
                original.rows[row + 1][index] if index < edits.width else None for row in range(len(original.frame))
            ]
            yield index, name, dict(enumerate(kept)) | changes


def _edited_table(table: pyarrow.Table, columns: Iterator[tuple[int, str, Changes]]) -> pyarrow.Table:
    width = table.num_columns
    for index, name, changes in columns:
        if index < width:
            array = _edited_array(table[index].combine_chunks(), changes)
            table = table.set_column(index, table.field(index).with_type(array.type), array)
        else:
            table = table.append_column(name, array_of(list(changes.values())))
    return table


def _edited_polars(frame: Any, columns: Iterator[tuple[int, str, Changes]]) -> Any:
    import polars

    edited = []
    for index, name, changes in columns:
        if index >= frame.width:
            edited.append(polars.Series(name, array_of(list(changes.values()))))
            continue
        series = polars.Series(name, _edited_array(frame[name].to_arrow(), changes))
        kind = frame[name].dtype
        is_listed = isinstance(kind, polars.Enum) and set(series.drop_nulls()) <= set(kind.categories)
        edited.append(series.cast(kind) if is_listed else series)
    return frame.with_columns(edited)


def _edited_array(array: pyarrow.Array, changes: Changes) -> pyarrow.Array:
    """It keeps its type, unless that cannot hold the new values."""
    values = [None if value != value else value for value in array.to_pylist()]  # NaN is a blank.
    values = [changes.get(row, value) for row, value in enumerate(values)]
    if pyarrow.types.is_dictionary(array.type) and all(isinstance(value, str | None) for value in values):
        categories = dict.fromkeys([*array.dictionary.to_pylist(), *filter(None, values)])
        places = {category: place for place, category in enumerate(categories)}
        with suppress(OverflowError, pyarrow.ArrowException):
            indices = pyarrow.array(map(places.get, values), array.type.index_type)
            dictionary = pyarrow.array(categories, array.type.value_type)
            return pyarrow.DictionaryArray.from_arrays(indices, dictionary, ordered=array.type.ordered)
    with suppress(OverflowError, pyarrow.ArrowException):
        typed = pyarrow.array(values, array.type)
        if pyarrow.types.is_floating(array.type) or typed.to_pylist() == values:
            return typed
    with suppress(pyarrow.ArrowException):
        typed = array_of(values).cast(array.type)
        if list(map(cell_text, typed.to_pylist())) == list(map(cell_text, values)):
            return typed
    return array_of(values)


def _edited_pandas(frame: Any, columns: Iterator[tuple[int, str, Changes]]) -> Any:
    edited = frame.copy()
    for index, name, changes in columns:
        if index >= len(frame.columns):
            edited[name] = list(changes.values())
            continue
        column = frame.iloc[:, index].copy()
        if column.dtype == "category":
            new = set(changes.values()) - {None, *column.cat.categories}
            column = column.cat.add_categories(sorted(new, key=str))
        elif column.dtype.kind in "biuf" and any(isinstance(value, str | list) for value in changes.values()):
            column = column.astype(object)
        for row, value in changes.items():
            column.array[row] = value
        edited[frame.columns[index]] = column.array
    return edited
