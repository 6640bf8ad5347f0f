"""Fits the inputs besides the photo's head: the words, the names' vectors and the cells."""

import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from novelpair.backbones.encoders.text import as_words, joint_size
from novelpair.backbones.hub import weights_folder
from novelpair.data.dataset import Dataset, labels_by_field
from novelpair.evidence.cells import Cells
from novelpair.evidence.names import NameVectors
from novelpair.evidence.words import Words, terms_of
from novelpair.filling.batch import RowBatch
from novelpair.labels.schema import Schema, as_mask, has_label, value_counts
from novelpair.methods.blocks.prompts import cached_vectors
from novelpair.pairs.fields import association
from novelpair.training.request import Request

_MOST_WEIGHTS = 16_000_000
_LEAST_TERMS = 5000
_MOST_LIFTS = 1_000_000


def fit_words(data: Dataset) -> Words | None:
    """A linear support vector machine for each value. If the terms are too many to store, the rarest go."""
    batch = RowBatch(data.texts, np.empty(0), np.empty(0))
    frequencies: Counter[str] = Counter()
    for lines in batch.stems:
        frequencies.update(dict.fromkeys((term for stems in lines for term in terms_of(stems)), 1))
    if not frequencies:
        return None
    most = max(_LEAST_TERMS, _MOST_WEIGHTS // sum(len(field.values) for field in data.schema.fields))
    terms, counts = zip(*frequencies.most_common(most), strict=True)
    words = Words(list(terms), (1 + np.log((1 + len(data)) / (1 + np.array(counts)))).astype(np.float32), {})

    rows, places, values = words.tfidf(batch)
    entries = rows.astype(np.int32), places.astype(np.int32)
    matrix = csr_array((values.astype(np.float64), entries), shape=(len(data), len(terms)))
    weights = {}
    for field, labels in labels_by_field(data).items():
        taught = np.flatnonzero(has_label(labels) & (np.diff(matrix.indptr) > 0))
        if len(taught):
            weights[field.name] = _one_against_the_rest(matrix[taught], as_mask(labels[taught], len(field.values)))
    return replace(words, weights=weights)


def _one_against_the_rest(matrix: csr_array, has_value: np.ndarray) -> np.ndarray:
    """[T + 1, V]. A value that no row has, or that all have, gets only an intercept."""
    from sklearn.svm import LinearSVC

    used = np.unique(matrix.indices)
    matrix_of_used = matrix[:, used]
    weights = np.zeros((matrix.shape[1] + 1, has_value.shape[1]), np.float16)
    weights[-1] = np.where(has_value.all(axis=0), 1, -1)
    for value in np.flatnonzero(has_value.any(axis=0) & ~has_value.all(axis=0)):
        with warnings.catch_warnings(action="ignore"):  # A machine that has not quite converged serves as well.
            machine = LinearSVC(dual=True, tol=0.1, random_state=0).fit(matrix_of_used, has_value[:, value])
        weights[used, value] = machine.coef_[0]
        weights[-1, value] = machine.intercept_[0]
    return weights


def fit_name_vectors(request: Request, schema: Schema) -> NameVectors | None:
    """None unless the backbone has a text tower."""
    spec = request.features
    if spec is None or spec.kind == "pixels" or not joint_size(weights_folder(spec)):
        return None
    vectors = {}
    for field in schema.fields:
        phrases = [as_words(f"{value} {field.name}") for value in field.values]
        vectors[field.name] = cached_vectors(spec, phrases, request.device)
    return NameVectors(vectors)


def fit_cells(data: Dataset) -> Cells:
    labels = labels_by_field(data)
    lifts: dict[str, dict[str, np.ndarray]] = {field.name: {} for field in labels}
    for field, own in labels.items():
        for other, theirs in labels.items():
            if other is not field and len(field.values) * len(other.values) <= _MOST_LIFTS:
                rows, values = np.nonzero(as_mask(theirs, len(other.values)))
                lifts[field.name][other.name] = association(values, len(other.values), own[rows], len(field.values))
    return Cells({field.name: value_counts(own, len(field.values)) for field, own in labels.items()}, lifts)
