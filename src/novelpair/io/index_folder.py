"""What marks a folder as a stored index."""

from pathlib import Path

from novelpair.io.files import PathLike

MARKER = "index.json"
FORMAT = "novelpair-index"
VERSION = 1
DATABASE = "index.sqlite"


def is_index(folder: PathLike) -> bool:
    marker = Path(folder) / MARKER
    if not marker.is_file():
        return False
    with open(marker, "rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(200)
