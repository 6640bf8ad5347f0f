"""Everything that decides which vector an image gets."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field

from novelpair.io.images import Picture, decode

KINDS = ("pooled", "layers", "tokens", "pixels")
PRECISIONS = ("fp32", "int8")
# JPEG's reduced decoding is a coarser filter than the resize. Leaving the resize a factor of three hides that.
_DECODE_MARGIN = 3
# These name every cached vector, benchmark run and study. A new field may join only where it is not at its default.
_KEY_FIELDS = {"weights", "kind", "size", "resize", "mean", "std", "int8_graph", "version"}

Pixels = NDArray[np.uint8]
Runner = Callable[[Pixels], np.ndarray]
"""From images [N, size, size, 3] to vectors [N, D]."""


class FeatureSpec(BaseModel):
    """Stored with a model, and the cache's key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: str
    """A hub name or a folder."""
    revision: str | None = None
    """The hub's commit. None for a folder, and in models that did not record it."""
    weights: str
    """SHA-256 over the backbone's weights and configuration."""
    kind: Literal["pooled", "layers", "tokens", "pixels"]
    token_shape: tuple[int, int] | None = Field(None, exclude_if=lambda shape: shape is None)
    """For `tokens`: how many an image has, and the size of each."""
    size: int
    """The network sees size × size pixels."""
    resize: int | None
    """The shorter side is scaled to this before the centre crop. None squeezes the whole image in."""
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    int8_graph: str | None = None
    """SHA-256 of the quantised network, which travels with the model. None is fp32."""
    adapted: str | None = None
    """SHA-256 of a network that was trained on from these weights, which some stored models carry."""
    version: Literal[1, 2, 3] = 1
    """Of decoding and pooling. Any change but mending a misread needs a new number; old models keep the old way.

    2 is only for the transformers families whose stages version 1 misreads. 3 is 2 with the bicubic filter, for the
    transformers that were trained with it.
    """

    @property
    def precision(self) -> str:
        return "int8" if self.int8_graph else "fp32"

    @property
    def filter(self) -> Image.Resampling:
        return Image.Resampling.BICUBIC if self.version == 3 else Image.Resampling.BILINEAR

    @property
    def fingerprint(self) -> str:
        """The same wherever the weights lie."""
        fields = _KEY_FIELDS | {"adapted"} if self.adapted else _KEY_FIELDS
        return hashlib.sha256(self.model_dump_json(include=fields).encode()).hexdigest()[:32]

    def preprocessing(self) -> dict[str, int | str | None]:
        """What a program without novelpair needs to repeat `pixels`."""
        draft = _DECODE_MARGIN * (self.resize or self.size)
        return {
            "size": self.size,
            "resize": self.resize,
            "jpeg_draft": draft,
            "filter": self.filter.name.lower(),
            "layout": "NHWC uint8 RGB",
        }

    def pixels(self, picture: Picture) -> NDArray[np.uint8]:
        """[size, size, 3]. Only the cropped part is resampled, so a long banner costs no more than a square."""
        image = decode(picture, _DECODE_MARGIN * (self.resize or self.size))
        box = None
        if self.resize:
            left, right = self._crop(image.width, min(image.size), self.resize)
            top, bottom = self._crop(image.height, min(image.size), self.resize)
            box = left, top, right, bottom
        return np.asarray(image.resize((self.size, self.size), self.filter, box))

    def _crop(self, side: int, shorter_side: int, resize: int) -> tuple[float, float]:
        """Where the centre crop starts and ends along one side, in the unscaled image's pixels."""
        # The rounding of torchvision's Resize and CenterCrop, which the papers used.
        scaled_side = resize * side // shorter_side
        start = round((scaled_side - self.size) / 2)
        end = start + self.size
        return min(start * side / scaled_side, side), min(end * side / scaled_side, side)


@dataclass(frozen=True)
class Backbone:
    """All that a worker needs to turn pictures into vectors."""

    spec: FeatureSpec
    graph: bytes | None = field(default=None, repr=False, compare=False)
    """The network in ONNX, where it travels with the model: in int8, once adapted, and in a bundle."""


def spec_of(backbone: Backbone | None) -> FeatureSpec | None:
    """None stands for ready-made vectors."""
    return backbone.spec if backbone else None
