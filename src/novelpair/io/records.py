"""Stored formats: JSON that names its format and version, and the folders that such a file marks as ours."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

from novelpair.errors import NovelpairError
from novelpair.io.files import FOLDER, PathLike, check_suffix, write_whole


def write_record(path: Path, format_name: str, version: int, content: dict[str, Any]) -> None:
    """JSON that names its format and version, and carries a checksum."""
    record = {"format": format_name, "version": version, **content}
    write_whole(path, json.dumps(record | {"checksum": _checksum(record)}, indent=1, allow_nan=False) + "\n")


def read_record(path: Path, format_name: str, newest: int) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise NovelpairError(f"{path} is cut short or altered. Restore it from a copy.") from None
    if record.get("format") != format_name or not isinstance(record.get("version"), int):
        raise NovelpairError(f"{path} is not a {format_name} file. Choose another folder.")
    if record["version"] > newest:
        raise NovelpairError(f"{path} has format version {record['version']}, newer than {newest}. Upgrade novelpair.")
    if record.pop("checksum", None) != _checksum(record):
        raise NovelpairError(f"{path} was altered after it was written. Restore it from a copy.")
    return record


def is_record(path: Path) -> bool:
    """Whether `write_record` wrote it."""
    if path.suffix != ".json" or not os.access(path, os.R_OK):
        return False
    return b'"format": "novelpair-' in _first_bytes(path, 40)


def is_marked(folder: Path, marker: str, format_name: str) -> bool:
    """Whether the folder has a marker that names the format."""
    path = folder / marker
    return path.is_file() and f'"{format_name}"'.encode() in _first_bytes(path, 200)


def _first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]


def claim_folder(path: PathLike, marker: str, format_name: str, own_files: str = "") -> Path:
    """A folder to write to: new, empty, or marked as ours by a file that names the format. Others are refused.

    `own_files` is a pattern for what may be there before the marker is.
    """
    folder = Path(path).expanduser()
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise NovelpairError(f"{nearest} is a file. Give --out a folder.")
    check_suffix(folder, FOLDER)
    if not os.access(nearest, os.W_OK):
        raise NovelpairError(f"{nearest} cannot be written to. Give --out another folder.")
    if is_marked(folder, marker, format_name):
        return folder
    names = os.listdir(folder) if folder.is_dir() else []
    if any(not name.startswith(".") and not re.fullmatch(own_files, name) for name in names):
        raise NovelpairError(f"{folder} holds other files, and is left as it is. Give --out a new or empty folder.")
    return folder


def mark_folder(
    path: PathLike, marker: str, format_name: str, version: int, **content: Any
) -> tuple[Path, dict[str, Any]]:
    """Claims a folder and marks it, unless an earlier run did. Returns it with its marker's record."""
    folder = claim_folder(path, marker, format_name)
    if not (folder / marker).exists():
        write_record(folder / marker, format_name, version, content)
    return folder, read_record(folder / marker, format_name, version)
