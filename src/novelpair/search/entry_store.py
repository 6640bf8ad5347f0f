"""The entries of an index, with their vectors and their words. None of it depends on the model.

An entry is a table's product, with any number of photos, or a photo by itself. Its key is the photo's path, or starts
with NO_PATH. A key keeps its id for good, through a removal too. Every change gives the entry the next revision number,
so a reader can ask what has happened since it last looked.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from novelpair.io.items import RowOrigin
from novelpair.search.database import Database
from novelpair.search.full_text import text_and_cells, write_words
from novelpair.search.results import Match

NO_PATH = "\0"
_NEXT_ID = "(SELECT coalesce(max(id) + 1, 0) FROM photos)"
_NEXT_REVISION = "(SELECT coalesce(max(revision) + 1, 1) FROM photos)"
_AMONG = "id IN (SELECT value FROM json_each(?))"
_PHOTO = "CASE WHEN origin NOT NULL THEN photo WHEN path >= x'01' THEN path END"
_ROWS_AT_ONCE = 512
_LARGEST_ID = 2**63 - 1


class Entry(NamedTuple):
    key: str
    digest: bytes
    """Of its photos."""
    vectors: np.ndarray | None = None
    """One for each photo. They may be left out where the index has this digest for the key already."""
    identity: bytes | None = None
    """Changes whenever a file does, so that an unchanged file need not be read."""
    about: str | None = None
    """Its text and label cells, as JSON. None leaves what the index has."""
    row: RowOrigin | None = None
    photo: str | None = None
    """The one that shows its row."""


class EntryChange(NamedTuple):
    id: int
    revision: int
    vectors: np.ndarray | None
    """[P, D]. None for a removal."""
    about: str


class EntryStore:
    """`size` is that of a vector, and 0 in an index of text alone."""

    def __init__(self, database: Database, size: int) -> None:
        self.database = database
        self.size = size

    def __len__(self) -> int:
        return self._rows("SELECT photos FROM totals")[0][0]

    def revision(self) -> int:
        return self._rows(f"SELECT {_NEXT_REVISION} - 1")[0][0]

    def next_id(self) -> int:
        return self._rows(f"SELECT {_NEXT_ID}")[0][0]

    def has_rows(self) -> bool:
        return bool(self._rows("SELECT 1 FROM rows LIMIT 1"))

    def ids(self) -> dict[str, int]:
        """By key."""
        return {os.fsdecode(key): id_ for key, id_ in self._rows("SELECT path, id FROM photos WHERE digest NOT NULL")}

    def paths(self) -> list[str]:
        query = f"SELECT {_PHOTO} FROM photos LEFT JOIN rows USING (id) WHERE digest NOT NULL ORDER BY id"
        return [os.fsdecode(path) for (path,) in self._rows(query) if path]

    def shared_folder(self) -> str:
        """The deepest folder above every photo. What the first and the last path share, all do."""
        (ends,) = self._rows(
            "SELECT (SELECT min(path) FROM photos WHERE path >= x'01'), (SELECT min(photo) FROM rows),"
            " (SELECT max(path) FROM photos WHERE path >= x'01'), (SELECT max(photo) FROM rows)"
        )
        shared_letters = os.path.commonprefix([path for path in ends if path])  # noqa: RUF071
        return os.fsdecode(os.path.dirname(shared_letters))

    def match(self, id_: int, score: float = 1.0) -> Match | None:
        """The entry as a search shows it."""
        query = f"SELECT {_PHOTO}, origin, about FROM photos LEFT JOIN rows USING (id) LEFT JOIN about USING (id)"
        found = self._rows(f"{query} WHERE id = ? AND digest NOT NULL", id_) if 0 <= id_ <= _LARGEST_ID else []
        if not found:
            return None
        photo, origin, about = found[0]
        path = photo and os.fsdecode(photo)
        if row := _origin(origin):
            return Match(path, score, row.id, row.number, row.title, id_)
        text, _ = text_and_cells(about)
        return Match(path, score, title=text.partition("\n")[0] or None, id=id_)

    def id_of(self, path: str) -> int | None:
        """The first entry that this photo shows."""
        query = "SELECT id FROM rows WHERE photo = ?1 UNION SELECT id FROM photos LEFT JOIN rows USING (id)"
        query += " WHERE path = ?1 AND digest NOT NULL AND origin IS NULL ORDER BY id LIMIT 1"
        rows = self._rows(query, os.fsencode(path))
        return rows[0][0] if rows else None

    def earlier_keys(self, row: RowOrigin, photo: str | None) -> list[str]:
        """Of the entries that this row may replace: its table's with its id, and its photo if that has no row."""
        query = "SELECT path FROM rows JOIN photos USING (id) WHERE row_id = ? AND source = ? ORDER BY id"
        keys = self._rows(query, row.id, os.fsencode(row.table))
        query = "SELECT path FROM photos LEFT JOIN rows USING (id) WHERE path = ? AND origin IS NULL"
        keys += self._rows(query, os.fsencode(photo)) if photo else []
        return [os.fsdecode(key) for (key,) in keys]

    def find(self, key: str) -> Entry | None:
        """With only its digest and its identity."""
        rows = self._rows("SELECT digest, identity FROM photos WHERE path = ? AND digest NOT NULL", os.fsencode(key))
        return Entry(key, rows[0][0], identity=rows[0][1]) if rows else None

    def about(self, id_: int) -> str:
        return "".join(text for (text,) in self._rows("SELECT about FROM about WHERE id = ?", id_))

    def present(self, ids: np.ndarray) -> np.ndarray:
        """Those of the ids that have not been removed, sorted."""
        query = f"SELECT id FROM photos WHERE {_AMONG} AND digest NOT NULL ORDER BY id"
        return np.array(self._rows(query, json.dumps(ids.tolist())), np.int64).ravel()

    def vectors(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of all the photos [P, D], and the place of each one's entry among the ids, which must be sorted."""
        rows = self._rows(f"SELECT vector FROM vectors WHERE {_AMONG} ORDER BY id", json.dumps(ids.tolist()))
        contents = [content for (content,) in rows]
        counts = [len(content) // (4 * self.size) if content else 0 for content in contents]
        return self._matrix(b"".join(contents)), np.repeat(np.arange(len(counts)), counts)

    def __iter__(self) -> Iterator[Entry]:
        query = "SELECT path, digest, vector, identity, about, origin, photo FROM vectors JOIN photos USING (id)"
        query += " LEFT JOIN about USING (id) LEFT JOIN rows USING (id) WHERE id >= ? AND id < ?"
        for start in range(0, self.next_id(), _ROWS_AT_ONCE):
            for key, digest, content, identity, about, origin, photo in self._rows(query, start, start + _ROWS_AT_ONCE):
                path = photo and os.fsdecode(photo)
                yield Entry(os.fsdecode(key), digest, self._matrix(content), identity, about, _origin(origin), path)

    def changes(self, after_revision: int, most: int) -> list[EntryChange]:
        """Oldest first."""
        query = "SELECT id, revision, vector, about FROM photos LEFT JOIN vectors USING (id) LEFT JOIN about USING (id)"
        rows = self._rows(f"{query} WHERE revision > ? ORDER BY 2 LIMIT ?", after_revision, most)
        return [
            EntryChange(id_, revision, None if content is None else self._matrix(content), about or "")
            for id_, revision, content, about in rows
        ]

    def put(self, entry: Entry) -> str:
        """Returns "added", "changed" or "unchanged"."""
        key = os.fsencode(entry.key)
        with self.database.transaction(write=True) as connection:
            before = self.find(entry.key)
            if entry.vectors is None or (before and before.digest == entry.digest):
                query = "UPDATE photos SET identity = ? WHERE path = ? AND digest = ?"
                connection.execute(query, (entry.identity, key, entry.digest))
                return "changed" if self._describe(entry) else "unchanged"
            connection.execute(
                f"INSERT INTO photos VALUES ({_NEXT_ID}, ?, ?, ?, {_NEXT_REVISION}) ON CONFLICT (path) DO UPDATE SET "
                "digest = excluded.digest, identity = excluded.identity, revision = excluded.revision",
                (key, entry.digest, entry.identity),
            )
            content = entry.vectors.astype("<f4").tobytes()
            connection.execute("REPLACE INTO vectors SELECT id, ? FROM photos WHERE path = ?", (content, key))
            self._describe(entry)
            if before:
                return "changed"
            connection.execute("UPDATE totals SET photos = photos + 1")
            return "added"

    def remove(self, ids: Iterable[int]) -> int:
        """The ids must be present. Returns their number."""
        each: Sequence[tuple[int]] = [(id_,) for id_ in ids]
        with self.database.transaction(write=True) as connection:
            connection.executemany(f"UPDATE photos SET digest = NULL, revision = {_NEXT_REVISION} WHERE id = ?", each)
            for table in "vectors", "about", "rows", "words":
                connection.executemany(f"DELETE FROM {table} WHERE rowid = ?", each)
            connection.execute("UPDATE totals SET photos = photos - ?", (len(each),))
        return len(each)

    def _describe(self, entry: Entry) -> bool:
        """Stores the entry's row and its words. Returns whether the model must judge it again."""
        query = "SELECT id, about, origin, photo FROM photos LEFT JOIN about USING (id) LEFT JOIN rows USING (id)"
        query += " WHERE path = ? AND digest NOT NULL"
        found = [] if entry.about is None else self._rows(query, os.fsencode(entry.key))
        if not found:
            return False
        id_, *before = found[0]
        row = entry.row
        origin = json.dumps(row) if row else None
        photo = os.fsencode(entry.photo) if row and entry.photo else None
        if before == [entry.about, origin, photo]:
            return False
        with self.database.transaction(write=True) as connection:
            connection.execute("REPLACE INTO about VALUES (?, ?)", (id_, entry.about))
            write_words(connection, id_, entry.about, row)
            if row:
                values = id_, os.fsencode(row.table), row.id, photo, origin
                connection.execute("REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", values)
            is_changed = entry.about != (before[0] or "")
            if is_changed:
                connection.execute(f"UPDATE photos SET revision = {_NEXT_REVISION} WHERE id = ?", (id_,))
        return is_changed

    def _matrix(self, content: bytes) -> np.ndarray:
        return np.frombuffer(content, "<f4").reshape(-1 if content else 0, self.size)

    def _rows(self, query: str, *values: object) -> list[tuple]:
        with self.database.transaction() as connection:
            return connection.execute(query, values).fetchall()


def _origin(stored: str | None) -> RowOrigin | None:
    return RowOrigin(*json.loads(stored)) if stored else None
