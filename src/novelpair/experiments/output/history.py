"""Loss and validation by epoch, as a table or a picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from novelpair.experiments.output.pictures import line_style, panels, save
from novelpair.io.files import PathLike, check_suffix
from novelpair.tables.writing import WRITABLE_SUFFIXES, write_table
from novelpair.training.epochs import Epoch

PICTURE_SUFFIXES = (".pdf", ".png", ".svg")


def write_history(histories: Mapping[str, list[Epoch]], file: PathLike) -> None:
    """Write the histories of some training runs.

    Args:
        histories: Each run's epochs, under the run's name.
        file: Its suffix chooses a picture (.pdf, .png, .svg) or a table (.csv, .tsv, .jsonl, .parquet, .xlsx).
    """
    path = Path(file)
    suffix = path.suffix.lower()
    check_suffix(path, PICTURE_SUFFIXES + WRITABLE_SUFFIXES)
    if suffix in PICTURE_SUFFIXES:
        save(_picture(histories), path)
    else:
        _write_table(histories, path)


def _write_table(histories: Mapping[str, list[Epoch]], path: Path) -> None:
    terms: list[str] = []
    for history in histories.values():
        for epoch in history:
            terms += [term for term in epoch.losses if term not in terms]
    rows = []
    for name, history in histories.items():
        for epoch in history:
            total = sum(epoch.losses.values())
            losses = [epoch.losses.get(term) for term in terms]
            rows.append([name, epoch.stage, epoch.epoch, epoch.validation, total, *losses])
    header = ["run", "stage", "epoch", "validation", "loss", *(f"loss.{term}" for term in terms)]
    write_table(path, header, rows)


def _picture(histories: Mapping[str, list[Epoch]]) -> Figure:
    """A second stage continues the first one's count of epochs, after a break in the line."""
    figure, axes = panels(["Training loss", "Validation (%)"])
    loss_panel, validation_panel = axes
    for panel in axes:
        panel.set_xlabel("epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    for number, (name, history) in enumerate(histories.items()):
        style: dict[str, Any] = line_style(number) | {"marker": ".", "markersize": 3}
        for stage in sorted({epoch.stage for epoch in history}):
            losses = {}
            figures = {}
            for count, epoch in enumerate(history, 1):
                if epoch.stage != stage:
                    continue
                losses[count] = sum(epoch.losses.values())
                if epoch.validation is not None:
                    figures[count] = epoch.validation
            loss_panel.plot(list(losses), list(losses.values()), label=name, **style)
            validation_panel.plot(list(figures), list(figures.values()), **style)
    return figure
