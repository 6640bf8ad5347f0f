"""Finds a table's header, and gives each row's cells."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from novelpair.errors import NovelpairError, some, suggestion
from novelpair.tables.cells import is_error_value, tidy
from novelpair.tables.grids import Grid
from novelpair.tables.reading import readings

# The first name of a role wins over the others; two of the others together are ambiguous.
_NAMES = {
    "path": ("path", "image", "file", "filename", "filepath", "imagepath", "imagefile", "imagefilename", "imagename",
             "img", "imgpath", "photo", "picture"),
    "attribute": ("attribute", "attr", "attributes", "adjective"),
    "object": ("object", "obj", "objects", "noun"),
    "split": ("split", "set", "subset", "partition"),
}  # fmt: skip
_LANGUAGE = r"(cs|da|de|en|es|fi|fr|it|ja|ko|nb|nl|pl|pt|ru|sv|tr|zh)([-_][a-z]{2})?|(?-i:[a-z]{2}[-_][A-Z]{2})"
_HEADER_MARKS = re.compile(
    rf"""\*
    | \((required|optional|{_LANGUAGE})\)
    | \[.* | \#1\.value$            # Amazon's item_name[language_tag=en_US]#1.value
    | [-_.:@\s]({_LANGUAGE})(-\w+)?$  # Akeneo's description-en_US-ecommerce
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ROWS_ABOVE_HEADER = 50
_LONGEST_HEADER = 300


class NoHeader(NovelpairError):
    """No row of a table has the columns that are needed."""


@dataclass(frozen=True)
class Role:
    """How to find one column. A role that has usual headers is also found under those, unless it is named."""

    header: str | None = None
    required: bool = False
    is_named: bool = False
    """Whether the user gave the header."""
    is_text: bool = False
    """A table that has such a column needs no paths."""
    stands_in_for: str | None = None
    """For the paths of a model that has only read text: the header of that text, which is what to ask for."""

    @property
    def is_usual_text(self) -> bool:
        return self.is_text and not self.is_named


def named(header: str) -> Role:
    return Role(header, required=True, is_named=True)


@dataclass(frozen=True)
class HeadedTable:
    header: list[str]
    roles: dict[str, int]
    """Column index by role."""
    rows: list[tuple[int, list[str]]]
    """Row number, and as many tidied cells as the header has. A cell may be one of the kinds in `io.cells`."""
    overlong: list[int]
    """Numbers of the rows left out for having more cells than the header."""
    grid: Grid
    notes: list[str]
    """Warnings, such as the encoding that was taken and the sheets that were passed over."""


def read_table(path: Path, roles: Mapping[str, Role], grids: Iterable[Grid] | None = None) -> HeadedTable:
    """Read the first of the file's `grids` that has the required columns.

    Of several rows that could be its header, the one with most of the roles is taken.
    """
    closest: list[str] = []
    hint = ""

    def rank(cells: list[str]) -> tuple[int, int]:
        return -len(_missing(cells, roles)), sum(1 for cell in cells if cell.strip())

    for grid in readings(path) if grids is None else grids:
        hint = grid.hint and f" {grid.hint}"
        rows = dict(islice(grid, _ROWS_ABOVE_HEADER))
        found = {number: _found(cells, roles) for number, cells in rows.items() if not _missing(cells, roles)}
        if any(found.values()):
            headers = {role.header for role in roles.values()}
            number = max(found, key=lambda number: (len(found[number]), len(headers.intersection(rows[number]))))
            header = [cell.strip() for cell in rows[number]]
            while not header[-1]:
                header.pop()
            grid.found_header(number, len(header))
            return _body(path, grid, header, _columns(path, header, roles))
        closest = max([closest, *rows.values()], key=rank)

    columns = [cell.strip() for cell in closest if cell.strip()]
    if not columns:
        raise NoHeader(f"{path} is empty.{hint}")
    role, *others = _missing(columns, roles) or list(roles)
    name = roles[role].header or role
    if roles[role].is_named:
        raise NoHeader(f'{path} has no column "{name}". {suggestion(name, columns)}{hint}')
    if role == "path" and roles[role].stands_in_for:
        raise NoHeader(
            f'{path} has no column "{roles[role].stands_in_for}", whose text the model reads; its columns are '
            f"{', '.join(columns)[:400]}. Name its text with --text-column.{hint}"
        )
    likewise = "".join(f" Likewise --{other}-column." for other in others if other in _NAMES)
    if role == "path":
        likewise += " For a table of text alone, give --text-column."
    raise NoHeader(
        f"{path} has no {role} column; its columns are {', '.join(columns)[:400]}. "
        f'Head one "{name}", or name it with --{role}-column.{likewise}{hint}'
    )


@functools.lru_cache(4096)
def plain_header(name: str) -> str:
    """The form in which two spellings of one header are equal."""
    return re.sub(r"[\s_.-]", "", name).casefold()


@functools.lru_cache(4096)
def unmarked(name: str) -> str:
    """The plain header, without a locale or a mark for a required column: "name" for "Name *" and "name-en_US"."""
    return plain_header(_HEADER_MARKS.sub("", name.strip()))


def columns_named(header: list[str], name: str) -> list[int]:
    exact = [i for i, cell in enumerate(header) if cell.strip() == name]
    return exact or [i for i, cell in enumerate(header) if plain_header(cell) == plain_header(name)]


def column_named(path: Path, header: list[str], name: str) -> int:
    matches = columns_named(header, name)
    if not matches:
        raise NovelpairError(f'{path} has no column "{name}". {suggestion(name, header)}')
    if len(matches) > 1:
        raise NovelpairError(f'{path} has {len(matches)} columns called "{name}". Rename all but one.')
    return matches[0]


def _matches(header: list[str], name: str, role: Role) -> list[int]:
    """The columns that could have a role."""
    header = [cell[:_LONGEST_HEADER] for cell in header]
    found = columns_named(header, role.header) if role.header else []
    if not found and role.is_usual_text:
        return [i for i, cell in enumerate(header) if unmarked(cell) == unmarked(role.header or name)]
    if found or role.is_named or name not in _NAMES:
        return found
    first, *others = _NAMES[name]
    return columns_named(header, first) or [i for i, cell in enumerate(header) if plain_header(cell) in others]


def _found(header: list[str], roles: Mapping[str, Role]) -> list[str]:
    plain = {unmarked(cell[:_LONGEST_HEADER]) for cell in header}
    return [
        name
        for name, role in roles.items()
        if (unmarked(role.header or name) in plain if role.is_usual_text else _matches(header, name, role))
    ]


def _missing(header: list[str], roles: Mapping[str, Role]) -> list[str]:
    found = _found(header, roles)
    if any(roles[name].is_text for name in found) and not roles["path"].is_named:
        found.append("path")
    missing = [name for name, role in roles.items() if role.required and name not in found]
    return sorted(missing, key=lambda name: not roles[name].is_text)


def _columns(path: Path, header: list[str], roles: Mapping[str, Role]) -> dict[str, int]:
    """A column that the user named is not taken for another role because of its header."""
    columns: dict[str, int] = {}
    for name, role in sorted(
        roles.items(), key=lambda item: (not item[1].is_named, item[1].is_text, not item[1].header)
    ):
        matches = [] if name in columns else _matches(header, name, role)
        free = [i for i in matches if i not in columns.values()]
        if len(free) > 1 and not role.is_text:
            remedy = f"Rename one of them, or choose with --{name}-column." if name in _NAMES else "Rename one of them."
            raise NovelpairError(f"{path}: the {name} could be in {' or '.join(header[i] for i in free)}. {remedy}")
        if free:
            columns[name] = free[0]
            if role.is_usual_text:  # The same text in further languages.
                columns |= {f"text {header[i]}": i for i in free if header[i] != header[free[0]]}
        elif matches and role.required:
            raise NovelpairError(f'{path}: the column "{header[matches[0]]}" is given two roles. Name it only once.')
    return columns


def _body(path: Path, grid: Grid, header: list[str], roles: dict[str, int]) -> HeadedTable:
    width = len(header)
    labels = [index for role, index in roles.items() if role != "path" and not role.startswith("text ")]
    rows = []
    overlong = []
    unclosed = []
    failed = []
    for number, raw in grid:
        if number <= grid.header_row:
            continue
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
    return HeadedTable(header, roles, rows, sorted([*overlong, *shifted]), grid, notes)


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
