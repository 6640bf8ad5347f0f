"""Paths that users give: a helpful error for a missing one, and writes that never leave half a file."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from novelpair.errors import NovelpairError, suggestion

PathLike = str | os.PathLike[str]

FOLDER: tuple[str, ...] = ()
"""For `check_suffix`: what is written is a folder."""

_FILE_SUFFIXES = ".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".html", ".htm", ".onnx", ".npz", ".zip"
_UNFINISHED = re.compile(r"\.([0-9a-f]{32})\.(partial(\..*)?|lock)")
_ABANDONED_SECONDS = 3600
_LARGE_FOLDER = 1000
_large_folders: set[Path] = set()
"""Swept only once by each process, because listing them before every write would be slow."""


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


def check_suffix(output: PathLike, suffixes: Sequence[str]) -> None:
    """Refuses a name that does not fit what will be written. A new folder may have any name but that of a file."""
    suffix = Path(output).suffix.lower()
    is_folder = os.path.isdir(os.path.expanduser(output))
    if suffixes == FOLDER:
        if suffix in _FILE_SUFFIXES and not is_folder:
            raise NovelpairError(f"Cannot write {output}: this is written as a folder. Give a name without {suffix}.")
    elif is_folder:
        raise NovelpairError(f"{output} is a folder. Give the name of a file to write.")
    elif suffix not in suffixes:
        raise NovelpairError(f"Cannot write {output}. Give a name that ends in {' or '.join(suffixes)}.")


def check_not_among(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuses an output that is one of the inputs, under any spelling or through any link."""
    # Resolved first: "new/../table.csv" does not exist until the write has made the folder "new".
    target = os.path.realpath(output)
    if not os.path.exists(target):
        return
    for path in inputs:
        if os.path.exists(path) and os.path.samefile(path, target):
            raise NovelpairError(
                f"{output} is part of the data or the model that is being read, and would be lost. Give another name."
            )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` in one step when the block ends."""
    path = Path(path)
    if path.is_dir():
        raise NovelpairError(f"{path} is a folder. Give the name of a file to write.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_unfinished(path.parent)
        with _temporary_beside(path) as temporary:
            yield temporary
            with open(temporary, "rb+") as file:
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary)
            os.replace(temporary, path)
    except OSError as error:
        raise NovelpairError(
            f"Could not write {path}: {error.strerror or error}. What was there before is unchanged."
        ) from error


@contextmanager
def _temporary_beside(path: Path) -> Iterator[Path]:
    """A lock shows that its writer is alive. The system releases the lock of a process that is killed."""
    from filelock import FileLock

    key = uuid.uuid4().hex
    temporary = path.with_name(f".{key}.partial{path.suffix}")
    lock = path.with_name(f".{key}.lock")
    try:
        with FileLock(lock):
            try:
                yield temporary
            finally:
                temporary.unlink(missing_ok=True)
    finally:
        with suppress(OSError):
            lock.unlink()


def _remove_unfinished(folder: Path) -> None:
    """Removes what killed writers left in the folder."""
    from filelock import FileLock

    if folder in _large_folders or not os.access(folder, os.R_OK):
        return
    names = os.listdir(folder)
    if len(names) > _LARGE_FOLDER:
        _large_folders.add(folder)
    for name in names:
        match = _UNFINISHED.fullmatch(name)
        if not match:
            continue
        file = folder / name
        lock = folder / f".{match[1]}.lock"
        with suppress(OSError):  # Also the timeout on a live writer's lock.
            # A lock alone may be about to be taken, and earlier versions wrote without one. There, only age tells.
            is_pair = file != lock and lock.exists()
            if is_pair or time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                with FileLock(lock, timeout=0):
                    if file != lock:
                        file.unlink(missing_ok=True)
                lock.unlink(missing_ok=True)


def write_whole(path: PathLike, content: str | bytes) -> None:
    """Write a file completely or not at all. Text is UTF-8."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def encodable(text: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, so that the text can be written anywhere."""
    return text.encode(errors="backslashreplace").decode()


def relative_path(file: str, folder: str) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # another drive
        return file
