"""A frozen timm or transformers model as one module from pixels to a vector."""

import inspect
import math
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from novelpair.backbones.encoders.pooling import pool_layers
from novelpair.backbones.hub import load_transformer, read_json
from novelpair.backbones.spec import FeatureSpec
from novelpair.errors import NovelpairError, first_line, some


class ImageEncoder(nn.Module):
    """From uint8 [N, size, size, 3] to [N, D]."""

    mean: Tensor
    std: Tensor
    mixed_precision = False
    """Run the network in fp16 where that is safe. Pooling stays in fp32: a variance is a small difference of sums."""

    def __init__(self, spec: FeatureSpec, folder: Path) -> None:
        super().__init__()
        self.kind = spec.kind
        # Whole planes: ONNX Runtime is slow to broadcast three values over channels-last pixels.
        for name, values in ("mean", spec.mean), ("std", spec.std):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None].repeat(1, spec.size, spec.size))
        is_timm = "architecture" in read_json(folder / "config.json")
        self.network = _Timm(folder) if is_timm else _Transformers(folder, spec.version)
        self.eval().requires_grad_(False)
        probe = (torch.arange(3 * spec.size**2) % 251).to(torch.uint8).view(1, spec.size, spec.size, 3)
        try:
            first = self(probe)
            second = self(probe)
        except Exception as error:  # Whatever a model raises when it is given something it does not take.
            message = f"{spec.backbone} does not give {spec.kind} image features: {first_line(error)}"
            raise NovelpairError(message) from error
        if first.ndim != 2:
            raise NovelpairError(f"{spec.backbone} does not give one vector for an image. Choose another --backbone.")
        if not torch.allclose(first, second, atol=1e-4):
            reason = "masks images at random" if first.isfinite().all() else "lacks some of its image network's weights"
            raise NovelpairError(f"{spec.backbone} {reason}. Choose another --backbone.")

    def pooled(self, pixels: Tensor) -> Tensor:
        """The network's own vector, whatever the kind of features."""
        images = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        return self.network(images.contiguous(memory_format=torch.channels_last), False)[0]

    def token_shape(self) -> tuple[int, int]:
        """How many patch tokens an image has, and the size of each."""
        _, maps = self.network(torch.zeros_like(self.mean)[None], True)
        _, channels, height, width = maps[-1].shape
        return height * width, channels

    def forward(self, pixels: Tensor) -> Tensor:
        colours = pixels.permute(0, 3, 1, 2).float()
        if self.kind == "pixels":
            return colours.flatten(1) / 255
        images = (colours - self.mean) / self.std
        with_maps = self.kind != "pooled"
        if self.mixed_precision:
            with torch.autocast(images.device.type, torch.float16):
                pooled, maps = self.network(images, with_maps)
            pooled = pooled.float()
            maps = [stage.float() for stage in maps]
        else:
            pooled, maps = self.network(images, with_maps)
        if self.kind == "tokens":
            return torch.cat([maps[-1].permute(0, 2, 3, 1).flatten(1), pooled], dim=1)
        return pool_layers(colours / 255, maps, pooled) if with_maps else pooled


class _Timm(nn.Module):
    def __init__(self, folder: Path) -> None:
        import timm

        super().__init__()
        missing: list[str] = []
        load = nn.Module.load_state_dict

        def load_and_note(module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
            result = load(module, *arguments, **keywords)
            missing.extend(result.missing_keys)
            return result

        try:
            # Without a classifier, timm leaves whatever a checkpoint lacks at random, and does not return which.
            with patch.object(nn.Module, "load_state_dict", load_and_note):
                self.model: Any = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        except Exception as error:  # A damaged or foreign folder fails in many ways.
            raise NovelpairError(f"timm cannot load {folder}: {first_line(error)}") from error
        if missing:
            raise NovelpairError(
                f"{folder} lacks some of its image network's weights: {some(missing)}. Save the whole network under "
                "timm's own names, with no prefix, or choose another --backbone."
            )

    def forward(self, images: Tensor, layers: bool) -> tuple[Tensor, list[Tensor]]:
        if not layers:
            return self.model(images), []
        last, maps = self.model.forward_intermediates(images, output_fmt="NCHW")
        return self.model.forward_head(last), maps


class _Transformers(nn.Module):
    def __init__(self, folder: Path, version: int) -> None:
        super().__init__()
        whole = load_transformer(folder)
        self.model = getattr(whole, "vision_model", whole)
        self.projection = getattr(whole, "visual_projection", nn.Identity())
        self.patch = getattr(self.model.config, "patch_size", None)
        # A classifier's checkpoint has no weights for the pooler, which would be drawn anew on every load.
        self.first_token = self.model.config.model_type in ("vit", "deit")
        self.shrinking_tokens = version > 1 and self.model.config.model_type in ("levit", "pvt")
        self.channels_last = version > 1 and self.model.config.model_type == "hiera"
        resizable = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, images: Tensor, layers: bool) -> tuple[Tensor, list[Tensor]]:
        output = self.model(pixel_values=images, output_hidden_states=layers, **self.options)
        pooled = self._pooled(output)
        states = getattr(output, "reshaped_hidden_states", None) or output.hidden_states or ()
        return self.projection(pooled), [self._as_map(state, images.shape[2]) for state in states]

    def _pooled(self, output: Any) -> Any:
        if self.first_token:
            return output.last_hidden_state[:, 0]
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        if output.last_hidden_state.ndim == 4:
            return output.last_hidden_state.mean(dim=(2, 3))
        return output.last_hidden_state.mean(dim=1)

    def _as_map(self, state: Tensor, size: int) -> Tensor:
        """Patch tokens [N, T, C] as [N, C, side, side], without the class and register tokens before them."""
        if state.ndim == 4:
            return state.permute(0, 3, 1, 2) if self.channels_last else state
        side = math.isqrt(state.shape[1]) if self.shrinking_tokens else size // (self.patch or size)
        return state[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
