"""Held-out cells, shown in every way that a later row may come, so that confidences hold for whatever it has.

A row is shown with and without its photo, its text and its other cells, and with the field's values struck from its
text. It is also shown as if the model lacked its value, which teaches what something new looks like.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.data.dataset import labels_for
from novelpair.evidence.names import Names
from novelpair.filling.batch import RowBatch
from novelpair.filling.combiner import PHOTO_SOURCES, SOURCES, TEXT_SOURCES, kinds_of, stacked
from novelpair.filling.held_out import HeldOut
from novelpair.filling.predictor import Predictor
from novelpair.labels.schema import Field, Schema, as_mask, blanked, has_label
from novelpair.labels.vocabulary import Mask
from novelpair.pairs.probabilities import log_softmax

_USUAL = {"photo": 1, "name in photo": 1, "words": 3, "named": 3, "named first": 1, "name's words": 1, "cells": 0.3}
USUAL_WEIGHTS = np.array([_USUAL.get(source, 0) for source in SOURCES], float)
"""Until held-out cells have shown better ones."""
IS_PHOTO = np.isin(SOURCES, PHOTO_SOURCES)
_IS_TEXT = np.isin(SOURCES, TEXT_SOURCES)
_RIVALS = 8
"""Only the values that the photo or the text finds likeliest take part in the fit."""
_STRUCK_WEIGHT = 0.3


@dataclass(frozen=True)
class Cases:
    """Of one field."""

    stack: np.ndarray
    """[N, C, S]. In a single-valued field the true value comes first, if the model has it."""
    truth: Mask
    """[N, C]"""
    has_photo: Mask
    has_text: Mask
    is_real: Mask
    """False where words were struck out."""
    weights: np.ndarray

    def take(self, rows: np.ndarray | np.bool_) -> "Cases":
        return Cases(*(array[rows] for array in vars(self).values()))

    def shown_as(self, with_photo: bool, with_text: bool) -> "Cases":
        """Those that have this evidence, without whatever else they have."""
        cases = self.take((self.has_photo >= with_photo) & (self.has_text if with_text else self.is_real))
        stack = cases.stack * ((~IS_PHOTO | with_photo) & (~_IS_TEXT | with_text))
        return replace(cases, stack=stack, has_photo=cases.has_photo & with_photo, has_text=cases.has_text & with_text)

    def of_kind(self, kind: int) -> "Cases":
        return self.take(kinds_of(self.stack, self.has_photo, self.has_text) == kind)

    def without_their_values(self) -> "Cases":
        cases = self.take(self.is_real)
        stack = cases.stack[:, 1:].copy()
        photo = stack[:, :, SOURCES.index("photo")]
        photo[cases.has_photo] = log_softmax(photo[cases.has_photo])
        return replace(cases, stack=stack, truth=cases.truth[:, 1:])


def cases_by_field(schema: Schema, held_out: Sequence[HeldOut], weights: Sequence[np.ndarray]) -> dict[str, Cases]:
    """`weights` are those of each fold's rows."""
    parts = defaultdict(list)
    for fold, own_weights in zip(held_out, weights, strict=True):
        for field, cases in _cases_of(fold, own_weights):
            parts[field.name].append(list(vars(_shortlisted(field, cases)).values()))
    nothing = [np.zeros((0, 1, len(SOURCES))), np.zeros((0, 1), bool), *np.zeros((4, 0), bool)]
    return {
        field.name: Cases(*map(np.concatenate, zip(*parts[field.name] or [nothing], strict=True)))
        for field in schema.fields
    }


def _cases_of(fold: HeldOut, weights: np.ndarray) -> Iterator[tuple[Field, Cases]]:
    """A random half of the cells are judged with the other half given, and those with none given."""
    predictor = fold.predictor
    batch = fold.batch()
    random = np.random.default_rng(0)
    is_hidden = {name: random.random(len(batch)) < 0.5 for name in fold.labels}
    labels = labels_for(predictor.schema, fold.images.data, known_only=True)
    alone, _ = predictor.read(batch)
    with_cells, _ = predictor.read(
        replace(batch, known={name: blanked(labels[name], is_hidden[name]) for name in labels})
    )
    has_text = batch.has_text & bool(predictor.schema.text)
    for field in predictor.schema.fields:
        rows = np.flatnonzero(has_label(fold.labels[field.name]))
        hidden = is_hidden[field.name][rows, None]
        scores = {
            source: np.where(hidden, with_cells[field.name][source][rows], values[rows])
            for source, values in alone[field.name].items()
        }
        has_photo = batch.has_photo[rows] & any(source in scores for source in PHOTO_SOURCES)
        truth = as_mask(fold.labels[field.name][rows], len(field.values))
        stack = stacked(scores, has_photo, has_text[rows])
        cases = Cases(stack, truth, has_photo, has_text[rows], np.ones(len(rows), bool), weights[rows])
        yield field, cases
        if "named" in scores:
            is_named = scores["named"].any(axis=1)
            texts = [batch.stems[row] for row in rows[is_named]]
            yield field, _with_names_struck(predictor, field, cases.take(is_named), texts)


def _with_names_struck(predictor: Predictor, field: Field, cases: Cases, texts: list[list[list[str]]]) -> Cases:
    names = Names(field)

    def struck(stems: list[str]) -> str:
        kept = list(stems)
        for span, _ in reversed(list(names.mentions(stems))):
            del kept[span]
        return " ".join(kept)

    batch = RowBatch(["\n".join(map(struck, lines)) for lines in texts], np.empty(0), np.empty(0))
    words = predictor.fitted.inputs.words
    scores = names.scores(batch)[field.name] | (words.scores(batch).get(field.name, {}) if words else {})
    for source, values in scores.items():
        cases.stack[:, :, SOURCES.index(source)] = values
    return replace(cases, has_text=batch.has_text, is_real=~cases.is_real, weights=_STRUCK_WEIGHT * cases.weights)


def _shortlisted(field: Field, cases: Cases) -> Cases:
    if field.multi_valued:
        return cases
    ranks = [(-cases.stack @ (USUAL_WEIGHTS * kept)).argsort(axis=1).argsort(axis=1) for kept in (~IS_PHOTO, ~_IS_TEXT)]
    order = np.where(cases.truth, -1, np.minimum(*ranks)).argsort(axis=1, kind="stable")[:, : 2 * _RIVALS]
    rows = np.arange(len(order))[:, None]
    return replace(cases, stack=cases.stack[rows, order], truth=cases.truth[rows, order])
