"""Dataclasses of plain values and arrays, as JSON that names its arrays by number."""

import dataclasses
from typing import Any

import numpy as np
from pydantic import BaseModel

Record = dict[str, Any]
Tensors = dict[str, np.ndarray]

_ARRAY = "$array"


def packed(value: Any, tensors: Tensors) -> Any:
    """The arrays are added to `tensors`."""
    if isinstance(value, np.ndarray):
        tensors[str(len(tensors))] = np.array(value, order="C")
        return {_ARRAY: len(tensors) - 1}
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: packed(item, tensors) for key, item in value.items()}
    return [packed(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def with_arrays(value: Any, tensors: Tensors) -> Any:
    """What was packed, with dicts in place of the dataclasses."""
    if isinstance(value, dict) and value.keys() == {_ARRAY} and isinstance(value[_ARRAY], int):
        return tensors[str(value[_ARRAY])]
    if isinstance(value, dict):
        return {key: with_arrays(item, tensors) for key, item in value.items()}
    return [with_arrays(item, tensors) for item in value] if isinstance(value, list) else value
