"""One training run as a task for an executor, and what identifies it."""

import copy
import hashlib
import platform
import time
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from novelpair import __version__
from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import FeatureSpec
from novelpair.compute.devices import device_for_methods
from novelpair.datasets.dataset import Dataset
from novelpair.datasets.fingerprint import fingerprint
from novelpair.errors import NovelpairError
from novelpair.inference.trained_head import TrainedHead
from novelpair.methods.base import Method
from novelpair.methods.registry import method_named
from novelpair.methods.settings import Settings
from novelpair.model import Model
from novelpair.storage.model_folder import StoredModel
from novelpair.training.folds import redrawn
from novelpair.training.pipeline import fit_folds, task_of, train_head, usable_rows
from novelpair.training.selection import choose_scoring
from novelpair.workflows.evaluate import evaluation_and_outcomes

_UNSEEN_PAIRS_TO_TUNE_ON = 100  # Stored studies were judged on as many.


@dataclass(frozen=True)
class Shared:
    """What the runs on one data set share."""

    images: EmbeddedDataset
    features: FeatureSpec | None
    device: str
    worlds: tuple[str, ...] = ("closed",)
    keep_models: bool = False

    def identity(self, data: Dataset) -> dict[str, Any]:
        """Of these images under the split of `data`."""
        return {
            "split_fingerprint": fingerprint(data),
            "images": hashlib.sha256(b"".join(sorted(self.images.digests))).hexdigest()[:16],
            "features": self.features and self.features.fingerprint,
        }


@dataclass(frozen=True)
class Run:
    method: str
    settings: dict[str, Any]
    seed: int
    data: Dataset | None = None
    """The shared images under another split."""
    also_select: tuple[str, ...] = ()
    """Further validation metrics, whose best checkpoints are tested too."""

    def images(self, shared: Shared) -> EmbeddedDataset:
        return replace(shared.images, data=self.data or shared.images.data)

    def arguments(self, shared: Shared) -> tuple[type[Method], Settings, EmbeddedDataset, FeatureSpec | None, int, str]:
        """Of `train_head`."""
        kind = method_named(self.method)
        settings = kind.settings_type.parse(self.settings)
        return kind, settings, self.images(shared), shared.features, self.seed, device_for_methods(shared.device)


def validation_figure(shared: Shared, run: Run) -> float | str:
    """The figure that the run selects by, or why it failed."""
    kind, settings, images, features, seed, device = run.arguments(shared)
    try:
        images = usable_rows(kind, images)
        splits = [images.data]
        if kind.cross_validated:
            splits += redrawn(images.data, seed, _UNSEEN_PAIRS_TO_TUNE_ON)
        fits = fit_folds(kind, settings, task_of(images.part("train"), features), images, splits, seed, device)
        choose_scoring([(fitted.method, validation) for fitted, validation in fits], by_accuracy=False)
    except NovelpairError as error:
        return str(error)
    fitted, validation = fits[0]
    return validation.figure(fitted.method)


def tested(shared: Shared, run: Run) -> tuple[dict[str, dict[str, Any]], TrainedHead | None] | str:
    """The run's results on the test split in each world, and its head if that is to be kept. Or why it failed."""
    began = time.process_time()
    try:
        trained = train_head(*run.arguments(shared), also_select=run.also_select)
    except NovelpairError as error:
        return str(error)

    model = Model(StoredModel(trained.head, None), method=trained.method)
    head = copy.deepcopy(trained.head) if shared.keep_models else None  # Other checkpoints overwrite the weights.
    images = run.images(shared)
    results: dict[str, dict[str, Any]] = {
        world: _measured(model, images, world) | {"checkpoints": {}} for world in shared.worlds
    }
    for metric in run.also_select:
        if metric in trained.checkpoints:
            trained.method.load_state_dict(trained.checkpoints[metric])
            trained.method.scoring_choices()  # The choice stands, but a method may ready its score here.
        for world in shared.worlds:
            results[world]["checkpoints"][metric] = _measured(model, images, world)

    versions = {"novelpair": __version__, "python": platform.python_version()}
    for package in "torch", "numpy", "onnxruntime", "timm", "transformers":
        versions[package] = metadata.version(package)
    common = {
        "backbone": shared.features and shared.features.model_dump(),
        "chosen_settings": trained.method.settings.model_dump(),
        "training": model.summary.model_dump(),
        "history": [epoch.model_dump() for epoch in model.history],
        "cpu_seconds": time.process_time() - began,
        "versions": versions,
    }
    return {world: common | result for world, result in results.items()}, head


def _measured(model: Model, images: EmbeddedDataset, world: str) -> dict[str, Any]:
    evaluation, outcomes = evaluation_and_outcomes(model, images.part("test"), world, 1)
    evaluation = replace(evaluation, split_fingerprint=fingerprint(images.data))
    return {"evaluation": evaluation.to_dict(), "outcomes": outcomes.model_dump(mode="json")}
