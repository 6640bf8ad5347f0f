"""The probability that each cell is right, from the photo, the row's other cells, and how wrong cells arise.

A cell holds the truth, or any value of its column, or the value of some other row. The last is how a lazy "Black"
arises, and it matters: a common value may be wrong although the model finds it fairly likely. The shares of the three
are estimated for each field, by expectation-maximisation.
"""

from dataclasses import dataclass

import numpy as np

from novelpair.data.dataset import Dataset, labels_by_field
from novelpair.labels.schema import Field, has_label
from novelpair.pairs.fields import association, best_sets, set_confidences
from novelpair.pairs.probabilities import log_softmax

_USUAL_SHARES = np.array([0.95, 0.025, 0.025])
"""Of the cells: right, any value, and another row's value."""
_PRIOR_CELLS = 40  # The usual shares weigh as much as this many cells.
_ROUNDS = 30
_EVIDENCE_WEIGHT = 0.5  # Below 1, because the other cells partly repeat one another.
_PARTS = 5
_TINY = 1e-300


@dataclass(frozen=True)
class JudgedCells:
    """The cells of one field that are not blank."""

    positions: np.ndarray
    """Their places in the data set."""
    probabilities: np.ndarray
    """That each is right."""
    suggestions: np.ndarray
    """What each would likeliest hold if it were blank, coded as labels are."""
    suggestion_probabilities: np.ndarray
    """That the suggestion is right, where it differs from the cell."""


def judge_cells(
    data: Dataset, field: Field, log_probabilities: dict[str, np.ndarray], sharpening: float = 1
) -> JudgedCells:
    """`log_probabilities` holds [N, V] for every field, from a model that did not see the row.

    The logits of this field are multiplied by `sharpening`.
    """
    all_labels = labels_by_field(data)
    labels = all_labels.pop(field)
    logits = log_probabilities[field.name].copy()
    if field.multi_valued:
        logits -= np.log(np.maximum(-np.expm1(logits), 1e-16))
    logits *= sharpening
    for other, other_labels in all_labels.items():
        evidence = _evidence(labels, len(field.values), other_labels, log_probabilities[other.name], data.rows)
        logits += _EVIDENCE_WEIGHT * evidence

    positions = np.flatnonzero(has_label(labels))
    labels = labels[positions]
    right, logits = _fit_mistakes(logits[positions], labels)
    suggestions = best_sets(logits) if field.multi_valued else logits.argmax(axis=1)
    all_others = np.maximum(1 - _probabilities(logits, labels), _TINY)
    share_of_others = np.minimum(_probabilities(logits, suggestions), all_others) / all_others
    return JudgedCells(positions, right, suggestions, (1 - right) * share_of_others)


def _evidence(
    labels: np.ndarray,
    value_count: int,
    other_labels: np.ndarray,
    other_log_probabilities: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """[N, V]: what another field's cell adds to each value's logit.

    Only what the photo had not already told about that cell counts. A cell that the photo contradicts is probably
    wrong itself, and adds little, so one mistake does not make its whole row suspect.
    """
    other_count = other_log_probabilities.shape[1]
    given = other_labels if other_labels.ndim == 2 else other_labels[:, None] == np.arange(other_count)
    right_share = _USUAL_SHARES[0]
    before = np.exp(log_softmax(other_log_probabilities))
    after = before * (right_share * given + (1 - right_share) / other_count)
    after /= after.sum(axis=1, keepdims=True)

    evidence = np.empty((len(labels), value_count))
    for part in range(_PARTS):
        # A row's own combination must not vouch for itself.
        is_held = rows % _PARTS == part
        counted, values = np.nonzero(given & ~is_held[:, None])
        lifts = np.exp(association(values, other_count, labels[counted], value_count))
        evidence[is_held] = np.log(after[is_held] @ lifts) - np.log(before[is_held] @ lifts)
    return evidence


def _fit_mistakes(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probability [N] that each cell is right, and the logits of its true value."""
    _, kind_of, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    as_any_value = 1 / max(len(counts) - 1, 1)
    as_another_rows = counts[kind_of] / np.maximum(len(labels) - counts[kind_of], 1)
    shares = _USUAL_SHARES
    for _ in range(_ROUNDS):
        own = _probabilities(logits, labels)
        causes = np.stack([own, (1 - own) * as_any_value, (1 - own) * as_another_rows], axis=1) * shares
        causes /= causes.sum(axis=1, keepdims=True)
        shares = (causes.sum(axis=0) + _PRIOR_CELLS * _USUAL_SHARES) / (len(labels) + _PRIOR_CELLS)
        right = causes[:, 0]
        if labels.ndim == 1:
            logits = logits + _value_corrections(logits, labels, right)
    return right, logits


def _value_corrections(logits: np.ndarray, labels: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[V]: makes each value as common as it is among the right cells. The model learnt from the wrong ones too."""
    found = np.bincount(labels, right, logits.shape[1])
    expected = right @ np.exp(log_softmax(logits))
    return np.log((found + 1) / (expected + 1))


def _probabilities(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[N]: of exactly these cells."""
    if labels.ndim == 2:
        return set_confidences(logits, labels, temperature=1)
    return np.exp(log_softmax(logits)[np.arange(len(labels)), labels])
