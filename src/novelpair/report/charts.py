"""The report's plots, as PNG. They hold no label, so they need no particular font."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from novelpair.evaluation.results import Evaluation, Reliability

LINE_COLOUR = "#1f5fa8"
MARK_COLOUR = "#b4450e"


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return buffer.getvalue()


def square_plot(across: str, up: str) -> tuple[Figure, Any]:
    figure = Figure((4.2, 3.9), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up, xlim=(-2, 102), ylim=(-2, 102))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def curve(result: Evaluation) -> bytes:
    figure, axes = square_plot("Right on new pairs (%)", "Right on seen pairs (%)")
    seen, unseen = np.array(result.curve).T
    axes.fill_between(unseen, seen, color=LINE_COLOUR, alpha=0.08)
    axes.plot(unseen, seen, color=LINE_COLOUR)
    axes.plot(
        result.calibrated.unseen, result.calibrated.seen, "o", color=MARK_COLOUR, markersize=9, label="This model"
    )
    axes.legend(loc="lower left", frameon=False)
    return as_png(figure)


def reliability(result: Reliability) -> bytes:
    figure, axes = square_plot("Confidence (%)", "Right (%)")
    claimed, right, counts = np.array(result.bins).T
    axes.plot([0, 100], [0, 100], "--", color="grey", linewidth=1)
    axes.scatter(
        100 * claimed, 100 * right, 15 + 250 * counts / counts.max(), color=LINE_COLOUR, alpha=0.8, clip_on=False
    )
    return as_png(figure)


def filled_against_precision(sureness: np.ndarray, right: np.ndarray, bars: Sequence[float]) -> bytes:
    figure, axes = square_plot("Cells filled (%)", "Of those, right (%)")
    order = np.argsort(-sureness, kind="stable")[: np.count_nonzero(sureness)]
    counts = np.arange(1, len(order) + 1)
    points = np.column_stack([100 * counts / len(right), 100 * np.cumsum(right[order]) / counts])
    axes.plot(*points.T, color=LINE_COLOUR)
    # Bars often fall on one point, so a legend names them, and their outlines differ.
    for bar, shape in zip(bars, "osD^", strict=True):
        for point in points[sureness[order] >= bar][-1:]:
            axes.plot(*point, shape, color=MARK_COLOUR, fillstyle="none", markersize=9, label=str(bar))
    if len(axes.lines) > 1:
        axes.legend(loc="lower left", frameon=False, title="Bar")
    axes.set_ylim(min(80, points[len(points) // 20 :, 1].min() - 5), 101)
    return as_png(figure)


def overview(counts: np.ndarray, accuracy: np.ndarray) -> bytes:
    """Every object (down) and attribute (across), for vocabularies too large for a table."""
    figure = Figure((9, 5), layout="constrained")
    panels: tuple[tuple[np.ndarray, str, dict[str, Any]], ...] = (
        (np.where(counts, counts, np.nan), "Training photos", {"norm": "log"}),
        (accuracy, "Right (%)", {"vmin": 0, "vmax": 100}),
    )
    for axes, (values, title, scale) in zip(figure.subplots(1, 2), panels, strict=True):
        axes.set(title=title, xlabel="Attributes, commonest first", ylabel="Objects, commonest first")
        figure.colorbar(axes.imshow(values, aspect="auto", interpolation="none", **scale), shrink=0.7)
    return as_png(figure)
