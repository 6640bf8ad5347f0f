"""A module whose buffers take their shapes from the training data."""

from typing import Any

import torch
from torch import Tensor, nn


class FittedModule(nn.Module):
    """Its buffers are None until they are fitted, or loaded from a saved model."""

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        for name in buffers:
            self.register_buffer(name, None)

    @property
    def is_fitted(self) -> bool:
        return all(buffer is not None for buffer in self._buffers.values())

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        take_saved_shapes(self, state, prefix)
        super()._load_from_state_dict(state, prefix, *arguments)


def take_saved_shapes(module: nn.Module, state: dict[str, Tensor], prefix: str) -> None:
    """Make room for each saved buffer or parameter that the module registered as None."""
    for name, value in [*module._buffers.items(), *module._parameters.items()]:
        if value is None and prefix + name in state:
            room = torch.empty_like(state[prefix + name])
            setattr(module, name, nn.Parameter(room) if name in module._parameters else room)
