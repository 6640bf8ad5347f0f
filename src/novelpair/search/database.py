"""The SQLite file of an index. Its transactions keep the index whole through a kill, and readable during a write."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock

from novelpair.backbones.spec import FeatureSpec
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike
from novelpair.io.index_folder import DATABASE, FORMAT, MARKER, VERSION
from novelpair.io.records import mark_folder, read_record, write_record
from novelpair.search import full_text

_SECONDS_TO_WAIT = 120
# The last three tables hold what each model makes of the entries. `photos` has one row for each entry, by its key.
_SCHEMA = """
PRAGMA page_size = 8192;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS photos (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, digest BLOB, identity BLOB, revision INTEGER NOT NULL UNIQUE
);
CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS totals AS SELECT 0 AS photos;
CREATE TABLE IF NOT EXISTS models (key TEXT PRIMARY KEY, revision INTEGER NOT NULL, written REAL NOT NULL);
CREATE TABLE IF NOT EXISTS codes (model TEXT, id INTEGER, code BLOB NOT NULL, PRIMARY KEY (model, id));
CREATE TABLE IF NOT EXISTS columns (
    model TEXT, name TEXT, block INTEGER, content BLOB NOT NULL, PRIMARY KEY (model, name, block)
);
COMMIT;
"""
_ROWS = """rows (
    id INTEGER PRIMARY KEY, source BLOB NOT NULL, row_id TEXT COLLATE NOCASE, photo BLOB, origin TEXT NOT NULL
)"""
_SETTINGS = "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -32000;"


class Database:
    """Threads take turns at its one connection. Without a folder it is a temporary file that has no name."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.read_only = folder is not None and not os.access(folder, os.W_OK)
        self._turn = threading.RLock()
        with self._plain_errors():
            self._connection = sqlite3.connect(
                self._address(), _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False, uri=True
            )
            weakref.finalize(self, self._connection.close)
            self._connection.executescript(_SETTINGS)
            if not self._connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                # Switching to WAL does not wait for other connections.
                with FileLock(folder / ".lock") if folder else nullcontext():
                    self._connection.executescript(_SCHEMA)
            if not self._has_table("words"):
                self._add_later_tables()

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All that is read inside shows one moment. One inside another is part of it."""
        with self._turn, self._plain_errors():
            if self._connection.in_transaction:
                yield self._connection
                return
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._connection:
                yield self._connection

    def _has_table(self, name: str) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())

    def _add_later_tables(self) -> None:
        """`about` came with version 2, and the others with 3. A read-only index gets them while it is open."""
        place = "temp" if self.read_only else "main"
        with self.transaction(write=not self.read_only) as connection:
            if self._has_table("words"):  # Another process was quicker.
                return
            if not self._has_table("about"):
                connection.execute(f"CREATE TABLE {place}.about (id INTEGER PRIMARY KEY, about TEXT NOT NULL)")
            connection.execute(f"CREATE TABLE {place}.{_ROWS}")
            connection.execute(f"CREATE INDEX {place}.rows_by_id ON rows (row_id)")
            connection.execute(f"CREATE INDEX {place}.rows_by_photo ON rows (photo)")
            connection.execute(f"CREATE VIRTUAL TABLE {place}.{full_text.TABLE}")
            for id_, about in connection.execute("SELECT id, about FROM about"):
                full_text.write_words(connection, id_, about, None)

    def _address(self) -> str:
        if self.folder is None:
            return ""
        address = (self.folder / DATABASE).absolute().as_uri()
        if not self.read_only:
            return address
        # SQLite reads a WAL database only if it finds or can make its side files, or is told that nothing changes.
        is_in_use = (self.folder / f"{DATABASE}-wal").exists()
        return f"{address}?mode=ro" if is_in_use else f"{address}?immutable=1"

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if self.folder is None:
                message = f"The index does not fit in the temporary folder ({error}). Use novelpair index."
            elif code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                message = f"The index {self.folder} is damaged. Restore it from a copy, or delete it and index again."
            elif code == sqlite3.SQLITE_BUSY:
                message = f"Another program keeps the index {self.folder} locked. Try again when it has finished."
            else:
                message = f"Cannot use the index {self.folder} ({error}). Check its permissions and the free space."
            raise NovelpairError(message) from error


def create_database(folder: PathLike, spec: FeatureSpec | None, size: int) -> Database:
    """In a new or empty folder, or else that of an earlier index."""
    features = spec.fingerprint if spec else None
    content = {"features": features, "size": size, "made_by": _named(spec, size)}
    folder, record = mark_folder(folder, MARKER, FORMAT, VERSION, **content)
    _check_features(folder, spec, size)
    if record["version"] < VERSION:  # An earlier release would misread the rows that are about to be added.
        write_record(folder / MARKER, FORMAT, VERSION, content)
    return Database(folder)


def open_database(folder: Path, spec: FeatureSpec | None, size: int) -> Database:
    _check_features(folder, spec, size)
    file = folder / DATABASE
    if not (file.is_file() and file.stat().st_size):
        raise NovelpairError(f"{file} is missing or empty. Restore it from a copy, or index again.")
    return Database(folder)


def _check_features(folder: Path, spec: FeatureSpec | None, size: int) -> None:
    """Refuses an index whose vectors are not those that the model takes."""
    record = read_record(folder / MARKER, FORMAT, VERSION)
    if record["features"] == (spec.fingerprint if spec else None) and record["size"] == size:
        return
    needed = _named(spec, size)
    if needed == record["made_by"]:
        needed = "other weights or preprocessing of it"
    raise NovelpairError(
        f"The index {folder} holds {record['made_by']}, but the model takes {needed}. Index again into a "
        "new folder, or use a model like the one that made the index."
    )


def _named(spec: FeatureSpec | None, size: int) -> str:
    if not size:
        return "text alone"
    if spec is None:
        return f"ready-made vectors of {size} numbers"
    return f"{spec.kind} features of {spec.backbone} in {spec.precision}"
