"""Decides which tables in a folder hold its labels."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from novelpair.data.dataset import SPLIT_WORDS, SPLITS
from novelpair.data.headers import NoHeader, read_table
from novelpair.data.readers.label_table import TableFile
from novelpair.data.readers.options import Reading
from novelpair.errors import NovelpairError, some
from novelpair.io.locating import has_table_suffix, visible_names
from novelpair.io.records import is_record
from novelpair.tables.reading import readings

FINDINGS_HEADER = ["row", "path", "kind", "message", "serious", "table"]
# Columns of what check, predict and review write. Such a table beside the photos must never be learnt as labels.
_OUR_OUTPUTS = (
    set(FINDINGS_HEADER),
    {"rank", "confidence", "seen"},
    {"path", "tags", "unfamiliar"},
    {"field", "suggestion_confidence"},
    {"field", "before", "after"},
)
_SHARD = re.compile(r"-\d+-of-\d+")
_DEEPEST_WRAPPING = 3


@dataclass
class FolderTables:
    """With none `chosen`, the labels are in the folder names."""

    chosen: list[TableFile] = field(default_factory=list)
    seen: list[Path] = field(default_factory=list)


def find_tables(root: Path, reading: Reading) -> FolderTables:
    """The first of: labels.*, metadata.*, tables for each split, and the only table that lists photos."""
    folder = _unwrapped(root)
    own = _tables_in(folder)
    below = [table for name in visible_names(folder) if _split_of(name) for table in _tables_in(folder / name)]
    seen = own + below

    def lists_photos(table: Path) -> bool:
        return _name(table) == "labels" or _lists_photos(table, reading)

    for name in "labels", "metadata":
        for table in own:
            if _name(table) == name and lists_photos(table):
                return FolderTables([TableFile(table)], seen)

    usable = [table for table in seen if lists_photos(table)]
    by_split = defaultdict(list)
    for table in usable:
        split = _split_of(table.parent.name) if table in below else _split_in_name(table)
        if split:
            by_split[split].append(table)
    if len(by_split) > 1 or (by_split and sum(map(len, by_split.values())) == len(usable)):
        chosen = []
        for split in SPLITS:
            # Training tables alone are no split: one is made, as for any table without.
            given = None if list(by_split) == ["train"] else split
            for table in _tables_of_split(root, split, by_split.get(split, [])):
                chosen.append(TableFile(table, given, _photo_folders(folder, table)))
        return FolderTables(chosen, seen)

    if not usable and reading.names_columns:  # Reading the table says which columns it lacks.
        usable = seen
    if len(usable) > 1:
        raise NovelpairError(f"{root} holds several tables: {relative_names(root, usable)}. Give the one to read.")
    return FolderTables([TableFile(table) for table in usable], seen)


def relative_names(root: Path, tables: list[Path]) -> str:
    return some([Path(os.path.relpath(table, root)).as_posix() for table in tables])


def _name(table: Path) -> str:
    return table.name.lower().partition(".")[0]


def _split_of(name: str) -> str | None:
    return SPLIT_WORDS.get(name.lower())


def _split_in_name(table: Path) -> str | None:
    splits = {_split_of(word) for word in re.split(r"[\W_]+", table.name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def _unwrapped(folder: Path) -> Path:
    """An unpacked archive often holds one folder, and the data is in that."""
    for _ in range(_DEEPEST_WRAPPING):
        folders = [name for name in visible_names(folder) if (folder / name).is_dir()]
        if len(folders) != 1 or _split_of(folders[0]) or _tables_in(folder):
            break
        folder = folder / folders[0]
    return folder


def _tables_in(folder: Path) -> list[Path]:
    """A .txt file is a note, unless its name says otherwise. The markers that we write are no tables."""
    tables = []
    for name in visible_names(folder) if folder.is_dir() else []:
        table = folder / name
        is_note = table.suffix.lower() == ".txt" and _name(table) not in ("labels", "metadata", *SPLIT_WORDS)
        if has_table_suffix(name) and table.is_file() and not is_note and not is_record(table):
            tables.append(table)
    return tables


def _lists_photos(path: Path, reading: Reading) -> bool:
    """Whether it has a path column, and room for labels. A table that is faulty below its header counts."""
    try:
        grids = list(readings(path, reading.encoding, reading.sheet_name))
    except NovelpairError:
        return False
    try:
        table = read_table(path, {"path": reading.input_roles()["path"]}, grids)
    except NovelpairError as error:
        return not isinstance(error, NoHeader)
    label_columns = len(table.header) - 1
    is_our_output = any(columns.issubset(table.header) for columns in _OUR_OUTPUTS)
    return label_columns >= 2 and not is_our_output


def _tables_of_split(root: Path, split: str, tables: list[Path]) -> list[Path]:
    """One table, or the numbered parts of one."""
    usual = [table for table in tables if _name(table) in ("labels", "metadata", *SPLIT_WORDS)]
    tables = usual or tables
    if len(tables) > 1 and not all(_SHARD.search(table.name) for table in tables):
        raise NovelpairError(
            f"{root} holds several tables for the {split} split: {relative_names(root, tables)}. Keep one there."
        )
    return tables


def _photo_folders(folder: Path, table: Path) -> tuple[Path, ...]:
    """The paths in train/metadata.csv may start above train/, and those in train.csv inside it."""
    if table.parent != folder:
        return (folder,)
    words = [word for word, split in SPLIT_WORDS.items() if split == _split_in_name(table)]
    candidates = [parent / word for parent in (folder, folder / "images") for word in words]
    return tuple(candidate for candidate in candidates if candidate.is_dir())
