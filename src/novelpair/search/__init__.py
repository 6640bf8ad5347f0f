"""Ranks images for a query. It needs only NumPy and ONNX Runtime."""
