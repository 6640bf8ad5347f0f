"""The one learnt step: from a candidate's features to the probability that it is right.

A small network adds a correction to the sum of the sources' logits. A softmax then runs over a cell's candidates and
"none of these". One network serves the whole table, so a sparse field borrows from the full ones, and each field has a
bias of its own in the hidden layer. In the shapes, M counts candidates, F features and H hidden units.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.evidence.products import Products
from novelpair.evidence.source import Scores
from novelpair.filling.ranking.field_result import FieldResult
from novelpair.filling.ranking.shortlist import Shortlist, shortlist, summed_logits
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import Mask
from novelpair.pairs.probabilities import log_softmax, sigmoid

LEAST_MEASURED_CELLS = 20
"""A field is filled only from evidence on which this many held-out cells have measured it."""
WITH_TEXT, WITH_PHOTO = 1, 2
PATTERNS = 4
"""A product's pattern of evidence is the sum of those that it has."""
_LEAST_PROBABILITY = 1e-30


def patterns_of(has_text: Mask, has_photo: Mask) -> np.ndarray:
    return WITH_TEXT * has_text + WITH_PHOTO * has_photo


@dataclass(frozen=True, eq=False)
class Perceptron:
    hidden: np.ndarray
    """[F, H]"""
    biases: np.ndarray
    """[fields + 1, H]: each field's own, and last the one that they share."""
    output: np.ndarray
    """[H]"""
    direct: np.ndarray
    """[F]"""

    def activations(self, features: np.ndarray, fields: np.ndarray | int) -> np.ndarray:
        sums = features @ self.hidden
        sums += self.biases[fields] + self.biases[-1]
        return np.maximum(sums, 0, out=sums)

    def corrections(self, features: np.ndarray, activations: np.ndarray) -> np.ndarray:
        return activations @ self.output + features @ self.direct


