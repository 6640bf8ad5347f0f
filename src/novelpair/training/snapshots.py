"""Snapshots of a long training run, kept in the cache so that the same run resumes after an interruption."""

import hashlib
import io
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from novelpair import __version__
from novelpair.backbones.cache import read_checked, write_checked
from novelpair.io.cache_folders import cache_folder
from novelpair.progress import log

SECONDS_BETWEEN = 30.0
_SNAPSHOT_VERSION = 2


class Snapshots:
    def __init__(self, identity: object, arrays: Sequence[np.ndarray]) -> None:
        key = hashlib.sha256(ascii((__version__, _SNAPSHOT_VERSION, identity)).encode())
        for array in arrays:
            key.update(np.ascontiguousarray(array).data)
        self.name = key.hexdigest()[:32]
        self._path = cache_folder("training") / self.name
        self._saved_at = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN

    def load(self) -> dict[str, Any] | None:
        if (content := read_checked(self._path)) is None:
            return None
        log.info("Resuming an interrupted training run.")
        return dict(torch.load(io.BytesIO(content), weights_only=True))

    def save(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        write_checked(self._path, buffer.getvalue())
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        with suppress(OSError):
            self._path.unlink()
