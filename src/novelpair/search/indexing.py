"""Brings an index into line with a collection. Only new and changed photos are embedded."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from novelpair.backbones.cache import file_identity
from novelpair.errors import NovelpairError
from novelpair.io.images import UnreadableImage, digest, read_file
from novelpair.io.items import EmbeddedImage, Item, Skipped
from novelpair.search.database import Database
from novelpair.search.photo_store import Photo, PhotoStore
from novelpair.search.score_store import ScoreStore

Embed = Callable[[Iterable[Item] | np.ndarray], Iterator[EmbeddedImage]]

_PHOTOS_AT_ONCE = 1024


class Indexer:
    """One run of additions. Each batch is one transaction, so a run that is cut short keeps what it has done."""

    def __init__(self, scores: ScoreStore, embed: Embed) -> None:
        self._scores = scores
        self._photos = scores.photos
        self._embed = embed
        self._is_stored = scores.photos.database.folder is not None
        self._identities: dict[str, bytes | None] = {}
        self._touched: list[Photo] = []
        self._given: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.skipped: list[Skipped] = []

    def add_items(self, items: Iterable[Item], open_index: Callable[[Path], Database]) -> None:
        """An item may be another index, whose vectors are then copied."""
        indexes: list[PhotoStore] = []

        def to_embed() -> Iterator[Item]:
            for item in items:
                if item.is_index:
                    indexes.append(PhotoStore(open_index(Path(item.path))))
                elif item.fault or not self._is_stored or self._needs_embedding(item):
                    yield item

        missing = to_embed()
        first = list(islice(missing, 1))
        if first:  # Otherwise no backbone is needed.
            self.add(self._readable(self._embed(chain(first, missing))))
        self.add(self._touched)
        for index in indexes:
            self.add(index)

    def add_vectors(self, vectors: np.ndarray) -> None:
        """Each is named by its row number."""
        self.add(self._readable(self._embed(vectors)))

    def add(self, photos: Iterable[Photo]) -> None:
        self._scores.catch_up()
        photos = iter(photos)
        while batch := list(islice(photos, _PHOTOS_AT_ONCE)):
            with self._photos.database.transaction(write=True):
                self.counts.update(self._photos.put(photo) for photo in batch)
                self._scores.catch_up()
            self._given.update(photo.path for photo in batch)

    def check_some_photo_is_usable(self) -> None:
        if not self._given:
            reason = f" {self.skipped[0].path}: {self.skipped[0].reason}." if self.skipped else ""
            raise NovelpairError(f"There is no readable image to search.{reason}")

    def prune(self) -> None:
        """Removes every photo that this run was not given, or could not read."""
        with self._photos.database.transaction(write=True):
            self.counts["removed"] = self._photos.remove(
                [path for path in self._photos.paths() if path not in self._given]
            )
            self._scores.catch_up()

    def _needs_embedding(self, item: Item) -> bool:
        if item.picture is not None:
            raise NovelpairError(f'A stored index needs files, and "{item.path}" is an image in memory. Save it first.')
        path = os.path.abspath(item.path)
        identity = file_identity(path)
        identity = identity and digest(identity)
        known = self._photos.find(path)
        is_same_file = known and identity and known.identity == identity
        if is_same_file and _about(item) is None:
            self._given.add(path)
            return False
        if known and (is_same_file or known.digest == _digest_of_file(path)):
            self._touched.append(Photo(path, known.digest, None, identity, _about(item)))
            return False
        self._identities[path] = identity
        return True

    def _readable(self, images: Iterable[EmbeddedImage]) -> Iterator[Photo]:
        for image in images:
            if image.vector is None:
                self.skipped.append(image.skipped)
            elif image.digest and self._is_stored:
                path = os.path.abspath(image.item.path)
                yield Photo(path, image.digest, image.vector, self._identities.pop(path, None), _about(image.item))
            else:
                yield Photo(
                    image.item.path,
                    image.digest or digest(image.vector.tobytes()),
                    image.vector,
                    None,
                    _about(image.item),
                )


def _about(item: Item) -> str | None:
    return json.dumps([item.text, item.cells]) if item.text or item.cells else None


def _digest_of_file(path: str) -> bytes | None:
    try:
        return digest(read_file(path))
    except UnreadableImage:
        return None
