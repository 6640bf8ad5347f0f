"""What the table alone says: how common each value is, and how it goes with a product's given cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from novelpair.evidence.linear import StoredMatrix, label_matrix
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Scores, TrainingSet
from novelpair.labels.schema import Field, Labels, has_label, value_counts
from novelpair.labels.vocabulary import BLANK

_USUAL_WEIGHT = 0.3
_PRIOR_ROWS = 5
"""A given value's own rows weigh as much as the whole column's once it has this many."""


@dataclass(frozen=True, eq=False)
class FieldCells:
    counts: np.ndarray
    """[V]"""
    shares: StoredMatrix
    """[W, V]: of the rows with each value of any other field, the share that has each value of this one."""
    rows: np.ndarray
    """[W]: how many rows those are."""


@dataclass(frozen=True, eq=False)
class Cells:
    name: ClassVar = "cells"
    reads_photos: ClassVar = False

    sizes: dict[str, int]
    """Every field's number of values. They add up to W."""
    fields: dict[str, FieldCells]

    @classmethod
    def fit(cls, training: TrainingSet) -> Self:
        products = training.products
        sizes = {field.name: len(field.values) for field in training.schema.fields}
        by_value = _given(products.cells, sizes).T.tocsr()
        owners = np.repeat(list(sizes), list(sizes.values()))
        fitted = {}
        for field in training.fields:
            labels = products.cells[field.name]
            rows = (by_value @ has_label(labels).astype(np.float32)) * (owners != field.name)
            together = by_value @ label_matrix(labels, len(field.values))
            shares = csr_array(together * ((rows > 0) / np.maximum(rows, 1))[:, None])
            shares.eliminate_zeros()
            fitted[field.name] = FieldCells(value_counts(labels, len(field.values)), StoredMatrix.of(shares), rows)
        return cls(sizes, fitted)

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        given = _given(products.cells, self.sizes)
        for field in fields:
            fitted = self.fields[field.name]
            counts = fitted.counts
            total = max(counts.sum(), 1)
            features = {
                "rows": np.log1p(counts) / 2,
                "share": np.log((counts + 0.5) / (total + 0.5)) / 3,
                "no row": counts == 0,
                "field's rows": np.full((len(products), 1), np.log(total) / 4),
                "field's new values": np.full((len(products), 1), np.sqrt((counts == 1).sum() / total) * 2),
                "field's commonest": np.full((len(products), 1), counts.max(initial=0) / total),
            }
            logits = np.zeros((len(products), len(counts)), np.float32)
            if given.nnz:
                lifts = _lifts(fitted, given)
                logits = _USUAL_WEIGHT * lifts
                features |= {
                    "lift": np.arcsinh(lifts) / 2,
                    "follows": np.minimum(_follows(fitted, given), 1),
                    "given": np.log1p(given @ (fitted.rows > 0))[:, None],
                }
            yield Scores(logits, features)

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        """The fields whose given cells make the value at least twice as likely."""
        fitted = self.fields[field.name]
        owners = np.repeat(list(self.sizes), list(self.sizes.values()))
        rows, given = _given(products.cells, self.sizes).nonzero()
        rows, given = rows[values[rows] != BLANK], given[values[rows] != BLANK]
        if len(rows):
            usual = _usual_shares(fitted)[values[rows]]
            together = fitted.shares.matrix[given, values[rows]] * fitted.rows[given]
            is_telling = (together + _PRIOR_ROWS * usual) / (fitted.rows[given] + _PRIOR_ROWS) > 2 * usual
            for row, name in dict.fromkeys(
                zip(rows[is_telling].tolist(), owners[given[is_telling]].tolist(), strict=True)
            ):
                yield row, Evidence(cells=[name])


def _given(cells: Labels, sizes: dict[str, int]) -> csr_array:
    """[N, W]"""
    rows, columns = [], []
    offset = 0
    for name, size in sizes.items():
        labels = cells[name]
        own_rows = np.nonzero(labels if labels.ndim == 2 else labels != BLANK)
        rows.append(own_rows[0])
        columns.append(offset + (own_rows[1] if labels.ndim == 2 else labels[own_rows]))
        offset += size
    entries = np.concatenate(rows).astype(np.int32), np.concatenate(columns).astype(np.int32)
    return csr_array((np.ones(len(entries[0]), np.float32), entries), shape=(len(labels), offset))


def _usual_shares(fitted: FieldCells) -> np.ndarray:
    return (fitted.counts + 0.5) / (fitted.counts.sum() + 1)


def _lifts(fitted: FieldCells, given: csr_array) -> np.ndarray:
    """[N, V]: log p(value | a given cell) − log p(value), from smoothed counts, summed over the given cells."""
    lifts = fitted.shares.matrix.copy()
    together = lifts.data * np.repeat(fitted.rows, np.diff(lifts.indptr))
    lifts.data = np.log1p(together / (_PRIOR_ROWS * _usual_shares(fitted)[lifts.indices])).astype(np.float32)
    if_never_together = np.log(_PRIOR_ROWS / (fitted.rows + _PRIOR_ROWS)).astype(np.float32)
    return (given @ lifts).toarray() + (given @ if_never_together)[:, None]


def _follows(fitted: FieldCells, given: csr_array) -> np.ndarray:
    """[N, V]: near 1 where a given cell nearly always went with the value, and near 0 otherwise."""
    shares = fitted.shares.matrix.copy()
    rows = np.repeat(fitted.rows, np.diff(shares.indptr))
    shares.data = ((shares.data * rows / (rows + 0.5)) ** 4).astype(np.float32)
    return (given @ shares).toarray()
