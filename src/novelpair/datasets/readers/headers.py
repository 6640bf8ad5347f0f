"""The one table reader: finds the header, and gives each row's cells by role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from novelpair.errors import NovelpairError, some, suggestion
from novelpair.io.cells import is_error_value, tidy
from novelpair.io.grids import Grid
from novelpair.io.table_reading import TableOptions, readings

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
    """Row number, and as many tidied cells as the header has. A cell may be one of the kinds in `io.cells`."""
    overlong: list[int]
    """Numbers of the rows left out for having more cells than the header."""
    header_row: int = 0
    reading: int = 0
    """Which of the ways to read the file had the header, counted from 0."""
    notes: list[str] = field(default_factory=list)
    """Warnings: the encoding that was taken, and the sheets that were passed over."""


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    chosen: Mapping[str, str | None] | None = None,
    remembered: Mapping[str, str | None] | None = None,
    grids: Iterable[Grid] | None = None,
    *,
    options: TableOptions | None = None,
) -> Table:
    """Read a table that has a column for each `required` role.

    `chosen` gives the headers that the user named, which must be there. `remembered` gives those that a model was
    trained with, which are tried before a role's usual names. `grids` stands in for the file's `readings`.
    """
    names = _Names(_without_none(chosen), _without_none(remembered))
    needed = list(dict.fromkeys([*required, *names.chosen]))
    closest: list[str] = []
    closest_rank = 0, 0
    hint = ""
    for reading, grid in enumerate(readings(path, options) if grids is None else grids):
        hint = grid.hint and f" {grid.hint}"
        for number, cells in islice(grid, _ROWS_ABOVE_HEADER):
            found = sum(1 for role in needed if names.matches(cells, role))
            if found == len(needed):
                header = [cell.strip() for cell in cells]
                while not header[-1]:
                    header.pop()
                grid.found_header(number, len(header))
                table = _body(path, grid, header, _roles(path, header, needed, optional, names))
                return replace(table, reading=reading)
            rank = found, sum(1 for cell in cells if cell.strip())
            if rank > closest_rank:
                closest = cells
                closest_rank = rank

    columns = [cell.strip() for cell in closest if cell.strip()]
    if not columns:
        raise NovelpairError(f"{path} is empty.{hint}")
    role, *others = (role for role in needed if not names.matches(columns, role))
    if role in names.chosen:
        name = names.chosen[role]
        raise NovelpairError(f'{path} has no column "{name}". {suggestion(name, columns)}{hint}')
    likewise = "".join(f" Likewise --{other}-column." for other in others if other in _NAMES)
    raise NovelpairError(
        f"{path} has no {role} column; its columns are {', '.join(columns)[:400]}. "
        f'Head one "{names.remembered.get(role, role)}", or name it with --{role}-column.{likewise}{hint}'
    )


def plain_header(name: str) -> str:
    """The form in which two spellings of one header are equal."""
    return re.sub(r"[\s_.-]", "", name).casefold()


def _without_none(names: Mapping[str, str | None] | None) -> dict[str, str]:
    return {role: name for role, name in (names or {}).items() if name}


@dataclass(frozen=True)
class _Names:
    chosen: dict[str, str]
    remembered: dict[str, str]

    def matches(self, header: list[str], role: str) -> list[int]:
        """The columns that could have this role."""
        if role in self.chosen:
            return columns_named(header, self.chosen[role])
        if role in self.remembered and (found := columns_named(header, self.remembered[role])):
            return found
        if role not in _NAMES:
            return []
        first, *others = _NAMES[role]
        return columns_named(header, first) or [i for i, cell in enumerate(header) if plain_header(cell) in others]


def columns_named(header: list[str], name: str) -> list[int]:
    exact = [i for i, cell in enumerate(header) if cell.strip() == name]
    return exact or [i for i, cell in enumerate(header) if plain_header(cell) == plain_header(name)]


def _roles(
    path: Path, header: list[str], needed: Sequence[str], optional: Sequence[str], names: _Names
) -> dict[str, int]:
    """A column that the user named is not taken for another role because of its header."""
    roles: dict[str, int] = {}
    for role in dict.fromkeys([*names.chosen, *names.remembered, *needed, *optional]):
        if role not in needed and role not in optional:
            continue
        matches = names.matches(header, role)
        free = [i for i in matches if i not in roles.values()]
        if len(free) > 1:
            remedy = f"Rename one of them, or choose with --{role}-column." if role in _NAMES else "Rename one of them."
            raise NovelpairError(f"{path}: the {role} could be in {' or '.join(header[i] for i in free)}. {remedy}")
        if free:
            roles[role] = free[0]
        elif role in needed:
            raise NovelpairError(f'{path}: the column "{header[matches[0]]}" is given two roles. Name it only once.')
    return roles


def _body(path: Path, grid: Grid, header: list[str], roles: dict[str, int]) -> Table:
    width = len(header)
    labels = [index for role, index in roles.items() if role != "path"]
    rows = []
    overlong = []
    unclosed = []
    failed = []
    for number, raw in grid:
        cells = [tidy(cell) for cell in raw]
        if any(cells[width:]):
            overlong.append(number)
            continue
        cells = (cells + [""] * width)[:width]
        if not any(cells) or cells == header:
            continue
        if "path" in roles and re.fullmatch(r"'\d+", cells[roles["path"]]):  # An id, guarded against a spreadsheet.
            cells[roles["path"]] = cells[roles["path"]][1:]
        if any("\n" in cells[i] and re.search(r"\.\w{3,4}[,;\t|]", cells[i]) for i in labels):
            raise NovelpairError(f"{path}, row {number}: a stray quotation mark joins several rows. Remove it.")
        if any(cells[i].startswith('"') and cells[i].count('"') == 1 for i in labels):
            unclosed.append(number)
        if any(is_error_value(raw[i]) for i in roles.values() if i < len(raw)):
            failed.append(number)
        rows.append((number, cells))

    shifted = _rows_with_empty_extra_cells(grid, [number for number, _ in rows])
    rows = [(number, cells) for number, cells in rows if number not in shifted]
    notes = list(grid.notes)
    if failed:
        notes.append(f"Row(s) {some(failed)}: an error value such as #N/A was read as a blank.")
    if unclosed and grid.delimiter:
        notes.append(f"Row(s) {some(unclosed)}: a label's quotation mark is never closed, so it was read as text.")
    return Table(header, roles, rows, sorted([*overlong, *shifted]), header_row=grid.header_row, notes=notes)


def _rows_with_empty_extra_cells(grid: Grid, numbers: list[int]) -> set[int]:
    """A stray delimiter shifts a row's cells, even where the one that it pushes past the header is a blank.

    Where every row ends with a delimiter, that is no fault. A few short rows, such as a total, do not count.
    """
    if grid.delimiter is None:
        return set()
    lengths = [len(grid.rows[number]) for number in numbers]
    full = [length for length in lengths if length >= grid.width]
    room = len(grid.rows[grid.header_row])
    if len(full) > len(lengths) / 2:
        room = max(room, min(full))
    return {number for number in numbers if len(grid.rows[number]) > room}
