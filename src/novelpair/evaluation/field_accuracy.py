"""How often `predict` gets each field right. Blank cells are left out."""

import numpy as np

from novelpair.datasets.dataset import Dataset, labels_by_field
from novelpair.inference.fields import field_scores, is_right, micro_f1
from novelpair.inference.guessing import decide, logits_given_objects
from novelpair.inference.probabilities import Candidates, Posterior
from novelpair.inference.scoring import Scorer
from novelpair.inference.trained_head import TrainedHead
from novelpair.labels.schema import has_label, translate_labels


def field_accuracies(
    head: TrainedHead, scorer: Scorer, data: Dataset, candidates: Candidates, result: Posterior
) -> tuple[dict[str, dict[str, float | None]], float]:
    """Each field's figures, and the percent of rows whose every cell is right. `data` has the model's field names."""
    others = field_scores(head.schema.others, head.associations, scorer.images[-1])
    guessed = decide(result, logits_given_objects(others, result), head.calibration, candidates, head.schema, {})
    columns = {column.name: (column, labels) for column, labels in labels_by_field(data).items()}
    row_is_right = np.ones(len(data), bool)
    figures: dict[str, dict[str, float | None]] = {}
    for field in head.fields:
        figure = "f1" if field.multi_valued else "accuracy"
        figures[field.name] = {"images": 0, figure: None}
        if field.name not in columns:
            continue
        column, labels = columns[field.name]
        known = has_label(labels)
        if not known.any():
            continue
        truth = translate_labels(labels, column, field)[known]
        predicted = guessed.labels[field.name][known]
        right = is_right(predicted, truth)
        row_is_right[known] &= right
        value = micro_f1(predicted, truth) if field.multi_valued else 100 * float(right.mean())
        figures[field.name] = {"images": int(known.sum()), figure: value}
    return figures, 100 * float(row_is_right.mean())
