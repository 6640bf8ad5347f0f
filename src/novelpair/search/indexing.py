"""Brings an index into line with a collection. Only new and changed photos are embedded."""

import json
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from novelpair.backbones.cache import file_identity
from novelpair.errors import NovelpairError
from novelpair.io.images import UnreadableImage, digest, read_file
from novelpair.io.items import NO_PHOTO, EmbeddedImage, Item, Skipped, items_by_product
from novelpair.search.database import Database
from novelpair.search.entry_store import NO_PATH, Entry, EntryStore
from novelpair.search.score_store import ScoreStore

Embed = Callable[[Iterable[Item] | np.ndarray], Iterator[EmbeddedImage]]

_PHOTOS_AT_ONCE = 1024


class Indexer:
    """One run of additions. Each batch is one transaction, so a run that is cut short keeps what it has done."""

    def __init__(self, scores: ScoreStore, embed: Embed) -> None:
        self._scores = scores
        self._entries = scores.entries
        self._embed = embed
        self._is_stored = scores.entries.database.folder is not None
        self._ready: list[Entry] = []
        self._claimed: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._given: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.skipped: list[Skipped] = []

    def add_items(self, items: Iterable[Item], open_index: Callable[[Path], Database]) -> None:
        """An item may be another index, whose entries are then copied."""
        indexes: list[EntryStore] = []
        waiting: deque[tuple[Entry, int]] = deque()  # Each with the number of its photos.

        def to_embed() -> Iterator[Item]:
            for product in items_by_product(items):
                if product[0].is_index:
                    indexes.append(EntryStore(open_index(Path(product[0].path)), self._entries.size))
                    continue
                photos = self._usable(product)
                entry = self._entry(product[0], photos)
                if not (photos and self._entries.size):
                    self._ready += self._with_vectors(entry, [])
                elif unchanged := self._is_stored and self._unchanged(entry, photos):
                    self._ready.append(unchanged)
                else:
                    waiting.append((entry, len(photos)))
                    yield from photos

        def embedded(images: Iterator[EmbeddedImage]) -> Iterator[Entry]:
            for first in images:
                entry, count = waiting.popleft()
                yield from self._with_vectors(entry, [first, *islice(images, count - 1)])

        missing = to_embed()
        first = list(islice(missing, 1))
        if first:  # Otherwise no backbone is needed.
            self.add(embedded(self._embed(chain(first, missing))))
        self.add(self._ready)
        for index in indexes:
            self.add(index)

    def add_vectors(self, vectors: np.ndarray) -> None:
        """Each is named by its row number."""
        self.add(Entry(str(row), digest(vector.tobytes()), vector) for row, vector in enumerate(vectors))

    def add(self, entries: Iterable[Entry]) -> None:
        self._scores.catch_up()
        entries = iter(entries)
        while batch := list(islice(entries, _PHOTOS_AT_ONCE)):
            with self._entries.database.transaction(write=True):
                self.counts.update(self._entries.put(entry) for entry in batch)
                self._scores.catch_up()
            self._given.update(entry.key for entry in batch)

    def check_something_is_usable(self) -> None:
        if not self._given:
            reason = f" {self.skipped[0].path}: {self.skipped[0].reason}." if self.skipped else ""
            raise NovelpairError(f"There is nothing to search.{reason}")

    def prune(self) -> None:
        """Removes every entry that this run was not given, or could not read."""
        with self._entries.database.transaction(write=True):
            gone = [id_ for key, id_ in self._entries.ids().items() if key not in self._given]
            self.counts["removed"] = self._entries.remove(gone)
            self._scores.catch_up()

    def _usable(self, product: Sequence[Item]) -> list[Item]:
        """The photos that may be readable. The others are noted."""
        is_described = product[0].row or product[0].text
        for item in product:
            if item.fault and not (is_described and item.fault == NO_PHOTO):
                self.skipped.append(Skipped(item.path, item.fault))
            elif not (is_described or self._entries.size):
                self.skipped.append(Skipped(item.path, "this model reads only text, so give it a table"))
            elif self._is_stored and item.picture is not None:
                raise NovelpairError(
                    f'A stored index needs files, and "{item.path}" is an image in memory. Save it first.'
                )
        return [item for item in product if not item.fault]

    def _entry(self, first: Item, photos: Sequence[Item]) -> Entry:
        """Without its vectors and their digest."""
        photo = self._path(photos[0]) if photos else None
        identities = [file_identity(self._path(item)) for item in photos] if self._is_stored else []
        identity = digest(b"".join(filter(None, identities))) if identities and all(identities) else None
        about = about_of(first) or ("" if first.row else None)
        return Entry(self._key(first, photo), b"", None, identity, about, first.row, photo)

    def _key(self, item: Item, photo: str | None) -> str:
        """A row replaces what the index had of it. No two rows of one run get the same key."""
        row = item.row
        if row is None:
            return photo or NO_PATH + item.path
        name = json.dumps([row.id, photo or row.title])
        earlier = self._entries.earlier_keys(row, photo) if self._is_stored else []
        key = next((key for key in earlier if key not in self._claimed), None)
        while key is None or key in self._claimed:
            self._repeats[name] += 1
            key = f"{NO_PATH}{name} {self._repeats[name]}"
        self._claimed.add(key)
        return key

    def _unchanged(self, entry: Entry, photos: Sequence[Item]) -> Entry | None:
        """The entry, if the index has the vectors of these very photos."""
        known = self._entries.find(entry.key)
        if known is None:
            return None
        is_same = entry.identity and known.identity == entry.identity
        if is_same or known.digest == _joint_digest([_digest_of_file(item.path) for item in photos]):
            return entry._replace(digest=known.digest)
        return None

    def _with_vectors(self, entry: Entry, images: Sequence[EmbeddedImage]) -> list[Entry]:
        """A row stays if none of its photos can be read. A photo by itself does not."""
        self.skipped += [image.skipped for image in images if image.vector is None]
        read = [(image, image.vector) for image in images if image.vector is not None]
        if not read and entry.about is None:
            return []
        if len(read) < len(images):
            entry = entry._replace(identity=None, photo=self._path(read[0][0].item) if read else None)
        digests = [image.digest or digest(vector.tobytes()) for image, vector in read]
        return [entry._replace(digest=_joint_digest(digests), vectors=np.array([vector for _, vector in read]))]

    def _path(self, item: Item) -> str:
        return os.path.abspath(item.path) if self._is_stored else item.path


def about_of(item: Item) -> str:
    """What the model reads of an item besides its photo."""
    return json.dumps([item.text, item.cells]) if item.text or item.cells else ""


def _joint_digest(digests: Sequence[bytes]) -> bytes:
    return digests[0] if len(digests) == 1 else digest(b"".join(digests))


def _digest_of_file(path: str) -> bytes:
    try:
        return digest(read_file(path))
    except UnreadableImage:
        return b"unreadable"
