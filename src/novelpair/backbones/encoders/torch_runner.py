"""Runs a backbone in torch, converts it to ONNX, and judges which of the two a CPU should use."""

import functools
import threading
import time

import numpy as np
import torch

from novelpair.backbones.encoders.conversion import to_onnx
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.hub import weights_folder
from novelpair.backbones.spec import FeatureSpec, Pixels, Runner
from novelpair.compute.devices import limit_torch_threads
from novelpair.progress import log

_CLEARLY_FASTER = 1.3  # Keeps timing noise from deciding.


@functools.lru_cache(maxsize=2)
def _encoder(spec: FeatureSpec, device: str) -> ImageEncoder:
    """Each device has its own copy, so converting a backbone never moves one that is in use."""
    limit_torch_threads()
    encoder = ImageEncoder(spec, weights_folder(spec)).to(device)
    encoder.mixed_precision = device.startswith("cuda")
    return encoder


def torch_runner(spec: FeatureSpec, device: str) -> Runner:
    encoder = _encoder(spec, device)
    on_cuda = device.startswith("cuda")
    turn = threading.Lock()

    def run(pixels: Pixels) -> np.ndarray:
        batch = torch.from_numpy(pixels)
        if on_cuda:
            batch = batch.pin_memory()
        # Other threads go on decoding meanwhile.
        with turn, torch.inference_mode():
            return encoder(batch.to(device, non_blocking=on_cuda)).cpu().numpy()

    return run


def convert(spec: FeatureSpec) -> bytes:
    log.info("Converting %s to ONNX. This happens once.", spec.backbone)
    return to_onnx(_encoder(spec, "cpu"), {"pixels": torch.from_numpy(_noise(spec, 2))}, ["features"])


def gives_the_same_vectors(spec: FeatureSpec, in_onnx: Runner) -> bool:
    pixels = _noise(spec, 5)
    expected = torch_runner(spec, "cpu")(pixels)
    return bool(np.linalg.norm(in_onnx(pixels) - expected) <= 1e-2 * np.linalg.norm(expected))


def is_clearly_faster(spec: FeatureSpec, in_onnx: Runner) -> bool:
    """Whether torch beats this ONNX runner three times in a row."""
    pixels = _noise(spec, 5)
    in_torch = torch_runner(spec, "cpu")

    def seconds(run: Runner) -> float:
        start = time.process_time()
        run(pixels)
        return time.process_time() - start

    return all(seconds(in_onnx) > _CLEARLY_FASTER * seconds(in_torch) for _ in range(3))


def _noise(spec: FeatureSpec, count: int) -> Pixels:
    return np.random.default_rng(0).integers(256, size=(count, spec.size, spec.size, 3), dtype=np.uint8)
