"""The report's table of label columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from novelpair.datasets.dataset import Dataset, labels_by_field
from novelpair.evaluation.results import Evaluation
from novelpair.inference.results import Prediction
from novelpair.labels.schema import Field, cell_values, find_value
from novelpair.model import Model

_CONFUSIONS = 3
Cell = tuple[str, ...]


@dataclass(frozen=True)
class FieldConfusion:
    truth: str
    predicted: str
    count: int


@dataclass(frozen=True)
class FieldRow:
    """The figures are accuracies in percent, or F1 for a multi-valued field."""

    field: Field
    images: int
    measured: float | None
    expected: float | None
    commonest: float | None
    """Of always guessing the commonest cell of these images."""
    confusions: list[FieldConfusion]


def field_rows(model: Model, data: Dataset, predictions: Sequence[Prediction], result: Evaluation) -> list[FieldRow]:
    """`data` has the model's names for its fields, but may lack some."""
    cells = {column.name: cell_values(column, labels) for column, labels in labels_by_field(data).items()}
    estimates = model.summary.expected.fields if model.summary.expected else {}
    join = f"{model.schema.separator} ".join
    rows = []
    for field in model.fields:
        truths: Counter[Cell] = Counter()
        mistakes: Counter[tuple[str, str]] = Counter()
        for values, prediction in zip(cells.get(field.name, []), predictions, strict=False):
            if not values:
                continue
            truth = tuple(sorted(_spelling(field, value) for value in values))
            guess = prediction.fields[field.name].value
            predicted = (guess,) if isinstance(guess, str) else tuple(sorted(guess))
            truths[truth] += 1
            if truth != predicted:
                mistakes[join(truth), join(predicted)] += 1
        figure = "f1" if field.multi_valued else "accuracy"
        estimate = estimates.get(field.name)
        row = FieldRow(
            field=field,
            images=truths.total(),
            measured=result.fields[field.name][figure],
            expected=getattr(estimate, figure) if estimate else None,
            commonest=_commonest(truths) if truths else None,
            confusions=[FieldConfusion(*names, count) for names, count in mistakes.most_common(_CONFUSIONS)],
        )
        rows.append(row)
    return rows


def _spelling(field: Field, value: str) -> str:
    """The model's, if it has the value."""
    index = find_value(field, value)
    return value if index is None else field.values[index]


def _commonest(truths: Counter[Cell]) -> float:
    """The micro-averaged F1, which is the accuracy where every cell has one value."""
    guess = set(truths.most_common(1)[0][0])
    hits = sum(count * len(guess.intersection(truth)) for truth, count in truths.items())
    values = sum(count * (len(guess) + len(truth)) for truth, count in truths.items())
    return 200 * hits / values
