"""The default method's scores in NumPy, so that its models need no conversion to run without torch.

It reads the weights of `methods/auto.py`, and a test holds the two together.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from novelpair.inference.scoring import ImageCodes
from novelpair.inference.trained_head import TrainedHead
from novelpair.labels.vocabulary import Codes

USUAL_WEIGHTS = {"heads": 2.5, "blend": 0.06, "text": 20.0}
"""Of each opinion in a pair's score, until held-out images have chosen."""
NETWORK_WEIGHT = 0.5
KERNEL_WEIGHT = 2.5
"""Within the fields' heads. With these, their logits are about calibrated."""
MOST_PROMPTS = 2000
"""Above this many pairs, a pair's prompt is the sum of its labels' prompts."""
_REFERENCES_AT_ONCE = 1024


def score_weight(settings: Mapping[str, Any], name: str) -> float:
    return USUAL_WEIGHTS[name] if settings.get(name) is None else settings[name]


class AutoNetwork:
    name = "auto"
    values_per_score = 4

    def __init__(self, head: TrainedHead) -> None:
        self.feature_size = head.feature_size
        self._weights = head.weights
        self._settings = head.settings
        self._shape = head.vocabulary.shape
        self._has_text = "text.prompts" in head.weights
        self._has_heads = "association" in head.weights

    def encode_images(self, vectors: np.ndarray) -> ImageCodes:
        weights = self._weights
        features = (vectors - weights["feature_mean"]) / weights["feature_scale"]
        codes = [_unit(self._projector("image", features)), features @ weights["gaussian.directions"].T]
        if self._has_text:
            codes.append(_unit(vectors[:, -len(weights["text.centre"]) :]) - weights["text.centre"])
        if self._has_heads:
            codes += self._field_logits(features)
        return tuple(codes)

    def encode_pairs(self, pairs: Codes) -> Codes:
        return pairs

    def score(self, images: ImageCodes, pairs: Codes) -> np.ndarray:
        weights = self._weights
        attributes, objects = pairs.T
        composed = _unit(weights["labels.0"][attributes] + weights["labels.1"][objects])
        scores = images[0] @ (self._settings["scale"] * composed).T

        # The Gaussian and the heads are both sums of a term for each label, so they are added before they are spread.
        label_count = sum(self._shape)
        blend = score_weight(self._settings, "blend")
        by_label = blend * images[1]
        offsets = blend * weights["gaussian.offsets"][attributes, objects]
        if self._has_heads:
            heads = score_weight(self._settings, "heads")
            with_kernel = self._settings["kernel"] is not False
            by_label[:, :label_count] += heads * images[-1 if with_kernel else -2][:, :label_count]
            if with_kernel:
                offsets += heads * weights["association"][attributes, objects]
        residuals = weights["gaussian.residual_of"][attributes, objects].astype(np.int64)
        for columns in attributes, objects + self._shape[0], residuals + label_count:
            scores += by_label.take(columns, axis=1)
        scores += offsets
        if self._has_text:
            scores += images[2] @ (score_weight(self._settings, "text") * self._prompts(attributes, objects)).T
        return scores

    def _projector(self, name: str, features: np.ndarray) -> np.ndarray:
        """Linear, layer norm, ReLU and linear. The numbers are the layers' places in the torch module."""
        weights = self._weights
        hidden = features @ weights[f"{name}.1.weight"].T + weights[f"{name}.1.bias"]
        hidden = (hidden - hidden.mean(axis=1, keepdims=True)) / np.sqrt(hidden.var(axis=1, keepdims=True) + 1e-5)
        hidden = np.maximum(hidden * weights[f"{name}.2.weight"] + weights[f"{name}.2.bias"], 0)
        return hidden @ weights[f"{name}.5.weight"].T + weights[f"{name}.5.bias"]

    def _field_logits(self, features: np.ndarray) -> ImageCodes:
        """The network's share of the logits, and the whole logits."""
        weights = self._weights
        logits = self._projector("heads.network", features)
        if "heads.kernel.references" not in weights:
            return NETWORK_WEIGHT * logits, logits
        units = _unit(features)
        votes = np.tile(weights["heads.kernel.means"], (len(features), 1))
        for start in range(0, len(weights["heads.kernel.lengths"]), _REFERENCES_AT_ONCE):
            block = slice(start, start + _REFERENCES_AT_ONCE)
            references = weights["heads.kernel.references"][block].astype(np.float32)
            cosines = units @ references.T / weights["heads.kernel.lengths"][block]
            votes += np.exp(cosines - 1) @ weights["heads.kernel.coefficients"][block]
        votes = votes * weights["heads.kernel_gains"] + weights["heads.kernel_offsets"]
        return NETWORK_WEIGHT * logits, NETWORK_WEIGHT * logits + KERNEL_WEIGHT * votes

    def _prompts(self, attributes: np.ndarray, objects: np.ndarray) -> np.ndarray:
        prompts = self._weights["text.prompts"]
        if self._shape[0] * self._shape[1] > MOST_PROMPTS:
            return _unit(prompts[attributes] + prompts[self._shape[0] + objects])
        return prompts[attributes * self._shape[1] + objects]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
