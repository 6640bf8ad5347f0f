"""The few candidates for each cell, with what every source says of them."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from novelpair.evidence.source import Findings, Scores
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.pairs.probabilities import log_softmax
from novelpair.text.hashes import places_in

_CANDIDATES = 8
_CANDIDATES_FOR_A_SET = 16
_ABSENT = -1e4
_LEAST_LOG_SHARE = -12


@dataclass(frozen=True)
class Shortlist:
    """M counts the candidates of all N cells, in the order of the cells."""

    rows: np.ndarray
    values: np.ndarray
    """[M] each. An index from V upward stands for one of the row's `copied`."""
    features: dict[str, np.ndarray]
    """[M] each."""
    logits: np.ndarray
    """[N, V]: the sum of the sources' own, for every value that the field has."""
    copied: np.ndarray
    """[N, C]"""


def summed_logits(field: Field, scores: Mapping[str, Scores]) -> np.ndarray:
    """[N, V], as a new array."""
    first, *others = (own.logits[:, : len(field.values)] for own in scores.values())
    return functools.reduce(operator.iadd, others, first.astype(np.float32))


def shortlist(field: Field, scores: Mapping[str, Scores], withheld: np.ndarray | None = None) -> Shortlist:
    """`scores` are by source. `withheld` gives each row a value to pass over, or BLANK."""
    size = len(field.values)
    logits = summed_logits(field, scores)
    row_count = len(logits)
    if withheld is not None:
        logits[withheld != BLANK, withheld[withheld != BLANK]] = _ABSENT
    most = _CANDIDATES_FOR_A_SET if field.multi_valued else _CANDIDATES
    known = (
        np.argpartition(-logits, most, axis=1)[:, :most] if size > most else np.tile(np.arange(size), (row_count, 1))
    )
    copied, scores = _with_copies_joined(field, scores, row_count)
    values = np.hstack([known, np.tile(size + np.arange(copied.shape[1]), (row_count, 1))])
    is_present = np.hstack([np.take_along_axis(logits, known, axis=1) > _ABSENT, copied != ""])
    rows, places = np.nonzero(is_present)
    flat = values[rows, places]

    features = {"is new": flat >= size, "in a set": np.full(len(rows), field.multi_valued)}
    total = np.zeros(values.shape, np.float32)
    for name, own in scores.items():
        of_source = _logits_of(own.logits, values, is_present)
        total += of_source
        features[f"{name}: share"] = _log_shares(of_source, is_present, field) / 4
        features[f"{name}: lead"] = np.arcsinh(_leads(of_source, is_present))
        features |= {f"{name}: {key}": _picked(array, rows, flat) for key, array in own.features.items()}
        if own.findings:
            features |= {f"{name}: {key}": array for key, array in _found(own.findings, rows, flat).items()}
    features["log share"] = _log_shares(total, is_present, field) / 4
    features["lead"] = np.arcsinh(_leads(total, is_present))
    return Shortlist(rows, flat, features, logits, copied)


def _with_copies_joined(
    field: Field, scores: Mapping[str, Scores], row_count: int
) -> tuple[np.ndarray, dict[str, Scores]]:
    """All the sources' new values side by side, and the scores with those numbered accordingly."""
    size = len(field.values)
    copied = np.empty((row_count, 0), object)
    joined = dict(scores)
    for name, own in scores.items():
        if own.copied is not None and own.findings:
            shift = copied.shape[1]
            values = own.findings.values + shift * (own.findings.values >= size)
            logits = np.insert(own.logits, [size] * shift, 0, axis=1) if shift else own.logits
            joined[name] = replace(own, logits=logits, findings=replace(own.findings, values=values))
            # A value that an earlier source has offered is not offered twice.
            is_repeated = (own.copied[:, :, None] == copied[:, None]).any(axis=2)
            copied = np.hstack([copied, np.where(is_repeated, "", own.copied)])
    return copied, joined


def _logits_of(logits: np.ndarray, values: np.ndarray, is_present: Mask) -> np.ndarray:
    """[N, K]. A source that knows no new value puts each level with its last candidate."""
    is_scored = (values < logits.shape[1]) & is_present
    found = np.take_along_axis(logits, np.where(is_scored, values, 0), axis=1)
    least = np.where(is_scored, found, np.inf).min(axis=1, keepdims=True)
    return np.where(is_scored, found, np.where(np.isfinite(least), least, 0))


def _log_shares(logits: np.ndarray, is_present: Mask, field: Field) -> np.ndarray:
    if field.multi_valued:
        return logits[is_present].clip(_LEAST_LOG_SHARE, -_LEAST_LOG_SHARE)
    return np.maximum(log_softmax(np.where(is_present, logits, _ABSENT))[is_present], _LEAST_LOG_SHARE)


def _leads(logits: np.ndarray, is_present: Mask) -> np.ndarray:
    """Over the best of the cell's other candidates."""
    padded = np.pad(np.where(is_present, logits, _ABSENT), ((0, 0), (0, 1)), constant_values=_ABSENT)
    second, best = np.sort(padded, axis=1)[:, -2:, None].transpose(1, 0, 2)
    leads = logits - np.where(logits == best, second, best)
    return np.where(leads > -_ABSENT / 2, 0, leads)[is_present]


def _picked(array: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A new value gets 0, unless the feature is one of the whole cell."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[rows, 0]
    is_known = values < array.shape[-1]
    known = values * is_known
    return (array[known] if array.ndim == 1 else array[rows, known]) * is_known


def _found(findings: Findings, rows: np.ndarray, values: np.ndarray) -> dict[str, np.ndarray]:
    keys, firsts = np.unique(findings.rows.astype(np.int64) << 32 | findings.values, return_index=True)
    places = np.append(firsts, -1)[places_in(keys, rows << 32 | values)]
    return {name: np.append(array, 0)[places] for name, array in findings.features.items()}
