"""Backbones and text encoders as torch runs them, and their conversion to ONNX."""
