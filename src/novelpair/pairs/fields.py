"""The fields besides the pair. Each depends on the image and on the object, and not on the others.

So the object can be summed out one field at a time, and no combination of fields is ever listed.
"""

from dataclasses import dataclass

import numpy as np

from novelpair.labels.schema import Field, has_label
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.pairs.probabilities import log_softmax

_PRIOR_ROWS = 5  # An object's own counts weigh as much as the whole column's once it has this many rows.
_ASSOCIATION_WEIGHT = 0.6  # Below 1, because the image has already told the head much of what the object does.


def association(objects: np.ndarray, object_count: int, labels: np.ndarray, value_count: int) -> np.ndarray:
    """[O, V]: log p(value | object) − log p(value), from the rows that have both.

    The counts are smoothed, so a combination that training lacks is unlikely but never impossible.
    """
    known = (objects != BLANK) & has_label(labels)
    counts = np.zeros((object_count, value_count))
    if labels.ndim == 2:
        np.add.at(counts, objects[known], labels[known])
    else:
        np.add.at(counts, (objects[known], labels[known]), 1)
    rows = np.bincount(objects[known], minlength=object_count)[:, None]
    overall = (counts.sum(axis=0) + 0.5) / (known.sum() + 1)
    return np.log((counts + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS) / overall).astype(np.float32)


@dataclass(frozen=True)
class FieldScores:
    """One field's scores for some images."""

    field: Field
    logits: np.ndarray
    """[N, V], from the image alone."""
    table: np.ndarray
    """[O, V], from `association`."""

    def given_objects(self, objects: np.ndarray) -> np.ndarray:
        """Logits [N, V] with the object summed out, from its probabilities [N, O]."""
        if self.field.multi_valued:
            return self.logits + _ASSOCIATION_WEIGHT * objects @ self.table
        factors, normalizers = self._normalized()
        return log_softmax(self.logits) + np.log(np.maximum((objects / normalizers) @ factors, 1e-30))

    def evidence(self, labels: np.ndarray) -> np.ndarray:
        """[N, O]: the log-likelihood of each row's known cell under each object, up to a constant. 0 for a blank."""
        if self.field.multi_valued:
            return _ASSOCIATION_WEIGHT * labels.astype(np.float32) @ self.table.T
        factors, normalizers = self._normalized()
        return np.log(factors.T[labels] / normalizers) * has_label(labels)[:, None]

    def _normalized(self) -> tuple[np.ndarray, np.ndarray]:
        """p(value | image, object) is p(value | image) · factors[object, value] / normalizers[image, object]."""
        factors = np.exp(_ASSOCIATION_WEIGHT * self.table)
        return factors, np.exp(log_softmax(self.logits)) @ factors.T


def field_scores(fields: tuple[Field, ...], tables: dict[str, np.ndarray], last_code: np.ndarray) -> list[FieldScores]:
    """A method of many fields ends its last image code with their logits."""
    start = last_code.shape[-1] - sum(len(field.values) for field in fields)
    scores = []
    for field in fields:
        stop = start + len(field.values)
        scores.append(FieldScores(field, last_code[:, start:stop], tables[field.name]))
        start = stop
    return scores


def best_sets(logits: np.ndarray) -> Mask:
    """Every value that is more likely than not, and at least the likeliest: a filled cell is never empty."""
    chosen = logits > 0
    chosen[np.arange(len(logits)), logits.argmax(axis=1)] = True
    return chosen


def set_confidences(logits: np.ndarray, chosen: Mask, temperature: float) -> np.ndarray:
    """Values are taken as independent, given that the set is not empty."""
    scaled = logits.astype(np.float64) / temperature
    log_absent = -np.logaddexp(0, scaled)
    log_chosen = (log_absent + scaled * chosen).sum(axis=1)
    not_empty = np.maximum(-np.expm1(log_absent.sum(axis=1)), 1e-300)
    return np.minimum(np.exp(log_chosen) / not_empty, 1)


def is_right(predicted: np.ndarray, truth: np.ndarray) -> Mask:
    """A true set may have more columns, for values that the model lacks."""
    if truth.ndim == 1:
        return predicted == truth
    size = predicted.shape[1]
    return (predicted == truth[:, :size]).all(axis=1) & ~truth[:, size:].any(axis=1)


def micro_f1(predicted: Mask, truth: Mask) -> float:
    """In percent, over all the values of these sets."""
    hits = (predicted & truth[:, : predicted.shape[1]]).sum()
    return float(200 * hits / (predicted.sum() + truth.sum()))


def wilson_interval(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    centre = share + z**2 / (2 * count)
    half = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    divisor = 1 + z**2 / count
    return float((centre - half) / divisor), float((centre + half) / divisor)