@dataclass(frozen=True, eq=False)
class Scaler:
    """Puts the named features in order, and holds each within what the examples had. Nothing is extrapolated."""

    names: list[str]
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray

    def centred(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        matrix = stacked(features, self.names)
        np.clip(matrix, self.low, self.high, out=matrix)
        matrix -= self.mean
        return matrix


def stacked(features: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """[M, F]. A feature that is missing is 0."""
    matrix = np.zeros((len(names), len(features["log share"])), np.float32)
    for place, name in enumerate(names):
        if name in features:
            matrix[place] = features[name]
    return matrix.T


def offsets_of(features: Mapping[str, np.ndarray]) -> np.ndarray:
    """The logits before any correction: half of the sources' sum, with "none of these" about a fifth as likely."""
    return (2 * features["log share"] + np.where(features["in a set"], 0, 1.5)).astype(np.float32)


def contest_shares(logits: np.ndarray, contests: np.ndarray) -> np.ndarray:
    """The softmax within each contest, in which "none of these" has a logit of 0."""
    odds = np.exp(logits.clip(-30, 30))
    return odds / (1 + np.bincount(contests, odds))[contests].astype(np.float32)


def contests_of(field: Field, candidates: Shortlist) -> np.ndarray:
    """A contest is a cell. In a set, each candidate has one of its own."""
    return np.arange(len(candidates.rows)) if field.multi_valued else candidates.rows


@dataclass(frozen=True, eq=False)
class Ranker:
    scaler: Scaler
    networks: list[Perceptron]
    """Each was fitted without some of the held-out products. Their corrections are averaged."""
    measured_cells: dict[str, np.ndarray]
    """For each field, in the order of the networks' biases: the held-out cells that showed each pattern of evidence."""
    usual_novelty: np.ndarray
    """[PATTERNS]: the share of the first field's examples in which no candidate was right."""
    never_filled: tuple[str, ...] = ()
    """The fields whose held-out cells show nothing, however many they are."""

    def result(
        self, field: Field, scores: Mapping[str, Scores], photo_sources: Collection[str], products: Products
    ) -> FieldResult:
        cells = self.measured_cells[field.name]
        of_photos = {name: own for name, own in scores.items() if name in photo_sources}
        knows_photos = cells[WITH_PHOTO:].any()
        if not cells.any():
            return _unranked(field, shortlist(field, scores))
        ranked = scores if knows_photos else {name: own for name, own in scores.items() if name not in of_photos}
        patterns = patterns_of(products.has_text, products.has_photo & bool(of_photos) & knows_photos)
        result = self._ranked(field, shortlist(field, ranked), cells[patterns], products.held_from)
        if of_photos and not knows_photos:
            return _with_unmeasured(field, result, summed_logits(field, of_photos))
        return result

    def _ranked(
        self, field: Field, candidates: Shortlist, cells: np.ndarray, held_from: np.ndarray | None
    ) -> FieldResult:
        features = self.scaler.centred(candidates.features)
        number = list(self.measured_cells).index(field.name)
        corrections = [
            network.corrections(features, network.activations(features, number)) for network in self.networks
        ]
        logits = offsets_of(candidates.features)
        logits += (
            np.mean(corrections, axis=0) if held_from is None else np.choose(held_from[candidates.rows], corrections)
        )
        # By the rule of succession, n flawless cells promise no more than (n + 1) / (n + 2).
        total = self.measured_cells[field.name].sum()
        shares = contest_shares(logits, contests_of(field, candidates)) * np.float32((total + 1) / (total + 2))

        size = len(field.values)
        table = np.zeros((len(cells), size + candidates.copied.shape[1] + 1), np.float32)
        table[candidates.rows, candidates.values] = shares
        probabilities, of_copies = table[:, :size], table[:, size:]
        # A value that was no candidate gets its part of "none of these", so that a search can still rank by it.
        rest = np.float32(0.01) * (1 - table.max(axis=1, keepdims=True)) * np.exp(log_softmax(candidates.logits))
        probabilities = np.where(
            probabilities > 0, probabilities, np.minimum(rest, probabilities.max(axis=1, keepdims=True) / 2)
        )
        measured = (cells >= LEAST_MEASURED_CELLS) & (field.name not in self.never_filled)
        if field.multi_valued:
            return FieldResult.closed(probabilities, measured, _set_confidences(probabilities))
        texts = np.pad(candidates.copied, ((0, 0), (0, 1)), constant_values="")
        copied = texts[np.arange(len(cells)), of_copies.argmax(axis=1)]
        return FieldResult(probabilities, measured, copied, of_copies.max(axis=1))


def _set_confidences(probabilities: np.ndarray) -> np.ndarray:
    """That the likeliest set is exactly right, if its values are independent."""
    is_chosen = (probabilities > 0.5) | (probabilities == probabilities.max(axis=1, keepdims=True))
    return np.where(is_chosen, probabilities, 1 - probabilities).prod(axis=1)


def _unranked(field: Field, candidates: Shortlist) -> FieldResult:
    """For a field that no labelled cell has measured. It is suggested, and never filled."""
    logits = candidates.logits
    measured = np.zeros(len(logits), bool)
    if field.multi_valued:
        probabilities = sigmoid(logits - 2)
        return FieldResult.closed(probabilities, measured, _set_confidences(probabilities))
    return FieldResult.closed(np.exp(log_softmax(logits)), measured)


def _with_unmeasured(field: Field, result: FieldResult, logits: np.ndarray) -> FieldResult:
    """Evidence that no held-out row had may choose the value, but makes it no surer than the rest does."""
    if field.multi_valued:
        return result
    both = np.exp(log_softmax(np.log(np.maximum(result.probabilities, _LEAST_PROBABILITY)) + logits))
    rows, best = np.arange(len(both)), both.argmax(axis=1)
    factors = np.minimum(result.probabilities[rows, best] / both[rows, best], 1)
    return replace(result, probabilities=both * factors[:, None])
