"""Layers, losses and base classes that several methods share."""
