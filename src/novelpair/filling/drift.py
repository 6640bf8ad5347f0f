"""A table with many more new types of product than training had. Its confidences must fall, in every field.

The ranker cannot see that in any one row. So the share of new types is estimated over the whole table, and Bayes' rule
puts it in the place of the share that the ranker was fitted to.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from novelpair.evidence.products import Products
from novelpair.filling.fitted import FittedModel
from novelpair.filling.ranking.field_result import FieldResult
from novelpair.filling.ranking.ranker import patterns_of

_LEAST_ROWS = 30
_LEAST_RISE = 2
"""A table has drifted if its rows look this many times as novel as the held-out ones did."""
_ROUNDS = 100
_SHARES = 0.05, 0.6
_WRONG_LABELS = 0.3
"""This part of the usual novelty is wrong labels, which are no commoner in such a table."""
_FURTHER_ERRORS = 4
"""The other fields of a new type of product are wrong this many times more often than the held-out rows' were."""


@dataclass(frozen=True)
class Drift:
    """The share of rows that are of a new type: in this table, and as the ranker expects."""

    share: float
    usual: float

    def lowered(self, results: dict[str, FieldResult]) -> dict[str, FieldResult]:
        """The first field says what type of product a row is."""
        odds_ratio = self.share / (1 - self.share) * (1 - self.usual) / self.usual
        first, *others = results
        novelty = np.maximum(results[first].novelty - _WRONG_LABELS * self.usual, 0)
        factors = 1 / (1 + (odds_ratio - 1) * novelty)
        is_new = odds_ratio * novelty * factors
        lower = {first: results[first].scaled(factors)}
        for name in others:
            result = results[name]
            best = result.probabilities.max(axis=1) if result.set_confidences is None else result.set_confidences
            doubt = 1 - np.maximum(best, result.copied_probabilities)
            lower[name] = result.scaled(1 / (1 + _FURTHER_ERRORS * is_new * doubt))
        return lower


def usual_novelty(fitted: FittedModel, products: Products) -> np.ndarray:
    """[N]: that of held-out rows with the same evidence. 1 where the model cannot tell."""
    first = fitted.schema.fields[0]
    if fitted.is_head_alone or first.multi_valued:
        return np.ones(len(products))
    if fitted.combiners:
        return np.full(len(products), fitted.combiners.fields[first.name].novel_share)
    assert fitted.ranker
    return fitted.ranker.usual_novelty[patterns_of(products.has_text, products.has_photo & bool(fitted.head))]


def find_drift(novelty: Sequence[float], usual_of_rows: Sequence[float]) -> Drift | None:
    """From rows whose first field is blank. The share is estimated by expectation-maximisation."""
    if len(novelty) < _LEAST_ROWS or np.mean(novelty) < _LEAST_RISE * np.mean(usual_of_rows):
        return None
    share = usual = max(float(np.mean(usual_of_rows)), 1e-3)
    probabilities = np.clip(novelty, 0, 1 - 1e-6)
    ratios = probabilities / (1 - probabilities) * (1 - usual) / usual
    for _ in range(_ROUNDS):
        share = float(np.mean(ratios * share / (ratios * share + 1 - share)))
    return Drift(min(share, _SHARES[1]), usual) if share > max(usual, _SHARES[0]) else None
