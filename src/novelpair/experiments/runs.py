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
from novelpair.data.dataset import Dataset
from novelpair.data.fingerprint import fingerprint
from novelpair.errors import NovelpairError
from novelpair.evaluation.feasibility import Feasibility
from novelpair.filling.engine import Engine
from novelpair.filling.fitted import StoredModel
from novelpair.filling.learning.pipeline import learn, usable_rows
from novelpair.methods.registry import method_named
from novelpair.model import Model
from novelpair.training.folds import redrawn
from novelpair.training.photo_heads import fit_folds, task_of
from novelpair.training.request import Request
from novelpair.training.selection import choose_scoring
from novelpair.workflows.evaluate import count_trained, evaluation_of, held_out_of, with_threshold

_UNSEEN_PAIRS_TO_TUNE_ON = 100  # Stored studies were judged on as many.


@dataclass(frozen=True)
class Shared:
    """What the runs on one data set share."""

    images: EmbeddedDataset
    features: FeatureSpec | None
    device: str
    worlds: tuple[str, ...] = ("closed",)
    keep_models: bool = False
    split: str = "test"
    top_k: int = 1
    mask: Feasibility | None = None
    """For the open world."""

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

    def request(self, shared: Shared) -> Request:
        kind = method_named(self.method)
        settings = kind.settings_type.parse(self.settings)
        device = device_for_methods(shared.device)
        return Request(kind, settings, shared.features, self.seed, device, also_select=self.also_select)


def validation_figure(shared: Shared, run: Run) -> float | str:
    """The figure that the run selects by, or why it failed."""
    request = run.request(shared)
    try:
        images = usable_rows(request.kind, run.images(shared))
        splits = [images.data]
        if request.kind.cross_validated:
            splits += redrawn(images.data, run.seed, _UNSEEN_PAIRS_TO_TUNE_ON)
        fits = fit_folds(request, task_of(images.part("train"), shared.features), images, splits)
        choose_scoring([(fitted.method, validation) for fitted, validation in fits], by_accuracy=False)
    except NovelpairError as error:
        return str(error)
    fitted, validation = fits[0]
    return validation.figure(fitted.method)


def tested(shared: Shared, run: Run) -> tuple[dict[str, dict[str, Any]], StoredModel | None] | str:
    """The run's results in each world, and its model if that is to be kept. Or why it failed."""
    began = time.process_time()
    try:
        trained = learn(run.request(shared), run.images(shared))
    except NovelpairError as error:
        return str(error)

    assert trained.method is not None
    stored = StoredModel(trained.fitted, trained.lineage, None)
    model = Model(Engine(stored, method=trained.method))
    kept = copy.deepcopy(stored) if shared.keep_models else None  # Other checkpoints overwrite the weights.
    images = run.images(shared)
    results: dict[str, dict[str, Any]] = {
        world: _measured(shared, model, images, world) | {"checkpoints": {}} for world in shared.worlds
    }
    for metric in run.also_select:
        if metric in trained.checkpoints:
            trained.method.load_state_dict(trained.checkpoints[metric])
            trained.method.scoring_choices()  # The choice stands, but a method may ready its score here.
        for world in shared.worlds:
            results[world]["checkpoints"][metric] = _measured(shared, model, images, world)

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
    return {world: common | result for world, result in results.items()}, kept


def _measured(shared: Shared, model: Model, images: EmbeddedDataset, world: str) -> dict[str, Any]:
    mask = shared.mask if world == "open" else None
    if mask and mask.threshold is None:
        mask = with_threshold(mask, model, images.part("val"))
    part = images.part(shared.split)
    evaluation, outcomes = evaluation_of(model, held_out_of(model, part, world), world, shared.top_k, mask)
    if shared.split == "val" and (trained := count_trained(model, part)):
        evaluation.notes.append(f"{model.method} was also trained on {trained} of these images.")
    evaluation = replace(evaluation, split_fingerprint=fingerprint(images.data))
    return {"evaluation": evaluation.to_dict(), "outcomes": outcomes and outcomes.model_dump(mode="json")}
