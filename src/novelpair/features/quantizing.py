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
from onnx import helper, numpy_helper
from onnxruntime import quantization

from novelpair.features.graphs import open_session

_WEIGHT_LEVELS = 63
_IMAGES_AT_ONCE = 4


def quantize(graph: bytes, pixels: NDArray[np.uint8]) -> bytes:
    model = onnx.load_from_string(graph)
    batches = [{"pixels": part} for part in np.array_split(pixels, -(-len(pixels) // _IMAGES_AT_ONCE))]
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    products = [node for node in products if len(weights[node.input[1]].dims) == 2]
    if len(products) > sum(node.op_type == "Conv" for node in model.graph.node):
        return _quantize_products(model, products, batches)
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


def _quantize_products(model: onnx.ModelProto, products: list[onnx.NodeProto], batches: list[dict[str, Any]]) -> bytes:
    """Transformers have a few channels and tokens far larger than the rest, which defeat one scale for a whole tensor.

    So each channel is centred and evened out, by amounts measured on the images and folded into the weights
    (SmoothQuant, Xiao et al. 2023), and each token gets its own scale. A vector does not depend on its batch.
    """
    statistics = _channel_statistics(model, list(dict.fromkeys(node.input[0] for node in products)), batches)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    replaced = {node.output[0] for node in products}
    nodes: list[onnx.NodeProto] = []

    def constant(name: str, value: Any, kind: type = np.float32) -> str:
        tensors[name] = numpy_helper.from_array(np.asarray(value, dtype=kind), name)
        return name

    def step(operation: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operation, inputs, [output], output, **attributes))
        return output

    unit, zero = constant("int8.unit", 1 / 127), constant("int8.zero", 128, np.uint8)
    last_axis, tiny = constant("int8.axis", [-1], np.int64), constant("int8.tiny", 1e-12)
    done = set()
    for node in model.graph.node:
        if node.output[0] not in replaced:
            nodes.append(node)
            continue
        x, y = node.input[0], node.output[0]
        mean, spread = statistics[x]
        if x not in done:
            done.add(x)
            centred = step("Sub", [x, constant(f"{x}.mean", mean)], f"{x}.centred")
            even = step("Mul", [centred, constant(f"{x}.gain", 1 / spread)], f"{x}.even")
            peak = step("ReduceMax", [step("Abs", [even], f"{x}.size"), last_axis], f"{x}.peak")
            scaled = step("Div", [even, step("Add", [peak, tiny], f"{x}.scale")], f"{x}.scaled")
            step("QuantizeLinear", [scaled, unit, zero], f"{x}.int8")
        weight = numpy_helper.to_array(tensors[node.input[1]])
        steps = np.maximum(np.abs(weight * spread[:, None]).max(axis=0), 1e-12) / _WEIGHT_LEVELS
        levels = constant(f"{y}.weight", np.rint(weight * spread[:, None] / steps), np.int8)
        inputs = [f"{x}.int8", levels, unit, constant(f"{y}.steps", steps), zero]
        product = step("MatMulIntegerToFloat", inputs, f"{y}.product", domain="com.microsoft")
        step("Add", [step("Mul", [product, f"{x}.scale"], f"{y}.scaled"), constant(f"{y}.offset", mean @ weight)], y)
    used = {name for node in nodes for name in node.input}
    initializers = [tensor for name, tensor in tensors.items() if name in used]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, initializers)
    opsets = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version).SerializeToString())


def _channel_statistics(
    model: onnx.ModelProto, names: list[str], batches: list[dict[str, Any]]
) -> dict[str, tuple[NDArray[np.float32], NDArray[np.float32]]]:
    """Each named tensor's mean and the square root of its deviation, by channel: weights take the other half."""
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = open_session(model.SerializeToString())
    del model.graph.output[-len(names) :]
    moments: dict[str, Any] = dict.fromkeys(names, 0)
    for batch in batches:
        for name, values in zip(names, session.run(names, batch), strict=True):
            rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
            moments[name] += np.stack([rows.mean(axis=0), np.square(rows).mean(axis=0)]) / len(batches)
    statistics = {}
    for name, (mean, square) in moments.items():
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        statistics[name] = (
            mean.astype(np.float32),
            np.sqrt(deviation + 0.1 * deviation.mean() + 1e-12).astype(np.float32),
        )
    return statistics
