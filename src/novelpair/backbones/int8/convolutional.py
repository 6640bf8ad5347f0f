"""int8 graphs, calibrated on real images.

Weights use seven bits: with eight, processors without VNNI saturate, and would give other vectors than those with it.
"""

import logging
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from novelpair.backbones.int8.transformer import quantize_products

_IMAGES_AT_ONCE = 4


def quantize(graph: bytes, pixels: NDArray[np.uint8]) -> bytes:
    model = onnx.load_from_string(graph)
    batch_count = math.ceil(len(pixels) / _IMAGES_AT_ONCE)
    batches = [{"pixels": part} for part in np.array_split(pixels, batch_count)]
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in matrices]
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    if len(products) > len(convolutions):
        return quantize_products(model, products, batches)
    return _quantize_convolutions(model, batches)


def _trunk(graph: onnx.GraphProto) -> list[str]:
    """The names of the convolutions, and of the sums, ReLUs and poolings that follow on from them."""
    names = []
    outputs: set[str] = set()
    for node in graph.node:
        follows_trunk = node.op_type in ("Add", "Relu", "MaxPool") and not outputs.isdisjoint(node.input)
        if node.op_type == "Conv" or follows_trunk:
            names.append(node.name)
            outputs.update(node.output)
    return names


def _quantize_convolutions(model: onnx.ModelProto, batches: list[dict[str, Any]]) -> bytes:
    """ONNX Runtime's static quantisation, over the trunk only: the pooling after it stays in fp32."""

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(batches)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.remaining, None)

    trunk = _trunk(model.graph)
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)  # Its advice goes to the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "fp32.onnx")
            result = Path(folder, "int8.onnx")
            onnx.save(model, source)
            options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
            quantization.quantize_static(source, result, Reader(), nodes_to_quantize=trunk, **options)
            return result.read_bytes()
    finally:
        logging.disable(previous)
