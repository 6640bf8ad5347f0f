"""What the plots share: a grid of panels, a style for each line, and saving with one legend."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from novelpair.io.files import replacing

_DASHES = ("-", "--", ":")
_TRUETYPE = 42  # Publishers refuse matplotlib's default, Type 3 fonts.


def panels(titles: Sequence[str], most_across: int = 4) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), most_across)
    rows = math.ceil(len(titles) / columns)
    figure = Figure((4 * columns + 2, 3.6 * rows), layout="constrained")
    for place, title in enumerate(titles, 1):
        panel = figure.add_subplot(rows, columns, place)
        panel.set_title(title, fontsize="medium", parse_math=False)
        panel.grid(alpha=0.3)
    return figure, figure.axes


def line_style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": _DASHES[number // 10 % len(_DASHES)]}


def save(figure: Figure, *files: Path) -> None:
    """Each file's suffix chooses its format."""
    handles = {}
    for panel in figure.axes:
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True):
            handles[label] = handle
    if handles:
        legend = figure.legend(handles.values(), handles, loc="outside right upper", fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)
    for file in files:
        # Without a date, the same figures give the same file.
        metadata = {"CreationDate": None} if file.suffix == ".pdf" else None
        with replacing(file) as temporary, matplotlib.rc_context({"pdf.fonttype": _TRUETYPE}):
            figure.savefig(temporary, dpi=120, metadata=metadata)
