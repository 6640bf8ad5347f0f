"""Converts a torch module to an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import Tensor, nn

from novelpair.errors import NotConvertible, first_line

_OPSET = 20


def to_onnx(
    module: nn.Module, examples: Mapping[str, Tensor], outputs: Sequence[str], rows: Mapping[str, str] | None = None
) -> bytes:
    """`examples` are the module's inputs by name.

    Each input may have any number of rows. That number is called "images", unless `rows` gives it another name.
    """
    inputs = tuple(examples.values())
    shapes = torch.export.ShapesCollection()
    sizes = {name: torch.export.Dim(name) for name in ("images", *(rows or {}).values())}
    for name, example in examples.items():
        shapes[example] = {0: sizes[(rows or {}).get(name, "images")]}
    for library in "torch.onnx", "onnxscript", "onnx_ir":  # Their remarks are about their own workings.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            program: Any = torch.onnx.export(
                module,
                inputs,
                input_names=list(examples),
                output_names=list(outputs),
                dynamic_shapes=shapes.dynamic_shapes(module, inputs),
                opset_version=_OPSET,
                verbose=False,
            )
        graph = program.model_proto
        for node in graph.graph.node:
            del node.metadata_props[:]  # Stack traces, with this machine's paths.
        return bytes(graph.SerializeToString())
    except Exception as error:  # The exporter, the tracer and protobuf (above 2 GB) each have their own.
        cause = error.__cause__ or error  # The exporter's own message says only which of its steps failed.
        raise NotConvertible(f"The network cannot be converted to ONNX: {first_line(cause)}") from error
