"""Runs to a table of means and standard errors, as Markdown, CSV and LaTeX."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from novelpair.data.writing import write_table
from novelpair.evaluation.results import flatten
from novelpair.experiments.plans import Plan
from novelpair.experiments.published import quoted
from novelpair.files import write_whole

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", **{mark: f"\\{mark}" for mark in "&%$#_{}"}}


class Cell(NamedTuple):
    data: str
    benchmark: str | None
    split: str
    row: str
    features: str


Results = Mapping[Cell, list[dict[str, Any] | str]]
"""Each run's evaluation, or why it failed."""


@dataclass(frozen=True)
class Figure:
    mean: float | None
    standard_error: float | None
    """Over all draws and seeds. None for a single run."""
    quoted: float | None
    """The published figure, where the data is a known public benchmark."""

    def __str__(self) -> str:
        text = "n/a" if self.mean is None else f"{self.mean:.1f}"
        text += "" if self.standard_error is None else f" ± {self.standard_error:.1f}"
        return text + ("" if self.quoted is None else f" (quoted {self.quoted:.1f})")


@dataclass(frozen=True)
class Line:
    data: str
    split: str
    name: str
    runs: int
    failures: list[str]
    figures: dict[str, Figure]
    features: str = ""
    """What the method was given, in words."""


@dataclass(frozen=True)
class Table:
    title: str
    lines: list[Line]
    sources: list[str]
    """Of the quoted figures."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _grid(self) -> list[list[str]]:
        names = list(self.lines[0].figures)
        short = [name.rpartition(".")[2] for name in names]
        grid = [["data", "split", "method", "runs", *(short if len(set(short)) == len(short) else names)]]
        for line in self.lines:
            runs = f"{line.runs}" + (f" ({len(line.failures)} failed)" if line.failures else "")
            grid.append([line.data, line.split, line.name, runs, *map(str, line.figures.values())])
        return grid if any(line.split for line in self.lines) else [[cells[0], *cells[2:]] for cells in grid]

    def _note(self) -> str:
        quotes = f" Quoted figures were not measured here: {'; '.join(self.sources)}." if self.sources else ""
        users: dict[str, dict[str, None]] = {}
        for line in self.lines:
            users.setdefault(line.features, {})[line.name] = None
        given = "; ".join(f"{', '.join(names)} had {features}" for features, names in users.items())
        unequal = f" The features differ: {given}." if len(users) > 1 else ""
        return f"Test split; mean ± standard error over runs.{unequal}{quotes}"

    def markdown(self) -> str:
        grid = [[re.sub(r"([|<*\\])", r"\\\1", cell) for cell in cells] for cells in self._grid()]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        grid.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in grid]
        return "\n".join([f"## {self.title}", "", *lines, "", self._note(), ""])

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in text)

        header, *body = (" & ".join(map(escaped, cells)) + r" \\" for cells in self._grid())
        opening = [r"\begin{table}", rf"\caption{{{escaped(f'{self.title}. {self._note()}')}}}"]
        opening += [rf"\begin{{tabular}}{{{'l' * len(self._grid()[0])}}}", r"\hline", header, r"\hline"]
        return "\n".join([*opening, *body, r"\hline", r"\end{tabular}", r"\end{table}", ""])

    def write(self, folder: Path) -> None:
        write_whole(folder / "results.md", self.markdown())
        write_whole(folder / "results.tex", self.latex())
        rows = (
            [line.data, line.split, line.name, line.runs, name, figure.mean, figure.standard_error, figure.quoted]
            for line in self.lines
            for name, figure in line.figures.items()
        )
        header = ["data", "split", "method", "runs", "figure", "mean", "standard_error", "quoted"]
        write_table(folder / "results.csv", header, rows)


def mean_and_error(runs: list[dict[str, Any] | str], name: str) -> tuple[float | None, float | None]:
    """Over the runs in which the figure is defined."""
    values = [value for run in runs if not isinstance(run, str) and (value := flatten(run).get(name)) is not None]
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return float(np.mean(values)) if values else None, error


def summarise(plan: Plan, results: Results) -> Table:
    lines, sources = [], []
    for cell, runs in results.items():
        published = quoted(cell.benchmark, cell.split, cell.row) if plan.world == "closed" else {}
        figures = {name: Figure(*mean_and_error(runs, name), published.get(name, (None,))[0]) for name in plan.figures}
        sources += [published[name][1] for name in plan.figures if name in published]
        failures = [run for run in runs if isinstance(run, str)]
        lines.append(Line(cell.data, cell.split, cell.row, len(runs) - len(failures), failures, figures, cell.features))
    return Table(plan.title, lines, list(dict.fromkeys(sources)))
