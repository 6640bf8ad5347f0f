"""A benchmark's pictures: seen-unseen curves, each figure against the share of unseen pairs, and training."""

from itertools import product
from pathlib import Path

import numpy as np

from novelpair.experiments.output.history import write_history
from novelpair.experiments.output.pictures import line_style, panels, save
from novelpair.experiments.plans import Plan
from novelpair.experiments.results import Cell, columns_of
from novelpair.training.epochs import Epoch


def write_plots(plan: Plan, cells: list[Cell], folder: Path) -> None:
    _write_curves(plan, cells, [folder / "curves.png", folder / "curves.pdf"])
    _write_histories(plan, cells, folder)
    ratio_files = [folder / "ratios.png", folder / "ratios.pdf"]
    if len(plan.splits) > 1:
        _write_ratios(plan, cells, ratio_files)
    else:
        for file in ratio_files:
            file.unlink(missing_ok=True)


def _write_curves(plan: Plan, cells: list[Cell], files: list[Path]) -> None:
    def title(cell: Cell, world: str) -> str:
        place = f"{cell.data} {cell.split}".strip()
        return f"{place}, {world} world" if plan.world == "both" else place

    titles = list(dict.fromkeys(title(cell, world) for cell, world in product(cells, plan.worlds)))
    figure, axes = panels(titles)
    for panel in axes:
        panel.set(xlabel="unseen accuracy (%)", ylabel="seen accuracy (%)")
    rows = [row.name for row in plan.rows]
    for cell, world in product(cells, plan.worlds):
        panel = axes[titles.index(title(cell, world))]
        style = line_style(rows.index(cell.row))
        curves = [run.records[world]["evaluation"]["curve"] for run in cell.runs.values()]
        for number, curve in enumerate(filter(None, curves)):
            seen, unseen = np.array(curve).T
            panel.plot(unseen, seen, alpha=0.3 if number else 1, label=None if number else cell.row, **style)
    save(figure, *files)


def _write_ratios(plan: Plan, cells: list[Cell], files: list[Path]) -> None:
    shares = {split.name: 100 * split.unseen for split in plan.splits}
    by_share = sorted(cells, key=lambda cell: shares[cell.split])
    datasets = dict.fromkeys(cell.data for cell in cells)
    subjects = list(product(datasets, columns_of(plan)))
    figure, axes = panels([f"{data} {column.name}" for data, column in subjects])
    for panel, (data, column) in zip(axes, subjects, strict=True):
        panel.set(xlabel="pairs held out (%)", ylabel="%")
        for number, row in enumerate(plan.rows):
            own = [cell for cell in by_share if cell.data == data and cell.row == row.name]
            held_out = [shares[cell.split] for cell in own]
            means, errors = np.array([cell.mean_and_error(column) for cell in own], dtype=float).T
            panel.errorbar(held_out, means, errors, marker="o", capsize=2, label=row.name, **line_style(number))
    save(figure, *files)


def _write_histories(plan: Plan, cells: list[Cell], folder: Path) -> None:
    """The table has every run. The picture has each row's first, so that it stays legible."""
    every_run = {}
    first_runs: dict[str, list[Epoch]] = {}
    for cell in cells:
        for run in cell.runs.values():
            history = [Epoch(**epoch) for epoch in run.records[plan.worlds[0]].get("history", [])]
            if history:
                every_run[run.label] = history
                first_runs.setdefault(cell.row, history)
    write_history(every_run, folder / "history.csv")
    write_history(first_runs, folder / "history.png")
    write_history(first_runs, folder / "history.pdf")
