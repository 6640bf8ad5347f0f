"""Finds the photos that best match a request.

A pass over a few columns estimates every photo's score. The best by that estimate are then scored exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from novelpair.labels.schema import Field, Schema
from novelpair.pairs.probabilities import Candidates
from novelpair.pairs.running_softmax import LEAST_EXPONENT
from novelpair.pairs.scoring import Scorer
from novelpair.search.likeness import cosines_by_differing_bits, differing_bits
from novelpair.search.score_store import ScoreStore

SHORTLIST = 1000
# With more of either, the results keep more of the photo, but fewer have the value that was asked for.
LIKENESS_POWER = 3
_KEPT_POWER = 0.25
_TEXT_WEIGHT = 50  # Half of the scale at which CLIP and SigLIP are trained, so that the labels still count.
_LEAST_KEPT_SHARE = 0.15
_PHOTOS_AT_ONCE = 125  # Their vectors stay in the processor's cache.


@dataclass(frozen=True)
class Condition:
    """A field has one of these values."""

    field: Field
    places: tuple[int, ...]
    weights: tuple[float, ...] | None = None
    """How much each value counts, up to 1. By default each counts fully."""
    power: float = 1.0
    """Below 1, it is a wish more than a demand."""

    @property
    def shares(self) -> np.ndarray:
        return np.array(self.weights or [1] * len(self.places), np.float32)


@dataclass(frozen=True)
class SearchRequest:
    conditions: Sequence[Condition] = ()
    look: np.ndarray | None = None
    """Of the photo that the results should be like."""
    text: np.ndarray | None = None
    """A unit vector in the space that the backbone shares between images and texts."""


def kept_conditions(
    fields: Sequence[Field], schema: Schema, log_probabilities: dict[str, np.ndarray]
) -> list[Condition]:
    """That these fields stay as they are in one photo. Where the model hesitates, each likely value counts a part."""
    conditions = []
    for field in fields:
        logs = log_probabilities[field.name][0]
        shares = np.exp(logs - logs.max())
        places = [place for place in np.argsort(-shares)[:3].tolist() if shares[place] >= _LEAST_KEPT_SHARE]
        power = _KEPT_POWER if field in schema.others else 1.0
        conditions.append(Condition(field, tuple(places), tuple(shares[places].tolist()), power))
    return conditions


class Photos:
    """Some photos of an index. What a request needs of them is read on first use."""

    def __init__(self, store: ScoreStore, ids: np.ndarray) -> None:
        self._store = store
        self.ids = ids

    @cached_property
    def codes(self) -> tuple[Scorer, np.ndarray]:
        return self._store.codes(self.ids)

    @cached_property
    def vectors(self) -> np.ndarray:
        return self._store.photos.vectors(self.ids)

    @cached_property
    def looks(self) -> np.ndarray:
        return self._store.likeness.looks(self.vectors)


class Matcher:
    """Scores for one request, as logarithms. It must be made and used inside one transaction."""

    def __init__(self, store: ScoreStore, request: SearchRequest) -> None:
        self._store = store
        self._request = request
        self._power = LIKENESS_POWER if request.conditions or request.text is not None else 1
        self._present = store.present()
        schema = store.predictor.schema
        by_name = {condition.field.name: condition for condition in request.conditions}
        is_pair = (
            schema.attribute in by_name and schema.object in by_name and store.predictor.fitted.scores_pairs_jointly
        )
        self._pair = [by_name[name] for name in (schema.attribute, schema.object) if name] if is_pair else []
        self._others = self._sum([condition for condition in request.conditions if condition not in self._pair])
        self._pair_by_fields = self._sum(self._pair)

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the best photos, and their scores between 0 and 1. Of equals, the earlier comes first."""
        ids = self._store.photos.present(self._shortlist(count))
        starts = range(0, len(ids), _PHOTOS_AT_ONCE)
        parts = [self.exact(Photos(self._store, ids[start : start + _PHOTOS_AT_ONCE])) for start in starts]
        scores = np.concatenate([np.empty(0), *parts])
        if self._request.text is not None and len(ids):
            scores -= scores.max()  # A text's similarity is no probability, so it is given relative to the best.
        order = np.argsort(-scores, kind="stable")[:count]
        return ids[order], np.exp(np.minimum(scores[order], 0))

    def exact(self, photos: Photos) -> np.ndarray:
        request = self._request
        scores = self._others[photos.ids].astype(np.float64)
        if self._pair:
            jointly = self._pair_scores(photos)
            scores += np.where(np.isnan(jointly), self._pair_by_fields[photos.ids], jointly)
        if request.look is not None:
            scores += self._likeness(photos.looks @ request.look)
        if request.text is not None:
            joint = photos.vectors[:, -len(request.text) :]  # Either kind of features ends with the backbone's own.
            scores += _TEXT_WEIGHT * (joint @ request.text) / np.maximum(np.linalg.norm(joint, axis=1), 1e-12)
        return scores

    def _shortlist(self, count: int) -> np.ndarray:
        # In whole steps, so that the pages of one search are cut from the same list.
        size = SHORTLIST * (1 + (4 * count - 1) // SHORTLIST)
        if self._request.text is not None or size >= np.count_nonzero(self._present):
            return np.flatnonzero(self._present)
        estimates = self._others + self._pair_by_fields
        if self._request.look is not None:
            sketch = self._store.likeness.sketches(self._request.look[None])[:, 0]
            counts = differing_bits(self._store.sketches(), sketch)
            estimates += self._likeness(cosines_by_differing_bits()).take(counts)
        estimates[~self._present] = -np.inf
        least = np.partition(estimates, -size)[-size]
        better = np.flatnonzero(estimates > least)
        return np.concatenate([better, np.flatnonzero(estimates == least)[: size - len(better)]])

    def _likeness(self, cosines: np.ndarray) -> np.ndarray:
        return self._power * np.log(np.maximum((1 + cosines) / 2, 1e-6))

    def _sum(self, conditions: Sequence[Condition]) -> np.ndarray:
        """For every id, taking the fields as independent."""
        total = np.zeros(len(self._present), np.float32)
        for condition in conditions:
            logs = self._any_of(condition)
            logs *= condition.power
            total += logs
        return total

    def _any_of(self, condition: Condition) -> np.ndarray:
        columns = (self._store.log_probabilities(condition.field, place) for place in condition.places)
        if len(condition.places) == 1:
            return next(columns)
        total = np.zeros(len(self._present), np.float32)
        for column, share in zip(columns, condition.shares, strict=True):
            probabilities = np.exp(np.maximum(column, LEAST_EXPONENT, out=column), out=column)
            # The values of a multi-valued field do not exclude each other.
            probabilities *= share * (1 - total) if condition.field.multi_valued else share
            total += probabilities
        return np.log(total, out=total)

    @cached_property
    def _pairs(self) -> Candidates:
        attributes, objects = self._pair
        return self._store.head.candidates(np.array(list(product(attributes.places, objects.places))))

    def _pair_scores(self, photos: Photos) -> np.ndarray:
        """The attribute and the object are scored jointly, as in tagging."""
        attributes, objects = self._pair
        scorer, normalizers = photos.codes
        logits = self._store.head.calibration.logits(scorer.matrix(self._pairs.pairs), self._pairs.unbiased)
        logits += np.log(np.outer(attributes.shares, objects.shares)).ravel()
        return np.logaddexp.reduce(logits.astype(np.float64), axis=1) - normalizers
