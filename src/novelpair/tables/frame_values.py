"""The columns of a DataFrame or an Arrow table as Python's values. They are for reading: none is written back."""

from typing import Any

import pyarrow

from novelpair.errors import NovelpairError

_LARGEST_WHOLE_NUMBER = 2**63


def columns_of(frame: Any) -> dict[str, list[Any]]:
    """A blank is None."""
    if isinstance(frame, pyarrow.Table):
        columns = list(zip(frame.column_names, map(arrow_values, frame.columns), strict=True))
    elif hasattr(frame, "iloc"):
        columns = [(str(name), _pandas_values(series)) for name, series in frame.items()]
    else:
        columns = [(series.name, _polars_values(series)) for series in frame.get_columns()]
    if len(dict(columns)) < len(columns):
        raise NovelpairError("The table has two columns with one name. Rename one of them.")
    return dict(columns)


def arrow_values(array: pyarrow.Array | pyarrow.ChunkedArray) -> list[Any]:
    """Times that Python cannot hold, such as nanoseconds or the year 10000, are given as text."""
    try:
        return array.to_pylist()
    except (ValueError, OverflowError):
        return array.cast(_with_times_as_text(array.type)).to_pylist()


def _with_times_as_text(kind: pyarrow.DataType) -> pyarrow.DataType:
    if pyarrow.types.is_temporal(kind):
        return pyarrow.string()
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_with_times_as_text(field.type)) for field in kind])
    if pyarrow.types.is_map(kind):
        return pyarrow.map_(_with_times_as_text(kind.key_type), _with_times_as_text(kind.item_type))
    if pyarrow.types.is_nested(kind):
        return pyarrow.large_list(_with_times_as_text(kind.value_type))
    return kind


def _polars_values(series: Any) -> list[Any]:
    may_hold_times = series.dtype.is_temporal() or series.dtype.is_nested()
    return arrow_values(series.to_arrow()) if may_hold_times else series.to_list()


def _pandas_values(series: Any) -> list[Any]:
    if hasattr(series.dtype, "pyarrow_dtype"):
        values = arrow_values(series.array.__arrow_array__())
    else:
        values = series.astype(object).tolist()
    values = [None if is_blank else value for value, is_blank in zip(values, series.isna(), strict=True)]
    # pandas makes floats of whole numbers that have a blank among them.
    if series.dtype.kind == "f" and all(value is None or _is_whole(value) for value in values):
        return [None if value is None else int(value) for value in values]
    return values


def _is_whole(number: float) -> bool:
    return float(number).is_integer() and abs(number) < _LARGEST_WHOLE_NUMBER
