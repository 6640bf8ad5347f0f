"""int8 for transformers, which have a few channels and tokens far larger than the rest.

Those defeat one scale for a whole tensor. So each channel is centred and evened out, by amounts measured on the images
and folded into the weights (SmoothQuant, Xiao et al. 2023). Each token gets its own scale, unless a layer norm has
already made tokens alike. A vector does not depend on its batch.

Passes over the activations cost a small model as much as int8 saves, so constants are folded wherever they can be.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from novelpair.io.onnx_sessions import open_session

_WEIGHT_LEVELS = 63
_INPUT_LEVELS = 127


@dataclass(frozen=True)
class _Channels:
    mean: NDArray[np.float64]
    spread: NDArray[np.float64]
    """The square root of the deviation: the weights take the other half."""
    peak: float
    """The largest value, once centred and divided by `spread`."""


@dataclass(frozen=True)
class _QuantizedInput:
    name: str
    """Of the uint8 tensor."""
    unit: float
    """The size of one step."""
    token_scales: str | None
    """The name of the tensor that holds each token's scale, if tokens have their own."""


def quantize_products(model: onnx.ModelProto, products: list[onnx.NodeProto], batches: list[dict[str, Any]]) -> bytes:
    """`products` are the MatMul nodes whose second input is a matrix of weights."""
    input_names = list(dict.fromkeys(node.input[0] for node in products))
    channels = _measure(model, input_names, batches)
    graph = _Rewriting(model.graph)
    replaced = {node.output[0] for node in products}
    for node in model.graph.node:
        if node.output[0] in replaced:
            graph.product(node, channels[node.input[0]])
        elif node.output[0] not in graph.folded:
            graph.nodes.append(node)
    opsets = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    quantized = helper.make_model(graph.finished(), opset_imports=opsets, ir_version=model.ir_version)
    return bytes(quantized.SerializeToString())


