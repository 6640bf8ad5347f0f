"""What a benchmark's runs gave, arranged by the lines of its table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from novelpair.evaluation.results import flatten
from novelpair.experiments.plans import Plan
from novelpair.experiments.run_files import Record

OPEN = "open."
"""In a table of both worlds, the open world's columns have this before their names."""


@dataclass(frozen=True)
class Column:
    name: str
    world: str
    figure: str
    checkpoint: str | None
    """The validation metric that picks the weights. None leaves that to the row's settings."""


def columns_of(plan: Plan) -> list[Column]:
    columns = []
    for world in plan.worlds:
        prefix = OPEN if plan.world == "both" and world == "open" else ""
        for figure in plan.figures:
            columns.append(Column(prefix + figure, world, figure, plan.checkpoints.get(figure)))
    return columns


@dataclass(frozen=True)
class Finished:
    """One training run."""

    label: str
    records: dict[str, Record]
    """By world."""

    def measured(self, column: Column) -> dict[str, Any]:
        """The evaluation and the outcomes of the column's checkpoint, in its world."""
        record = self.records[column.world]
        if column.checkpoint in (None, record["settings"]["select"]):
            return record
        return record["checkpoints"][column.checkpoint]


@dataclass
class Cell:
    """The runs of one row, on one data set and split."""

    data: str
    benchmark: str | None
    """The public benchmark that the data is, if any."""
    split: str
    row: str
    features: str
    recipe: str
    runs: dict[tuple[int, int], Finished] = field(default_factory=dict)
    """By draw and seed."""
    failures: list[str] = field(default_factory=list)

    def mean_and_error(self, column: Column) -> tuple[float | None, float | None]:
        """Over the runs in which the figure is defined."""
        figures = [flatten(evaluation).get(column.figure) for evaluation in self.evaluations(column)]
        values = [value for value in figures if value is not None]
        if not values:
            return None, None
        if len(values) == 1:
            return float(values[0]), None
        return float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values)))

    def evaluations(self, column: Column) -> list[dict[str, Any]]:
        return [run.measured(column)["evaluation"] for run in self.runs.values()]

    def chance(self, column: Column) -> float | None:
        values = [evaluation.get("chance", {}).get(column.figure) for evaluation in self.evaluations(column)]
        return None if None in values or not values else float(np.mean(values))
