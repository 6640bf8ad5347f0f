"""Runs a backbone on pictures: ONNX Runtime on a CPU where that is faster, else torch."""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from novelpair.data.images import Picture, UnreadableImage
from novelpair.errors import NovelpairError
from novelpair.features.cache import Vector, kept
from novelpair.features.describing import weights_folder
from novelpair.features.graphs import NotConvertible, open_session, to_onnx
from novelpair.features.spec import FeatureSpec
from novelpair.progress import log

Pixels = NDArray[np.uint8]
Runtime = Callable[[Pixels], Vector]

_PIXELS_AT_ONCE = 2 * 224**2  # Larger batches fall out of the processor's cache.
_CLEARLY_FASTER = 1.3  # Keeps timing noise from deciding.
_loading = threading.Lock()


@dataclass(frozen=True)
class Extractor:
    """All that a worker needs to turn pictures into vectors."""

    spec: FeatureSpec
    int8_graph: bytes | None = field(default=None, repr=False, compare=False)


def spec_of(extractor: Extractor | None) -> FeatureSpec | None:
    """None stands for ready-made vectors."""
    return extractor.spec if extractor else None


def extract(job: tuple[Extractor, str], pictures: Sequence[Picture]) -> list[Vector | str]:
    """For each picture its vector, or why it has none. Safe to call from several threads."""
    extractor, device = job
    outcomes: list[Any] = []
    for picture in pictures:
        try:
            outcomes.append(extractor.spec.pixels(picture))
        except UnreadableImage as error:
            outcomes.append(str(error))
    if readable := [i for i, outcome in enumerate(outcomes) if not isinstance(outcome, str)]:
        vectors = runtime(extractor, device)(np.stack([outcomes[i] for i in readable]))
        if not np.isfinite(vectors).all():
            raise NovelpairError(f"{extractor.spec.backbone} gave values that are not finite. Try --device cpu.")
        for i, vector in zip(readable, vectors, strict=True):
            outcomes[i] = vector
    return outcomes


def runtime(extractor: Extractor, device: str) -> Runtime:
    with _loading:
        return _load(extractor, device)


@functools.lru_cache(maxsize=2)
def _load(extractor: Extractor, device: str) -> Runtime:
    spec = extractor.spec
    if extractor.int8_graph:
        return _onnx_runtime(extractor.int8_graph)
    if device == "cpu":
        choice = kept(f"{spec.fingerprint}.choice", lambda: _choose(spec).encode()).decode()
        if choice == "onnx":
            return _onnx_runtime(fp32_graph(spec))
        log.warning("%s runs in torch. %s", spec.backbone, choice)
    return _torch_runtime(_module(spec), device)


@functools.lru_cache(maxsize=1)
def _module(spec: FeatureSpec) -> Any:
    from novelpair.features.backbones import Backbone

    return Backbone(spec, weights_folder(spec))


def _noise(spec: FeatureSpec, count: int) -> Pixels:
    return np.random.default_rng(0).integers(256, size=(count, spec.size, spec.size, 3), dtype=np.uint8)


def fp32_graph(spec: FeatureSpec) -> bytes:
    def convert() -> bytes:
        import torch

        log.info("Converting %s to ONNX. This happens once.", spec.backbone)
        return to_onnx(_module(spec).cpu(), torch.from_numpy(_noise(spec, 2)), "pixels", "features")

    return kept(f"{spec.fingerprint}.fp32", convert)


def _choose(spec: FeatureSpec) -> str:
    """The word "onnx", or the reason against it."""
    in_torch = _torch_runtime(_module(spec), "cpu")
    try:
        in_onnx = _onnx_runtime(fp32_graph(spec))
    except NotConvertible as error:
        return str(error)
    pixels = _noise(spec, 5)
    expected = in_torch(pixels)
    if np.linalg.norm(in_onnx(pixels) - expected) > 1e-2 * np.linalg.norm(expected):
        return "Its ONNX form gives other vectors."

    def cost(run: Runtime) -> float:
        start = time.process_time()
        run(pixels)
        return time.process_time() - start

    slower = all(cost(in_onnx) > _CLEARLY_FASTER * cost(in_torch) for _ in range(3))
    return "That measured faster here than ONNX Runtime." if slower else "onnx"


def _onnx_runtime(graph: bytes) -> Runtime:
    try:
        session = open_session(graph)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise NotConvertible(f"ONNX Runtime cannot load the network ({type(error).__name__}).") from error

    def run(pixels: Pixels) -> Vector:
        step = max(1, _PIXELS_AT_ONCE // pixels.shape[1] ** 2)
        return np.concatenate(
            [session.run(None, {"pixels": pixels[i : i + step]})[0] for i in range(0, len(pixels), step)]
        )

    return run


def _torch_runtime(module: Any, device: str) -> Runtime:
    import torch

    on_cuda, turn = device.startswith("cuda"), threading.Lock()

    def run(pixels: Pixels) -> Vector:
        batch = torch.from_numpy(pixels).pin_memory() if on_cuda else torch.from_numpy(pixels)
        # Other threads go on decoding meanwhile.
        with turn, torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=on_cuda):
            return module(batch.to(device, non_blocking=on_cuda)).float().cpu().numpy()

    module.to(device)
    return run
