"""Carries a trained network's weights over to labels that have since gained or lost some values."""

import torch
import torch.nn.functional as F
from torch import Tensor

from novelpair.labels.schema import Field, find_value
from novelpair.methods.base import Task


def earlier_places(task: Task, earlier: Task) -> list[Tensor]:
    """For the attribute, the object and each other field: every value's index in the earlier task, or -1."""
    places = []
    for field, earlier_field in zip(_fields(task), _fields(earlier), strict=True):
        found = [find_value(earlier_field, value) for value in field.values]
        places.append(torch.tensor([-1 if index is None else index for index in found], device=task.seen.device))
    return places


def _fields(task: Task) -> list[Field]:
    return [Field("", task.vocabulary.attributes), Field("", task.vocabulary.objects), *task.other_fields]


def carried_rows(earlier: Tensor, places: Tensor, codes: Tensor, labels: Tensor) -> Tensor:
    """A weight vector for each value: its earlier one, or for a new value one that points at its images.

    That is weight imprinting (Qi et al. 2018), which spares a new value most of its training. `codes` [N, H] are what
    the weights multiply. `labels` are [N] indices or a mask [N, V].
    """
    rows = earlier[places]
    centre = codes.mean(dim=0)
    length = earlier.norm(dim=1).mean()
    for value in (places < 0).nonzero()[:, 0]:
        has_value = labels[:, value] if labels.ndim == 2 else labels == value
        own = codes[has_value].mean(dim=0) if has_value.any() else centre
        rows[value] = length * F.normalize(own - centre, dim=0)
    return rows
