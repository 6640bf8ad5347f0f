"""Searches a method's settings on validation: coarse, then fine, then the finalists over three seeds.

The study is one JSON file. Optuna proposes from the trials recorded there, so a rerun continues as if uninterrupted.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from novelpair.audit.label_problems import label_problems
from novelpair.backbones.choosing import in_int8
from novelpair.backbones.preprocessing import feature_spec, papers_resize
from novelpair.backbones.spec import Backbone, spec_of
from novelpair.compute.devices import reserves_gpu
from novelpair.compute.executors import run_tasks
from novelpair.data.dataset import Dataset, part_or_all, without_text
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, import_extra
from novelpair.experiments.proposals import Trial, propose, succeeded
from novelpair.experiments.runs import Run, Shared, validation_figure
from novelpair.filling.learning.pipeline import without_test
from novelpair.io.files import PathLike
from novelpair.io.records import claim_folder, read_record, write_record
from novelpair.methods.base import Method
from novelpair.methods.recipes import Recipe, is_file, left_open, recipe_for, settings_for, write_recipe
from novelpair.methods.registry import code_digest, method_named
from novelpair.progress import log
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.folds import held_out_split, is_judgeable
from novelpair.workflows.train import check_seed

_MARKER = "study.json"
_FORMAT = "novelpair-study"
_VERSION = 1
_FINALISTS = 3
_SEEDS = 3


@dataclass(frozen=True)
class Tuning:
    """What `tune` found.

    Attributes:
        method: The name of the method.
        metric: The validation figure that was maximised.
        figure: The winner's mean of that figure.
        settings: The winner's settings.
        recipe: The path of a file that `train` and `benchmark` take as `recipe`.
        trials: Every trial, in order.
    """

    method: str
    metric: str
    figure: float
    settings: dict[str, Any]
    recipe: str
    trials: list[Trial]


def tune(
    data: Dataset | PathLike,
    *,
    method: str,
    out: PathLike,
    trials: int = 24,
    metric: str | None = None,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    backbone: str | None = None,
    features: str | None = None,
    precision: str | None = None,
    seed: int = 0,
    device: str = "auto",
    executor: str = "local",
    input_size: int | None = None,
) -> Tuning:
    """Search a method's settings on validation data. The test split is never read.

    Args:
        data: A data set, or the path of one.
        method: The name of the method to tune.
        out: The study's folder. A second call with the same folder resumes the study.
        trials: How many settings to try. Half are coarse and half are fine.
        metric: The validation figure to maximise: auc, hm, harmonic, closed or ausuc.
        recipe: The settings to start from, by name or as a TOML file.
        settings: Values that are held fixed.
        backbone: The image network. By default, the recipe's or the method's.
        features: "pooled" or "layers". By default, the recipe's or the method's.
        precision: "fp32" or "int8", for the backbone.
        seed: Of the search, and of each trial's first run.
        device: "auto", "cpu" or "cuda".
        executor: "local" or "ray".
        input_size: The side, in pixels, of what the backbone sees. By default it follows the backbone and the photos.

    Returns:
        The best settings and every trial. The settings and the choice of features are also in `out`/best.toml.
    """
    import_extra("optuna", "tune")
    kind = method_named(method)
    fixed = dict(settings or {})
    if metric:
        fixed["select"] = metric
    parsed = settings_for(kind, recipe, fixed)
    base = parsed.model_dump()
    not_given = left_open(kind, parsed)
    folder = claim_folder(out, _MARKER, _FORMAT)
    file = folder / _MARKER

    stored = read_record(file, _FORMAT, _VERSION) if file.exists() else None
    added_since = []
    if stored:
        begun = stored["study"]["settings"]
        added_since = [name for name in kind.settings_type.before_added if name not in begun and name not in fixed]
        # The study goes on with the settings that it began with. Only the user's own can make it another study.
        own = {*fixed, *recipe_for(kind, recipe).settings} if recipe and is_file(recipe) else set(fixed)
        if stored.get("recipe", recipe) == recipe:
            earlier = kind.settings_type.before_added | begun
            changed = {name: earlier[name] for name in base.keys() - own if earlier.get(name, base[name]) != base[name]}
            if changed:
                log.info("The study goes on with the settings that it began with: %s.", changed)
            base |= changed
            not_given -= changed.keys()
    given = {name: value for name, value in base.items() if name not in not_given}

    ranges = kind.settings_type.ranges()
    ranges = {name: span for name, span in ranges.items() if name not in fixed and name not in added_since}
    if trials < 1:
        raise NovelpairError("--trials must be at least 1.")
    if not ranges:
        raise NovelpairError(f"{method} has no setting left to search.")
    check_seed(seed)

    asked = FeatureChoice(backbone, features, precision, device, executor, input_size).under(recipe_for(kind, recipe))
    shared = _shared(without_text(as_dataset(data)), asked, kind, seed, stored["study"]["features"] if stored else None)
    study = {
        "method": method,
        "settings": {name: value for name, value in base.items() if name not in added_since},
        "searched": list(ranges),
        "seed": seed,
        **shared.identity(shared.images.data),
        "code": code_digest(kind),
    }
    history = []
    if stored:
        _check_same_study(stored["study"], study, folder)
        history = [Trial(**trial) for trial in stored["trials"]]

    def save() -> None:
        content = {"study": study, "recipe": recipe, "trials": [asdict(trial) for trial in history]}
        write_record(file, _FORMAT, _VERSION, content)

    def complete(chosen: list[Trial], seeds: int) -> None:
        tasks = []
        for trial in chosen:
            for offset in range(len(trial.figures), seeds):
                tasks.append((trial, Run(method, given | trial.values, seed + offset)))
        if not tasks:
            return
        for trial, outcome in run_tasks(validation_figure, shared, tasks, executor, gpu=reserves_gpu(device)):
            trial.figures.append(None if isinstance(outcome, str) else outcome)
            save()
            number = next(number for number, other in enumerate(history, 1) if other is trial)
            shown = outcome if isinstance(outcome, str) else f"{outcome:.1f}"
            log.info("Trial %d (%s), seed %d: %s", number, trial.phase, seed + len(trial.figures) - 1, shown)

    complete(history, 1)
    while len(history) < trials:
        history += propose(history, ranges, base, math.ceil(trials / 2), trials, seed)
        save()
        complete(history, 1)
    finalists = sorted(succeeded(history), key=Trial.first_figure, reverse=True)[:_FINALISTS]
    if not finalists:
        raise NovelpairError("Every trial failed; the reasons are above. Fix them, then tune into another --out.")
    complete(finalists, _SEEDS)

    best = max(finalists, key=Trial.mean_figure)
    best_settings = {name: value for name, value in (given | best.values).items() if value is not None}
    write_recipe(Recipe(best_settings, method, _features_asked_for(asked, shared)), folder / "best.toml")
    return Tuning(method, base["select"], best.mean_figure(), best_settings, str(folder / "best.toml"), history)


def _as_begun(backbone: Backbone, choice: FeatureChoice, data: Dataset, fingerprint: str) -> Backbone:
    """A study that began with an earlier release's input size or preprocessing goes on with it."""
    spec = backbone.spec
    for size, version in product({spec.size, feature_spec(spec.backbone, spec.kind, choice.input_size).size}, (1, 2)):
        changes = {"size": size, "resize": papers_resize(spec.kind, size), "version": version, "int8_graph": None}
        earlier = Backbone(spec.model_copy(update=changes))
        if spec.precision == "int8":
            earlier = in_int8(earlier, part_or_all(data, "train").paths)
        if earlier.spec.fingerprint == fingerprint:
            return earlier
    return backbone


