"""Remembers where a filled table came from. Its paths still start there, though it may lie in another folder.

`fill` must not change the user's cells, so the note is kept in the cache. Without it, --images-root says the same.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from novelpair.errors import NovelpairError
from novelpair.io.cache_folders import cache_folder
from novelpair.io.files import PathLike, write_whole
from novelpair.io.images import digest


class Origin(BaseModel, frozen=True):
    table: Path
    images_root: Path | None
    path_column: str | None
    header: list[str]
    """The filled table's. Another table may since have taken its name."""
    options: dict[str, Any]
    """The arguments of `fill`, with which the queue makes the final table."""
    source: Path | None = None
    """The shop's own table, from before any fill added its notes."""
    source_digest: str = ""

    @property
    def is_source_unchanged(self) -> bool:
        return self.source is not None and file_digest(self.source) == self.source_digest != ""


def file_digest(path: Path) -> str:
    """Empty for a file that cannot be read."""
    try:
        return digest(path.read_bytes()).hex() if path.is_file() else ""
    except OSError:
        return ""


def remember_origin(filled: PathLike, origin: Origin) -> None:
    with suppress(NovelpairError, ValueError):  # A read-only cache, or a folder whose name is not UTF-8.
        for note in _note(filled), _note_of_content(filled):
            write_whole(note, origin.model_dump_json())


def origin_of(filled: PathLike) -> Origin | None:
    return _read(_note(filled))


def origin_of_copy(copy: PathLike) -> Origin | None:
    """Of a filled table that has another name, and the same bytes."""
    return _read(_note_of_content(copy))


def _read(note: Path) -> Origin | None:
    try:
        origin = Origin.model_validate_json(note.read_bytes())
    except (OSError, ValidationError):
        return None
    return origin if (origin.images_root or origin.table.parent).is_dir() else None


def _note_of_content(filled: PathLike) -> Path:
    return cache_folder("origins") / f"content-{file_digest(Path(filled).expanduser())}.json"


def _note(filled: PathLike) -> Path:
    return cache_folder("origins") / f"{digest(os.fsencode(Path(filled).expanduser().resolve())).hex()}.json"
