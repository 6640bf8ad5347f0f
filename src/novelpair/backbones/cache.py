"""Vectors by image content, in one SQLite file for each kind of features.

Transactions keep it whole through a kill and let processes share it. It is only a cache: a damaged entry is computed
again, a damaged file is started afresh, and one that cannot be written is still read.
"""

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from novelpair.errors import NovelpairError, needs_full_installation
from novelpair.io.cache_folders import cache_folder
from novelpair.io.files import write_whole
from novelpair.progress import log

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA cache_size = -8000;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS entries (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL, checksum INTEGER NOT NULL);
"""
_KEYS_AT_ONCE = 900
_SETTLED_SECONDS = 2

Vector = NDArray[np.float32]


def write_checked(path: Path, content: bytes) -> None:
    """A file in the cache, headed by its digest."""
    try:
        write_whole(path, hashlib.sha256(content).digest() + content)
    except NovelpairError as error:
        log.warning("%s Going on without it.", error)


def read_checked(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    try:
        with open(path, "rb", buffering=0) as file:  # A buffer would cost a second copy of a large graph.
            digest = file.read(32)
            content = file.read()
    except OSError:
        return None
    return content if hashlib.sha256(content).digest() == digest else None


class Store:
    """Bytes by key, each with a checksum."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._warned = False
        self._tried = False
        self._read_only = False
        self._database: sqlite3.Connection | None = None

    def _connection(self) -> sqlite3.Connection | None:
        """Opened on first use."""
        if not self._tried:
            self._tried = True
            self._open()
        return self._database

    def _open(self, afresh: bool = False) -> None:
        self.close()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._path}.lock"):  # Switching to WAL does not wait for other connections.
                for suffix in ("", "-wal", "-shm") if afresh else ():
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
                self._database.executescript(_SCHEMA)
        except (OSError, sqlite3.Error) as error:
            self.close()
            if afresh or _is_damage(error) or not self._open_to_read():
                self._survive(error, may_restart=not afresh)

    def _open_to_read(self) -> bool:
        # SQLite reads a WAL database only if it finds or can make its side files, or is told that nothing changes.
        # Should something change after all, the checksums catch it.
        for mode in "mode=ro", "mode=ro&immutable=1":
            try:
                address = f"{self._path.absolute().as_uri()}?{mode}"
                self._database = sqlite3.connect(address, uri=True, timeout=60, check_same_thread=False)
                self._database.execute("SELECT 1 FROM entries LIMIT 1").fetchall()
            except sqlite3.Error:
                self.close()
            else:
                self._read_only = True
                return True
        return False

    def _survive(self, error: Exception, may_restart: bool = True) -> None:
        if may_restart and _is_damage(error) and not self._read_only:
            log.warning("The cache file %s is damaged, and is being started again.", self._path)
            self._open(afresh=True)
        elif not self._warned:
            self._warned = True
            log.warning(
                "Going on without the cache %s (%s). Free some space, or set NOVELPAIR_CACHE.", self._path, error
            )

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        database = self._connection() if keys else None
        if not database:
            return found
        try:
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                part = keys[start : start + _KEYS_AT_ONCE]
                query = f"SELECT key, value, checksum FROM entries WHERE key IN ({','.join('?' * len(part))})"
                for key, value, checksum in database.execute(query, part):
                    if isinstance(value, bytes) and _checksum(key, value) == checksum:
                        found[key] = value
        except sqlite3.Error as error:
            self._survive(error)
        return found

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        database = self._connection() if entries else None
        if not database:
            return
        if self._read_only:
            if not self._warned:
                self._warned = True
                log.warning("The cache %s can be read but not written. To add to one, set NOVELPAIR_CACHE.", self._path)
            return
        rows = [(key, value, _checksum(key, value)) for key, value in entries.items()]
        try:
            with database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
        except sqlite3.Error as error:
            self._survive(error)

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


class VectorCache:
    def __init__(self, name: str) -> None:
        self._store = Store(cache_folder("features") / f"{name}.sqlite")
        self.close = self._store.close

    def get(self, digests: Iterable[bytes]) -> dict[bytes, Vector]:
        return {key: np.frombuffer(value, "<f4") for key, value in self._store.get(list(digests)).items()}

    def put(self, vectors: Mapping[bytes, Vector]) -> None:
        self._store.put({key: vector.astype("<f4").tobytes() for key, vector in vectors.items()})


def digest_memo() -> Store:
    """Digests of large files by `file_identity`, so that a rerun need not read them."""
    return Store(cache_folder("features") / "digests.sqlite")


def file_identity(path: str | Path, least_bytes: int = 0) -> bytes | None:
    """Changes whenever the file does. None for a small file, or one so new that its clock might miss a rewrite."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    # Windows has no change time, and its modification time survives a copy.
    if status.st_size < least_bytes or time.time() - status.st_ctime < _SETTLED_SECONDS or os.name == "nt":
        return None
    return ascii(
        (os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    ).encode()


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """The result of `make`, from the cache if it is there and intact. Of several processes, only one makes it."""
    path = cache_folder("graphs") / name
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock"))
        except OSError:
            log.debug("The cache is read-only, so %s is not locked.", name)
        content = read_checked(path)
        if content is None:
            with needs_full_installation():
                content = make()
            write_checked(path, content)
        return content