class _Rewriting:
    """A copy of a graph, built node by node. Nodes that nothing uses in the end are left out."""

    def __init__(self, source: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.folded: set[str] = set()
        """Outputs that a new node gives in place of the source's."""
        self._source = source
        self._tensors = {tensor.name: tensor for tensor in source.initializer}
        self._norms = {node.output[0]: node for node in source.node if node.op_type == "LayerNormalization"}
        self._users = defaultdict(list)
        for node in source.node:
            for name in node.input:
                self._users[name].append(node)
        self._inputs: dict[str, _QuantizedInput] = {}
        self._zero = self._constant("int8.zero", _INPUT_LEVELS + 1, np.uint8)

    def product(self, node: onnx.NodeProto, channels: _Channels) -> None:
        x = node.input[0]
        weight = self._value(node.input[1])
        if x not in self._inputs:
            self._inputs[x] = self._quantized(x, channels)
        quantized = self._inputs[x]
        y, gain, bias = self._following_constants(node.output[0], weight.shape[1])
        smoothed = weight * channels.spread[:, None]
        steps = np.maximum(np.abs(smoothed).max(axis=0), 1e-12) / _WEIGHT_LEVELS
        inputs = [
            quantized.name,
            self._constant(f"{y}.weight", np.rint(smoothed / steps), np.int8),
            self._constant(f"{y}.unit", quantized.unit),
            self._constant(f"{y}.steps", steps * gain),
            self._zero,
        ]
        result = self._step("MatMulIntegerToFloat", inputs, f"{y}.product", domain="com.microsoft")
        if quantized.token_scales:
            result = self._step("Mul", [result, quantized.token_scales], f"{y}.scaled")
        offset = self._constant(f"{y}.offset", channels.mean @ weight * gain + bias)
        self._step("Add", [result, offset], y)

    def _quantized(self, x: str, channels: _Channels) -> _QuantizedInput:
        """Add the nodes that centre `x`, even out its channels and turn it into uint8."""
        norm = self._norms.get(x)
        gain = 1 / channels.spread
        if norm and all(self._is_vector(name, len(gain)) for name in norm.input[1:]):
            weight = self._value(norm.input[1])
            bias = self._value(norm.input[2]) if len(norm.input) > 2 else 0
            new_weight = self._constant(f"{x}.gain", weight * gain)
            new_bias = self._constant(f"{x}.shift", (bias - channels.mean) * gain)
            even = self._step(norm.op_type, [norm.input[0], new_weight, new_bias], f"{x}.even")
            self.nodes[-1].attribute.extend(norm.attribute)
            token_scales = None
            peak = channels.peak
        else:
            centred = self._step("Sub", [x, self._constant(f"{x}.mean", channels.mean)], f"{x}.centred")
            even = self._step("Mul", [centred, self._constant(f"{x}.gain", gain)], f"{x}.even")
            sizes = self._step("Abs", [even], f"{x}.size")
            largest = self._step("ReduceMax", [sizes, self._constant("int8.axis", [-1], np.int64)], f"{x}.peak")
            token_scales = self._step("Add", [largest, self._constant("int8.tiny", 1e-12)], f"{x}.scale")
            even = self._step("Div", [even, token_scales], f"{x}.scaled")
            peak = 1.0
        unit = peak / _INPUT_LEVELS
        name = self._step("QuantizeLinear", [even, self._constant(f"{x}.step", unit), self._zero], f"{x}.int8")
        return _QuantizedInput(name, unit, token_scales)

    def _following_constants(self, y: str, size: int) -> tuple[str, Any, Any]:
        """Takes over the bias and layer scale that follow `y`: their last output, which is y · gain + bias."""
        gain = 1.0
        bias = 0.0
        while len(self._users[y]) == 1:
            user = self._users[y][0]
            if user.op_type not in ("Add", "Mul"):
                break
            operand = user.input[1] if user.input[0] == y else user.input[0]
            if not self._is_vector(operand, size):
                break
            value = self._value(operand)
            if user.op_type == "Add":
                bias = bias + value
            else:
                gain = gain * value
                bias = bias * value
            y = user.output[0]
            self.folded.add(y)
        return y, gain, bias

    def finished(self) -> onnx.GraphProto:
        needed = {output.name for output in self._source.output}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        tensors = [tensor for name, tensor in self._tensors.items() if name in needed]
        return helper.make_graph(nodes[::-1], self._source.name, self._source.input, self._source.output, tensors)

    def _is_vector(self, name: str, size: int) -> bool:
        return name in self._tensors and list(self._tensors[name].dims) == [size]

    def _value(self, name: str) -> Any:
        return numpy_helper.to_array(self._tensors[name])

    def _constant(self, name: str, value: Any, kind: type = np.float32) -> str:
        self._tensors[name] = numpy_helper.from_array(np.asarray(value, dtype=kind), name)
        return name

    def _step(self, operation: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operation, inputs, [output], output, **attributes))
        return output


def _measure(model: onnx.ModelProto, names: list[str], batches: list[dict[str, Any]]) -> dict[str, _Channels]:
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = open_session(model.SerializeToString())
    del model.graph.output[-len(names) :]
    summaries = defaultdict(list)
    for batch in batches:
        for name, values in zip(names, session.run(names, batch), strict=True):
            rows = values.reshape(-1, values.shape[-1]).astype(np.float64)
            summaries[name].append(
                [rows.mean(axis=0), np.square(rows).mean(axis=0), rows.min(axis=0), rows.max(axis=0)]
            )
    channels = {}
    for name, parts in summaries.items():
        means, squares, lows, highs = np.stack(parts, axis=1)
        mean = means.mean(axis=0)
        deviation = np.sqrt(np.maximum(squares.mean(axis=0) - mean**2, 0))
        spread = np.sqrt(deviation + 0.1 * deviation.mean() + 1e-12)
        reach = np.maximum(highs - mean, mean - lows)
        peak = float((reach / spread).max())
        channels[name] = _Channels(mean, spread, max(peak, 1e-12))
    return channels
