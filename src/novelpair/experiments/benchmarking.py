"""Runs a plan. Every finished run is a file of its own, so an interrupted benchmark resumes."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from novelpair.compute.executors import run_tasks
from novelpair.data.dataset import Dataset
from novelpair.data.label_problems import label_problems
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.results import figure_names
from novelpair.experiments.plans import Plan, Row, make_plan
from novelpair.experiments.plots import write_plots
from novelpair.experiments.published import recognise
from novelpair.experiments.runs import Run, Shared, tested
from novelpair.experiments.tables import Cell, Table, summarise
from novelpair.features.runtimes import Extractor, spec_of
from novelpair.files import PathLike
from novelpair.methods.registry import code_digest, method_named
from novelpair.model.feature_choice import FeatureChoice
from novelpair.progress import log
from novelpair.records import mark_folder, read_record, write_record

_MARKER, _FORMAT, _RUN_FORMAT, _VERSION = "benchmark.json", "novelpair-benchmark", "novelpair-run", 1
_OWN_VECTORS = "the data's own vectors"


def benchmark(
    *data: Dataset | PathLike,
    out: PathLike,
    config: PathLike | None = None,
    methods: Sequence[str] = (),
    splits: Sequence[str] = (),
    seeds: int | None = None,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    backbone: str | None = None,
    features: str | None = None,
    precision: str | None = None,
    world: str | None = None,
    device: str = "auto",
    executor: str = "local",
) -> Table:
    """Compare methods on test splits, and write the tables and plots to the folder `out`.

    `config` is a TOML file, or the name of one of the papers' tables. Runs that `out` already holds are not repeated,
    unless their method is your own and its file has changed.
    """
    overrides = {"seeds": seeds, "recipe": recipe, "settings": settings and dict(settings), "world": world}
    plan = make_plan(
        config, methods, splits, overrides | {"backbone": backbone, "features": features, "precision": precision}
    )
    for name in plan.figures:
        check_choice("figure", name, figure_names())
    if not (datasets := [as_dataset(source) for source in data or plan.data]):
        raise NovelpairError("Give at least one data set.")
    folder, _ = mark_folder(out, _MARKER, _FORMAT, _VERSION)
    choice = FeatureChoice(plan.backbone, plan.features, plan.precision, device, executor)
    names = [_short_name(dataset) for dataset in datasets]
    results: dict[Cell, list[dict[str, Any] | str]] = {}
    for dataset, name in zip(datasets, names, strict=True):
        results |= _run_all(plan, dataset, dataset.source if names.count(name) > 1 else name, choice, folder)
    table = summarise(plan, results)
    table.write(folder)
    write_plots(plan, results, folder)
    write_record(folder / _MARKER, _FORMAT, _VERSION, {"plan": plan.model_dump(), **table.to_dict()})
    return table


def _short_name(data: Dataset) -> str:
    path = Path(data.source).absolute()
    return path.parent.name if path.stem == "labels" else path.stem


def _run_all(
    plan: Plan, data: Dataset, name: str, choice: FeatureChoice, folder: Path
) -> dict[Cell, list[dict[str, Any] | str]]:
    warnings, known = Warnings(data.source), recognise(data, resplit=bool(plan.splits))
    warnings.show(*data.problems, *(() if plan.splits else label_problems(data)))
    by_extractor: dict[Extractor | None, list[Row]] = {}
    features = {}
    for row in plan.rows:
        own = replace(choice, backbone=row.backbone or choice.backbone, features=row.features or choice.features)
        by_extractor.setdefault(extractor := own.extractor(data, method_named(row.method)), []).append(row)
        features[row.name] = (
            f"{extractor.spec.kind} features of {extractor.spec.backbone}" if extractor else _OWN_VECTORS
        )
    split_names = [split.name for split in plan.splits] or [""]
    cells = {(split, row): Cell(name, known, split, row, features[row]) for split in split_names for row in features}
    results: dict[Cell, list[dict[str, Any] | str]] = {cell: [] for cell in cells.values()}
    reused = 0
    for extractor, rows in by_extractor.items():
        shared = Shared(choice.featured(data, extractor), spec_of(extractor), choice.device, plan.world)
        warnings.show(*shared.images.data.problems)
        tasks = _tasks(plan, rows, shared, folder)
        for (split, row, record, path), outcome in run_tasks(
            tested, shared, tasks, choice.executor, gpu=choice.device == "cuda"
        ):
            what = ", ".join(filter(None, [name, split, row.name, f"seed {record['seed']}"]))
            if isinstance(outcome, str):
                log.warning("%s failed. %s", what, outcome)
            elif not outcome:
                reused += 1
            else:
                write_record(path, _RUN_FORMAT, _VERSION, {"data": name, "split": split, **record, **outcome})
                log.info("Finished %s.", what)
            stored = outcome if isinstance(outcome, str) else read_record(path, _RUN_FORMAT, _VERSION)["evaluation"]
            results[cells[split, row.name]].append(stored)
    if reused:
        log.info("%s: %d run(s) were in %s already, and were not repeated.", name, reused, folder)
    return results


def _tasks(
    plan: Plan, rows: list[Row], shared: Shared, folder: Path
) -> Iterator[tuple[tuple[str, Row, dict[str, Any], Path], Run | None]]:
    for split, data in _splits(plan, shared):
        if not len(data.part("test")):
            raise NovelpairError(f"{data.source} has no test images. Add some, or run novelpair split.")
        identity = shared.identity(data)
        for row, seed in product(rows, range(plan.seeds)):
            settings = plan.settings_of(row).model_dump()
            record = {"method": row.method, "settings": settings, "seed": seed, "world": plan.world, **identity}
            path = (
                folder / "runs" / f"{hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]}.json"
            )
            record["code"] = code = code_digest(method_named(row.method))
            done = path.exists() and read_record(path, _RUN_FORMAT, _VERSION).get("code", code) == code
            yield (split, row, record, path), None if done else Run(row.method, settings, seed, data)


def _splits(plan: Plan, shared: Shared) -> Iterator[tuple[str, Dataset]]:
    data = replace(shared.images.data, features=None)
    if not plan.splits and data.splits is None:
        log.info("%s has no split, so the default one is made.", data.source)
        yield "", shared.images.split().data
    elif not plan.splits:
        yield "", data
    for split in plan.splits:
        for draw in range(split.draws):
            yield split.name, shared.images.split(seed=draw, **split.model_dump(exclude={"name", "draws"})).data
