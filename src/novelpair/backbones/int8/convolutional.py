"""int8 graphs, calibrated on real images.

Weights use seven bits: with eight, processors without VNNI saturate, and would give other vectors than those with it.
"""

import logging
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
    batches = [{"pixels": part} for part in np.array_split(pixels, -(-len(pixels) // _IMAGES_AT_ONCE))]
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    products = [node for node in products if len(weights[node.input[1]].dims) == 2]
    if len(products) > sum(node.op_type == "Conv" for node in model.graph.node):
        return quantize_products(model, products, batches)
    return _quantize_convolutions(model, batches)


def _quantize_convolutions(model: onnx.ModelProto, batches: list[dict[str, Any]]) -> bytes:
    """ONNX Runtime's static quantisation, over the trunk only: the pooling after it stays in fp32."""

    class Reader(quantization.CalibrationDataReader):
        remaining = iter(batches)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.remaining, None)

    feeding: set[str] = set()
    trunk: list[str] = []
    convolved = {output for node in model.graph.node if node.op_type == "Conv" for output in node.output}
    for node in model.graph.node:
        if node.op_type in ("Conv", "Add", "Relu", "MaxPool") and (node.op_type == "Conv" or feeding & {*node.input}):
            trunk.append(node.name)
            feeding |= {*node.output, *convolved}
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)  # Its advice goes to the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, source)
            options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
            quantization.quantize_static(source, result, Reader(), nodes_to_quantize=trunk, **options)
            return result.read_bytes()
    finally:
        logging.disable(previous)
