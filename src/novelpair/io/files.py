"""Paths that users give: a helpful error for a missing one, and writes that never leave half a file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def encodable(text: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, so that the text can be written anywhere."""
    return text.encode(errors="backslashreplace").decode()
