"""What a benchmark runs: splits × rows × seeds, from a TOML file or from arguments."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt, ValidationError

from novelpair.data.dataset import SPLIT_WORDS
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.feasibility import Feasibility, asked_for
from novelpair.evaluation.results import figure_names
from novelpair.io.files import PathLike, existing_path
from novelpair.methods.recipes import is_file, named_recipes, read_recipe, settings_for
from novelpair.methods.registry import method_named, methods
from novelpair.methods.settings import Metric, Settings

DEFAULTS = "defaults"
"""The recipe that changes nothing."""


class SplitPlan(BaseModel, extra="forbid"):
    """Arguments of `split_dataset`, and how many times to draw."""

    name: str
    unseen: float
    overlapping: bool = False
    exact_ratio: bool = False
    group: str | None = None
    draws: PositiveInt = 1


class PlanRow(BaseModel, extra="forbid"):
    """One line of the table. What it leaves out comes from the plan."""

    method: str
    name: str = ""
    recipe: str | None = None
    settings: dict[str, Any] = {}
    backbone: str | None = None
    features: str | None = None
    input_size: PositiveInt | None = None


class Plan(BaseModel, extra="forbid"):
    title: str = "Benchmark"
    data: list[str] = []
    splits: list[SplitPlan] = []
    """None means each data set's own split."""
    rows: list[PlanRow] = []
    seeds: PositiveInt = 3
    recipe: str | None = None
    """For every row that it suits. The other rows run with their defaults."""
    settings: dict[str, Any] = {}
    """For every row whose method has the setting."""
    backbone: str | None = None
    features: str | None = None
    precision: str | None = None
    world: Literal["closed", "open", "both"] = "closed"
    split: Literal["test", "val"] = "test"
    """The images that the figures are of."""
    top_k: PositiveInt = 1
    feasibility: str | None = None
    """The word vectors of the open world's mask."""
    feasibility_threshold: float | None = None
    figures: list[str] = ["best_seen", "best_unseen", "best_hm", "auc"]
    """The table's columns: keys of an evaluation, with dots between levels."""
    checkpoints: dict[str, Metric] = {}
    """For a figure, the validation metric whose best checkpoint gives it. Others follow the setting `select`."""
    baseline: str | None = None
    """The row that the others are compared with. By default, the first."""

    @property
    def worlds(self) -> tuple[str, ...]:
        return ("closed", "open") if self.world == "both" else (self.world,)

    @property
    def mask(self) -> Feasibility | None:
        return asked_for(self.feasibility, self.feasibility_threshold, "open" in self.worlds)

    def measuring(self, world: str) -> dict[str, Any]:
        """How a run is measured. Defaults are left out, as they are in the runs of earlier releases."""
        names = {"top_k", "feasibility", "feasibility_threshold"} if world == "open" else {"top_k"}
        how = {"world": world, **self.model_dump(include=names, exclude_defaults=True)}
        return how if self.split == "test" else how | {"evaluated_split": self.split}

    def recipe_of(self, row: PlanRow) -> str | None:
        """A name or a file. None means the method's defaults."""
        if row.recipe:
            return None if row.recipe == DEFAULTS else row.recipe
        if self.recipe and _suits(self.recipe, row.method):
            return self.recipe
        return None

    def settings_of(self, row: PlanRow) -> Settings:
        kind = method_named(row.method)
        shared = {name: value for name, value in self.settings.items() if name in kind.settings_type.model_fields}
        return settings_for(kind, self.recipe_of(row), shared | row.settings)


def _suits(recipe: str, method: str) -> bool:
    kind = method_named(method)
    if is_file(recipe):
        return read_recipe(recipe).suits(kind)
    return recipe in named_recipes(kind)


