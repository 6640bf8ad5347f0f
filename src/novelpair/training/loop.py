"""The one trainer: seeds, batches, optimisers, stages, early stopping and checkpoints."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.data.dataset import Dataset, labels_for
from novelpair.errors import NovelpairError
from novelpair.labels.schema import Schema
from novelpair.labels.vocabulary import positions, translate
from novelpair.methods.base import Method, Stage, Task
from novelpair.methods.examples import Examples
from novelpair.methods.registry import code_digest
from novelpair.progress import progress
from novelpair.training.epochs import Epoch
from novelpair.training.request import Request
from novelpair.training.snapshots import Snapshots
from novelpair.training.validation import Validation

_STEPS_BETWEEN_VALIDATIONS = 30
_LEAST_EPOCHS_OF_PATIENCE, _LEAST_EPOCHS_ALLOWED = 5, 15
_WARM_UP = 0.15

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Fitted:
    method: Method
    epochs: list[int]
    """The epoch whose weights each stage kept."""
    history: list[Epoch]
    checkpoints: dict[str, Weights]
    """The last stage's best weights by each of the validation's metrics."""


@dataclass
class _Progress:
    """How far training has come. It holds plain values only, so that a snapshot can keep it."""

    kept_epochs: list[int] = field(default_factory=list)
    """Of the finished stages."""
    history: list[dict[str, Any]] = field(default_factory=list)
    epoch: int = 0
    step: int = 0
    validated_at: int = 0
    best_epoch: int = 0
    best_step: int = 0
    best_figures: dict[str, float] = field(default_factory=dict)
    best_weights: dict[str, Weights] = field(default_factory=dict)


def fit(
    request: Request, task: Task, images: EmbeddedDataset, validation: Validation | None, epochs: Sequence[int] = ()
) -> Fitted:
    """Train a method through all its stages. Without validation, `epochs` says how long each stage lasts."""
    kind, settings, seed, device = request.kind, request.settings, request.seed, request.device
    with seeded(seed, device):
        method = kind(task, settings).to(device)
        examples = examples_for(method, images)
        with torch.no_grad():
            method.prepare(examples)
        stages = method.stages(examples)

        identity: list[object] = [
            kind.name,
            code_digest(kind),
            method.settings.model_dump(),
            seed,
            device,
            list(epochs),
            task.vocabulary,
        ]
        arrays: list[np.ndarray] = [images.vectors, images.data.labels, task.seen.numpy()]
        arrays += images.data.codes.values()
        if validation:
            identity.append(validation.metrics)
            arrays += [validation.vectors, validation.targets.truth, validation.targets.columns.pairs]
        snapshots = Snapshots(identity, arrays)
        saved = snapshots.load()

        at = _Progress(**saved["progress"]) if saved else _Progress()
        checkpoints: dict[str, Weights] = {}
        for stage in stages[len(at.kept_epochs) :]:
            stage_epochs = epochs[len(at.kept_epochs)] if epochs else None
            run = _StageRun(method, examples, stage, validation, stage_epochs, at)
            if saved:
                run.restore(saved)
                saved = None
            kept_epoch = run.train(snapshots)
            checkpoints = at.best_weights
            at = _Progress([*at.kept_epochs, kept_epoch], at.history)
        snapshots.discard()
    return Fitted(method.eval(), at.kept_epochs, [Epoch(**epoch) for epoch in at.history], checkpoints)


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[torch.device(device)] if device.startswith("cuda") else []):
        torch.manual_seed(seed)
        yield


def seen_positions(task: Task, data: Dataset) -> np.ndarray:
    """[N]: where each training image's pair stands among the seen ones, or BLANK."""
    return positions(translate(data.labels, data.vocabulary, task.vocabulary), task.seen.numpy())


def examples_for(method: Method, images: EmbeddedDataset) -> Examples:
    """Also sets the method's standardisation."""
    task, device = method.task, method.seen.device
    features = torch.tensor(images.vectors, device=device)
    standardize = getattr(method.settings, "standardize", False)
    if standardize or (standardize is None and task.features and task.features.kind == "layers"):
        spread, mean = torch.std_mean(features, dim=0)
        # The offset keeps a feature that hardly varies from being blown up into noise.
        method.feature_mean, method.feature_scale = mean, spread + 0.05 * spread.mean() + 1e-12
        features.sub_(method.feature_mean).div_(method.feature_scale)
    data = images.data
    labels = torch.tensor(translate(data.labels, data.vocabulary, task.vocabulary), device=device)
    pairs = torch.tensor(seen_positions(task, data), device=device)
    others = labels_for(Schema(task.other_fields), data, known_only=True).values()
    return Examples(features, labels, pairs, method.seen, tuple(torch.tensor(other, device=device) for other in others))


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


