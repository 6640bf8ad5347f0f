"""From a backbone's name, an input size and a precision to a backbone that is ready to run."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from novelpair.backbones.cache import kept
from novelpair.backbones.preprocessing import feature_spec
from novelpair.backbones.runner import fp32_graph
from novelpair.backbones.spec import PRECISIONS, Backbone
from novelpair.errors import NovelpairError, check_choice
from novelpair.io.images import UnreadableImage, decode, digest, read_file
from novelpair.progress import log

_CALIBRATION_IMAGES = 64
_MEASURED_IMAGES = 33
_LARGE_SIDE = 1024  # No default input is larger, so a JPEG need not be decoded beyond it.


def choose_backbone(
    backbone: str, kind: str, precision: str, samples: Iterable[str], input_size: int | None = None
) -> Backbone:
    """Some of the files in `samples` set the default input size, and calibrate int8."""
    check_choice("precision", precision, PRECISIONS)
    if (kind, precision) == ("pixels", "int8"):
        raise NovelpairError("--features pixels uses no backbone, so there is none to quantise. Leave --precision out.")
    exact = Backbone(feature_spec(backbone, kind, input_size, lambda: usual_side(samples)))
    return exact if precision == "fp32" else in_int8(exact, samples)


def usual_side(samples: Iterable[str]) -> int:
    """The median of the photos' longer sides, in pixels. 0 if none can be read."""

    def sides() -> Iterator[int]:
        for path in _in_stable_order(samples):
            try:
                yield max(decode(read_file(path), _LARGE_SIDE).size)
            except UnreadableImage:
                continue

    return int(np.median(list(islice(sides(), _MEASURED_IMAGES)) or 0))


def in_int8(exact: Backbone, samples: Iterable[str]) -> Backbone:
    spec = exact.spec

    def readable() -> Iterator[np.ndarray]:
        for path in _in_stable_order(samples):
            try:
                yield spec.pixels(read_file(path))
            except UnreadableImage:
                continue

    images = list(islice(readable(), _CALIBRATION_IMAGES))
    if not images:
        raise NovelpairError("int8 is calibrated on training images, and none could be read.")
    pixels = np.stack(images)

    def calibrate() -> bytes:
        from novelpair.backbones.int8.convolutional import quantize

        source = fp32_graph(spec)
        log.info("Calibrating int8 on %d images.", len(pixels))
        return quantize(source, pixels)

    graph = kept(f"{spec.fingerprint}-{hashlib.sha256(pixels.data).hexdigest()[:16]}.int8", calibrate)
    return Backbone(spec.model_copy(update={"int8_graph": hashlib.sha256(graph).hexdigest()}), graph)


def _in_stable_order(paths: Iterable[str]) -> list[str]:
    """In this order, a few more images rarely change the first ones, which would empty the cache."""
    return sorted(paths, key=lambda path: digest(os.fsencode(os.path.basename(path))))
