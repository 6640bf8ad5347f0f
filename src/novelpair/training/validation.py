"""Judges a method on held-out images."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from novelpair.features.datasets import Featured
from novelpair.methods.base import Method, Task
from novelpair.methods.settings import Settings
from novelpair.training.layout import Layout
from novelpair.training.scoring import Scorer, in_batches


class Validation:
    """The validation images, and the metrics for which training keeps a checkpoint."""

    def __init__(self, task: Task, images: Featured, settings: Settings, also_select: Sequence[str] = ()) -> None:
        self.vectors = images.vectors
        self.layout = Layout(task, images.data, settings.world)
        self.metric = settings.select
        self.metrics = list(dict.fromkeys([settings.select, *also_select]))
        self._balanced = settings.select_balanced

    def figures(self, method: Method) -> dict[str, float]:
        ranked = self.layout.rank(Scorer.of(method, self.vectors))
        return {metric: ranked.figure(metric, self._balanced) for metric in self.metrics}

    def figure(self, method: Method) -> float:
        """The figure that the settings select by."""
        return self.figures(method)[self.metric]

    def on_unseen(self, method: Method, criterion: Callable[[Tensor, Tensor], float]) -> float:
        """A stage's own criterion."""
        rows = np.flatnonzero(~self.layout.columns.seen[self.layout.truth])
        (features,) = in_batches(method, lambda features: (features,), self.vectors[rows])
        with torch.no_grad():
            return criterion(features, torch.tensor(self.layout.labels[rows], device=features.device))
