"""What a method is: named losses to learn from, and a way to score images against pairs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from novelpair.backbones.spec import FeatureSpec
from novelpair.labels.vocabulary import Vocabulary
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import Settings, TrainedSettings

Encoded = tuple[Tensor, ...]
"""Whatever a method needs to score; every tensor has one row for each image, or for each pair."""


@dataclass(frozen=True, eq=False)
class Task:
    """All that is needed to build a method, before training or when loading it."""

    vocabulary: Vocabulary
    seen: Tensor
    """[S, 2] sorted attribute and object indices of the training pairs."""
    feature_size: int
    features: FeatureSpec | None = None
    """None where the user supplied the vectors."""

    @property
    def attributes(self) -> int:
        return len(self.vocabulary.attributes)

    @property
    def objects(self) -> int:
        return len(self.vocabulary.objects)


@dataclass(frozen=True)
class Stage:
    """A stretch of training with an optimiser of its own. The defaults come from the settings."""

    learning_rate: float | None = None
    epochs: int | None = None
    steps: int | None = None
    """Run one cycle of this many steps, rising then annealing, and keep its end: no checkpoint is selected."""
    relative_rates: dict[str, float] = field(default_factory=dict)
    """Factors on the rate, by the start of a parameter's name."""
    criterion: Callable[[Tensor, Tensor], float] | None = None
    """Picks the checkpoint, from the features and labels of the unseen validation images."""


class Method(nn.Module):
    """Subclass this, and override `losses`, `encode_images` and `encode_pairs`. See docs/methods.md."""

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    settings_type: ClassVar[type[Settings]] = TrainedSettings
    default_features: ClassVar[str] = "pooled"
    default_backbone: ClassVar[str] = "resnet18"
    cross_validated: ClassVar[bool] = False
    """Whether training is quick enough to repeat on re-drawn splits, to judge `scoring_choices`."""
    values_per_score: int = 4
    """Floats held at once for one image and one pair; sets the tile size."""
    seen: Tensor
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, task: Task, settings: Any) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        self.register_buffer("seen", task.seen, persistent=False)
        self.register_buffer("feature_mean", torch.zeros(task.feature_size))
        self.register_buffer("feature_scale", torch.ones(task.feature_size))

    def standardized(self, features: Tensor) -> Tensor:
        """Applied by the trainer and the scorer: every other member sees standardised features."""
        return (features - self.feature_mean) / self.feature_scale

    def prepare(self, examples: Examples) -> None:
        """Called once before training, and not on loading: closed-form fits, counts, word vectors."""

    def stages(self, examples: Examples) -> list[Stage]:
        return [Stage()]

    def begin_epoch(self, stage: int, epoch: int) -> Tensor | None:
        """May return a mask [S] of the seen pairs whose images this epoch uses."""
        return None

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Weighted terms by name. The trainer minimises their sum."""
        raise NotImplementedError

    def scoring_choices(self) -> list[dict[str, Any]]:
        """Called after training: alternative values for settings that change only the score. Validation picks one."""
        return []

    def encode_images(self, features: Tensor) -> Encoded:
        """From features [N, D]."""
        raise NotImplementedError

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        """From attribute and object indices [P, 2]. A pair's code must not depend on the other rows."""
        raise NotImplementedError

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        """[N, P], higher is better. By default, the dot product."""
        return images[0] @ pairs[0].T

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor] | None:
        """Separate attribute and object representations, if the method has them."""
        return None
