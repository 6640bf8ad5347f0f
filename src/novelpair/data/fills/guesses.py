"""Remembers the cells that `fill` wrote, so that they are still guesses when the shop exports them again.

An import drops the notes, the next export may have any name and folder, there may be no model, and a cache may be
deleted. So the record is one SQLite file among the user's own data.
"""

import json
import math
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from novelpair.data.headers import plain_header
from novelpair.data.identity import Found, Identity, RowIndex, Twin, identities
from novelpair.data.row import ANSWERED, Row, Rows
from novelpair.errors import NovelpairError
from novelpair.io.images import digest
from novelpair.labels.schema import meaning
from novelpair.progress import log

_VERSION = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS products (key BLOB PRIMARY KEY, identity TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS guesses (
    header TEXT, product BLOB, value TEXT, written REAL, PRIMARY KEY (header, product, value)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS folders (written REAL, folder BLOB, PRIMARY KEY (written, folder)) WITHOUT ROWID;
"""
_LOCK_SECONDS = 60
_MOST_OPEN_CELLS = 200
"""So many of the cells that a fill left for review are recorded too, with an empty value."""
_COMPLETE_SHARE = 0.9


@dataclass(frozen=True, slots=True)
class _Guess:
    header: str
    """In its plain form."""
    product: bytes
    value: str
    written: float
    """When, in seconds. It also tells one fill from another."""
    identity: str
    """As JSON: the id's header, the id, the photo, the text, and what tells the row from its twins."""
    is_near: bool
    """Whether that fill read from, or wrote to, the folder of the table at hand."""


def record_path() -> Path:
    folder = os.environ.get("NOVELPAIR_DATA") or platformdirs.user_data_dir("novelpair")
    return Path(folder).expanduser().absolute() / "guesses.sqlite"


def recall_guesses(rows: Rows) -> None:
    """Moves each cell that still holds what a fill wrote from its row's labels to its guesses.

    A cell with a status needs no record. Answers are people's own.
    """
    if ANSWERED in rows.table.header:
        return
    for row, name, guess in list(_placed(rows, _stored(rows, _last_saved(rows)))):
        if guess.value and _holds(rows, row, name, guess) and not rows.note(row, name, "status"):
            row.guessed[name] = row.labels.pop(name)


def remember_guesses(
    rows: Rows,
    guessed: Mapping[int, Mapping[str, str]],
    answered: Set[tuple[int, str]],
    left_open: Sequence[tuple[int, str]],
    out: Path,
) -> None:
    """Records the cells that a model wrote to `out`, and forgets those that people have answered or changed.

    All are by row number and field. `left_open` are the cells that it left for review.
    """
    ended = [
        (guess.header, guess.product, guess.value)
        for row, name, guess in _placed(rows, _stored(rows, math.inf if answered else _last_saved(rows)))
        if (row.number, name) in answered or (name in row.labels and not _holds(rows, row, name, guess))
    ]
    if not guessed and not ended:
        return
    written = out.stat().st_mtime
    headers = _headers(rows)
    id_header = "" if rows.id_column is None else plain_header(rows.table.header[rows.id_column])
    recorded = defaultdict(dict, {number: dict(cells) for number, cells in guessed.items()})
    for number, name in left_open[:: 1 + len(left_open) // _MOST_OPEN_CELLS]:
        recorded[number][name] = ""
    folders = [(written, _folder(file)) for file in (rows.path, out)]
    products = []
    guesses = []
    for row, own in zip(rows.rows, identities(_as_imported(rows, guessed), rows.id_column), strict=True):
        if row.number in recorded:
            identity = json.dumps([id_header, own.id, own.photo, own.text, str(own.twin or "")])
            key = digest(identity.encode())
            products.append((key, identity))
            guesses += [(headers[name], key, value, written) for name, value in recorded[row.number].items()]

    path = record_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, _LOCK_SECONDS)) as database, database:
            database.executescript(f"BEGIN IMMEDIATE; {_TABLES} PRAGMA user_version = {_VERSION};")
            database.executemany("DELETE FROM guesses WHERE header = ? AND product = ? AND value = ?", ended)
            database.executemany("INSERT OR IGNORE INTO products VALUES (?, ?)", sorted(products))
            database.executemany("INSERT OR IGNORE INTO guesses VALUES (?, ?, ?, ?)", sorted(guesses))
            database.executemany("INSERT OR IGNORE INTO folders VALUES (?, ?)", folders)
            if ended:
                database.execute("DELETE FROM products WHERE key NOT IN (SELECT product FROM guesses)")
    except (OSError, sqlite3.Error) as error:
        log.warning(
            "The filled cells could not be recorded in %s (%s), so after an import they will pass for your own. "
            "Set NOVELPAIR_DATA to a folder that can be written to, and fill again.",
            path,
            error,
        )


def _last_saved(rows: Rows) -> float:
    """A file cannot hold the guesses of a later fill. So the original of a blanked copy keeps all its labels."""
    return rows.path.stat().st_mtime if rows.path.is_file() else math.inf


def _folder(file: Path) -> bytes:
    return os.fsencode(file.absolute().parent)


def _headers(rows: Rows) -> dict[str, str]:
    """By field. `fill` adds a column that the table lacks under the field's name."""
    own = {name: rows.table.header[column] for name, column in rows.columns.items()}
    return {field.name: plain_header(own.get(field.name, field.name)) for field in rows.schema.fields}


def _holds(rows: Rows, row: Row, name: str, guess: _Guess) -> bool:
    field, separator = rows.schema.field(name), rows.schema.separator
    return name in row.labels and meaning(field, row.labels[name], separator) == meaning(field, guess.value, separator)


def _as_imported(rows: Rows, guessed: Mapping[int, Mapping[str, str]]) -> Rows:
    """With the guesses and without the notes, for twins are told apart by their cells."""
    notes = set(rows.note_columns.values())
    imported = []
    for row in rows.rows:
        cells = ["" if column in notes else cell for column, cell in enumerate(row.cells)] if notes else row.cells
        labels = {**row.labels, **guessed.get(row.number, {})}
        imported.append(Row(row.number, row.photos, labels, text=row.text, cells=cells))
    return replace(rows, rows=imported)


def _stored(rows: Rows, until: float) -> list[_Guess]:
    """The guesses that were made by then, in any table's columns of these names."""
    path = record_path()
    if not os.path.exists(path):
        return []
    query = (
        "SELECT header, product, value, written, identity, written IN (SELECT written FROM folders WHERE folder = ?) "
        "FROM guesses JOIN products ON product = key WHERE header = ? AND written <= ?"
    )
    try:
        with closing(sqlite3.connect(path, _LOCK_SECONDS)) as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise NovelpairError(f"{path} has format version {version}, newer than {_VERSION}. Upgrade novelpair.")
            headers = _headers(rows).values() if version else ()
            folder = _folder(rows.path)
            return [_Guess(*line) for header in headers for line in database.execute(query, (folder, header, until))]
    except sqlite3.Error as error:
        raise NovelpairError(
            f"{path}, the record of filled cells, cannot be read ({error}). Restore it from a copy, or delete it: "
            "the cells that were filled so far then count as your own."
        ) from error


def _placed(rows: Rows, guesses: list[_Guess]) -> Iterator[tuple[Row, str, _Guess]]:
    """Each guess that is about this table, with its row and field."""
    finder = _ProductFinder(rows)
    fields = {header: name for name, header in _headers(rows).items()}
    by_fill = defaultdict(list)
    for guess in guesses:
        by_fill[guess.written].append(guess)
    for own in by_fill.values():
        found = {identity: finder.find(identity) for identity in {guess.identity for guess in own}}
        is_same = Counter(bool(rows_found.places) for rows_found in found.values() if rows_found != Found())
        # Where most of its ids name other products, that fill was of another table, and the rest agree by chance.
        if is_same[True] < is_same[False]:
            continue
        placed = [
            (rows.rows[place], fields[guess.header], guess) for guess in own for place in found[guess.identity].places
        ]
        if own[0].is_near or not _is_complete(placed):
            yield from placed


def _is_complete(placed: list[tuple[Row, str, _Guess]]) -> bool:
    """Whether the table has values where the fill gave none. Then people labelled it, and no import did."""
    labelled = [name in row.labels for row, name, guess in placed if not guess.value]
    return bool(labelled) and sum(labelled) >= _COMPLETE_SHARE * len(labelled)


class _ProductFinder:
    """Looks up recorded products in one table."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._columns = {plain_header(name): column for column, name in enumerate(rows.table.header) if name}
        self._indexes: dict[int | None, RowIndex] = {}

    def find(self, identity: str) -> Found:
        """Only an id that now names another product is doubted."""
        id_header, own_id, photo, text, twin = json.loads(identity)
        wanted = Identity(own_id, photo, text, Twin.parse(twin))
        column = self._columns.get(id_header, self._rows.id_column) if id_header else self._rows.id_column
        if column not in self._indexes:
            self._indexes[column] = RowIndex(identities(self._rows, column))
        found = self._indexes[column].find(wanted)
        if photo and not found.places and not found.doubted:  # The photos may have moved with the export.
            named = self._indexes[column].find(replace(wanted, photo="")).places
            return Found([place for place in named if os.path.basename(photo) in self._photo_names(place)])
        return found if own_id and not twin else Found(found.places)

    def _photo_names(self, place: int) -> list[str]:
        return [os.path.basename(path) for path in self._rows.rows[place].paths]
