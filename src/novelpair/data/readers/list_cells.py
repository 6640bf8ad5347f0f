"""Cells that hold a list: a real one, from Parquet or JSON, or one written out as Python or JSON would."""

import ast
import json

from novelpair.tables.cells import Nested

_LONGEST_LIST = 20_000


def listed_values(cell: str) -> list[str] | None:
    """The plain values of a list. None if the cell is anything else."""
    if isinstance(cell, Nested):
        return list(cell.items) or None
    if not (cell.startswith("[") and cell.endswith("]")) or len(cell) > _LONGEST_LIST:
        return None
    values = _parsed(cell)
    if not isinstance(values, list) or not all(isinstance(value, str | int | float) for value in values):
        return None
    texts = [str(value).strip() for value in values]
    return [text for text in texts if text]


def _parsed(cell: str) -> object:
    try:
        return json.loads(cell, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        pass
    # numpy prints ['a' 'b'], which Python would read as the one word "ab".
    with_commas = cell.replace("' '", "', '")
    try:
        return ast.literal_eval(with_commas)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
