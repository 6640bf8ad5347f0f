"""The one place where the default method's parts are scored. `methods/auto.py` fits them.

It uses only what NumPy and torch spell alike, so that torch can trace the same code into an ONNX graph.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Array = Any

USUAL_WEIGHTS = {"heads": 2.5, "blend": 0.06, "text": 20.0}
"""Of each part in a pair's score, until held-out images have chosen."""

MOST_PROMPTS = 2000
"""Above this many pairs, a pair's prompt is the sum of its labels' prompts."""

# Within the fields' heads. With these, their logits are about calibrated.
_NETWORK_WEIGHT = 0.5
_KERNEL_WEIGHT = 2.5
_REFERENCES_AT_ONCE = 1024


class AutoNetwork:
    """A model has the parts whose weights it has."""

    name = "auto"
    values_per_score = 4

    def __init__(
        self, weights: Mapping[str, Array], settings: Mapping[str, Any], exp: Callable[[Array], Array] = np.exp
    ) -> None:
        self.feature_size = len(weights["feature_mean"])
        self._weights = weights
        self._settings = settings
        self._exp = exp
        self._shape = weights["gaussian.offsets"].shape
        markers = {
            "cosine": "labels.0",
            "gaussian": "gaussian.directions",
            "text": "text.prompts",
            "network": "association",
            "heads": "association",
        }
        self._fitted = [part for part, marker in markers.items() if marker in weights]

    def encode_images(self, vectors: Array) -> tuple[Array, ...]:
        """A code for each part. "network" is the heads' logits without their kernel regression."""
        weights = self._weights
        features = (vectors - weights["feature_mean"]) / weights["feature_scale"]
        codes = {"gaussian": features @ weights["gaussian.directions"].T}
        if "cosine" in self._fitted:
            codes["cosine"] = _unit(self._projector("image", features))
        if "text" in self._fitted:
            codes["text"] = _unit(vectors[:, -len(weights["text.centre"]) :]) - weights["text.centre"]
        if "heads" in self._fitted:
            codes["heads"] = self._projector("heads.network", features)
            codes["network"] = _NETWORK_WEIGHT * codes["heads"]
        if "heads.kernel.references" in weights:
            codes["heads"] = codes["network"] + _KERNEL_WEIGHT * self._kernel_votes(features)
        return tuple(codes[part] for part in self._fitted)

    def encode_pairs(self, pairs: Array) -> Array:
        return pairs

    def score(self, images: tuple[Array, ...], pairs: Array) -> Array:
        weights = self._weights
        codes = dict(zip(self._fitted, images, strict=True))
        attributes, objects = pairs[:, 0], pairs[:, 1]
        labels = sum(self._shape)

        # The Gaussian and the heads are both sums of a term for each label, so they are added before they are spread.
        gaussian = self._weight("blend") * codes["gaussian"]
        by_label = gaussian[:, :labels]
        offsets = self._weight("blend") * weights["gaussian.offsets"][attributes, objects]
        if "heads" in codes and self._settings["kernel"] is False:
            by_label = by_label + self._weight("heads") * codes["network"][:, :labels]
        elif "heads" in codes:
            by_label = by_label + self._weight("heads") * codes["heads"][:, :labels]
            offsets = offsets + self._weight("heads") * weights["association"][attributes, objects]
        residuals = weights["gaussian.residual_of"][attributes, objects] + 0 * attributes  # This widens its type.
        scores = _columns(by_label, attributes) + offsets
        scores += _columns(by_label, objects + self._shape[0])
        scores += _columns(gaussian, residuals + labels)

        if "cosine" in codes:
            composed = _unit(weights["labels.0"][attributes] + weights["labels.1"][objects])
            scores += codes["cosine"] @ (self._settings["scale"] * composed).T
        if "text" in codes:
            scores += codes["text"] @ (self._weight("text") * self._prompts(attributes, objects)).T
        return scores

    def _weight(self, name: str) -> float:
        return USUAL_WEIGHTS[name] if self._settings.get(name) is None else self._settings[name]

    def _projector(self, name: str, features: Array) -> Array:
        """Linear, layer norm, ReLU and linear. The numbers are the layers' places in the torch module."""
        weights = self._weights
        hidden = features @ weights[f"{name}.1.weight"].T + weights[f"{name}.1.bias"]
        hidden = hidden - hidden.mean(1)[:, None]
        hidden = hidden / ((hidden * hidden).mean(1)[:, None] + 1e-5) ** 0.5
        hidden = (hidden * weights[f"{name}.2.weight"] + weights[f"{name}.2.bias"]).clip(0)
        return hidden @ weights[f"{name}.5.weight"].T + weights[f"{name}.5.bias"]

    def _kernel_votes(self, features: Array) -> Array:
        weights = self._weights
        units = _unit(features)
        votes = weights["heads.kernel.means"]
        for start in range(0, len(weights["heads.kernel.lengths"]), _REFERENCES_AT_ONCE):
            block = slice(start, start + _REFERENCES_AT_ONCE)
            references = weights["heads.kernel.references"][block] / weights["heads.kernel.lengths"][block, None]
            votes = votes + self._exp(units @ references.T - 1) @ weights["heads.kernel.coefficients"][block]
        return votes * weights["heads.kernel_gains"] + weights["heads.kernel_offsets"]

    def _prompts(self, attributes: Array, objects: Array) -> Array:
        prompts = self._weights["text.prompts"]
        if self._shape[0] * self._shape[1] > MOST_PROMPTS:
            return _unit(prompts[attributes] + prompts[self._shape[0] + objects])
        return prompts[attributes * self._shape[1] + objects]


def _columns(matrix: Array, places: Array) -> Array:
    """NumPy's plain indexing would give them in column order, which is slow to go on with."""
    return matrix.take(places, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, places]


def _unit(vectors: Array) -> Array:
    return vectors / (vectors * vectors).sum(1)[:, None].clip(1e-24) ** 0.5