def _shared(data: Dataset, choice: FeatureChoice, kind: type[Method], seed: int, begun_with: str | None) -> Shared:
    Warnings(data.source).show(*data.problems, *label_problems(data))
    backbone = choice.resolve(data, kind)
    if backbone and begun_with and begun_with != backbone.spec.fingerprint:
        backbone = _as_begun(backbone, choice, data, begun_with)
    images = without_test(choice.embed(part_or_all(data, "train", "val"), backbone))
    if not is_judgeable(images.data):
        log.info("%s has no validation split with seen and unseen pairs, so one is made.", data.source)
        images = without_test(held_out_split(images.part("train"), seed, None))
    return Shared(images, spec_of(backbone), choice.device)


def _check_same_study(stored: Mapping[str, Any], study: Mapping[str, Any], folder: Path) -> None:
    for key, value in study.items():
        if key != "code" and stored.get(key) != value:
            raise NovelpairError(f"{folder / _MARKER} is another study (it differs in {key}). Choose another --out.")
    if "code" in stored and stored["code"] != study["code"]:
        raise NovelpairError(f"The method's file has changed since {folder} was begun. Choose another --out.")


def _features_asked_for(choice: FeatureChoice, shared: Shared) -> dict[str, str]:
    """What was left to the method is left to it in the recipe too."""
    asked = {}
    if choice.backbone and shared.features:
        asked["backbone"] = shared.features.backbone
    if choice.features:
        asked["features"] = choice.features
    if choice.precision == "int8":
        asked["precision"] = choice.precision
    if choice.input_size:
        asked["input_size"] = str(choice.input_size)
    return asked
