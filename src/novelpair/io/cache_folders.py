"""Where the cache is, and the names of the photos that are kept in it."""

import os
import re
from pathlib import Path

import platformdirs

from novelpair.io.images import digest

_LONGEST_NAME = 80


def cache_folder(part: str) -> Path:
    root = os.environ.get("NOVELPAIR_CACHE") or platformdirs.user_cache_dir("novelpair")
    return Path(root).expanduser() / "v1" / part


def cached_photo(part: str, key: bytes, name: str) -> Path:
    """The place of the photo that `key` identifies. It keeps what is safe of its name, so that users recognise it."""
    last_part = re.split(r"[/\\]", name)[-1]
    safe_name = re.sub(r"[^A-Za-z0-9_.-]", "_", last_part)[-_LONGEST_NAME:].strip(".")
    return cache_folder(part).absolute() / digest(key).hex() / (safe_name or "photo")
