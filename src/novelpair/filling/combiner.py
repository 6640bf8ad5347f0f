"""Weighs a row's evidence into probabilities, and says how far the likeliest value can be trusted.

A value's logit is a weighted sum of the sources' scores. The weights depend on what the row has: a photo or none, and
no text, or text that names a value of the field, or text that does not. Two small logistic regressions then judge the
likeliest value: whether it is right among the model's values, and whether the row's true value is one that it lacks.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from novelpair.filling.batch import FieldResult
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import Mask
from novelpair.pairs.fields import best_sets, set_confidences
from novelpair.pairs.probabilities import log_softmax, sigmoid

PHOTO_SOURCES = "photo", "nearness", "name in photo"
TEXT_SOURCES = "words", "named", "named first", "name's words"
SOURCES = *PHOTO_SOURCES, *TEXT_SOURCES, "cells", "commonness", "untaught", "constant"
"""Their order is a stored format."""

NO_TEXT, SILENT_TEXT, NAMING_TEXT = range(3)
WITH_PHOTO = 3
"""Added to the state of its text, it gives a row's kind."""
KINDS = 6
_LEAST_LOG_PROBABILITY = -14
_LEADERS = 4
"""A value is judged by its share among this many, because fitting sees only each row's likeliest values."""


def stacked(scores: Mapping[str, np.ndarray], has_photo: Mask, has_text: Mask) -> np.ndarray:
    """[N, V, S]. A source that a row lacks is zero."""
    stack = np.zeros((len(SOURCES), *scores["commonness"].shape), np.float32)
    stack[SOURCES.index("constant")] = 1
    for source, values in scores.items():
        rows = has_photo if source in PHOTO_SOURCES else has_text if source in TEXT_SOURCES else slice(None)
        stack[SOURCES.index(source), rows] = values[rows]
    np.maximum(stack[0], _LEAST_LOG_PROBABILITY, out=stack[0])  # No photo may overrule everything else.
    return stack.transpose(1, 2, 0)


def kinds_of(stack: np.ndarray, has_photo: Mask, has_text: Mask) -> np.ndarray:
    return WITH_PHOTO * has_photo + has_text + stack[:, :, SOURCES.index("named")].any(axis=1)


def likeliest(field: Field, stack: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probabilities, the likeliest labels, and [N, S + 1]: what the regressions judge those by."""
    rows = np.arange(len(logits))
    if field.multi_valued:
        probabilities = sigmoid(logits)
        labels = best_sets(logits)
        claimed = set_confidences(logits, labels, 1)
        traits = np.tile(np.array(SOURCES) == "constant", (len(logits), 1))
    else:
        probabilities = np.exp(log_softmax(logits))
        labels = logits.argmax(axis=1)
        leaders = np.partition(probabilities, -min(_LEADERS, logits.shape[1]), axis=1)[:, -_LEADERS:]
        claimed = probabilities[rows, labels] / leaders.sum(axis=1)
        traits = stack[rows, labels]
    claimed = claimed.clip(1e-4, 1 - 1e-4)
    return probabilities, labels, np.column_stack([traits, np.log(claimed / (1 - claimed))])


@dataclass(frozen=True, eq=False)
class Combiner:
    """Of one field. The arrays have a row for each kind."""

    weights: np.ndarray
    """[K, S]"""
    right_weights: np.ndarray
    novelty_weights: np.ndarray
    """[K, S + 1] each. The second gives log-odds as if half of all rows had a new value."""
    measured: Mask
    ceilings: np.ndarray
    """[K] each. No cell is surer than its kind's ceiling, which enough held-out cells reached."""
    novel_share: float
    """The share of rows that are expected to have a value which the model lacks."""
    names_hold: bool = False
    """Whether a held-out text that named some values nearly always named the right one."""

    def result(self, field: Field, scores: Mapping[str, np.ndarray], has_photo: Mask, has_text: Mask) -> FieldResult:
        has_photo = has_photo & any(source in scores for source in PHOTO_SOURCES)
        stack = stacked(scores, has_photo, has_text)
        kinds = kinds_of(stack, has_photo, has_text)
        result = self._result(field, stack, kinds)
        # Where only text has been measured, a photo that agrees with it must not keep the cell from being filled.
        of_text = kinds % WITH_PHOTO
        could_use_text = ~result.measured & self.measured[of_text]
        if could_use_text.any():
            agrees = self._result(field, stack, of_text).labels == result.labels
            agrees = agrees.reshape(len(kinds), -1).all(axis=1)
            result = self._result(field, stack, np.where(could_use_text & agrees, of_text, kinds))
        return result

    def _result(self, field: Field, stack: np.ndarray, kinds: np.ndarray) -> FieldResult:
        logits = np.einsum("nvs,ns->nv", stack, self.weights[kinds])
        probabilities, labels, traits = likeliest(field, stack, logits)
        novel_odds = np.log(self.novel_share / (1 - self.novel_share))
        novelty = sigmoid((traits * self.novelty_weights[kinds]).sum(axis=1) + novel_odds)
        right = sigmoid((traits * self.right_weights[kinds]).sum(axis=1))
        confidences = np.minimum(right, self.ceilings[kinds]) * (1 - novelty)
        if not field.multi_valued:
            own = probabilities.max(axis=1)
            of_others = np.maximum(1 - novelty - confidences, 0) / np.maximum(1 - own, 1e-6)
            probabilities = probabilities * np.minimum(confidences / own, of_others)[:, None]
            probabilities[np.arange(len(labels)), labels] = confidences
        return FieldResult(probabilities, labels, confidences, self.measured[kinds], novelty)
