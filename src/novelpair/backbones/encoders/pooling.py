"""`layers` features: statistics of several depths of one forward pass, and a colour histogram.

Colour and texture live in a network's early stages, and its last vector has mostly discarded them. The centre is
pooled apart because that is where the subject of a photo usually is.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_COLOUR_LEVELS = 6
_COLOUR_SIDE = 32
_COLOUR_FOCUS = 0.2


def pool_layers(images: Tensor, maps: list[Tensor], pooled: Tensor) -> Tensor:
    """From images [N, 3, S, S] in 0..1, feature maps [N, C, H, H] and the network's own vector, which comes last."""
    parts = [_root(colour_histogram(images))]
    if maps[0].shape == maps[-1].shape:  # A plain transformer: every depth is wide, so two are enough.
        last = len(maps) - 1
        for depth in last // 6, last // 2:
            parts.append(_centre(maps[depth]).mean((2, 3)))
        return torch.cat([*parts, pooled], dim=1)
    for depth, stage in enumerate(maps[:-1]):
        if 4 * stage.shape[2] > images.shape[2]:
            stage = F.max_pool2d(stage, 3, 2, 1)
        mean = stage.mean((2, 3))
        centre = _centre(stage)
        variance = (stage * stage).mean((2, 3)) - mean * mean
        spread = variance.clamp(min=0).sqrt()
        peaks = [centre.amax((2, 3))] if depth < len(maps) - 2 else []
        for statistic in [mean, centre.mean((2, 3)), spread, *peaks]:
            parts.append(_root(statistic))
    return torch.cat([*parts, _root(pooled)], dim=1)


def colour_histogram(images: Tensor) -> Tensor:
    """[N, 216], summing to 1: each pixel shares its weight among the nearest colours of a 6 × 6 × 6 grid."""
    small = F.avg_pool2d(images, max(1, images.shape[2] // _COLOUR_SIDE))
    # A Gaussian gives the pixels near the centre more weight.
    offsets = (torch.arange(small.shape[2], device=images.device) + 0.5) / small.shape[2] - 0.5
    focus = (-offsets.square() / (2 * _COLOUR_FOCUS**2)).exp()
    weights = (focus[:, None] * focus).flatten() / focus.sum().square()
    levels = torch.arange(_COLOUR_LEVELS, device=images.device)[:, None]
    values = small.flatten(2)[:, :, None] * (_COLOUR_LEVELS - 1)
    nearness = (1 - (values - levels).abs()).relu()  # [N, 3, levels, pixels]
    red, green, blue = nearness.unbind(1)
    red_green = (red[:, :, None] * green[:, None]).flatten(1, 2)  # [N, levels², pixels]
    histogram = red_green @ (blue * weights).transpose(1, 2)
    return histogram.flatten(1)


def _centre(stage: Tensor) -> Tensor:
    side = stage.shape[2]
    return stage[:, :, side // 4 : side - side // 4, side // 4 : side - side // 4]


def _root(values: Tensor) -> Tensor:
    """Evens out the long tails of activations."""
    return values.sign() * values.abs().sqrt()
