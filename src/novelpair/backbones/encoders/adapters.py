"""Chooses what `--adapt` trains in a backbone: adapters in a transformer, or a convolutional network's later stages."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from novelpair.backbones.encoders.image import ImageEncoder

_RANK = 16
_LATE_STRIDE = 16
_ADAPTER_RATE = 1e-3
_VECTOR_RATE = 1e-3
# Pretrained weights differ tenfold in scale from one checkpoint to the next, so a rate is a share of their size.
_RATE_PER_WEIGHT = 0.015


class LowRank(nn.Module):
    """Adds up(down(x)) to a linear layer's output (Hu et al. 2022). It starts as nothing, and can be merged in."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.down = nn.Linear(layer.in_features, _RANK, bias=False)
        self.up = nn.Linear(_RANK, layer.out_features, bias=False)
        nn.init.zeros_(self.up.weight)
        self._weight = layer.weight.data
        self._hook = layer.register_forward_hook(lambda _, inputs, output: output + self.up(self.down(inputs[0])))

    @torch.no_grad()
    def merge(self, share: float) -> None:
        self._hook.remove()
        self._weight += share * self.up.weight @ self.down.weight


class TrainablePart(nn.Module):
    """The modules of an encoder that learn. The encoder must be on its device already."""

    def __init__(self, encoder: ImageEncoder) -> None:
        super().__init__()
        calls = _modules_in_order(encoder)
        linear = [module for module in calls if isinstance(module, nn.Linear)]
        convolutions = [module for module in calls if isinstance(module, nn.Conv2d)]
        self.adapters = nn.ModuleList()
        self.stages = nn.ModuleList()
        if _weight_count(linear) > _weight_count(convolutions):
            # Gradients need not pass through the earlier half, which saves a third of the time.
            self.adapters.extend(LowRank(layer) for layer in linear[len(linear) // 2 :])
        else:
            late_side = math.ceil(encoder.mean.shape[-1] / _LATE_STRIDE)
            first = next((module for module in convolutions if calls[module] <= late_side), convolutions[-1])
            modules = list(calls)
            self.stages.extend(modules[modules.index(first) :])
        self.to(encoder.mean.device).requires_grad_(True)
        self._pretrained = {name: values.clone() for name, values in self.stages.state_dict().items()}

    def parameter_groups(self) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = [
            {"params": [weights], "lr": _ADAPTER_RATE} for weights in self.adapters.parameters()
        ]
        for weights in self.stages.parameters():
            size = float(weights.detach().square().mean().sqrt())
            groups.append({"params": [weights], "lr": _RATE_PER_WEIGHT * size if weights.ndim > 1 else _VECTOR_RATE})
        return groups

    def merge(self, share: float) -> None:
        """Leaves a plain frozen encoder, as quick as it was, with this share of each weight's change."""
        for adapter in self.adapters:
            assert isinstance(adapter, LowRank)
            adapter.merge(share)
        for name, values in self.stages.state_dict().items():
            if values.is_floating_point():
                values.lerp_(self._pretrained[name], 1 - share)
        self.eval().requires_grad_(False)


def _weight_count(layers: list[Any]) -> int:
    return sum(layer.weight.numel() for layer in layers)


def _modules_in_order(encoder: ImageEncoder) -> dict[nn.Module, int]:
    """The innermost modules that have weights, as they run in turn, each with its output's last dimension."""
    calls: dict[nn.Module, int] = {}

    def note(module: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            calls.setdefault(module, output.shape[-1])

    weighted = [module for module in encoder.modules() if list(module.parameters(recurse=False))]
    innermost = [module for module in weighted if not any(list(child.parameters()) for child in module.children())]
    hooks = [module.register_forward_hook(note) for module in innermost]
    size = encoder.mean.shape[-1]
    encoder.pooled(torch.zeros(1, size, size, 3, dtype=torch.uint8, device=encoder.mean.device))
    for hook in hooks:
        hook.remove()
    return calls
