"""The photos of an index and their vectors, which depend on the backbone and not on the model.

A path keeps its id for good, through a removal too. Every change gives the photo the next revision number, so a reader
can ask what has happened since it last looked.
"""

import json
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from novelpair.search.database import Database

_NEXT_ID = "(SELECT coalesce(max(id) + 1, 0) FROM photos)"
_NEXT_REVISION = "(SELECT coalesce(max(revision) + 1, 1) FROM photos)"
_ROWS_AT_ONCE = 512
_LARGEST_ID = 2**63 - 1


class Photo(NamedTuple):
    path: str
    digest: bytes
    vector: np.ndarray | None = None
    """It may be left out where the index has this digest for the path already."""
    identity: bytes | None = None
    """Changes whenever the file does, so that an unchanged file need not be read."""
    about: str | None = None
    """Its row's text and label cells, as JSON. None leaves what the index has."""


class PhotoChange(NamedTuple):
    id: int
    revision: int
    vector: np.ndarray | None
    """None for a removal."""
    about: str


class PhotoStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def __len__(self) -> int:
        return self._rows("SELECT photos FROM totals")[0][0]

    def revision(self) -> int:
        return self._rows(f"SELECT {_NEXT_REVISION} - 1")[0][0]

    def next_id(self) -> int:
        return self._rows(f"SELECT {_NEXT_ID}")[0][0]

    def paths(self) -> list[str]:
        rows = self._rows("SELECT path FROM photos WHERE digest NOT NULL ORDER BY id")
        return [os.fsdecode(path) for (path,) in rows]

    def shared_folder(self) -> str:
        """The deepest folder above every path. What the first and the last path share, all do."""
        (ends,) = self._rows("SELECT (SELECT min(path) FROM photos), (SELECT max(path) FROM photos)")
        shared_letters = os.path.commonprefix([path or b"" for path in ends])  # noqa: RUF071
        return os.fsdecode(os.path.dirname(shared_letters))

    def path_of(self, id_: int) -> str | None:
        if not 0 <= id_ <= _LARGEST_ID:
            return None
        rows = self._rows("SELECT path FROM photos WHERE id = ? AND digest NOT NULL", id_)
        return os.fsdecode(rows[0][0]) if rows else None

    def id_of(self, path: str) -> int | None:
        rows = self._rows("SELECT id FROM photos WHERE path = ? AND digest NOT NULL", os.fsencode(path))
        return rows[0][0] if rows else None

    def find(self, path: str) -> Photo | None:
        """Without its vector."""
        rows = self._rows("SELECT digest, identity FROM photos WHERE path = ? AND digest NOT NULL", os.fsencode(path))
        return Photo(path, rows[0][0], identity=rows[0][1]) if rows else None

    def about(self, id_: int) -> str:
        return "".join(text for (text,) in self._rows("SELECT about FROM about WHERE id = ?", id_))

    def present(self, ids: np.ndarray) -> np.ndarray:
        """Those of the ids that have not been removed, sorted."""
        query = "SELECT id FROM photos WHERE id IN (SELECT value FROM json_each(?)) AND digest NOT NULL ORDER BY id"
        return np.array(self._rows(query, json.dumps(ids.tolist())), np.int64).ravel()

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """[N, D], for ids that are present and sorted."""
        query = "SELECT vector FROM vectors WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"
        rows = self._rows(query, json.dumps(ids.tolist()))
        return np.frombuffer(b"".join(vector for (vector,) in rows), "<f4").reshape(len(ids), -1)

    def __iter__(self) -> Iterator[Photo]:
        query = "SELECT path, digest, vector, identity, about FROM vectors JOIN photos USING (id)"
        query += " LEFT JOIN about USING (id) WHERE id >= ? AND id < ?"
        for start in range(0, self.next_id(), _ROWS_AT_ONCE):
            for path, digest, vector, identity, about in self._rows(query, start, start + _ROWS_AT_ONCE):
                yield Photo(os.fsdecode(path), digest, np.frombuffer(vector, "<f4"), identity, about)

    def changes(self, after_revision: int, most: int) -> list[PhotoChange]:
        """Oldest first."""
        query = "SELECT id, revision, vector, about FROM photos LEFT JOIN vectors USING (id) LEFT JOIN about USING (id)"
        rows = self._rows(f"{query} WHERE revision > ? ORDER BY 2 LIMIT ?", after_revision, most)
        return [
            PhotoChange(id_, at, vector and np.frombuffer(vector, "<f4"), about or "")
            for id_, at, vector, about in rows
        ]

    def put(self, photo: Photo) -> str:
        """Returns "added", "changed" or "unchanged"."""
        path = os.fsencode(photo.path)
        with self.database.transaction(write=True) as connection:
            before = self.find(photo.path)
            if photo.vector is None or (before and before.digest == photo.digest):
                query = "UPDATE photos SET identity = ? WHERE path = ? AND digest = ?"
                connection.execute(query, (photo.identity, path, photo.digest))
                return "changed" if self._put_about(photo) else "unchanged"
            connection.execute(
                f"INSERT INTO photos VALUES ({_NEXT_ID}, ?, ?, ?, {_NEXT_REVISION}) ON CONFLICT (path) DO UPDATE SET "
                "digest = excluded.digest, identity = excluded.identity, revision = excluded.revision",
                (path, photo.digest, photo.identity),
            )
            vector = photo.vector.astype("<f4").tobytes()
            connection.execute("REPLACE INTO vectors SELECT id, ? FROM photos WHERE path = ?", (vector, path))
            self._put_about(photo)
            if before:
                return "changed"
            connection.execute("UPDATE totals SET photos = photos + 1")
            return "added"

    def remove(self, paths: Iterable[str]) -> int:
        """Returns how many of them were there."""
        with self.database.transaction(write=True) as connection:
            ids = [(id_,) for id_ in map(self.id_of, paths) if id_ is not None]
            connection.executemany(f"UPDATE photos SET digest = NULL, revision = {_NEXT_REVISION} WHERE id = ?", ids)
            connection.executemany("DELETE FROM vectors WHERE id = ?", ids)
            connection.executemany("DELETE FROM about WHERE id = ?", ids)
            connection.execute("UPDATE totals SET photos = photos - ?", (len(ids),))
        return len(ids)

    def _put_about(self, photo: Photo) -> bool:
        id_ = self.id_of(photo.path) if photo.about is not None else None
        if id_ is None or photo.about == self.about(id_):
            return False
        self._rows("REPLACE INTO about VALUES (?, ?)", id_, photo.about)
        self._rows(f"UPDATE photos SET revision = {_NEXT_REVISION} WHERE id = ?", id_)
        return True

    def _rows(self, query: str, *values: object) -> list[tuple]:
        with self.database.transaction() as connection:
            return connection.execute(query, values).fetchall()
