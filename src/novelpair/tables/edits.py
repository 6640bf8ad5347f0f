"""What to change in a table. It knows no model, and no file format."""

import re
from dataclasses import dataclass
from typing import Any

from novelpair.tables.cells import cell_text, inert

_SIGNED_NUMBER = re.compile(r"[+-][0-9]*([.,][0-9]+)*(?<=[0-9])%?")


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
    """A number such as -5 or +2.5 is no formula, and a guard would keep it from being imported."""
    if isinstance(value, Typed) and not _SIGNED_NUMBER.fullmatch(value):
        return inert(str(value))
    return cell_text(value)
