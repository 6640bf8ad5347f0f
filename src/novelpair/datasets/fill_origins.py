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
    return cache_folder("origins") / f"{digest(os.fsencode(Path(filled).expanduser().resolve())).hex()}.json"
