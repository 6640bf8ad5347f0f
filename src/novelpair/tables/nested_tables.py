"""JSON and Parquet, whose cells can hold lists, records and files. A record's keys become columns such as size.unit."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from novelpair.errors import NovelpairError, first_line
from novelpair.tables.cells import embedded
from novelpair.tables.grids import Grid, Values, grid_of

_Records = list[tuple[int, dict[str, Any]]]
"""Each with its row number."""


def json_grids(path: Path, text: str) -> Iterator[Grid]:
    """For JSON Lines, an array of records, or an object that holds such arrays."""
    try:
        document = _parsed(text)
    except json.JSONDecodeError as error:
        opening = text.lstrip().partition("\n")[0].strip()
        if opening.startswith("[") or opening == "{":
            raise NovelpairError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        yield grid_of(_values(_json_lines(path, text)))
        return
    if isinstance(document, list):
        yield grid_of(_values(_array(path, document)))
        return
    yield grid_of(_values([(1, document)]))
    arrays = [key for key, value in document.items() if _is_list_of_records(value)]
    for key in arrays:
        grid = grid_of(_values(_array(path, document[key])))
        others = [f'"{other}"' for other in arrays if other != key]
        if others:
            grid.notes.append(f'Read the list "{key}", and passed over {", ".join(others)}.')
        yield grid


def _parsed(text: str) -> Any:
    """Numbers stay as they were typed."""
    try:
        return json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
    except RecursionError:
        raise json.JSONDecodeError("nested too deeply", text, 0) from None


def _array(path: Path, items: list[Any]) -> _Records:
    records = list(enumerate(items, 1))
    for number, record in records:
        if not isinstance(record, dict):
            raise NovelpairError(f"{path}, row {number}: not a JSON object. Give an array with an object for each row.")
    return records


def _json_lines(path: Path, text: str) -> _Records:
    records = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        try:
            record = _parsed(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise NovelpairError(f"{path}, row {number}: not a JSON object. Put one whole object on each line.")
        records.append((number, record))
    return records


def parquet_grid(path: Path, content: bytes) -> Grid:
    import pyarrow

    from novelpair.tables.parquet_files import read_parquet

    try:
        grid = frame_grid(read_parquet(content))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise NovelpairError(f"{path} is not a readable Parquet file ({first_line(error)}).") from None
    grid.content = content
    return grid


def is_frame(source: object) -> bool:
    """Of pandas, of polars (lazy or not) or of Arrow, or a Series. None of them is imported to find out."""
    kind = type(source)
    is_table = hasattr(kind, "columns") and any(hasattr(kind, name) for name in ("iloc", "lazy", "to_batches"))
    return is_table or is_series(source)


def is_series(source: object) -> bool:
    return hasattr(type(source), "to_frame") and hasattr(type(source), "name")


def frame_grid(frame: Any) -> Grid:
    """Its rows are numbered from 1."""
    from novelpair.tables.frame_values import columns_of

    if is_series(frame):
        frame = frame.to_frame()
    if hasattr(type(frame), "collect"):
        frame = frame.collect()
    columns = columns_of(frame)
    records = []
    for number, row in enumerate(zip(*columns.values(), strict=True), 1):
        record = {name: _with_files(value, f"{name}-{number}") for name, value in zip(columns, row, strict=True)}
        records.append((number, record))
    grid = grid_of(_values(records, tuple(columns)))
    grid.frame = frame
    return grid


def _with_files(value: Any, name: str) -> Any:
    """A photo is stored as bytes, or as a record of bytes and path. Bytes without a zero among them are text."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, bytes) and b"\0" in value:
        return embedded(name, value)
    if isinstance(value, list | tuple | np.ndarray):
        return [_with_files(item, f"{name}-{place}") for place, item in enumerate(value, 1)]
    if not isinstance(value, dict):
        return value
    if "bytes" in value and set(value) <= {"bytes", "path"} and isinstance(value["bytes"], bytes | None):
        if not value["bytes"]:
            return value.get("path")
        file_name = re.split(r"[/\\]", str(value.get("path") or ""))[-1]
        return embedded(file_name or name, value["bytes"])
    return {key: _with_files(item, name) for key, item in value.items()}


def _values(records: _Records, columns: tuple[str, ...] = ()) -> Values:
    """The header is row 0. The columns made of inner keys follow the file's own."""
    header = dict.fromkeys(columns)
    for _, record in records:
        header.update(dict.fromkeys(record))
    inner = [_inner_columns(record) for _, record in records]
    for cells in inner:
        header.update(dict.fromkeys(cells))
    yield 0, list(header)
    for (number, record), cells in zip(records, inner, strict=True):
        merged = cells | record
        yield number, [merged.get(key) for key in header]


def _inner_columns(record: dict[str, Any], levels: int = 4) -> dict[str, Any]:
    """{"a": {"b": 1}} and {"a": [{"b": 1}]} give {"a.b": 1}. {"a": [{"b": 1}, {"b": 2}]} gives {"a.b": [1, 2]}."""
    columns: dict[str, Any] = {}
    if not levels:
        return columns
    for key, value in record.items():
        if _is_list_of_records(value):
            value = value[0] if len(value) == 1 else _record_of_lists(value)
        if isinstance(value, dict):
            for inner_key, inner_value in (value | _inner_columns(value, levels - 1)).items():
                columns[f"{key}.{inner_key}"] = inner_value
    return columns


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _record_of_lists(records: list[dict[str, Any]]) -> dict[str, list[Any]]:
    lists: dict[str, list[Any]] = {}
    for record in records:
        for key, value in record.items():
            lists.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    return lists
