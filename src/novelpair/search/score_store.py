"""What one model makes of an index's entries. It is computed once, and brought up to date by whoever needs it.

A *column* holds one number for every id: a value's log-probability, or a word of the sketch. It is cut into blocks, so
that a query reads only the columns that it names, and an addition rewrites only the last block. A photo's *code* is
what the method needs to score it against any pair, and is read only for the few photos that may be among the best.
"""

import hashlib
import json
import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.evidence.photos import SeenPhotos
from novelpair.evidence.products import Products
from novelpair.filling.predictor import Predicted, Predictor
from novelpair.labels.schema import Field, as_mask, has_label
from novelpair.pairs.scoring import Scorer
from novelpair.progress import log, progress
from novelpair.search.entry_store import EntryChange, EntryStore
from novelpair.search.full_text import text_and_cells
from novelpair.search.likeness import SKETCH_BITS, SKETCH_WORDS, Likeness

BLOCK = 4096
_SCORING_VERSION = 1  # Any change to what is computed here needs a new number. Indexes are then scored again.
_PHOTOS_AT_ONCE = 2048
_MODELS_KEPT = 3


class Described(NamedTuple):
    log_probabilities: dict[str, np.ndarray]
    """[N, V] for each field."""
    predicted: Predicted | None
    """A model of photos alone leaves out the products that have none."""


