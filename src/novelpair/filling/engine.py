"""Runs a fitted model on a device.

This is the one place where using a model meets making one. It imports `training`, and so torch, only inside the few
functions that need it.
"""

import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from novelpair import __version__
from novelpair.backbones.cache import kept
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import check_device, device_for_methods
from novelpair.errors import NotConvertible, NovelpairError, needs_full_installation
from novelpair.filling.combinations import Combinations
from novelpair.filling.fitted import StoredModel
from novelpair.filling.predictor import Predictor
from novelpair.io.items import EmbeddedImage, Item
from novelpair.methods.registry import BUILT_IN
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.pairs.new_share import NewShare
from novelpair.pairs.onnx_network import OnnxNetwork
from novelpair.pairs.scoring import Network
from novelpair.pairs.trained_head import TrainedHead
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.methods.base import Method

_MOST_CACHED_PAIR_BYTES = 2**26  # Beyond this, reading every pair's code costs more than importing torch saves.


class Engine:
    def __init__(
        self, stored: StoredModel, device: str = "auto", executor: str = "local", method: "Method | None" = None
    ) -> None:
        check_device(device)
        self.stored = stored
        self.device = device
        self.executor = executor
        self._method = method
        self._network: Network | None = None
        self._opening = threading.Lock()

    def head(self) -> TrainedHead:
        if self.stored.fitted.head is None:
            raise NovelpairError("No labelled photo taught this model, and this needs some. Train with photos.")
        return self.stored.fitted.head

    def predictor(
        self, new_share: NewShare = "auto", combinations: Sequence[Combinations] = (), closed: Sequence[str] = ()
    ) -> Predictor:
        with self._opening:
            if self._network is None and self.stored.fitted.head:
                self._network = self._choose_network()
        fitted = self.stored.fitted.with_new_share(new_share)
        return Predictor(replace(fitted, closed=(*fitted.closed, *closed)), self._network, combinations)

    def embedder(self) -> Embedder | None:
        return Embedder(self.stored.backbone, self.device, self.executor) if self.stored.backbone else None

    def embed(self, items: Iterable[Item] | np.ndarray) -> Iterator[EmbeddedImage]:
        """Ready-made vectors are named by their row numbers."""
        if isinstance(items, np.ndarray):
            return (EmbeddedImage(Item(str(row)), vector=vector) for row, vector in enumerate(items))
        if embedder := self.embedder():
            return embedder.stream(items)
        if self.stored.fitted.head:
            raise NovelpairError(
                "This model was trained on ready-made vectors, so it cannot read images. Train it with --backbone."
            )
        return (EmbeddedImage(item, fault="this model reads only text, and there is none") for item in items)

    @needs_full_installation()
    def torch_method(self) -> "Method":
        from novelpair.training.torch_network import restore_method

        if self._method is None:
            method = restore_method(self.head(), spec_of(self.stored.backbone))
            self._method = method.to(device_for_methods(self.device))
        return self._method

    def _choose_network(self) -> Network:
        """ONNX Runtime spares the import of torch. Where torch is loaded already, there is nothing to spare."""
        head = self.head()
        if head.method == AutoNetwork.name:
            return AutoNetwork(head.weights, head.settings)
        graphs = self.stored.network
        if not graphs and self.device in ("auto", "cpu") and "torch" not in sys.modules:
            graphs = self._cached_graphs()
        if graphs:
            return OnnxNetwork(head.method, head.feature_size, graphs)
        from novelpair.training.torch_network import TorchNetwork

        return TorchNetwork(self.torch_method())

    def _cached_graphs(self) -> bytes:
        """The method's ONNX form, which is made once. Empty where torch must run it."""

        def convert() -> bytes:
            from novelpair.training.export import network_graphs

            log.info("Converting the model to ONNX, so that tagging starts quickly. This happens once.")
            try:
                return network_graphs(self.torch_method(), _MOST_CACHED_PAIR_BYTES)
            except NotConvertible as error:
                log.debug("%s runs in torch. %s", self.head().method, error)
                return b""

        if self.head().method not in BUILT_IN:  # A user's own code may have changed since the last time.
            return b""
        return kept(f"{self.head().fingerprint()}-{__version__}.network", convert)
