"""Images to vectors, through the cache: only what is missing is decoded and computed."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice

from novelpair.backbones.cache import Store, VectorCache, digest_memo, file_identity
from novelpair.backbones.runner import CPU_FOR_FEW, embed_pictures
from novelpair.backbones.spec import Backbone
from novelpair.compute.devices import check_device, choose_device, cores
from novelpair.compute.executors import run_tasks
from novelpair.io.images import Picture, UnreadableImage, digest, read_file
from novelpair.io.items import EmbeddedImage, Item
from novelpair.progress import progress

_TASK_IMAGES = 32
_TASK_BYTES = 2**24
_LARGE_FILE = 2**17
_FEW_IMAGES = 64  # A CPU embeds this many before torch has found a GPU and loaded the backbone onto it.

_Group = list[tuple[EmbeddedImage, Picture | None]]
"""Images, each with its content if that has been read."""


@dataclass
class Embedder:
    backbone: Backbone
    device: str = "auto"
    executor: str = "local"
    computed: int = field(default=0, init=False)
    cached: int = field(default=0, init=False)
    seconds: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        check_device(self.device)

    def stream(self, items: Iterable[Item], total: int | None = None) -> Iterator[EmbeddedImage]:
        """In input order, in bounded memory. Each vector is stored before it is yielded."""
        start = time.perf_counter()
        items = iter(items)
        first = list(islice(items, _FEW_IMAGES + 1))
        device = self._device_for(few_images=len(first) <= _FEW_IMAGES)
        on_cuda = device.startswith("cuda")
        with (
            closing(VectorCache(self._cache_name(on_cuda))) as cache,
            closing(digest_memo()) as memo,
            progress("Embedding", total) as advance,
        ):
            groups = _groups(chain(first, items), memo)
            first_groups = list(islice(groups, 2))
            threads = 1
            if len(first_groups) > 1:  # Counting the cores takes an import, which a few photos need not wait for.
                threads = max(2, cores()) if on_cuda else cores()
            tasks = (self._task(group, cache) for group in chain(first_groups, groups))
            job = self.backbone, device
            for images, outcomes in run_tasks(embed_pictures, job, tasks, self.executor, threads, on_cuda):
                missing = [image for image in images if image.vector is None and not image.fault]
                new_vectors = {}
                for image, outcome in zip(missing, outcomes or [], strict=True):
                    if isinstance(outcome, str):
                        image.fault = outcome
                        continue
                    image.vector = outcome
                    self.computed += 1
                    if image.digest:
                        new_vectors[image.digest] = outcome
                cache.put(new_vectors)
                self.seconds = time.perf_counter() - start
                advance(len(images))
                yield from images

    def _cache_name(self, on_cuda: bool) -> str:
        """CUDA's mixed precision gives slightly different vectors, which are kept apart."""
        spec = self.backbone.spec
        if not on_cuda:
            return spec.fingerprint
        # For layers, "-mixed" names vectors that were pooled in fp16, which must not be used.
        return spec.fingerprint + ("-mixed-2" if spec.kind == "layers" else "-mixed")

    def _device_for(self, few_images: bool) -> str:
        if self.backbone.graph:
            return "cpu"
        if few_images and self.device in ("auto", "cpu"):
            return CPU_FOR_FEW
        if self.executor == "ray" and self.device == "cuda":
            return self.device  # The cluster has the GPUs, and this machine need not.
        return choose_device(self.device)

    def _task(self, group: _Group, cache: VectorCache) -> tuple[list[EmbeddedImage], list[Picture] | None]:
        """The group's images, with their cached vectors, and the pictures of those that have none."""
        found = cache.get(image.digest for image, _ in group if image.digest)
        pictures = []
        for image, picture in group:
            if image.digest in found:
                image.vector = found[image.digest]
                self.cached += 1
                continue
            if picture is None and not image.fault:
                picture = _read(image)
            if picture is not None and not image.fault:
                pictures.append(picture)
        return [image for image, _ in group], pictures or None


def _read(image: EmbeddedImage) -> bytes | None:
    """Sets the image's digest, or its fault."""
    try:
        content = read_file(image.item.path)
    except UnreadableImage as error:
        image.digest = None
        image.fault = str(error)
        return None
    image.digest = digest(content)
    return content


def _identify(image: EmbeddedImage, memo: Store) -> tuple[bytes | None, int]:
    """Finds a file's digest. Returns its content, unless the memo spared the reading, and its size."""
    identity = file_identity(image.item.path, _LARGE_FILE)
    if identity:
        image.digest = memo.get([identity]).get(identity)
    if image.digest:
        return None, os.path.getsize(image.item.path)
    content = _read(image)
    if identity and image.digest:
        memo.put({identity: image.digest})
    return content, len(content or b"")


def _groups(items: Iterable[Item], memo: Store) -> Iterator[_Group]:
    group: _Group = []
    group_bytes = 0
    for item in items:
        image = EmbeddedImage(item, fault=item.fault)
        picture = item.picture
        if picture is None and not item.fault:
            picture, size = _identify(image, memo)
            group_bytes += size
        group.append((image, picture))
        if len(group) == _TASK_IMAGES or group_bytes > _TASK_BYTES:
            yield group
            group = []
            group_bytes = 0
    if group:
        yield group