class ScoreStore:
    def __init__(self, entries: EntryStore, predictor: Predictor) -> None:
        self.entries = entries
        self.predictor = predictor
        self.head = predictor.photos.head if predictor.photos else None
        self._database = entries.database
        # A pair's log-probability is its logit less the normalizer. The method's own codes follow that.
        layout = []
        if predictor.photos and predictor.fitted.scores_pairs_jointly:
            parts = predictor.photos.network.encode_images(np.ones((1, entries.size), np.float32))
            layout = [(f"part {place}", part.dtype, part.shape[1:]) for place, part in enumerate(parts)]
        self._code_type = np.dtype([("normalizer", "<f8"), *layout])
        self._sketches = np.empty((SKETCH_WORDS, 0), "<u8")
        self._sketches_revision = -1

    @cached_property
    def likeness(self) -> Likeness:
        assert self.head
        return Likeness(self.head)

    @cached_property
    def _key(self) -> str:
        """Of everything that decides what is stored."""
        head = self.head
        if head is None:
            return f"{self.predictor.fitted.fingerprint()} {_SCORING_VERSION} {BLOCK}"
        facts = _SCORING_VERSION, BLOCK, SKETCH_BITS, head.fingerprint(), head.calibration.model_dump_json()
        total = hashlib.sha256(ascii((facts, head.schema.fields, self._code_type.descr)).encode())
        if not self.predictor.fitted.is_head_alone:
            total.update(self.predictor.fitted.fingerprint().encode())
        for array in self.likeness.mean, self.likeness.scale, *map(head.associations.get, sorted(head.associations)):
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()[:16]

    def describe(self, vectors: np.ndarray, owners: np.ndarray, about: Sequence[str]) -> Described:
        """What the model makes of some products, from their photos and what is known of their rows."""
        texts, cells = zip(*map(text_and_cells, about), strict=True)
        products = self.predictor.products_of(vectors, owners, texts, cells)
        if self.predictor.fitted.is_head_alone:
            return self._by_photos_alone(products, any(about))
        predicted = self.predictor.predict(products)
        return Described({name: _logs(result.probabilities) for name, result in predicted.fields.items()}, predicted)

    def _by_photos_alone(self, products: Products, has_cells: bool) -> Described:
        """Without a photo, a blank cell may hold any value."""
        fields = self.predictor.schema.fields
        logs = {}
        for field in fields:
            given = products.cells[field.name]
            size = len(field.values)
            logs[field.name] = _logs(np.where(has_label(given)[:, None], as_mask(given, size), 1 / size))
        rows = np.flatnonzero(products.has_photo)
        if not len(rows):
            return Described(logs, None)
        shown = products if len(rows) == len(products) else products.take(rows)
        predicted = self.predictor.predict(shown)
        assert self.predictor.photos
        for field in fields:
            if has_cells:
                logs[field.name][rows] = _logs(predicted.fields[field.name].probabilities)
                continue
            # The head's floor makes unlike photos look alike.
            scores = self.predictor.photos.log_probabilities(shown, field)
            assert scores is not None
            logs[field.name][rows] = -np.logaddexp(0, -scores) if field.multi_valued else scores
        return Described(logs, predicted)

    def catch_up(self) -> None:
        """Scores the entries that have changed since this model last saw the index."""
        target = self.entries.revision()
        behind = target - self._revision()
        if behind <= 0:
            return
        if self._database.read_only:
            raise NovelpairError(
                f"The index {self._database.folder} lacks this model's scores, and cannot be written to. Search it "
                "once with this model, and the same --new-share, where it can."
            )
        if behind > _PHOTOS_AT_ONCE:
            log.info("Scoring the index with this model. This happens once.")
        with progress("Scoring", min(behind, self.entries.next_id())) as advance:
            while self._revision() < target:
                with self._database.transaction(write=True):
                    changes = self.entries.changes(self._revision(), _PHOTOS_AT_ONCE)
                    if changes:  # Another process may have been quicker.
                        self._apply(changes)
                advance(len(changes))

    def is_current(self) -> bool:
        return self._revision() >= self.entries.revision()

    def present(self) -> np.ndarray:
        """A mask over the ids."""
        return self._column("present", "?")

    def log_probabilities(self, field: Field, place: int) -> np.ndarray:
        """Of one value, for every id."""
        return self._column(f"value {place} of {field.name}", "<f4")

    def sketches(self) -> np.ndarray:
        """[SKETCH_WORDS, ids]. Every search for a look reads them all, so they stay in memory."""
        revision = self._revision()
        if revision != self._sketches_revision:
            self._sketches = np.stack([self._column(f"sketch {word}", "<u8") for word in range(SKETCH_WORDS)])
            self._sketches_revision = revision
        return self._sketches

    def codes(self, ids: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """A scorer of these photos, and their normalizers. The ids must be present and sorted."""
        query = "SELECT code FROM codes WHERE model = ? AND id IN (SELECT value FROM json_each(?)) ORDER BY id"
        with self._database.transaction() as connection:
            rows = connection.execute(query, (self._key, json.dumps(ids.tolist())))
            codes = np.frombuffer(b"".join(code for (code,) in rows), self._code_type)
        normalizers, *parts = (np.array(codes[name]) for name in self._code_type.names or ())
        assert self.predictor.photos
        return Scorer(self.predictor.photos.network, tuple(parts)), normalizers

    def _revision(self) -> int:
        with self._database.transaction() as connection:
            row = connection.execute("SELECT revision FROM models WHERE key = ?", (self._key,)).fetchone()
        return row[0] if row else 0

    def _column(self, name: str, kind: str) -> np.ndarray:
        column = np.zeros((-(-self.entries.next_id() // BLOCK), BLOCK), kind)
        query = "SELECT block, content FROM columns WHERE model = ? AND name = ?"
        with self._database.transaction() as connection:
            for block, content in connection.execute(query, (self._key, name)):
                numbers = np.frombuffer(content, kind)
                column[block, : len(numbers)] = numbers
        return column.ravel()[: self.entries.next_id()]

    def _apply(self, changes: Sequence[EntryChange]) -> None:
        ids = np.array([change.id for change in changes])
        present = np.array([change.vectors is not None for change in changes])
        with self._database.transaction(write=True) as connection:
            connection.execute("REPLACE INTO models VALUES (?, ?, ?)", (self._key, changes[-1].revision, time.time()))
            self._forget_old_models()
            removed = [(self._key, id_) for id_ in ids[~present].tolist()]
            connection.executemany("DELETE FROM codes WHERE model = ? AND id = ?", removed)
            self._write_columns(ids, {"present": present})
            if present.any():
                vectors = [change.vectors for change in changes if change.vectors is not None]
                self._score(ids[present], vectors, [change.about for change in changes if change.vectors is not None])

    def _score(self, ids: np.ndarray, by_entry: Sequence[np.ndarray], about: Sequence[str]) -> None:
        vectors = np.concatenate(by_entry)
        owners = np.repeat(np.arange(len(ids)), list(map(len, by_entry)))
        log_probabilities, predicted = self.describe(vectors, owners, about)
        if self.predictor.fitted.scores_pairs_jointly:
            self._write_codes(ids, np.unique(owners), predicted.photos if predicted else None, about)

        columns = {}
        if self.head:
            sketches = self.likeness.sketches_of_entries(vectors, owners, len(ids))
            columns = {f"sketch {word}": numbers for word, numbers in enumerate(sketches)}
        for name, by_value in log_probabilities.items():
            columns |= {f"value {place} of {name}": numbers for place, numbers in enumerate(by_value.T.astype("<f4"))}
        self._write_columns(ids, columns)

    def _write_codes(self, ids: np.ndarray, shown: np.ndarray, seen: SeenPhotos | None, about: Sequence[str]) -> None:
        """NaN marks an entry that has no photo or whose row says more, so that its pair is scored by its fields."""
        codes = np.ones(len(ids), self._code_type)
        codes["normalizer"] = np.nan
        if seen:
            parts = seen.guessed.posterior.normalizers, *seen.scorer.images
            for name, part in zip(self._code_type.names or (), parts, strict=True):
                codes[name][shown] = part
        codes["normalizer"][list(map(bool, about))] = np.nan
        rows = ((self._key, id_, code.tobytes()) for id_, code in zip(ids.tolist(), codes, strict=True))
        with self._database.transaction(write=True) as connection:
            connection.executemany("REPLACE INTO codes VALUES (?, ?, ?)", rows)

    def _write_columns(self, ids: np.ndarray, columns: dict[str, np.ndarray]) -> None:
        blocks, places = np.divmod(ids, BLOCK)
        query = "SELECT content FROM columns WHERE model = ? AND name = ? AND block = ?"
        with self._database.transaction(write=True) as connection:
            for block in np.unique(blocks).tolist():
                rows = np.flatnonzero(blocks == block)
                for name, numbers in columns.items():
                    (stored,) = connection.execute(query, (self._key, name, block)).fetchone() or (b"",)
                    size = (int(places[rows].max()) + 1) * numbers.itemsize
                    content = bytearray(stored.ljust(size, b"\0"))
                    np.frombuffer(content, numbers.dtype)[places[rows]] = numbers[rows]
                    connection.execute("REPLACE INTO columns VALUES (?, ?, ?, ?)", (self._key, name, block, content))

    def _forget_old_models(self) -> None:
        query = "SELECT key FROM models WHERE key != ? ORDER BY written DESC LIMIT -1 OFFSET ?"
        with self._database.transaction(write=True) as connection:
            for key in connection.execute(query, (self._key, _MODELS_KEPT - 1)).fetchall():
                connection.execute("DELETE FROM models WHERE key = ?", key)
                connection.execute("DELETE FROM codes WHERE model = ?", key)
                connection.execute("DELETE FROM columns WHERE model = ?", key)


def _logs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-30))
