"""What `predict` makes of each field of some rows, and how often that is right. Blank cells are left out."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from novelpair.filling.deciding import USUAL_BAR, decide
from novelpair.filling.predictor import Predicted, Predictor
from novelpair.labels.schema import Labels, has_label, pair_labels
from novelpair.labels.vocabulary import Codes, Mask
from novelpair.pairs.fields import is_right, micro_f1
from novelpair.pairs.probabilities import Calibration
from novelpair.pairs.scoring import Scorer


@dataclass(frozen=True)
class FieldOutcomes:
    labels: Labels
    sureness: dict[str, np.ndarray]
    """The confidences, or 0 where a cell is accepted at no bar."""
    pairs: Codes
    """Each row's best tag."""
    unfamiliar: Mask
    scorer: Scorer
    calibration: Calibration
    """Of the rows against any pairs."""


def field_outcomes(predictor: Predictor, batches: Iterable[Predicted]) -> FieldOutcomes:
    labels = defaultdict(list)
    sureness = defaultdict(list)
    pairs = []
    unfamiliar = []
    codes = []
    for predicted in batches:
        usual = decide(predictor, predicted, dict.fromkeys(predicted.fields, USUAL_BAR))
        for name, decision in usual.items():
            labels[name].append(decision.labels)
            sureness[name].append(decision.confidences * decision.eligible)
        if predictor.fitted.scores_pairs_jointly and predicted.photos:
            pairs.append(predicted.photos.guessed.pairs)
        else:
            pairs.append(pair_labels(predictor.schema, {name: usual[name].labels for name in usual}))
        unfamiliar.append(predicted.unfamiliar)
        scorer, calibration = predictor.pair_scores(predicted)
        codes.append(scorer.images)
    return FieldOutcomes(
        {name: np.concatenate(parts) for name, parts in labels.items()},
        {name: np.concatenate(parts) for name, parts in sureness.items()},
        np.concatenate(pairs),
        np.concatenate(unfamiliar),
        Scorer(scorer.network, tuple(map(np.concatenate, zip(*codes, strict=True)))),
        calibration,
    )


def field_accuracies(predicted: Labels, truth: Labels) -> tuple[dict[str, dict[str, float | None]], float]:
    """Each field's figures, and the percent of rows whose every cell is right."""
    is_wrong = []
    figures: dict[str, dict[str, float | None]] = {}
    for name, labels in truth.items():
        known = has_label(labels)
        right = is_right(predicted[name], labels)
        is_wrong.append(known & ~right)
        figure, value = "f1" if labels.ndim == 2 else "accuracy", None
        if known.any():
            value = micro_f1(predicted[name][known], labels[known]) if labels.ndim == 2 else 100 * right[known].mean()
        figures[name] = {"images": int(known.sum()), figure: None if value is None else float(value)}
    return figures, 100 * float(1 - np.any(is_wrong, axis=0).mean())
