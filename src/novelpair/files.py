"""Finding and writing files so that a kill or a full disk never leaves half of one."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from novelpair.errors import NovelpairError, suggestion

PathLike = str | os.PathLike[str]


def existing_path(path: PathLike) -> Path:
    """The path, or an error that offers the nearest name in the deepest folder that exists."""
    path = Path(path).expanduser()
    if path.exists():
        return path
    missing = path
    while not missing.parent.exists():
        missing = missing.parent
    names = sorted(os.listdir(missing.parent)) if missing.parent.is_dir() else []
    names = [name for name in names if not name.startswith(".")]
    hint = suggestion(missing.name, names) if names else f"{missing.parent} holds nothing."
    raise NovelpairError(f"{path} does not exist. {hint}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` in one step when the block ends."""
    path = Path(path)
    if path.is_dir():
        raise NovelpairError(f"{path} is a folder. Give the name of a file to write.")
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with open(temporary, "rb+") as file:
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise NovelpairError(
            f"Could not write {path}: {error.strerror or error}. What was there before is unchanged."
        ) from error


def write_whole(path: PathLike, content: str | bytes) -> None:
    """Write a file completely or not at all. Text is UTF-8."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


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
    if not os.access(nearest, os.W_OK):
        raise NovelpairError(f"{nearest} cannot be written to. Give --out another folder.")
    if (folder / marker).is_file() and f'"{format_name}"'.encode() in (folder / marker).read_bytes()[:200]:
        return folder
    names = os.listdir(folder) if folder.is_dir() else []
    if any(not name.startswith(".") and not re.fullmatch(own_files, name) for name in names):
        raise NovelpairError(f"{folder} holds other files, and is left as it is. Give --out a new or empty folder.")
    return folder
