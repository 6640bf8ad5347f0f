"""Remembers where a filled table came from. Its paths still start there, though it may lie in another folder.

`fill` must not change the user's cells, so the note is kept in the cache. Without it, --images-root says the same.
"""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from novelpair.errors import NovelpairError
from novelpair.io.cache_folders import cache_folder
from novelpair.io.files import PathLike, write_whole
from novelpair.io.images import digest


class Origin(BaseModel, frozen=True):
    table: Path
    images_root: Path | None
    path_column: str


def remember_origin(filled: PathLike, origin: Origin) -> None:
    with suppress(NovelpairError, ValueError):  # A read-only cache, or a folder whose name is not UTF-8.
        write_whole(_note(filled), origin.model_dump_json())


def origin_of(filled: PathLike) -> Origin | None:
    try:
        origin = Origin.model_validate_json(_note(filled).read_bytes())
    except (OSError, ValidationError):
        return None
    return origin if (origin.images_root or origin.table.parent).is_dir() else None


def _note(filled: PathLike) -> Path:
    """The suffix is left out, because a spreadsheet may save the table in another format."""
    stem = Path(filled).expanduser().resolve().with_suffix("")
    return cache_folder("origins") / f"{digest(os.fsencode(stem)).hex()}.json"
