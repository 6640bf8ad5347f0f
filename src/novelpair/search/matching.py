"""Finds the entries that best match a request.

A pass over a few columns estimates every entry's score. The best by that estimate are then scored exactly.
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
from novelpair.search.full_text import WordMatches
from novelpair.search.likeness import cosines_by_differing_bits, differing_bits
from novelpair.search.score_store import ScoreStore

SHORTLIST = 1000
# With more of either, the results keep more of the photo, but fewer have the value that was asked for.
LIKENESS_POWER = 3
_WISH_POWER = 0.25
_LEAST_WISH = 0.01  # A wish that is surely not met counts as one with this probability.
_TEXT_WEIGHT = 50  # Half of the scale at which CLIP and SigLIP are trained, so that the labels still count.
_LEAST_KEPT_SHARE = 0.15
_LEAST_FIT = 0.01
_LEAST_FOR_A_NAME = 0.5
_ENTRIES_AT_ONCE = 125  # Their vectors stay in the processor's cache.


@dataclass(frozen=True)
class Condition:
    """A field has one of these values."""

    field: Field
    places: tuple[int, ...]
    weights: tuple[float, ...] | None = None
    """How much each value counts, up to 1. By default each counts fully."""
    is_wish: bool = False
    """Then it orders the entries that fit, and rules out none."""

    @property
    def shares(self) -> np.ndarray:
        return np.array(self.weights or [1] * len(self.places), np.float32)


@dataclass(frozen=True)
class SearchRequest:
    conditions: Sequence[Condition] = ()
    excluded: Sequence[Condition] = ()
    """An entry that more likely meets one of these than not is left out."""
    excluded_ids: Sequence[np.ndarray] = ()
    words: WordMatches | None = None
    """Only these entries are found."""
    look: np.ndarray | None = None
    """Of the photo that the results should be like."""
    text: np.ndarray | None = None
    """A unit vector in the space that the backbone shares between images and texts."""


def kept_conditions(
    fields: Sequence[Field], schema: Schema, log_probabilities: dict[str, np.ndarray]
) -> list[Condition]:
    """That these fields stay as they are in one product. Where the model hesitates, each likely value counts a part."""
    conditions = []
    for field in fields:
        logs = log_probabilities[field.name][0]
        shares = np.exp(logs - logs.max())
        places = [place for place in np.argsort(-shares)[:3].tolist() if shares[place] >= _LEAST_KEPT_SHARE]
        conditions.append(Condition(field, tuple(places), tuple(shares[places].tolist()), field in schema.others))
    return conditions


class Entries:
    """Some entries of an index. What a request needs of them is read on first use."""

    def __init__(self, store: ScoreStore, ids: np.ndarray) -> None:
        self._store = store
        self.ids = ids

    @cached_property
    def codes(self) -> tuple[Scorer, np.ndarray]:
        return self._store.codes(self.ids)

    @cached_property
    def _photos(self) -> tuple[np.ndarray, np.ndarray]:
        return self._store.entries.vectors(self.ids)

    @property
    def vectors(self) -> np.ndarray:
        """One for each photo."""
        return self._photos[0]

    @cached_property
    def looks(self) -> np.ndarray:
        return self._store.likeness.looks(self.vectors)

    def closest(self, cosines: np.ndarray) -> np.ndarray:
        """Of each entry's photos. Without a photo it is 0, as for an unrelated one."""
        owners, starts = np.unique(self._photos[1], return_index=True)
        best = np.zeros(len(self.ids), np.float32)
        best[owners] = np.maximum.reduceat(cosines, starts)
        return best


