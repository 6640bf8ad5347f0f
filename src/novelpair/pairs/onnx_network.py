"""A trained method without torch: two ONNX graphs, and every pair's code computed beforehand."""

import numpy as np
import safetensors.numpy

from novelpair.io.onnx_sessions import open_session
from novelpair.labels.vocabulary import Codes
from novelpair.pairs.scoring import ImageCodes


def pack_network(image_graph: bytes, score_graph: bytes, pair_codes: list[np.ndarray], values_per_score: int) -> bytes:
    """The bytes that `OnnxNetwork` opens. Each pair code is [A, O, ...]. Bundles store this, so it is a format."""
    tensors = {
        "image_graph": np.frombuffer(image_graph, np.uint8),
        "score_graph": np.frombuffer(score_graph, np.uint8),
        "values_per_score": np.array(values_per_score),
    }
    for number, table in enumerate(pair_codes):
        tensors[pair_input(number)] = np.ascontiguousarray(table)
    return safetensors.numpy.save(tensors)


def image_input(number: int) -> str:
    """The name under which the score graph takes an image code."""
    return f"images_{number}"


def pair_input(number: int) -> str:
    return f"pairs_{number}"


class OnnxNetwork:
    def __init__(self, name: str, feature_size: int, content: bytes) -> None:
        tensors = safetensors.numpy.load(content)
        self.name = name
        self.feature_size = feature_size
        self.values_per_score = int(tensors.pop("values_per_score"))
        self._images = open_session(tensors.pop("image_graph").tobytes())
        self._score = open_session(tensors.pop("score_graph").tobytes())
        self._pair_codes = tensors

    def encode_images(self, vectors: np.ndarray) -> ImageCodes:
        return tuple(self._images.run(None, {"features": np.ascontiguousarray(vectors)}))

    def encode_pairs(self, pairs: Codes) -> dict[str, np.ndarray]:
        return {name: table[pairs[:, 0], pairs[:, 1]] for name, table in self._pair_codes.items()}

    def score(self, images: ImageCodes, pairs: dict[str, np.ndarray]) -> np.ndarray:
        inputs = {image_input(number): code for number, code in enumerate(images)}
        return self._score.run(None, inputs | pairs)[0]
