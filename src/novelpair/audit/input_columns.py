"""Finds a table's header, its text and its photos, where the user has named none of them."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from novelpair.audit.cell_kinds import are_addresses, are_prose, distinct_share, name_photos, word_count
from novelpair.data.headers import HeadedTable, NoHeader, Role, read_table
from novelpair.data.identity import is_id_header
from novelpair.data.readers.options import Reading, is_usual_title
from novelpair.data.readers.photo_cells import photos_of_cells
from novelpair.data.readers.rows import TableSource, open_table
from novelpair.errors import NovelpairError

_MOST_CELLS = 2000
_PHOTOS_TRIED = 50
_TITLE_WORDS = 25


@dataclass(frozen=True)
class InputColumns:
    path: Path
    table: HeadedTable
    text: list[str]
    photos: str | None
    unread: dict[str, str]
    """By header, why a column of photos is not read."""


def find_inputs(source: TableSource, reading: Reading) -> InputColumns:
    path, table = _read(source, reading)
    if not table.rows:
        raise NovelpairError(f"{path} has no rows under its header.")
    sample = table.rows[:: len(table.rows) // _MOST_CELLS + 1]
    columns = {name: [cells[place] for _, cells in sample if cells[place]] for place, name in enumerate(table.header)}
    columns = {name: cells for name, cells in columns.items() if name and cells}
    text = [table.header[place] for role, place in table.roles.items() if role.startswith("text ")]
    if not (reading.text_column or reading.no_text):
        text = _text([name for name in text if name in columns], columns, reading)

    photos = table.header[table.roles["path"]] if "path" in table.roles else None
    unread: dict[str, str] = {}
    if not reading.path_column:
        photos, unread = _photos(path, photos, columns, reading, has_text=bool(text))
    if not text and not photos:
        reasons = "".join(f' "{name}" has {reason}.' for name, reason in unread.items())
        raise NovelpairError(
            f"{path} has no titles and no photos to learn from.{reasons} Name them with --text-column or --path-column."
        )
    return InputColumns(path, table, text, photos, unread)


def _read(source: TableSource, reading: Reading) -> tuple[Path, HeadedTable]:
    """Where no header is a usual one, the first of the fullest rows is the header."""
    path, grids = open_table(source, reading)
    roles = reading.input_roles()
    try:
        return path, read_table(path, roles, grids)
    except NoHeader:
        if reading.text_column or reading.path_column:
            raise
        grid = next(iter(open_table(source, reading)[1]), None)
        rows = [[cell.strip() for cell in cells if cell.strip()] for _, cells in islice(grid or (), 20)]
        if not grid or not any(rows):
            raise
    fullest = max(map(len, rows))
    header = next(cells for cells in rows if len(cells) >= 0.8 * fullest)
    return path, read_table(path, {"first": Role(header[0], required=True), "split": roles["split"]}, [grid])


def _text(usual: list[str], columns: dict[str, list[str]], reading: Reading) -> list[str]:
    """Those with a usual header. If they include no title, or no column at all, the cells show which to add."""
    fullest = max(map(len, columns.values()), default=0)
    prose = [
        name
        for name, cells in columns.items()
        if name not in (*usual, *reading.named_fields) and len(cells) > fullest / 10 and are_prose(cells)
    ]
    prose = [name for name in prose if distinct_share(columns[name]) > 0.2]
    titles = [name for name in prose if word_count(columns[name]) <= _TITLE_WORDS]
    title = sorted(titles, key=lambda name: -round(len(set(columns[name])) / fullest, 1))[:1]
    if not usual:
        return title + [name for name in prose if name not in titles][:1]
    shortest = min(word_count(columns[name]) for name in usual)
    has_title = any(map(is_usual_title, usual))
    return usual if has_title else [name for name in title if word_count(columns[name]) < shortest] + usual


def _photos(
    path: Path, usual: str | None, columns: dict[str, list[str]], reading: Reading, has_text: bool
) -> tuple[str | None, dict[str, str]]:
    """The first column whose photos can be read, or else why each cannot."""
    named = [name for name, cells in columns.items() if name == usual or name_photos(cells)]
    named.sort(key=lambda name: (name != usual, -len(columns[name])))
    if reading.no_photos:
        return None, dict.fromkeys(named, "photos, which --no-photos leaves out")
    unread: dict[str, str] = {}
    ids = [name for name in columns if is_id_header(name) and (reading.images_root or not has_text)]
    for name in dict.fromkeys([*named, *ids]):
        cells = columns[name][:: len(columns[name]) // _PHOTOS_TRIED + 1]
        found = photos_of_cells(path, cells, replace(reading, download=False))
        is_found = any(not photo.fault for photos in found for photo in photos)
        if not is_found and not (reading.download and are_addresses(cells)):
            remedy = "--download fetches them" if are_addresses(cells) else "give their folder with --images-root"
            unread |= {name: f"photos that are not here ({remedy})"} if name in named else {}
        elif has_text and not _can_read_photos():
            unread[name] = "photos, which need the extra novelpair[photos]"
        else:
            return name, {}
    return None, unread


def _can_read_photos() -> bool:
    try:
        return find_spec("torch") is not None
    except ImportError:
        return False
