"""A phrase as a vector in the space that a backbone such as SigLIP shares between images and texts."""

import functools
import importlib.util

import numpy as np

from novelpair.backbones.hub import weights_folder
from novelpair.backbones.spec import FeatureSpec


@functools.lru_cache(maxsize=256)
def phrase_vector(spec: FeatureSpec | None, phrase: str) -> np.ndarray | None:
    """None if the backbone reads no text, and in novelpair-runtime, which cannot run its text network."""
    if spec is None or spec.backbone.startswith("timm/") or not importlib.util.find_spec("transformers"):
        return None
    if spec.kind == "pixels":  # They lack the backbone's own vector.
        return None
    from novelpair.backbones.encoders.text import joint_size, text_vectors

    folder = weights_folder(spec)
    if not joint_size(folder):
        return None
    return text_vectors(str(folder), [f"a photo of {phrase}."])[0]
