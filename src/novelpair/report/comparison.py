"""The page that compares two models."""

import numpy as np

from novelpair.evaluation.comparison import HEADLINES, Comparison
from novelpair.io.files import PathLike
from novelpair.report.charts import LINE_COLOUR, MARK_COLOUR, as_png, square_plot
from novelpair.report.html import write_page

_PAIRS_SHOWN = 6


def write_comparison(comparison: Comparison, out: PathLike, names: tuple[str, str] | None = None) -> None:
    """Write one self-contained page with the figures, both curves, and photos of the biggest wins and losses.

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
        curves=_curves(comparison) if comparison.auc else None,
        most=_PAIRS_SHOWN,
    )


def _curves(comparison: Comparison) -> bytes:
    figure, axes = square_plot("Right on new pairs (%)", "Right on seen pairs (%)")
    seen, unseen = np.array(comparison.a.curve).T
    axes.plot(unseen, seen, color=LINE_COLOUR, label="A")
    seen, unseen = np.array(comparison.b.curve).T
    axes.plot(unseen, seen, "--", color=MARK_COLOUR, label="B")
    axes.legend(loc="lower left", frameon=False)
    return as_png(figure)
