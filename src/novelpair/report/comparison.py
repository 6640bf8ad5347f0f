"""The page that compares two models."""

import numpy as np

from novelpair.evaluation.comparison import HEADLINES, Comparison
from novelpair.io.files import PathLike
from novelpair.report.charts import LINE_COLOUR, MARK_COLOUR, as_png, square_plot
from novelpair.report.html import ListedRow, write_page

_PAIRS_SHOWN = 6


def write_comparison(comparison: Comparison, out: PathLike, names: tuple[str, str] | None = None) -> None:
    """Write one self-contained page with the figures, both models' wins, and for a benchmark both curves.

    Args:
        comparison: What `compare` returned.
        out: The .html file to write.
        names: What to call the two models. By default, their methods.
    """
    a, b = names or (comparison.a.method, comparison.b.method)
    write_page(
        "comparison.html",
        out,
        title=f"{a} (A) against {b} (B)",
        result=comparison,
        headlines=HEADLINES,
        curves=_curves(comparison) if comparison.auc and comparison.is_about_pairs else None,
        wins={side: _wins(comparison, side) for side in "ab"},
        most=_PAIRS_SHOWN,
    )


def _wins(comparison: Comparison, side: str) -> dict[str, list[ListedRow]]:
    """By field."""
    wins: dict[str, list[ListedRow]] = {}
    for cell in (cell for cell in comparison.disagreements if cell.winner == side):
        note = f"{cell.value}, not {cell.mistaken_for}"
        wins.setdefault(cell.field, []).append(ListedRow(cell.row, cell.path, cell.title, note))
    return wins


def _curves(comparison: Comparison) -> bytes:
    figure, axes = square_plot("Right on new pairs (%)", "Right on seen pairs (%)")
    seen, unseen = np.array(comparison.a.curve).T
    axes.plot(unseen, seen, color=LINE_COLOUR, label="A")
    seen, unseen = np.array(comparison.b.curve).T
    axes.plot(unseen, seen, "--", color=MARK_COLOUR, label="B")
    axes.legend(loc="lower left", frameon=False)
    return as_png(figure)
