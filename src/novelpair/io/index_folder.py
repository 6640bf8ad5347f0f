"""What marks a folder as a stored index."""

from pathlib import Path

from novelpair.io.files import PathLike
from novelpair.io.records import is_marked

MARKER = "index.json"
FORMAT = "novelpair-index"
VERSION = 3
DATABASE = "index.sqlite"


def is_index(folder: PathLike) -> bool:
    return is_marked(Path(folder), MARKER, FORMAT)
