"""Images to vectors, through the cache: only what is missing is decoded and computed."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from novelpair.compute.devices import choose_device, cores
from novelpair.compute.executors import run_tasks
from novelpair.data.collection import Item
from novelpair.data.dataset import Skipped
from novelpair.data.images import Picture, UnreadableImage, digest, read_file
from novelpair.features.cache import Store, Vector, VectorCache, digest_memo, file_identity
from novelpair.features.runtimes import Extractor, extract
from novelpair.progress import progress

_TASK_IMAGES, _TASK_BYTES = 32, 2**24
_LARGE_FILE = 2**17


@dataclass(slots=True)
class Embedded:
    """One image's outcome: a vector or a fault."""

    item: Item
    digest: bytes | None = None
    """Of the file's content; None for an image in memory, which is never cached."""
    vector: Vector | None = None
    fault: str | None = None

    @property
    def skipped(self) -> Skipped:
        return Skipped(self.item.path, self.fault or "")


@dataclass
class Embedder:
    extractor: Extractor
    device: str = "auto"
    executor: str = "local"
    computed: int = field(default=0, init=False)
    cached: int = field(default=0, init=False)
    seconds: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        device = self.device if self.executor == "ray" and self.device == "cuda" else choose_device(self.device)
        self.device = "cpu" if self.extractor.int8_graph else device

    def stream(self, items: Iterable[Item], total: int | None = None) -> Iterator[Embedded]:
        """In input order, in bounded memory. Each vector is stored before it is yielded."""
        start, on_cuda = time.perf_counter(), self.device.startswith("cuda")
        name = self.extractor.spec.fingerprint + ("-mixed" if on_cuda else "")
        with ExitStack() as stack:
            cache, memo = stack.enter_context(closing(VectorCache(name))), stack.enter_context(closing(digest_memo()))
            advance = stack.enter_context(progress("Embedding", total))
            tasks = (self._task(group, cache) for group in _groups(items, memo))
            job = self.extractor, self.device
            for group, outcomes in run_tasks(
                extract, job, tasks, self.executor, max(2, cores()) if on_cuda else cores(), on_cuda
            ):
                missing = _missing(group)
                for entry, outcome in zip(missing, outcomes or [], strict=True):
                    entry.vector, entry.fault = (None, outcome) if isinstance(outcome, str) else (outcome, None)
                    self.computed += entry.vector is not None
                cache.put(
                    {entry.digest: entry.vector for entry in missing if entry.digest and entry.vector is not None}
                )
                self.seconds = time.perf_counter() - start
                advance(len(group))
                yield from group

    def _task(
        self, group: list[tuple[Embedded, Picture | None]], cache: VectorCache
    ) -> tuple[list[Embedded], list[Picture] | None]:
        found = cache.get(entry.digest for entry, _ in group if entry.digest)
        pictures = []
        for entry, picture in group:
            if entry.digest in found:
                entry.vector = found[entry.digest]
                self.cached += 1
            elif not entry.fault and (picture := _read(entry) if picture is None else picture) is not None:
                pictures.append(picture)
        return [entry for entry, _ in group], pictures or None


def _missing(group: list[Embedded]) -> list[Embedded]:
    return [entry for entry in group if entry.vector is None and not entry.fault]


def _read(entry: Embedded) -> bytes | None:
    try:
        content = read_file(entry.item.path)
    except UnreadableImage as error:
        entry.digest, entry.fault = None, str(error)
        return None
    entry.digest = digest(content)
    return content


def _groups(items: Iterable[Item], memo: Store) -> Iterator[list[tuple[Embedded, Picture | None]]]:
    """Identify each image, keeping its content where that had to be read."""
    group: list[tuple[Embedded, Picture | None]] = []
    size = 0
    for item in items:
        entry, picture = Embedded(item, fault=item.fault), item.picture
        if picture is None and not item.fault:
            identity = file_identity(item.path, _LARGE_FILE)
            entry.digest = memo.get([identity]).get(identity) if identity else None
            if not entry.digest and (picture := _read(entry)) and identity and entry.digest:
                memo.put({identity: entry.digest})
            size += os.path.getsize(item.path) if identity and picture is None else len(picture or b"")
        group.append((entry, picture))
        if len(group) == _TASK_IMAGES or size > _TASK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
