"""What `fill` would do to a table. The figures come from `fill`'s own code, which is stopped before it writes."""

from dataclasses import astuple, dataclass

from novelpair.data.row import Rows
from novelpair.filling.bars import USUAL_BAR
from novelpair.filling.writing.tables import FillOptions, result_of, settle
from novelpair.model import Model
from novelpair.workflows.fill import FieldSummary, summary_of

BARS = 0.8, USUAL_BAR, 0.95, 0.99


@dataclass(frozen=True)
class Workload:
    """At one bar, in the fields that have blanks."""

    bar: float
    fields: dict[str, FieldSummary]

    @property
    def total(self) -> FieldSummary:
        counts = (astuple(line)[1:] for line in self.fields.values())
        return FieldSummary("", *map(sum, zip(*counts, strict=True)))


def work_at_bars(model: Model, rows: Rows) -> dict[float, Workload]:
    """Empty if the table has no blanks."""
    works = {}
    for bar in BARS:
        settled = settle(model.engine, rows, FillOptions(min_precision=bar), None)
        lines = summary_of(result_of(model.engine, settled, [field.name for field in model.fields], out=""))
        if not lines:
            break
        works[bar] = Workload(bar, {line.name: line for line in lines})
    return works
