"""The one trainer: seeds, batches, optimisers, stages, early stopping and checkpoints."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from novelpair.errors import NovelpairError
from novelpair.features.datasets import Featured
from novelpair.methods.base import Method, Stage, Task
from novelpair.methods.examples import Examples
from novelpair.methods.settings import Settings
from novelpair.progress import progress
from novelpair.training.checkpoints import Checkpoint
from novelpair.training.layout import seen_positions
from novelpair.training.validation import Validation

_STEPS_BETWEEN_VALIDATIONS = 30
_LEAST_EPOCHS_OF_PATIENCE, _LEAST_EPOCHS_ALLOWED = 5, 15
_WARM_UP = 0.15


@dataclass
class Position:
    """How far a stage has come, and its best so far."""

    epoch: int = 0
    step: int = 0
    validated_at: int = 0
    best_figure: float = -math.inf
    best_epoch: int = 0
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def fit(
    kind: type[Method],
    settings: Settings,
    task: Task,
    images: Featured,
    validation: Validation | None,
    seed: int,
    device: str = "cpu",
    epochs: Sequence[int] = (),
) -> tuple[Method, list[int]]:
    """The trained method, and the epochs that each stage kept. Without validation, `epochs` says how long to train."""
    with _seeded(seed, device):
        method = kind(task, settings).to(device)
        examples = examples_for(method, images)
        with torch.no_grad():
            method.prepare(examples)
        judged = validation and (validation.vectors, validation.layout.truth, validation.layout.columns.pairs)
        identity = kind.name, settings.model_dump(), seed, device, list(epochs), task.vocabulary
        checkpoint = Checkpoint(identity, [images.vectors, images.data.labels, task.seen.numpy(), *(judged or ())])
        saved = checkpoint.load()
        kept: list[int] = saved["kept"] if saved else []
        for index, stage in enumerate(method.stages(examples)):
            if index >= len(kept):
                run = _StageRun(method, examples, stage, validation, epochs[index] if epochs else None)
                kept.append(run.train(kept, checkpoint, saved))
                saved = None
        checkpoint.discard()
    return method.eval(), kept


@contextmanager
def _seeded(seed: int, device: str) -> Iterator[None]:
    """Leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[torch.device(device)] if device.startswith("cuda") else []):
        torch.manual_seed(seed)
        yield


def examples_for(method: Method, images: Featured) -> Examples:
    """Also sets the method's standardisation."""
    task, device = method.task, method.seen.device
    features = torch.tensor(images.vectors, device=device)
    standardize = getattr(method.settings, "standardize", False)
    if standardize or (standardize is None and task.features and task.features.kind == "layers"):
        spread, mean = torch.std_mean(features, dim=0)
        # The offset keeps a feature that hardly varies from being blown up into noise.
        method.feature_mean, method.feature_scale = mean, spread + 0.05 * spread.mean() + 1e-12
        features.sub_(method.feature_mean).div_(method.feature_scale)
    pairs = torch.tensor(seen_positions(task, images.data), device=device)
    return Examples(features, method.seen[pairs], pairs, method.seen)


def optimizer_for(method: Method, stage: Stage) -> torch.optim.Optimizer:
    settings = method.settings
    rate = stage.learning_rate or settings.learning_rate
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in method.named_parameters():
        factor = next((factor for start, factor in stage.relative_rates.items() if name.startswith(start)), 1.0)
        if parameter.requires_grad:
            groups.setdefault(factor * rate, []).append(parameter)
    parameters = [{"params": members, "lr": rate, "peak": rate} for rate, members in groups.items()]
    options: dict[str, Any] = {"weight_decay": settings.weight_decay, "fused": True}
    if settings.optimizer == "nesterov":
        options |= {"momentum": 0.9, "nesterov": True, "fused": False}
    kinds = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    return kinds.get(settings.optimizer, torch.optim.SGD)(parameters, **options)


