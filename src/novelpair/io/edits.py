"""What to change in a table. It knows no model, and no file format."""

from dataclasses import dataclass
from typing import Any

from novelpair.io.cells import cell_text
from novelpair.io.table_writing import inert


class Typed(str):
    """Text that the table did not hold before, which a spreadsheet must not run."""


@dataclass(frozen=True)
class Edits:
    width: int
    """How many columns the header has."""
    added: int
    """How many more it gets."""
    cells: dict[int, dict[int, Any]]
    """The new values, by row number and column index. None empties a cell. The new headers are among them."""


def as_text_cell(value: Any) -> str:
    return inert(str(value)) if isinstance(value, Typed) else cell_text(value)
