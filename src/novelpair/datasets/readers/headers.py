"""The one table reader: finds the header, and gives each row's cells by role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from novelpair.errors import NovelpairError, suggestion
from novelpair.io.table_reading import Grid, Nested, readings

# The first name of a role wins over the others; two of the others together are ambiguous.
_NAMES = {
    "path": ("path", "image", "file", "filename", "filepath", "imagepath", "imagefile", "imagefilename", "imagename",
             "img", "imgpath", "photo", "picture"),
    "attribute": ("attribute", "attr", "attributes", "adjective"),
    "object": ("object", "obj", "objects", "noun"),
    "split": ("split", "set", "subset", "partition"),
}  # fmt: skip
_ROWS_ABOVE_HEADER = 50


@dataclass(frozen=True)
class Table:
    header: list[str]
    roles: dict[str, int]
    """Column index by role."""
    rows: list[tuple[int, list[str]]]
    """Row number, and as many stripped cells as the header has."""
    overlong: list[int]
    """Numbers of the rows left out for having more cells than the header."""


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), chosen: Mapping[str, str | None] | None = None
) -> Table:
    """Read a table that has a column for each `required` role. `chosen` names columns outright."""
    named = {role: name for role, name in (chosen or {}).items() if name}
    needed = list(dict.fromkeys([*required, *named]))
    closest: tuple[tuple[int, int], list[str]] = ((0, 0), [])
    quoting_error = None
    for grid in readings(path):
        header = None
        try:
            for _, cells in islice(grid, _ROWS_ABOVE_HEADER):
                found = sum(bool(_matches(cells, role, named)) for role in needed)
                if found == len(needed):
                    header = [cell.strip() for cell in cells]
                    break
                if (rank := (found, sum(map(bool, cells)))) > closest[0]:
                    closest = rank, cells
        except NovelpairError as error:  # Most often only the wrong delimiter.
            quoting_error = quoting_error or error
        if header:
            return _body(path, grid, header, _roles(path, header, [*needed, *optional], named))
    if quoting_error and closest[0][1] < 2:
        raise quoting_error
    columns = [cell.strip() for cell in closest[1] if cell.strip()]
    role, *others = (role for role in needed if not _matches(columns, role, named))
    if role in named:
        raise NovelpairError(f'{path} has no column "{named[role]}". {suggestion(named[role], columns)}')
    raise NovelpairError(
        f'{path} has no {role} column; its columns are {", ".join(columns)[:400]}. Head one "{role}", '
        f"or name it with --{role}-column." + "".join(f" Likewise --{other}-column." for other in others)
    )


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name).casefold()


def _matches(header: list[str], role: str, named: Mapping[str, str]) -> list[int]:
    names = (named[role],) if role in named else _NAMES[role]
    exact = [i for i, cell in enumerate(header) if cell.strip() == names[0]]
    first = [i for i, cell in enumerate(header) if _plain(cell) == _plain(names[0])]
    return exact or first or [i for i, cell in enumerate(header) if _plain(cell) in names[1:]]


def _roles(path: Path, header: list[str], wanted: Sequence[str], named: Mapping[str, str]) -> dict[str, int]:
    taken = {_matches(header, role, named)[0] for role in named}
    roles = {}
    for role in wanted:
        matches = [i for i in _matches(header, role, named) if role in named or i not in taken]
        if len(matches) > 1:
            raise NovelpairError(
                f"{path}: the {role} could be in {' or '.join(header[i] for i in matches)}. "
                f"Rename one of them, or choose with --{role}-column."
            )
        if matches:
            roles[role] = matches[0]
        elif role != "split" and _matches(header, role, named):
            raise NovelpairError(f"{path}: one column cannot be both the {role} and something else.")
    return roles


def _body(path: Path, grid: Grid, header: list[str], roles: dict[str, int]) -> Table:
    while not header[-1]:
        header.pop()
    rows, overlong = [], []
    for number, raw in grid:
        if role := next((role for role, i in roles.items() if i < len(raw) and isinstance(raw[i], Nested)), None):
            raise NovelpairError(f"{path}, row {number}: the {role} is a list or a record. Give one plain value.")
        cells = [cell.strip() for cell in raw]
        if any(cells[len(header) :]):
            overlong.append(number)
            continue
        cells = (cells + [""] * len(header))[: len(header)]
        if any("\n" in cells[i] and re.search(r"\.\w{3,4}[,;\t|]", cells[i]) for i in roles.values()):
            raise NovelpairError(f"{path}, row {number}: a stray quotation mark joins several rows. Remove it.")
        if any(cells) and cells != header:
            rows.append((number, cells))
    return Table(header, roles, rows, overlong)