def train_step(method: Method, examples: Examples, rows: Tensor, optimizer: torch.optim.Optimizer) -> None:
    losses = method.losses(examples.batch(rows))
    total = torch.stack(list(losses.values())).sum()
    if not total.isfinite():
        name = next((name for name, loss in losses.items() if not loss.isfinite()), "total")
        raise NovelpairError(
            f'Training {method.name} diverged: the "{name}" loss is no longer finite. Lower learning_rate, or that '
            "term's weight, with --set."
        )
    optimizer.zero_grad()
    total.backward()
    optimizer.step()


class _StageRun:
    def __init__(
        self, method: Method, examples: Examples, stage: Stage, validation: Validation | None, epochs: int | None
    ) -> None:
        self.method, self.examples, self.stage = method, examples, stage
        self.validation = None if stage.steps else validation
        self.epochs = None if stage.steps else epochs or stage.epochs or method.settings.epochs
        self.optimizer, self.position = optimizer_for(method, stage), Position()

    def train(self, earlier: list[int], checkpoint: Checkpoint, saved: dict[str, Any] | None) -> int:
        """Returns the epoch whose weights the method ends with."""
        if saved:
            self.method.load_state_dict(saved["weights"])
            self.optimizer.load_state_dict(saved["optimizer"])
            self.position = Position(**saved["position"])
            torch.set_rng_state(saved["random"])
        at = self.position
        with progress(f"Training {self.method.name}, epochs", self.epochs) as advance:
            while not self._is_over():
                self._epoch(len(earlier))
                due = self.epochs or at.step - at.validated_at >= _STEPS_BETWEEN_VALIDATIONS or self._is_over()
                if self.validation and due:
                    self._validate(self.validation)
                if checkpoint.is_due:
                    state = {"weights": self.method.state_dict(), "optimizer": self.optimizer.state_dict()}
                    checkpoint.save(state | {"position": vars(at), "random": torch.get_rng_state(), "kept": earlier})
                advance(1)
        if at.best_weights:
            self.method.load_state_dict(at.best_weights)
        return at.best_epoch or at.epoch

    def _is_over(self) -> bool:
        at, settings = self.position, self.method.settings
        if self.stage.steps:
            return at.step >= self.stage.steps
        if self.epochs:
            return at.epoch >= self.epochs
        waited = at.validated_at - at.best_step >= max(settings.patience, at.best_step / 2)
        stalled = waited and at.epoch - at.best_epoch >= _LEAST_EPOCHS_OF_PATIENCE
        return stalled or (at.step >= settings.max_steps and at.epoch >= _LEAST_EPOCHS_ALLOWED)

    def _epoch(self, stage_index: int) -> None:
        at, examples = self.position, self.examples
        in_play = self.method.train().begin_epoch(stage_index, at.epoch)
        order = torch.randperm(len(examples)).to(examples.pairs.device)
        if in_play is not None and in_play[examples.pairs].sum() > 1:
            order = order[in_play[examples.pairs[order]]]
        # Batches of nearly equal size: a last one of a single image would break batch normalisation.
        for rows in order.tensor_split(max(1, round(len(order) / self.method.settings.batch_size - 0.01))):
            if self.stage.steps:
                if at.step == self.stage.steps:
                    break
                for group in self.optimizer.param_groups:
                    group["lr"] = group["peak"] * _one_cycle((at.step + 0.5) / self.stage.steps)
            train_step(self.method, examples, rows, self.optimizer)
            at.step += 1
        at.epoch += 1

    def _validate(self, validation: Validation) -> None:
        at, criterion = self.position, self.stage.criterion
        figure = validation.on_unseen(self.method, criterion) if criterion else validation.figure(self.method)
        at.validated_at = at.step
        if figure > at.best_figure:
            at.best_figure, at.best_epoch, at.best_step = figure, at.epoch, at.step
            at.best_weights = {name: value.clone() for name, value in self.method.state_dict().items()}


def _one_cycle(share: float) -> float:
    return share / _WARM_UP if share < _WARM_UP else (1 + math.cos(math.pi * (share - _WARM_UP) / (1 - _WARM_UP))) / 2
