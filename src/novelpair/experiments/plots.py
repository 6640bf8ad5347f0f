"""A benchmark's pictures: seen-unseen curves, and each figure against the share of unseen pairs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from novelpair.experiments.plans import Plan
from novelpair.experiments.tables import Results, mean_and_error
from novelpair.files import replacing

_ACROSS = 4


def write_plots(plan: Plan, results: Results, folder: Path) -> None:
    figure, axes = _panels(
        list(dict.fromkeys((cell.data, cell.split) for cell in results)), "unseen accuracy (%)", "seen accuracy (%)"
    )
    styles = {
        row.name: {"color": f"C{i % 10}", "linestyle": ("-", "--", ":")[i // 10 % 3]} for i, row in enumerate(plan.rows)
    }
    for cell, runs in results.items():
        curves = [np.array(run["curve"]) for run in runs if not isinstance(run, str) and run["curve"]]
        for number, curve in enumerate(curves):
            label = None if number else cell.row
            axes[cell.data, cell.split].plot(
                curve[:, 1], curve[:, 0], alpha=0.3 if number else 1, label=label, **styles[cell.row]
            )
    _save(figure, folder / "curves.png")
    if len(plan.splits) < 2:
        (folder / "ratios.png").unlink(missing_ok=True)
        return
    datasets = list(dict.fromkeys(cell.data for cell in results))
    figure, axes = _panels([(data, name) for data in datasets for name in plan.figures], "pairs held out (%)", "%")
    shares = {split.name: 100 * split.unseen for split in plan.splits}
    for (data, name), panel in axes.items():
        for row in plan.rows:
            own = {cell.split: runs for cell, runs in results.items() if (cell.data, cell.row) == (data, row.name)}
            points = np.array(
                [(shares[split], *mean_and_error(runs, name)) for split, runs in own.items()], dtype=float
            )
            panel.errorbar(*points[points[:, 0].argsort()].T, marker="o", capsize=2, label=row.name, **styles[row.name])
    _save(figure, folder / "ratios.png")


def _panels(keys: Sequence[tuple[str, str]], across: str, up: str) -> tuple[Figure, dict[tuple[str, str], Any]]:
    columns, rows = min(len(keys), _ACROSS), -(-len(keys) // _ACROSS)
    figure = Figure((4 * columns + 2, 3.6 * rows), layout="constrained")
    axes = {
        key: figure.add_subplot(rows, columns, place, xlabel=across, ylabel=up) for place, key in enumerate(keys, 1)
    }
    for key, panel in axes.items():
        panel.set_title(" ".join(key), fontsize="medium", parse_math=False)
        panel.grid(alpha=0.3)
    return figure, axes


def _save(figure: Figure, path: Path) -> None:
    handles = {
        label: handle for panel in figure.axes for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    if handles:
        for text in figure.legend(handles.values(), handles, loc="outside right upper", fontsize="small").get_texts():
            text.set_parse_math(False)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120)