def shipped() -> dict[str, Path]:
    folder = Path(str(resources.files(__package__))) / "papers"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def make_plan(
    config: PathLike | None, methods: Sequence[str], splits: Sequence[str], overrides: Mapping[str, Any]
) -> Plan:
    """With a config, `methods` and `splits` pick among its rows and splits, and `overrides` replace its values."""
    values = _read(config) if config else {"rows": [{"method": method} for method in methods]}
    given = {key: value for key, value in overrides.items() if value is not None}
    if isinstance(values.get("settings"), dict):
        given["settings"] = values["settings"] | given.get("settings", {})
    if isinstance(split := given.get("split"), str):
        given["split"] = SPLIT_WORDS.get(split.lower(), split)
    try:
        plan = Plan.model_validate(values | given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise NovelpairError(f"{config or 'The benchmark'}: {place}: {first['msg'].lower()}.") from None
    for row in plan.rows:
        row.name = row.name or row.method
    every_row = plan.rows
    if config and methods:
        for method in methods:
            check_choice("row", method, [row.name for row in plan.rows])
        plan.rows = [row for row in plan.rows if row.name in methods]
    for name in splits:
        check_choice("split", name, [split.name for split in plan.splits])
    plan.splits = [split for split in plan.splits if split.name in splits or not splits]
    _check_names(plan, given, every_row)
    _check_figures(plan)
    if plan.baseline:
        candidates = plan.rows if "baseline" in given else every_row
        check_choice("baseline", plan.baseline, [row.name for row in candidates])
    for row in plan.rows:
        plan.settings_of(row)  # A wrong value is refused before any time is spent.
    return plan


def _read(config: PathLike) -> dict[str, Any]:
    if not str(config).endswith(".toml"):
        check_choice("experiment", str(config), shipped())
    path = shipped().get(str(config)) or existing_path(config)
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise NovelpairError(f"{path} is not valid TOML: {error}.") from None
    if isinstance(values.get("data"), list):
        values["data"] = [str(path.parent / Path(str(entry)).expanduser()) for entry in values["data"]]
    if isinstance(words := values.get("feasibility"), str) and (path.parent / words).exists():
        values["feasibility"] = str(path.parent / words)
    rows = values.get("rows")
    for table in [values, *rows] if isinstance(rows, list) else [values]:
        if isinstance(table, dict) and is_file(str(table.get("recipe"))):
            table["recipe"] = str(path.parent / Path(str(table["recipe"])).expanduser())
    return values


def _check_figures(plan: Plan) -> None:
    if not plan.figures:
        raise NovelpairError('The plan has no figures. Name at least one, as in figures = ["auc"].')
    for name in plan.figures:
        check_choice("figure", name, figure_names())
    for name in plan.checkpoints:
        check_choice("figure", name, plan.figures)


def _check_names(plan: Plan, given: Mapping[str, Any], every_row: list[PlanRow]) -> None:
    """A setting or recipe may concern a row that was not picked. Such a row's method need not be registered."""
    if not plan.rows:
        raise NovelpairError("Say what to compare, with --methods causal,ivr or with --config.")
    for names in [row.name for row in plan.rows], [split.name for split in plan.splits]:
        if len(set(names)) < len(names):
            raise NovelpairError(f'The name "{max(names, key=names.count)}" is used twice. Give each its own name.')
    kinds = [method_named(row.method) for row in every_row if row in plan.rows or row.method in methods()]
    for name in plan.settings:
        check_choice("setting", name, [setting for kind in kinds for setting in kind.settings_type.model_fields])
    recipe = given.get("recipe")
    if not recipe:
        return
    if not is_file(recipe):
        known = [DEFAULTS]
        for kind in kinds:
            known += named_recipes(kind)
        check_choice("recipe", recipe, known)
    elif not any(_suits(recipe, kind.name) for kind in kinds):
        raise NovelpairError(
            f"{recipe} is a recipe for {read_recipe(recipe).method}, which is not among the methods compared. "
            "Add it to --methods or to the rows of --config, or leave --recipe out."
        )