def train_step(method: Method, examples: Examples, rows: Tensor, optimizer: torch.optim.Optimizer) -> dict[str, float]:
    """Returns the batch's losses."""
    losses = method.losses(examples.batch(rows))
    terms = torch.stack(list(losses.values()))
    values = dict(zip(losses, terms.tolist(), strict=True))
    for name, value in values.items():
        if not math.isfinite(value):
            raise NovelpairError(
                f'Training {method.name} diverged: the "{name}" loss is no longer finite. Lower learning_rate, or '
                "that term's weight, with --set."
            )
    optimizer.zero_grad()
    terms.sum().backward()
    optimizer.step()
    return values


class _StageRun:
    def __init__(
        self,
        method: Method,
        examples: Examples,
        stage: Stage,
        validation: Validation | None,
        epochs: int | None,
        at: _Progress,
    ) -> None:
        self.method = method
        self.examples = examples
        self.stage = stage
        self.at = at
        keeps_last = stage.steps and not stage.validate_every
        self.validation = None if keeps_last else validation
        if stage.steps:
            self.epochs = None if keeps_last else epochs
        else:
            self.epochs = epochs or stage.epochs or method.settings.epochs
        self.optimizer = optimizer_for(method, stage)

    def restore(self, saved: dict[str, Any]) -> None:
        self.method.load_state_dict(saved["weights"])
        self.optimizer.load_state_dict(saved["optimizer"])
        torch.set_rng_state(saved["random"])

    def train(self, snapshots: Snapshots) -> int:
        """Returns the epoch whose weights the method ends with."""
        at = self.at
        interval = self.stage.validate_every or _STEPS_BETWEEN_VALIDATIONS
        with progress(f"Training {self.method.name}, epochs", self.epochs) as advance:
            while not self._is_over():
                losses = self._epoch()
                due = self.epochs or at.step - at.validated_at >= interval or self._is_over()
                figure = self._validate(self.validation) if self.validation and due else None
                stage_number = len(at.kept_epochs) + 1
                at.history.append({"stage": stage_number, "epoch": at.epoch, "losses": losses, "validation": figure})
                if snapshots.is_due:
                    state = {"weights": self.method.state_dict(), "optimizer": self.optimizer.state_dict()}
                    snapshots.save(state | {"progress": vars(at), "random": torch.get_rng_state()})
                advance(1)
        if self.validation and at.best_weights:
            self.method.load_state_dict(at.best_weights[self.validation.metric])
        return at.best_epoch or at.epoch

    def _is_over(self) -> bool:
        at = self.at
        settings = self.method.settings
        if self.stage.steps:
            return at.step >= self.stage.steps or at.epoch == self.epochs
        if self.epochs:
            return at.epoch >= self.epochs
        waited = at.validated_at - at.best_step >= max(settings.patience, at.best_step / 2)
        stalled = waited and at.epoch - at.best_epoch >= _LEAST_EPOCHS_OF_PATIENCE
        return stalled or (at.step >= settings.max_steps and at.epoch >= _LEAST_EPOCHS_ALLOWED)

    def _epoch(self) -> dict[str, float]:
        """Returns each loss's mean over the batches."""
        at = self.at
        examples = self.examples
        in_play = self.method.train().begin_epoch(len(at.kept_epochs), at.epoch)
        order = torch.randperm(len(examples)).to(examples.pairs.device)
        if in_play is not None and in_play[examples.pairs].sum() > 1:
            order = order[in_play[examples.pairs[order]]]
        # Batches of nearly equal size: a last one of a single image would break batch normalisation.
        batches = order.tensor_split(max(1, round(len(order) / self.method.settings.batch_size - 0.01)))
        if self.stage.steps:
            batches = batches[: self.stage.steps - at.step]
        means: dict[str, float] = defaultdict(float)
        for rows in batches:
            if self.stage.steps:
                for group in self.optimizer.param_groups:
                    group["lr"] = group["peak"] * one_cycle((at.step + 0.5) / self.stage.steps)
            for name, loss in train_step(self.method, examples, rows, self.optimizer).items():
                means[name] += loss / len(batches)
            at.step += 1
        at.epoch += 1
        return dict(means)

    def _validate(self, validation: Validation) -> float:
        """Keeps the weights for each metric by which they are the best so far. Returns the figure that selects."""
        at = self.at
        if self.stage.criterion:
            figures = {validation.metric: validation.on_unseen(self.method, self.stage.criterion)}
        else:
            figures = validation.figures(validation.rank(self.method))
        at.validated_at = at.step
        for metric, figure in figures.items():
            if metric == "last" or figure > at.best_figures.get(metric, -math.inf):
                at.best_figures[metric] = figure
                at.best_weights[metric] = {name: value.clone() for name, value in self.method.state_dict().items()}
                if metric == validation.metric:
                    at.best_epoch = at.epoch
                    at.best_step = at.step
        return float(figures[validation.metric])


def one_cycle(share: float) -> float:
    return share / _WARM_UP if share < _WARM_UP else (1 + math.cos(math.pi * (share - _WARM_UP) / (1 - _WARM_UP))) / 2
