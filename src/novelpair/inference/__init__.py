"""From vectors to tags with a trained model. It needs only NumPy and ONNX Runtime."""