class Matcher:
    """Scores for one request, as logarithms. It must be made and used inside one transaction."""

    def __init__(self, store: ScoreStore, request: SearchRequest) -> None:
        self._store = store
        self._request = request
        self._power = LIKENESS_POWER if request.conditions or request.text is not None else 1
        self._eligible = store.present()
        schema = store.predictor.schema
        by_name = {condition.field.name: condition for condition in request.conditions}
        is_pair = (
            schema.attribute in by_name and schema.object in by_name and store.predictor.fitted.scores_pairs_jointly
        )
        self._pair = [by_name[name] for name in (schema.attribute, schema.object) if name] if is_pair else []
        others = [condition for condition in request.conditions if condition not in self._pair]
        self._demands = self._sum([condition for condition in others if not condition.is_wish])
        self._wishes = self._sum([condition for condition in others if condition.is_wish])
        self._pair_by_fields = self._sum(self._pair)
        if request.words:
            self._demand_words(request.words)
        self._exclude()

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray, bool]:
        """The ids of the best entries, their scores between 0 and 1, and whether any fits what is demanded.

        Of equals, the earlier comes first.
        """
        ids = self._store.entries.present(self._shortlist(count))
        starts = range(0, len(ids), _ENTRIES_AT_ONCE)
        parts = [self.exact(Entries(self._store, ids[start : start + _ENTRIES_AT_ONCE])) for start in starts]
        scores, fits = np.concatenate([np.empty((2, 0)), *parts], axis=1)
        if self._request.text is not None and len(ids):
            scores -= scores.max()  # A text's similarity is no probability, so it is given relative to the best.
        order = np.argsort(-scores, kind="stable")[:count]
        return ids[order], np.exp(np.minimum(scores[order], 0)), bool((fits >= np.log(_LEAST_FIT)).any())

    def exact(self, entries: Entries) -> np.ndarray:
        """[2, N]: the scores, and the part of each that the demands give."""
        request = self._request
        fits = self._demands[entries.ids].astype(np.float64)
        if self._pair:
            jointly = self._pair_scores(entries)
            fits += np.where(np.isnan(jointly), self._pair_by_fields[entries.ids], jointly)
        scores = fits + self._wishes[entries.ids]
        if request.look is not None:
            scores += self._likeness(entries.closest(entries.looks @ request.look))
        if request.text is not None:
            joint = entries.vectors[:, -len(request.text) :]  # Either kind of features ends with the backbone's own.
            cosines = (joint @ request.text) / np.maximum(np.linalg.norm(joint, axis=1), 1e-12)
            scores += _TEXT_WEIGHT * entries.closest(cosines)
        return np.stack([scores, fits])

    def _demand_words(self, words: WordMatches) -> None:
        """An entry that the phrase names is found, whatever the model makes of its labels."""
        has_words = np.zeros_like(self._eligible)
        has_words[words.ids] = True
        self._eligible &= has_words
        self._demands[words.ids] += words.logs
        named = words.ids[words.is_named]
        self._demands[named] = np.maximum(self._demands[named], np.log(_LEAST_FOR_A_NAME) - self._pair_by_fields[named])

    def _exclude(self) -> None:
        for ids in self._request.excluded_ids:
            self._eligible[ids] = False
        for condition in self._request.excluded:
            probabilities = np.exp(self._any_of(condition))
            self._eligible &= probabilities <= 0.5
            self._demands += np.log1p(-np.minimum(probabilities, 0.5))

    def _shortlist(self, count: int) -> np.ndarray:
        # In whole steps, so that the pages of one search are cut from the same list.
        size = SHORTLIST * (1 + (4 * count - 1) // SHORTLIST)
        if self._request.text is not None or size >= np.count_nonzero(self._eligible):
            return np.flatnonzero(self._eligible)
        estimates = self._demands + self._pair_by_fields
        if any(condition.is_wish for condition in self._request.conditions):
            estimates += self._wishes
        if self._request.look is not None:
            sketch = self._store.likeness.sketches(self._request.look[None])[:, 0]
            counts = differing_bits(self._store.sketches(), sketch)
            estimates += self._likeness(cosines_by_differing_bits()).take(counts)
        estimates[~self._eligible] = -np.inf
        least = np.partition(estimates, -size)[-size]
        better = np.flatnonzero(estimates > least)
        return np.concatenate([better, np.flatnonzero(estimates == least)[: size - len(better)]])

    def _likeness(self, cosines: np.ndarray) -> np.ndarray:
        return self._power * np.log(np.maximum((1 + cosines) / 2, 1e-6))

    def _sum(self, conditions: Sequence[Condition]) -> np.ndarray:
        """For every id, taking the fields as independent."""
        total = np.zeros(len(self._eligible), np.float32)
        for condition in conditions:
            logs = self._any_of(condition)
            if condition.is_wish:
                np.maximum(logs, np.float32(np.log(_LEAST_WISH)), out=logs)
                logs *= _WISH_POWER
            total += logs
        return total

    def _any_of(self, condition: Condition) -> np.ndarray:
        columns = (self._store.log_probabilities(condition.field, place) for place in condition.places)
        if len(condition.places) == 1:
            return next(columns)
        total = np.zeros(len(self._eligible), np.float32)
        for column, share in zip(columns, condition.shares, strict=True):
            probabilities = np.exp(np.maximum(column, LEAST_EXPONENT, out=column), out=column)
            # The values of a multi-valued field do not exclude each other.
            probabilities *= share * (1 - total) if condition.field.multi_valued else share
            total += probabilities
        return np.log(total, out=total)

    @cached_property
    def _pairs(self) -> Candidates:
        attributes, objects = self._pair
        assert self._store.head
        return self._store.head.candidates(np.array(list(product(attributes.places, objects.places))))

    def _pair_scores(self, entries: Entries) -> np.ndarray:
        """The attribute and the object are scored jointly, as in tagging. NaN for an entry that is more than photos."""
        attributes, objects = self._pair
        scorer, normalizers = entries.codes
        assert self._store.head
        logits = self._store.head.calibration.logits(scorer.matrix(self._pairs.pairs), self._pairs.unbiased)
        logits += np.log(np.outer(attributes.shares, objects.shares)).ravel()
        return np.logaddexp.reduce(logits.astype(np.float64), axis=1) - normalizers
