"""What a benchmark's runs gave, arranged by the lines of its table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from novelpair.evaluation.results import flatten
from novelpair.experiments.plans import Plan
from novelpair.experiments.run_files import Record

OPEN = "open."
"""In a table of both worlds, the open world's columns have this before their names."""

_TELLING_FIGURES = ("auc", "best_seen", "best_unseen", "calibrated.hm", "attribute_accuracy", "row_accuracy")
_ROUNDING_IN_POINTS = 0.25
_ROUNDING_IN_LOSS = 1e-3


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

    def repeats(self, other: "Finished") -> bool:
        """Whether the two differ by no more than rounding, in every loss of every epoch and in their figures."""
        losses, figures = self._trace()
        other_losses, other_figures = other._trace()
        return (
            len(losses) == len(other_losses)
            and np.allclose(losses, other_losses, rtol=_ROUNDING_IN_LOSS)
            and np.allclose(figures, other_figures, rtol=0, atol=_ROUNDING_IN_POINTS)
        )

    def _trace(self) -> tuple[list[float], list[float]]:
        record = next(iter(self.records.values()))
        losses = [loss for epoch in record.get("history", []) for loss in epoch["losses"].values()]
        figures = flatten(record["evaluation"])
        return losses, [figures.get(name) or 0.0 for name in _TELLING_FIGURES]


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

    def distinct_runs(self) -> list[Finished]:
        """Seeds that gave the same run on one draw count once."""
        kept: list[tuple[int, Finished]] = []
        for (draw, _), run in sorted(self.runs.items()):
            if not any(draw == other_draw and run.repeats(other) for other_draw, other in kept):
                kept.append((draw, run))
        return [run for _, run in kept]

    def mean_and_error(self, column: Column) -> tuple[float | None, float | None]:
        """Over the runs in which the figure is defined. The error needs two distinct ones."""
        values = _defined(self.runs.values(), column)
        if not values:
            return None, None
        distinct = _defined(self.distinct_runs(), column)
        if len(distinct) < 2:
            return float(np.mean(values)), None
        return float(np.mean(values)), float(np.std(distinct, ddof=1) / np.sqrt(len(distinct)))

    def evaluations(self, column: Column) -> list[dict[str, Any]]:
        return [run.measured(column)["evaluation"] for run in self.runs.values()]

    def chance(self, column: Column) -> float | None:
        values = [evaluation.get("chance", {}).get(column.figure) for evaluation in self.evaluations(column)]
        return None if None in values or not values else float(np.mean(values))


def _defined(runs: Iterable[Finished], column: Column) -> list[float]:
    figures = [flatten(run.measured(column)["evaluation"]).get(column.figure) for run in runs]
    return [value for value in figures if value is not None]
