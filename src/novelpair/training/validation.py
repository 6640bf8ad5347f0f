"""Judges a method on held-out images."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from novelpair.features.datasets import Featured
from novelpair.methods.base import Method, Task
from novelpair.methods.settings import Settings
from novelpair.training.layout import Layout
from novelpair.training.scoring import Scorer, in_batches


class Validation:
    def __init__(self, task: Task, images: Featured, settings: Settings) -> None:
        self.vectors, self.settings = images.vectors, settings
        self.layout = Layout(task, images.data, settings.world)

    def figure(self, method: Method) -> float:
        """The figure that the settings select by."""
        ranked = self.layout.rank(Scorer.of(method, self.vectors))
        return ranked.figure(self.settings.select, self.settings.select_balanced)

    def on_unseen(self, method: Method, criterion: Callable[[Tensor, Tensor], float]) -> float:
        """A stage's own criterion."""
        rows = np.flatnonzero(~self.layout.columns.seen[self.layout.truth])
        (features,) = in_batches(method, lambda features: (features,), self.vectors[rows])
        with torch.no_grad():
            return criterion(features, torch.tensor(self.layout.labels[rows], device=features.device))
