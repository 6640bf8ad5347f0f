"""Networks as ONNX graphs, and the sessions of ONNX Runtime that run them."""

import hashlib
import io
import logging
import warnings
from contextlib import redirect_stdout
from typing import Any

from novelpair.errors import NovelpairError, first_line

_OPSET = 20


class NotConvertible(NovelpairError):
    """A module has no ONNX form."""


def to_onnx(module: Any, example: Any, input_name: str, output_name: str) -> bytes:
    """The module's graph, for any batch size."""
    import torch

    for library in "torch.onnx", "onnxscript", "onnx_ir":  # Their remarks are about their own workings.
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            program: Any = torch.onnx.export(
                module,
                (example,),
                input_names=[input_name],
                output_names=[output_name],
                dynamic_shapes=({0: "images"},),
                opset_version=_OPSET,
                verbose=False,
            )
        graph = program.model_proto
        for node in graph.graph.node:
            del node.metadata_props[:]  # Stack traces, with this machine's paths.
        return bytes(graph.SerializeToString())
    except Exception as error:  # The exporter, the tracer and protobuf (above 2 GB) each have their own.
        raise NotConvertible(f"The network cannot be converted to ONNX: {first_line(error)}") from error


def open_session(graph: bytes) -> Any:
    """One thread for each call. A call on every core is faster than every core on one call."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def graph_digest(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()
