"""Runs a plan. Every finished run is a file of its own, so an interrupted benchmark resumes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from novelpair.audit.label_problems import label_problems
from novelpair.backbones.spec import Backbone, spec_of
from novelpair.compute.devices import reserves_gpu
from novelpair.compute.executors import run_tasks
from novelpair.data.dataset import Dataset
from novelpair.data.reading import research_data
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError
from novelpair.experiments.chosen_settings import write_chosen_settings
from novelpair.experiments.output.plots import write_plots
from novelpair.experiments.plans import DEFAULTS, Plan, PlanRow, make_plan
from novelpair.experiments.published import recognise
from novelpair.experiments.results import Cell, Finished
from novelpair.experiments.run_files import Record, find_run, model_folder_of, save_run
from novelpair.experiments.runs import Run, Shared, tested
from novelpair.experiments.summarising import summarise
from novelpair.experiments.tables import Table
from novelpair.io.files import PathLike
from novelpair.io.records import mark_folder, write_record
from novelpair.methods.recipes import left_open, recipe_for
from novelpair.methods.registry import method_named
from novelpair.progress import log
from novelpair.storage import model_folder
from novelpair.training.feature_choice import FeatureChoice
from novelpair.workflows.evaluate import check_can_choose_threshold

_MARKER = "benchmark.json"
_FORMAT = "novelpair-benchmark"
_VERSION = 1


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
    split: str | None = None,
    top_k: int | None = None,
    feasibility: str | None = None,
    feasibility_threshold: float | None = None,
    baseline: str | None = None,
    device: str = "auto",
    executor: str = "local",
    keep_models: bool = False,
) -> Table:
    """Compare methods, and write the tables and plots to a folder.

    Runs that the folder already holds are not repeated, unless their method is your own and its file has changed.
    Several processes may share the folder. Its tables are those of the last one to finish.

    Args:
        *data: Data sets, or their paths. By default, those that `config` names.
        out: The folder for the results.
        config: A plan: a TOML file, or the name of one of the papers' tables. The other arguments override it.
        methods: The methods to compare. With `config`, the rows to keep.
        splits: The splits of `config` to keep.
        seeds: How many runs each row has on each split. By default, 3.
        recipe: A name or a TOML file. Rows that it does not suit run with their defaults.
        settings: Values for every row whose method has the setting.
        backbone: The image network. By default, each row's recipe or method chooses.
        features: "pooled" or "layers". By default, each row's recipe or method chooses.
        precision: "fp32" or "int8", for the backbone.
        world: "closed" (the default), "open", or "both" side by side.
        split: The images to report on: "test" (the default) or "val".
        top_k: An image counts as right if its pair is among this many best. By default, 1.
        feasibility: A GloVe-format file or a text encoder, for the open world's mask. See `evaluate`.
        feasibility_threshold: The least feasibility that a pair needs. By default, each run's best on validation.
        baseline: The row that the others are compared with. By default, the first.
        device: "auto", "cpu" or "cuda".
        executor: "local" or "ray".
        keep_models: Save each run's model in `out`/models, for `compare` and `report`.

    Returns:
        The table, with one line for each data set, split and row.
    """
    overrides = {
        "seeds": seeds,
        "recipe": recipe,
        "settings": settings and dict(settings),
        "backbone": backbone,
        "features": features,
        "precision": precision,
        "world": world,
        "split": split,
        "top_k": top_k,
        "feasibility": feasibility,
        "feasibility_threshold": feasibility_threshold,
        "baseline": baseline,
    }
    plan = make_plan(config, methods, splits, overrides)
    datasets = [research_data(source) for source in data or plan.data]
    if not datasets:
        raise NovelpairError("Give at least one data set.")
    if mask := plan.mask:
        for dataset in datasets:
            mask.table(dataset.vocabulary, dataset.pairs("train"))  # Bad word vectors are refused before any training.
    folder, _ = mark_folder(out, _MARKER, _FORMAT, _VERSION)
    _say_who_lacks_the_recipe(plan)

    choice = FeatureChoice(plan.backbone, plan.features, plan.precision, device, executor)
    short_names = [_short_name(dataset) for dataset in datasets]
    cells = []
    for dataset, short_name in zip(datasets, short_names, strict=True):
        name = dataset.source if short_names.count(short_name) > 1 else short_name
        cells += _run_all(plan, dataset, name, choice, folder, keep_models)

    table = summarise(plan, cells)
    table.write(folder)
    write_chosen_settings(cells, folder / "settings.csv")
    write_plots(plan, cells, folder)
    write_record(folder / _MARKER, _FORMAT, _VERSION, {"plan": plan.model_dump(), **table.to_dict()})
    return table


@dataclass(frozen=True)
class _Job:
    """One run, and its place in the table."""

    cell: Cell
    draw: int
    seed: int
    label: str
    identities: dict[str, Record]
    """What decides the result, in each world."""
    stored: dict[str, Record]
    """The records that the folder held already, by world."""
    model_folder: Path


def _say_who_lacks_the_recipe(plan: Plan) -> None:
    if plan.recipe in (None, DEFAULTS):
        return
    lacking = [row.name for row in plan.rows if not row.recipe and not plan.recipe_of(row)]
    if lacking:
        log.info("The recipe %s is not for these rows, which run with defaults: %s.", plan.recipe, ", ".join(lacking))


def _short_name(data: Dataset) -> str:
    path = Path(data.source).absolute()
    return path.parent.name if path.stem == "labels" else path.stem


def _run_all(
    plan: Plan, data: Dataset, name: str, choice: FeatureChoice, folder: Path, keep_models: bool
) -> list[Cell]:
    warnings = Warnings(data.source)
    warnings.show(*data.problems, *(() if plan.splits else label_problems(data)))
    backbones = {row.name: _backbone(plan, row, data, choice) for row in plan.rows}
    public_name = recognise(data, resplit=bool(plan.splits))

    split_names = [split.name for split in plan.splits] or [""]
    cells = []
    for split, row in product(split_names, plan.rows):
        features = _in_words(backbones[row.name])
        cells.append(Cell(name, public_name, split, row.name, features, plan.recipe_of(row) or DEFAULTS))

    reused = 0
    for backbone in dict.fromkeys(backbones.values()):
        images = choice.embed(data, backbone)
        shared = Shared(
            images, spec_of(backbone), choice.device, plan.worlds, keep_models, plan.split, plan.top_k, plan.mask
        )
        warnings.show(*shared.images.data.problems)
        own_cells = [cell for cell in cells if backbones[cell.row] == backbone]
        jobs = _jobs(plan, own_cells, shared, folder)
        for job, outcome in run_tasks(tested, shared, jobs, choice.executor, gpu=reserves_gpu(choice.device)):
            if isinstance(outcome, str):
                log.warning("%s failed. %s", job.label, outcome)
                job.cell.failures.append(outcome)
                continue
            if outcome is None:
                records = job.stored
                reused += 1
            else:
                results, model = outcome
                if model:
                    model_folder.save(replace(model, backbone=backbone), job.model_folder)
                records = _save(job, results, folder)
                log.info("Finished %s.", job.label)
            job.cell.runs[job.draw, job.seed] = Finished(job.label, records)
    if reused:
        log.info("%s: %d run(s) were in %s already, and were not repeated.", name, reused, folder)
    return cells


def _backbone(plan: Plan, row: PlanRow, data: Dataset, choice: FeatureChoice) -> Backbone | None:
    """The row's choice of features comes first, then the plan's, the recipe's and the method's."""
    kind = method_named(row.method)
    own = replace(choice, backbone=row.backbone or choice.backbone, features=row.features or choice.features)
    own = replace(own, input_size=row.input_size).under(recipe_for(kind, plan.recipe_of(row)))
    return own.resolve(data, kind)


def _in_words(backbone: Backbone | None) -> str:
    if backbone is None:
        return "the data's own vectors"
    words = f"{backbone.spec.kind} features of {backbone.spec.backbone}"
    return f"{words} in int8" if backbone.spec.precision == "int8" else words


def _jobs(plan: Plan, cells: list[Cell], shared: Shared, folder: Path) -> Iterator[tuple[_Job, Run | None]]:
    """A job that the folder holds has no run. Each is looked up as its turn comes: another process may have done it."""
    rows = {row.name: row for row in plan.rows}
    for split, draw, data in _splits(plan, shared):
        if not len(data.part(plan.split)):
            raise NovelpairError(f"{data.source} has no {plan.split} images. Add some, or run novelpair split.")
        if shared.mask and shared.mask.threshold is None:
            check_can_choose_threshold(data)
        data_identity = shared.identity(data)
        own_cells = [cell for cell in cells if cell.split == split]
        for cell, seed in product(own_cells, range(plan.seeds)):
            row = rows[cell.row]
            parsed = plan.settings_of(row)
            settings = parsed.model_dump()
            given = parsed.model_dump(exclude_unset=True)
            identity = {"method": row.method, "settings": settings, "seed": seed, **data_identity}
            if given and left_open(method_named(row.method), parsed):
                identity["given"] = sorted(given)  # Its scoring_choices may replace any other setting.
            if settings.get("words", "random") != "random":
                identity["word_vectors"] = 2  # Version 1 left most of their columns at zero.
            identities = {world: identity | plan.measuring(world) for world in plan.worlds}
            needed = {metric for metric in plan.checkpoints.values() if metric != settings["select"]}

            stored = {}
            also_select: set[str] = set(needed)
            for world in plan.worlds:
                record = find_run(folder, identities[world])
                if record is None:
                    continue
                kept = record.get("checkpoints", {})
                also_select.update(kept)  # A run that is repeated keeps the checkpoints that other tables need.
                if needed.issubset(kept):
                    stored[world] = record

            place = f"{cell.data}, {split}, draw {draw}" if split else cell.data
            label = f"{place}, {row.name}, seed {seed}"
            job = _Job(cell, draw, seed, label, identities, stored, model_folder_of(folder, identity, label))
            lacks_model = shared.keep_models and not (job.model_folder / "model.json").exists()
            if len(stored) == len(plan.worlds) and not lacks_model:
                yield job, None
            else:
                yield job, Run(row.method, given, seed, data, tuple(sorted(also_select)))


def _save(job: _Job, results: dict[str, Record], folder: Path) -> dict[str, Record]:
    records = {}
    for world, result in results.items():
        content = {"data": job.cell.data, "split": job.cell.split, **result}
        records[world] = save_run(folder, job.identities[world], content)
    return records


def _splits(plan: Plan, shared: Shared) -> Iterator[tuple[str, int, Dataset]]:
    """Each split's name, the number of the draw, and the data so divided."""
    data = replace(shared.images.data, features=None)
    if not plan.splits and data.splits is None:
        log.info("%s has no split, so the default one is made.", data.source)
        yield "", 0, shared.images.split().data
    elif not plan.splits:
        yield "", 0, data
    for split in plan.splits:
        arguments = split.model_dump(exclude={"name", "draws"})
        for draw in range(split.draws):
            yield split.name, draw, shared.images.split(seed=draw, **arguments).data
