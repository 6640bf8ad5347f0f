"""Sets some cells of a pandas or polars DataFrame, or of the Arrow table in a Parquet file."""

import datetime
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow

from novelpair.tables.cells import cell_text
from novelpair.tables.edits import Edits, Typed
from novelpair.tables.frame_values import arrow_values
from novelpair.tables.grids import Grid
from novelpair.tables.parquet_files import field_for, with_column

Changes = dict[int, Any]
"""New values by row, counted from 0."""

_PLAIN_TYPES = {int}, {float}, {int, float}, {bool}, {datetime.datetime}, {datetime.date}, {datetime.time}


@dataclass(frozen=True)
class _Column:
    name: str
    changes: Changes
    index: int | None = None
    """None for a new column, whose changes have every row."""
    keys: tuple[str, ...] = ()
    """The way to a value inside the column's records."""


def edited_frame(original: Grid, edits: Edits) -> Any:
    """Of the same library. Columns without a change are not touched."""
    edit: Callable[[Any, _Column], Any]
    if isinstance(original.frame, pyarrow.Table):
        frame, edit = original.frame, _edited_table
    elif hasattr(original.frame, "iloc"):
        frame, edit = original.frame.copy(), _edited_pandas
    else:
        frame, edit = original.frame.clone(), _edited_polars
    for column in _changed_columns(original, edits):
        frame = edit(frame, column)
    return frame


def array_of(values: list[Any]) -> pyarrow.Array:
    """A column of mixed types becomes text. Among dates with a time, one without is midnight."""
    if any(type(value) is datetime.datetime for value in values):
        midnight = datetime.time()
        values = [datetime.datetime.combine(day, midnight) if type(day) is datetime.date else day for day in values]
    if {type(value) for value in values if value is not None} in _PLAIN_TYPES:
        with suppress(OverflowError, pyarrow.ArrowException):
            return pyarrow.array(values)
    return pyarrow.array([None if value is None else str(cell_text(value)) for value in values], pyarrow.string())


def _changed_columns(original: Grid, edits: Edits) -> Iterator[_Column]:
    """A key of a record, such as style.colour, is set in its record. One in a list of records becomes a column."""
    own_names = original.rows[0][: len(original.frame.columns)]
    header = dict(enumerate(original.rows[0][: edits.width])) | edits.cells.get(0, {})
    body = [original.rows[number] for number in range(1, len(original.frame) + 1)]
    for index, name in header.items():
        cells = {number - 1: row[index] for number, row in edits.cells.items() if number and index in row}
        changes = {row: str(cell) if isinstance(cell, Typed) else cell for row, cell in cells.items()}
        if index >= edits.width:
            yield _Column(name, dict.fromkeys(range(len(body))) | changes)
        elif changes and index < len(own_names):
            yield _Column(name, changes, index)
        elif changes:
            for outer, own_name in enumerate(own_names):
                if keys := _keys_to(name, own_name, [row[outer] for row in body]):
                    yield _Column(own_name, changes, outer, keys)
                    break
            else:
                yield _Column(name, dict(enumerate(row[index] for row in body)) | changes)


def _keys_to(name: str, outer_name: str, values: list[Any]) -> tuple[str, ...]:
    """Empty unless the values are records, in which `name` is a key at some depth."""
    records = [value for value in values if value is not None]
    if not name.startswith(f"{outer_name}.") or not all(isinstance(record, dict) for record in records):
        return ()
    for key in dict.fromkeys(key for record in records for key in record):
        if name == f"{outer_name}.{key}":
            return (key,)
        if keys := _keys_to(name, f"{outer_name}.{key}", [record.get(key) for record in records]):
            return key, *keys
    return ()


def _edited_table(table: pyarrow.Table, column: _Column) -> pyarrow.Table:
    if column.index is None:
        return with_column(table, column.name, array_of(list(column.changes.values())))
    array = _edited_array(table[column.index].combine_chunks(), column.changes, column.keys)
    return with_column(table, column.name, array)


def _edited_polars(frame: Any, column: _Column) -> Any:
    import polars

    def following(kind: Any, edited: Any) -> Any:
        """The type for the edited series. Arrow's arrays do not say what is an Enum, or which values it has."""
        if isinstance(kind, polars.Enum):
            values = edited.drop_nulls().cast(polars.String)
            return polars.Enum(list(dict.fromkeys([*kind.categories, *values])))
        if isinstance(kind, polars.Struct):
            return polars.Struct({name: following(inner, edited.struct[name]) for name, inner in kind})
        return edited.dtype

    if column.index is None:
        return frame.with_columns(polars.Series(column.name, array_of(list(column.changes.values()))))
    before = frame[column.name]
    after = polars.Series(column.name, _edited_array(before.to_arrow(), column.changes, column.keys))
    return frame.with_columns(after.cast(following(before.dtype, after)))


