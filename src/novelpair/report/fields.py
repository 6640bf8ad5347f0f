"""The report's account of each label column."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from novelpair.data.dataset import Dataset
from novelpair.filling.held_out import HeldOut
from novelpair.filling.summary import FieldEstimate
from novelpair.labels.schema import Field, cell_values, has_label, spelling
from novelpair.report import charts
from novelpair.report.html import ListedRow
from novelpair.report.work import BARS

Cell = tuple[str, ...]


@dataclass(frozen=True)
class Confusion:
    truth: str
    predicted: str
    rows: list[ListedRow]


@dataclass(frozen=True)
class AtBar:
    """Of the labelled cells, in percent, had they been blank."""

    bar: float
    filled: float
    right: float | None


@dataclass(frozen=True)
class FieldAccount:
    """The figures are accuracies in percent, or F1 for a multi-valued field."""

    field: Field
    rows: int
    measured: float | None
    expected: float | None
    commonest: float | None
    """Of always guessing the commonest cell of these rows."""
    confusions: list[Confusion]
    bars: list[AtBar]
    plot: bytes | None


def field_account(
    field: Field, rows: HeldOut, figures: dict[str, float | None], estimate: FieldEstimate | None
) -> FieldAccount:
    data = rows.data
    known = np.flatnonzero(has_label(rows.labels[field.name]))
    given = cell_values(data.schema.field(field.name), data.codes[field.name][known]) if len(known) else []
    truths = [tuple(sorted(spelling(field, value) for value in values)) for values in given]
    guesses = rows.suggestions(field, known)
    right = rows.right[field.name][known]
    join = f"{data.schema.separator} ".join
    mistakes = defaultdict(list)
    for place in np.flatnonzero(~right):
        mistakes[join(truths[place]), join(guesses[place])].append(_listed(data, known[place]))
    commonest = sorted(mistakes.items(), key=lambda item: -len(item[1]))

    sureness = rows.outcomes.sureness[field.name][known]
    bars = []
    for bar in BARS if len(known) else ():
        filled = sureness >= bar
        bars.append(AtBar(bar, 100 * filled.mean(), 100 * right[filled].mean() if filled.any() else None))
    figure = "f1" if field.multi_valued else "accuracy"
    return FieldAccount(
        field=field,
        rows=len(known),
        measured=figures[figure],
        expected=getattr(estimate, figure, None),
        commonest=_commonest(Counter(truths)) if truths else None,
        confusions=[Confusion(*names, listed) for names, listed in commonest],
        bars=bars,
        plot=charts.filled_against_precision(sureness, right, BARS) if sureness.any() else None,
    )


def _listed(data: Dataset, place: int) -> ListedRow:
    return ListedRow(int(data.rows[place]), data.paths[place], data.texts[place])


def _commonest(truths: Counter[Cell]) -> float:
    """The micro-averaged F1, which is the accuracy where every cell has one value."""
    guess = set(truths.most_common(1)[0][0])
    hits = sum(count * len(guess.intersection(truth)) for truth, count in truths.items())
    values = sum(count * (len(guess) + len(truth)) for truth, count in truths.items())
    return 200 * hits / values
