"""From a backbone's name and a precision to a backbone that is ready to run."""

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
from novelpair.io.images import UnreadableImage, digest, read_file
from novelpair.progress import log

_CALIBRATION_IMAGES = 64


def choose_backbone(backbone: str, kind: str, precision: str, samples: Iterable[str]) -> Backbone:
    """int8 is calibrated on some of the files in `samples`."""
    check_choice("precision", precision, PRECISIONS)
    spec = feature_spec(backbone, kind)
    if precision == "fp32":
        return Backbone(spec)

    def readable() -> Iterator[np.ndarray]:
        # In this order, a few more images rarely change the choice, which would empty the cache.
        for path in sorted(samples, key=lambda path: digest(os.fsencode(os.path.basename(path)))):
            try:
                yield spec.pixels(read_file(path))
            except UnreadableImage:
                continue

    if not (images := list(islice(readable(), _CALIBRATION_IMAGES))):
        raise NovelpairError("int8 is calibrated on training images, and none could be read.")
    pixels = np.stack(images)

    def calibrate() -> bytes:
        from novelpair.backbones.int8.convolutional import quantize

        source = fp32_graph(spec)
        log.info("Calibrating int8 on %d images.", len(pixels))
        return quantize(source, pixels)

    graph = kept(f"{spec.fingerprint}-{hashlib.sha256(pixels.data).hexdigest()[:16]}.int8", calibrate)
    return Backbone(spec.model_copy(update={"int8_graph": hashlib.sha256(graph).hexdigest()}), graph)
