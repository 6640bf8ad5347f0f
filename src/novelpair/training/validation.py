"""Judges a method on the held-out images that have both labels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.evaluation.targets import Targets
from novelpair.inference.scoring import Scorer
from novelpair.labels.vocabulary import is_complete
from novelpair.methods.base import Method, Task
from novelpair.methods.settings import Settings
from novelpair.training.torch_network import scorer_for


class Validation:
    """The validation images, and the metrics for which training keeps a checkpoint."""

    def __init__(
        self, task: Task, images: EmbeddedDataset, settings: Settings, also_select: Sequence[str] = ()
    ) -> None:
        images = images.take(is_complete(images.data.labels))
        self.vectors = images.vectors
        self.targets = Targets(task.vocabulary, task.seen.numpy(), images.data, settings.world)
        self.metric: str = settings.select
        self.metrics: list[str] = list(dict.fromkeys([settings.select, *also_select]))
        self._balanced = settings.select_balanced

    def figures(self, scorer: Scorer) -> dict[str, float]:
        """Every metric needs images of both seen and unseen pairs. Without them, the accuracy stands in."""
        ranked = self.targets.rank(scorer)
        if not ranked.has_both_kinds:
            return dict.fromkeys(self.metrics, self.accuracy(scorer))
        return {metric: ranked.figure(metric, self._balanced) for metric in self.metrics}

    def figure(self, method: Method) -> float:
        """The figure that the settings select by."""
        return self.figures(scorer_for(method, self.vectors))[self.metric]

    def accuracy(self, scorer: Scorer) -> float:
        """In percent, without bias."""
        return 100 * float(self.targets.rank(scorer).sweep.hits(0.0).mean())

    def on_unseen(self, method: Method, criterion: Callable[[Tensor, Tensor], float]) -> float:
        """A stage's own criterion."""
        rows = np.flatnonzero(~self.targets.columns.seen[self.targets.truth])
        device = method.seen.device
        with torch.no_grad():
            features = method.eval().standardized(torch.tensor(self.vectors[rows], device=device))
            return criterion(features, torch.tensor(self.targets.labels[rows], device=device))
