"""Judges a method on the held-out images that have both labels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.evaluation.protocols import Ranked
from novelpair.evaluation.targets import Targets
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
        self.pair_names = images.data.vocabulary.decode(images.data.labels)
        self.targets = Targets(task.vocabulary, task.seen.numpy(), images.data, settings.world)
        self.metric: str = settings.select
        self.metrics: list[str] = list(dict.fromkeys([settings.select, *also_select]))
        self._balanced = settings.select_balanced

    @property
    def has_both_kinds(self) -> bool:
        """Whether it has images of seen and of unseen pairs, which every metric needs."""
        is_seen = self.targets.columns.seen[self.targets.truth]
        return bool(is_seen.any() and not is_seen.all())

    def rank(self, method: Method) -> Ranked:
        return self.targets.rank(scorer_for(method, self.vectors))

    def figures(self, ranked: Ranked) -> dict[str, float]:
        """Each metric. Without both kinds of image, the accuracy stands in."""
        if not self.has_both_kinds:
            return dict.fromkeys(self.metrics, 100 * float(ranked.sweep.hits(0.0).mean()))
        # The last checkpoint is kept whatever its figure, but other choices still need one.
        return {metric: ranked.figure("auc" if metric == "last" else metric, self._balanced) for metric in self.metrics}

    def figure(self, method: Method) -> float:
        """The figure that the settings select by."""
        return self.figures(self.rank(method))[self.metric]

    def on_unseen(self, method: Method, criterion: Callable[[Tensor, Tensor], float]) -> float:
        """A stage's own criterion."""
        rows = np.flatnonzero(~self.targets.columns.seen[self.targets.truth])
        device = method.seen.device
        with torch.no_grad():
            features = method.eval().standardized(torch.tensor(self.vectors[rows], device=device))
            return criterion(features, torch.tensor(self.targets.labels[rows], device=device))
