"""Runs a backbone on pictures. A CPU uses ONNX Runtime where it can, and then torch is never imported."""

import functools
import threading
from collections.abc import Sequence

import numpy as np

from novelpair.backbones.cache import kept
from novelpair.backbones.spec import Backbone, FeatureSpec, Pixels, Runner
from novelpair.errors import NotConvertible, NovelpairError, needs_full_installation
from novelpair.io.images import Picture, UnreadableImage
from novelpair.io.onnx_sessions import open_session
from novelpair.progress import log

CPU_FOR_FEW = "cpu, for a few images"
"""As a device: the CPU, where importing torch would take longer than its speed could save."""

_PIXELS_AT_ONCE = 2 * 224**2  # Larger batches fall out of the processor's cache.
_ONNX = "onnx"
_OTHER_VECTORS = "Its ONNX form gives other vectors."
_TORCH_IS_FASTER = "That measured faster here than ONNX Runtime."
_loading = threading.Lock()


def embed_pictures(job: tuple[Backbone, str], pictures: Sequence[Picture]) -> list[np.ndarray | str]:
    """For each picture its vector, or why it has none. Safe to call from several threads."""
    backbone, device = job
    outcomes: dict[int, np.ndarray | str] = {}
    pixels = {}
    for place, picture in enumerate(pictures):
        try:
            pixels[place] = backbone.spec.pixels(picture)
        except UnreadableImage as error:
            outcomes[place] = str(error)
    if pixels:
        vectors = runner(backbone, device)(np.stack(list(pixels.values())))
        if not np.isfinite(vectors).all():
            raise NovelpairError(f"{backbone.spec.backbone} gave values that are not finite. Try --device cpu.")
        outcomes.update(zip(pixels, vectors, strict=True))
    return [outcomes[place] for place in range(len(pictures))]


def runner(backbone: Backbone, device: str) -> Runner:
    with _loading, needs_full_installation():
        return _load(backbone, device)


@functools.lru_cache(maxsize=2)
def _load(backbone: Backbone, device: str) -> Runner:
    spec = backbone.spec
    if backbone.graph:
        return onnx_runner(backbone.graph)
    if device == CPU_FOR_FEW:
        if _verdict(spec) == _TORCH_IS_FASTER:
            return onnx_runner(fp32_graph(spec))
        return _load(backbone, "cpu")
    if device == "cpu":
        verdict = _verdict(spec)
        if verdict == _ONNX:
            return onnx_runner(fp32_graph(spec))
        log.warning("%s runs in torch. %s", spec.backbone, verdict)
    from novelpair.backbones.encoders.torch_runner import torch_runner

    return torch_runner(spec, device)


def backbone_graph(backbone: Backbone) -> bytes:
    """The ONNX graph from pixels to the vectors that a model was trained on."""
    if backbone.graph:
        return backbone.graph
    if _verdict(backbone.spec) == _OTHER_VECTORS:
        raise NotConvertible(f"{backbone.spec.backbone} cannot be exported. {_OTHER_VECTORS}")
    return fp32_graph(backbone.spec)


def fp32_graph(spec: FeatureSpec) -> bytes:
    def convert() -> bytes:
        from novelpair.backbones.encoders import torch_runner

        return torch_runner.convert(spec)

    return kept(f"{spec.fingerprint}.fp32", convert)


def _verdict(spec: FeatureSpec) -> str:
    """The word "onnx", or the reason against it. It is reached once, and cached."""

    def judge() -> str:
        from novelpair.backbones.encoders import torch_runner

        try:
            in_onnx = onnx_runner(fp32_graph(spec))
        except NotConvertible as error:
            return str(error)
        if not torch_runner.gives_the_same_vectors(spec, in_onnx):
            return _OTHER_VECTORS
        if torch_runner.is_clearly_faster(spec, in_onnx):
            return _TORCH_IS_FASTER
        return _ONNX

    return kept(f"{spec.fingerprint}.choice", lambda: judge().encode()).decode()


def onnx_runner(graph: bytes) -> Runner:
    try:
        session = open_session(graph)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise NotConvertible(f"ONNX Runtime cannot load the network ({type(error).__name__}).") from error

    def run(pixels: Pixels) -> np.ndarray:
        step = max(1, _PIXELS_AT_ONCE // pixels.shape[1] ** 2)
        batches = (pixels[start : start + step] for start in range(0, len(pixels), step))
        return np.concatenate([session.run(None, {"pixels": batch})[0] for batch in batches])

    return run
