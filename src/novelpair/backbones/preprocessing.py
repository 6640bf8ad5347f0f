"""Reads from a backbone's configuration how its images must be prepared."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from novelpair.backbones.hub import full_name, locate, locate_with, read_json, weights_digest
from novelpair.backbones.spec import KINDS, FeatureSpec
from novelpair.errors import NovelpairError, check_choice
from novelpair.progress import log

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_PAPERS_SIZE = 224
_PAPERS_RESIZE = 256
_LEAST_SIZE = 32
_MOST_SIZE = 1024
CONVOLUTIONAL_LAYERS_SIZE = 160  # Chosen on validation data: a larger input gains `layers` little.
# Small photos are enlarged to this, as SigLIP loses much at 112. Larger ones keep their size, up to the model's own.
_TRANSFORMER_LAYERS_SIZE = 144
_PIXELS_SIZE = 64  # Training holds every photo's pixels in memory.
_STEPS_LEFT_OUT = ("do_flip_channel_order", "include_top", "rescale_offset")
_RESIZABLE_TRANSFORMERS = ("clip", "dinov2", "siglip", "vit")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_MISREAD_STAGES = ("hiera", "levit", "poolformer", "pvt", "pvt_v2", "segformer", "swiftformer")
_MISREAD_BY_VERSION_1 = {
    "pooled": ("poolformer", "pvt_v2", "segformer", "swiftformer"),
    "layers": _MISREAD_STAGES,
    "tokens": _MISREAD_STAGES,
    "pixels": (),
}


def feature_spec(
    backbone: str, kind: str, input_size: int | None = None, photo_side: Callable[[], int] = lambda: 0
) -> FeatureSpec:
    """`photo_side` gives the photos' usual longer side, and is called only where the default size depends on it."""
    check_choice("kind of features", kind, KINDS)
    if input_size is not None and not _LEAST_SIZE <= input_size <= _MOST_SIZE:
        raise NovelpairError(f"--input-size is {input_size}. Give from {_LEAST_SIZE} to {_MOST_SIZE} pixels.")
    name = full_name(backbone)
    folder = locate(name)
    if "architecture" not in read_json(folder / "config.json"):
        folder = locate_with(name, _PROCESSOR_FILES)
    config = read_json(folder / "config.json")
    if kind == "pixels":
        values: dict[str, Any] = {"size": input_size or _PIXELS_SIZE, "mean": (0, 0, 0), "std": (1, 1, 1)}
    elif "architecture" in config:
        values = _timm_input(name, config, kind, input_size)
    else:
        values = _transformers_input(name, folder, config, kind, input_size, photo_side)
    values |= {"backbone": name, "weights": weights_digest(folder), "kind": kind}
    values.setdefault("resize", papers_resize(kind, values["size"]))
    if kind != "pooled":
        values["resize"] = None
    if not os.path.isabs(name):
        values["revision"] = folder.name  # The hub's cache names each snapshot after its commit.
    if config.get("model_type") in _MISREAD_BY_VERSION_1[kind]:
        values.setdefault("version", 2)
    spec = FeatureSpec.model_validate(values)
    return _with_token_shape(spec, folder) if kind == "tokens" else spec


def papers_resize(kind: str, size: int) -> int | None:
    """Convolutional networks get the papers' centre crop. A transformer gets what it was trained with."""
    return size * _PAPERS_RESIZE // _PAPERS_SIZE if kind == "pooled" else None


def _with_token_shape(spec: FeatureSpec, folder: Path) -> FeatureSpec:
    """Configurations state this in too many ways, so the network itself is asked."""
    from novelpair.backbones.encoders.image import ImageEncoder

    return spec.model_copy(update={"token_shape": ImageEncoder(spec, folder).token_shape()})


def _timm_input(name: str, config: dict[str, Any], kind: str, input_size: int | None) -> dict[str, Any]:
    record = config.get("pretrained_cfg", config)
    if record.get("fixed_input_size"):
        size = record["input_size"][1]
        if input_size not in (None, size):
            raise NovelpairError(f"{name} takes only {size} pixels. Leave --input-size out.")
    elif kind == "pooled":
        size = _PAPERS_SIZE
    else:
        size = CONVOLUTIONAL_LAYERS_SIZE
    values = {key: record.get(key, default) for key, default in _IMAGENET.items()} | {"size": input_size or size}
    if record.get("fixed_input_size"):
        values["resize"] = None if record.get("crop_mode") == "squash" else int(size / record.get("crop_pct", 1))
        if record.get("interpolation") == "bicubic":
            values["version"] = 3
    return values


def _transformers_input(
    name: str, folder: Path, config: dict[str, Any], kind: str, input_size: int | None, photo_side: Callable[[], int]
) -> dict[str, Any]:
    processor = read_json(folder / "preprocessor_config.json")
    if not processor:
        processor = read_json(folder / "processor_config.json").get("image_processor", {})
    if not processor:
        raise NovelpairError(f"{name} has no preprocessor_config.json, so it does not seem to be an image model.")
    statistics = {key: processor.get(f"image_{key}", default) for key, default in _IMAGENET.items()}
    if processor.get("do_normalize") is False:
        statistics = {"mean": (0, 0, 0), "std": (1, 1, 1)}
    steps = [step for step in _STEPS_LEFT_OUT if processor.get(step)]
    if steps:
        log.warning(
            "%s expects the preprocessing step %s, which is left out. Its features may be weak.", name, steps[0]
        )
    size = _processor_size(processor)
    vision = config.get("vision_config", config)
    is_resizable = config.get("model_type", "").startswith(_RESIZABLE_TRANSFORMERS)
    patch = vision.get("patch_size", 16) if is_resizable else 1
    if input_size:
        if input_size % patch:
            nearest = max(1, round(input_size / patch)) * patch
            raise NovelpairError(f"{name} needs a multiple of {patch} pixels. Give --input-size {nearest}.")
        size = input_size
    elif kind != "pooled" and is_resizable:
        patches = max(7, _TRANSFORMER_LAYERS_SIZE // patch, math.ceil(photo_side() / patch))
        size = min(size, patches * patch)
    elif kind != "pooled" and "image_size" not in vision:
        size = CONVOLUTIONAL_LAYERS_SIZE
    values = statistics | {"size": size}
    if is_resizable or "patch_size" in vision:
        values["resize"] = _processor_resize(processor, size)
        if processor.get("resample") == Image.Resampling.BICUBIC:
            values["version"] = 3
    return values


def _processor_size(processor: dict[str, Any]) -> int:
    """The side of the image that the processor gives to the network."""
    return _shorter_side(_crop_size(processor) or processor.get("size") or _PAPERS_SIZE)


def _processor_resize(processor: dict[str, Any], size: int) -> int | None:
    """What the shorter side is scaled to before the centre crop to `size`. None if the processor does not crop."""
    if "crop_pct" in processor:
        return int(size / processor["crop_pct"])
    if not _crop_size(processor):
        return None
    scaled = _shorter_side(processor.get("size") or _crop_size(processor))
    return max(size, size * scaled // _processor_size(processor))


def _crop_size(processor: dict[str, Any]) -> Any:
    return processor.get("do_center_crop", True) and processor.get("crop_size")


def _shorter_side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else min(side for side in size.values() if side)
