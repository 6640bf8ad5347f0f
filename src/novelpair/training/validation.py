"""Judges a method on held-out images."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.evaluation.targets import Targets
from novelpair.methods.base import Method, Task
from novelpair.methods.settings import Settings
from novelpair.training.torch_network import scorer_for


class Validation:
    """The validation images, and the metrics for which training keeps a checkpoint."""

    def __init__(
        self, task: Task, images: EmbeddedDataset, settings: Settings, also_select: Sequence[str] = ()
    ) -> None:
        self.vectors = images.vectors
        self.targets = Targets(task.vocabulary, task.seen.numpy(), images.data, settings.world)
        self.metric: str = settings.select
        self.metrics: list[str] = list(dict.fromkeys([settings.select, *also_select]))
        self._balanced = settings.select_balanced

    def figures(self, method: Method) -> dict[str, float]:
        ranked = self.targets.rank(scorer_for(method, self.vectors))
        return {metric: ranked.figure(metric, self._balanced) for metric in self.metrics}

    def figure(self, method: Method) -> float:
        """The figure that the settings select by."""
        return self.figures(method)[self.metric]

    def on_unseen(self, method: Method, criterion: Callable[[Tensor, Tensor], float]) -> float:
        """A stage's own criterion."""
        rows = np.flatnonzero(~self.targets.columns.seen[self.targets.truth])
        device = method.seen.device
        with torch.no_grad():
            features = method.eval().standardized(torch.tensor(self.vectors[rows], device=device))
            return criterion(features, torch.tensor(self.targets.labels[rows], device=device))
