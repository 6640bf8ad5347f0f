"""Searches a method's settings on validation: coarse, then fine, then the finalists over three seeds.

The study is one JSON file. Optuna proposes from the trials recorded there, so a rerun continues as if uninterrupted.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from novelpair.compute.executors import run_tasks
from novelpair.data.dataset import Dataset, part_or_all
from novelpair.data.label_problems import label_problems
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, import_extra
from novelpair.experiments.proposals import Trial, propose, succeeded
from novelpair.experiments.runs import Run, Shared, validation_figure
from novelpair.features.runtimes import spec_of
from novelpair.files import PathLike, write_whole
from novelpair.methods.recipes import settings_for
from novelpair.methods.registry import code_digest, method_named
from novelpair.model.feature_choice import FeatureChoice
from novelpair.model.training import check_seed
from novelpair.progress import log
from novelpair.records import claim_folder, read_record, write_record
from novelpair.training.learning import held_out_split, without_test
from novelpair.training.selection import is_judgeable

_MARKER, _FORMAT, _VERSION = "study.json", "novelpair-study", 1
_FINALISTS, _SEEDS = 3, 3


@dataclass(frozen=True)
class Tuning:
    method: str
    metric: str
    figure: float
    """The winner's mean on validation."""
    settings: dict[str, Any]
    recipe: str
    """A file for `train`'s and `benchmark`'s `recipe`."""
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
    precision: str = "fp32",
    seed: int = 0,
    device: str = "auto",
    executor: str = "local",
) -> Tuning:
    """`metric` is auc, hm, harmonic, closed or ausuc. `settings` are held fixed. The test split is never read."""
    import_extra("optuna", "tune")
    kind, fixed = method_named(method), {**(settings or {}), **({"select": metric} if metric else {})}
    given, folder = settings_for(kind, recipe, fixed), claim_folder(out, _MARKER, _FORMAT)
    stored = read_record(folder / _MARKER, _FORMAT, _VERSION) if (folder / _MARKER).exists() else None
    # A study goes on with the method as it was when the study began.
    earlier = given._before_added if stored else {}
    added = earlier.keys() - stored["study"]["settings"].keys() - given.model_fields_set if stored else set()
    base = given.model_dump() | earlier | given.model_dump(exclude_unset=True)
    ranges = {name: span for name, span in given.ranges().items() if name not in {*fixed, *added}}
    if not ranges or trials < 1:
        raise NovelpairError(
            f"{method} has no setting left to search." if trials > 0 else "--trials must be at least 1."
        )
    check_seed(seed)
    shared = _shared(as_dataset(data), FeatureChoice(backbone, features, precision, device, executor), method, seed)
    identity = {
        "method": method,
        "settings": {name: value for name, value in base.items() if name not in added},
        "searched": list(ranges),
        "seed": seed,
        **shared.identity(shared.images.data),
    }
    study = identity | {"code": code_digest(kind)}
    history = _history(stored, identity, study["code"], folder) if stored else []

    def save() -> None:
        write_record(folder / _MARKER, _FORMAT, _VERSION, {"study": study, "trials": [*map(asdict, history)]})

    def complete(chosen: list[Trial], seeds: int) -> None:
        tasks = [
            (trial, Run(method, base | trial.values, seed + offset))
            for trial in chosen
            for offset in range(len(trial.figures), seeds)
        ]
        for trial, outcome in (
            run_tasks(validation_figure, shared, tasks, executor, gpu=device == "cuda") if tasks else ()
        ):
            trial.figures.append(None if isinstance(outcome, str) else outcome)
            save()
            number = next(number for number, other in enumerate(history, 1) if other is trial)
            shown = outcome if isinstance(outcome, str) else f"{outcome:.1f}"
            log.info("Trial %d (%s), seed %d: %s", number, trial.phase, seed + len(trial.figures) - 1, shown)

    complete(history, 1)
    while len(history) < trials:
        history += propose(history, ranges, base, -(-trials // 2), trials, seed)
        save()
        complete(history, 1)
    finalists = sorted(succeeded(history), key=Trial.first_figure, reverse=True)[:_FINALISTS]
    if not finalists:
        raise NovelpairError("Every trial failed; the reasons are above. Fix them, then tune into another --out.")
    complete(finalists, _SEEDS)
    best = max(finalists, key=Trial.mean_figure)
    chosen = {name: value for name, value in (base | best.values).items() if value is not None}
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in chosen.items()]
    write_whole(folder / "best.toml", "\n".join([f"method = {json.dumps(method)}", "", "[settings]", *lines, ""]))
    return Tuning(method, base["select"], best.mean_figure(), chosen, str(folder / "best.toml"), history)


def _shared(data: Dataset, choice: FeatureChoice, method: str, seed: int) -> Shared:
    Warnings(data.source).show(*data.problems, *label_problems(data))
    extractor = choice.extractor(data, method_named(method))
    images = without_test(choice.featured(part_or_all(data, "train", "val"), extractor))
    if not is_judgeable(images.data):
        log.info("%s has no validation split with seen and unseen pairs, so one is made.", data.source)
        images = without_test(held_out_split(images.part("train"), seed, None))
    return Shared(images, spec_of(extractor), choice.device)


def _history(record: dict[str, Any], identity: dict[str, Any], code: object, folder: Path) -> list[Trial]:
    if differing := [key for key in identity if record["study"].get(key) != identity[key]]:
        raise NovelpairError(
            f"{folder / _MARKER} is another study (it differs in {differing[0]}). Choose another --out."
        )
    if record["study"].get("code", code) != code:
        raise NovelpairError(f"The method's file has changed since {folder} was begun. Choose another --out.")
    return [Trial(**trial) for trial in record["trials"]]