def _edited_array(array: pyarrow.Array, changes: Changes, keys: tuple[str, ...] = ()) -> pyarrow.Array:
    """It keeps its type, unless that cannot hold the new values."""
    if keys:
        return _edited_records(array, changes, keys)
    values = [changes.get(row, value) for row, value in enumerate(arrow_values(array))]
    if pyarrow.types.is_dictionary(array.type) and all(isinstance(value, str | None) for value in values):
        categories = dict.fromkeys([*array.dictionary.to_pylist(), *filter(None, values)])
        places = {category: place for place, category in enumerate(categories)}
        with suppress(OverflowError, pyarrow.ArrowException):
            indices = pyarrow.array(map(places.get, values), array.type.index_type)
            dictionary = pyarrow.array(categories, array.type.value_type)
            return pyarrow.DictionaryArray.from_arrays(indices, dictionary, ordered=array.type.ordered)
    with suppress(TypeError, OverflowError, pyarrow.ArrowException):
        typed = pyarrow.array(values, array.type)
        if pyarrow.types.is_floating(array.type) or typed.to_pylist() == values:
            return typed
    values = [None if value != value else value for value in values]  # NaN is a blank.
    with suppress(pyarrow.ArrowException):
        typed = array_of(values).cast(array.type)
        if list(map(cell_text, typed.to_pylist())) == list(map(cell_text, values)):
            return typed
    return array_of(values)


def _edited_records(array: pyarrow.StructArray, changes: Changes, keys: tuple[str, ...]) -> pyarrow.StructArray:
    """A missing record that gets a value is blank in its other keys."""
    was_missing = array.is_null().to_pylist()
    is_missing = [missing and changes.get(row) is None for row, missing in enumerate(was_missing)]
    children = array.flatten()
    place = array.type.get_field_index(keys[0])
    children[place] = _edited_array(children[place], changes, keys[1:])
    fields = []
    for field, child in zip(array.type, children, strict=True):
        fields.append(field_for(field, child).with_nullable(field.nullable or child.null_count > 0))
    return pyarrow.StructArray.from_arrays(children, fields=fields, mask=pyarrow.array(is_missing))


def _edited_pandas(frame: Any, column: _Column) -> Any:
    if column.index is None:
        frame[column.name] = list(column.changes.values())
    else:
        frame.isetitem(column.index, _edited_series(frame.iloc[:, column.index], column).array)
    return frame


def _edited_series(series: Any, column: _Column) -> Any:
    import pandas

    if isinstance(series.dtype, pandas.ArrowDtype):
        array = pyarrow.chunked_array(series.array.__arrow_array__()).combine_chunks()
        return pandas.Series(pandas.arrays.ArrowExtensionArray(_edited_array(array, column.changes, column.keys)))
    if isinstance(series.dtype, pandas.SparseDtype):
        dense = _edited_series(series.sparse.to_dense(), column)
        return dense.astype(pandas.SparseDtype(dense.dtype, series.dtype.fill_value))

    if series.dtype == "category":
        new = set(column.changes.values()) - {None, *series.cat.categories}
        series = series.cat.add_categories(sorted(new, key=str))
    elif series.dtype != object and not all(_holds(series.dtype, value) for value in column.changes.values()):
        series = series.astype(object)
    series = series.copy()
    for row, value in column.changes.items():
        series.array[row] = _with_key(series.array[row], column.keys, value)
    return series


def _holds(dtype: Any, value: Any) -> bool:
    """Whether a pandas column of this type takes the value as it is."""
    import pandas

    try:
        held = pandas.array([value], dtype)[0]
    except (TypeError, ValueError, OverflowError):
        return False
    if value is None:
        return bool(pandas.isna(held))
    is_rounded = isinstance(value, float) and dtype.kind == "f"
    return is_rounded or (not isinstance(value, list) and bool(held == value))


def _with_key(record: Any, keys: tuple[str, ...], value: Any) -> Any:
    """A copy, since the caller's frame shares its records."""
    if not keys:
        return value
    record = record if isinstance(record, dict) else {}
    return record | {keys[0]: _with_key(record.get(keys[0]), keys[1:], value)}
