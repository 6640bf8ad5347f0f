"""One training run as a task for an executor, and what identifies it."""

import hashlib
import platform
import time
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from novelpair import __version__
from novelpair.compute.devices import device_for_methods
from novelpair.data.dataset import Dataset
from novelpair.data.fingerprint import fingerprint
from novelpair.errors import NovelpairError
from novelpair.features.datasets import Featured
from novelpair.features.spec import FeatureSpec
from novelpair.methods.base import Method
from novelpair.methods.registry import method_named
from novelpair.methods.settings import Settings
from novelpair.model.evaluating import evaluation_and_outcomes
from novelpair.training.learning import Learnt, fit_and_select, learn


@dataclass(frozen=True)
class Shared:
    """What the runs on one data set share."""

    images: Featured
    features: FeatureSpec | None
    device: str
    worlds: tuple[str, ...] = ("closed",)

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

    def images(self, shared: Shared) -> Featured:
        return replace(shared.images, data=self.data or shared.images.data)

    def arguments(self, shared: Shared) -> tuple[type[Method], Settings, Featured, FeatureSpec | None, int, str]:
        """Of `learn`, and of `fit_and_select`."""
        kind = method_named(self.method)
        settings = kind.settings_type.parse(self.settings)
        return kind, settings, self.images(shared), shared.features, self.seed, device_for_methods(shared.device)


def validation_figure(shared: Shared, run: Run) -> float | str:
    """The figure that the run selects by, or why it failed."""
    try:
        fitted, validation = fit_and_select(*run.arguments(shared))
    except NovelpairError as error:
        return str(error)
    return validation.figure(fitted.method)


def tested(shared: Shared, run: Run) -> dict[str, dict[str, Any]] | str:
    """The run's results on the test split in each world, or why it failed."""
    began = time.process_time()
    try:
        learnt = learn(*run.arguments(shared), also_select=run.also_select)
    except NovelpairError as error:
        return str(error)

    images = run.images(shared)
    results = {world: _measured(learnt, images, world) | {"checkpoints": {}} for world in shared.worlds}
    for metric in run.also_select:
        if metric in learnt.checkpoints:
            learnt.method.load_state_dict(learnt.checkpoints[metric])
            learnt.method.scoring_choices()  # The choice stands, but a method may ready its score here.
        for world in shared.worlds:
            results[world]["checkpoints"][metric] = _measured(learnt, images, world)

    versions = {"novelpair": __version__, "python": platform.python_version()}
    for package in "torch", "numpy", "onnxruntime", "timm", "transformers":
        versions[package] = metadata.version(package)
    common = {
        "backbone": shared.features and shared.features.model_dump(),
        "chosen_settings": learnt.method.settings.model_dump(),
        "training": learnt.summary.model_dump(),
        "history": [epoch.model_dump() for epoch in learnt.history],
        "cpu_seconds": time.process_time() - began,
        "versions": versions,
    }
    return {world: common | result for world, result in results.items()}


def _measured(learnt: Learnt, images: Featured, world: str) -> dict[str, Any]:
    evaluation, outcomes = evaluation_and_outcomes(learnt, images.part("test"), world, 1)
    evaluation = replace(evaluation, split_fingerprint=fingerprint(images.data))
    return {"evaluation": evaluation.to_dict(), "outcomes": outcomes.model_dump(mode="json")}
