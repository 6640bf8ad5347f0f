"""From a backbone's name and a precision to an extractor."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from novelpair.data.images import UnreadableImage, digest, read_file
from novelpair.errors import NovelpairError, check_choice
from novelpair.features.cache import kept
from novelpair.features.describing import describe
from novelpair.features.graphs import graph_digest
from novelpair.features.runtimes import Extractor, fp32_graph
from novelpair.features.spec import PRECISIONS
from novelpair.progress import log

_CALIBRATION_IMAGES = 64


def choose_extractor(backbone: str, kind: str, precision: str, samples: Iterable[str]) -> Extractor:
    """int8 is calibrated on some of the files in `samples`."""
    check_choice("precision", precision, PRECISIONS)
    spec = describe(backbone, kind)
    if precision == "fp32":
        return Extractor(spec)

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
        from novelpair.features.quantizing import quantize

        source = fp32_graph(spec)
        log.info("Calibrating int8 on %d images.", len(pixels))
        return quantize(source, pixels)

    graph = kept(f"{spec.fingerprint}-{hashlib.sha256(pixels.data).hexdigest()[:16]}.int8", calibrate)
    return Extractor(spec.model_copy(update={"int8_graph": graph_digest(graph)}), graph)
