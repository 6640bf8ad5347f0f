"""Opens a graph in ONNX Runtime."""

from typing import Any


def open_session(graph: bytes) -> Any:
    """One thread for each call. A call on every core is faster than every core on one call."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
