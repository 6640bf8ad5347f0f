"""Ranks rows and photos for a query. It needs only NumPy and ONNX Runtime."""
