"""A table with many more new types of product than training had. Its confidences must fall, in every field.

The ranker cannot see that in any one row. So the share of new types is estimated over the whole table, and Bayes' rule
puts it in the place of the share that the ranker was fitted to.
"""

from collections.abc import Collection

import numpy as np

from novelpair.filling.field_result import FieldResult
from novelpair.filling.fitted import FittedModel

_LEAST_ROWS = 30
_ROUNDS = 100
_LEAST_RISE = 0.05
_MOST_NEW = 0.6
_FURTHER_ERRORS = 3
"""The other fields of a new type of product are wrong this many times more often than the held-out rows' were."""


def usual_novelty(fitted: FittedModel) -> float | None:
    first = fitted.schema.fields[0]
    if fitted.ranker and not first.multi_valued:
        return min(max(fitted.ranker.usual_novelty, 1e-3), 1 - 1e-3)
    return fitted.combiners.fields[first.name].novel_share if fitted.combiners and not first.multi_valued else None


def raised_novelty(fitted: FittedModel, novelty: Collection[float]) -> float | None:
    """The share of new types among some rows, by expectation-maximisation. None unless it is well above the usual."""
    usual = usual_novelty(fitted)
    if usual is None or len(novelty) < _LEAST_ROWS:
        return None
    probabilities = np.clip(list(novelty), 0, 1 - 1e-6)
    ratios = probabilities / (1 - probabilities) * (1 - usual) / usual
    share = usual
    for _ in range(_ROUNDS):
        share = float(np.mean(ratios * share / (ratios * share + 1 - share)))
    share = min(share, _MOST_NEW)
    return share if share > usual + max(usual, _LEAST_RISE) else None


def lowered(fitted: FittedModel, results: dict[str, FieldResult], share: float) -> dict[str, FieldResult]:
    """The results for a table in which this share of the rows is of a new type."""
    usual = usual_novelty(fitted) or share
    odds_ratio = share / (1 - share) * (1 - usual) / usual
    name, *others = results
    first = results[name].scaled(1 / (1 + (odds_ratio - 1) * results[name].novelty))
    lower = {name: first}
    for name in others:
        result = results[name]
        best = result.probabilities.max(axis=1) if result.set_confidences is None else result.set_confidences
        doubt = 1 - np.maximum(best, result.copied_probabilities)
        lower[name] = result.scaled(1 / (1 + _FURTHER_ERRORS * first.novelty * doubt))
    return lower
