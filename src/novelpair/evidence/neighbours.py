"""The labelled rows whose texts are most like a product's own. They speak for values that have only a row or two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from novelpair.evidence.linear import StoredMatrix, label_matrix, largest_in_rows
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Findings, Scores, TrainingSet
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import BLANK
from novelpair.text.terms import Tfidf

_USUAL_WEIGHT = 2
_ROWS_OF_A_TERM = 200
"""A term leads only to the rows in which it weighs most. So a search costs the same in a table of any size."""
_LENGTHS = 0.8, 0.6
"""Of the title's words, and the description's."""
_LEAST_OF_THE_BEST = 0.2
_FETCHED = 60
_VOTERS = 10
"""Of the rows that are fetched, the nearest few that have the field."""
_SHARPNESS = 4
_LEAST_SIMILAR = 0.4
_LONGEST_TITLE = 80


@dataclass(frozen=True, eq=False)
class Neighbours:
    name: ClassVar = "neighbours"
    reads_photos: ClassVar = False

    tfidf: Tfidf
    rows_by_term: StoredMatrix
    """[D, M]: the vectors of the M training rows."""
    labels: dict[str, StoredMatrix]
    """[M, V] for each field."""
    titles: np.ndarray
    """Those of the training rows, a line each, in UTF-8."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        products = training.products
        if not products.has_text.any():
            return None
        blocks = products.terms[: len(_LENGTHS)]
        tfidf = Tfidf.fit(blocks, _LENGTHS, least_rows=(1, 1))
        rows_by_term = largest_in_rows(tfidf.vectors(blocks).T.tocsr(), _ROWS_OF_A_TERM)
        labels = {
            field.name: StoredMatrix.of(label_matrix(products.cells[field.name], len(field.values)))
            for field in training.fields
        }
        titles = "\n".join(text.partition("\n")[0][:_LONGEST_TITLE] for text in products.texts)
        return cls(
            tfidf, StoredMatrix.of(rows_by_term), labels, np.frombuffer(titles.encode(errors="replace"), np.uint8)
        )

    @cached_property
    def _titles(self) -> list[str]:
        return self.titles.tobytes().decode().split("\n")

    def nearest(self, products: Products) -> csr_array:
        """[N, M]: the cosines of each product's nearest training rows, the nearest first."""
        cosines = self.tfidf.vectors(products.terms) @ self.rows_by_term.matrix
        # Sorting is the slow part, and a row far below the nearest has no say.
        sizes = np.diff(cosines.indptr)
        best = np.maximum.reduceat(np.append(cosines.data, 0), cosines.indptr[:-1])
        cosines.data[cosines.data < np.repeat(_LEAST_OF_THE_BEST * best, sizes)] = 0
        cosines.eliminate_zeros()
        return largest_in_rows(cosines, _FETCHED)

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        nearest = products.remembered(self, lambda: self.nearest(products))
        rows = np.repeat(np.arange(len(products)), np.diff(nearest.indptr))
        for field in fields:
            labels = self.labels[field.name].matrix
            has_field = np.diff(labels.indptr)[nearest.indices] > 0
            voters = np.flatnonzero(has_field)
            voters = voters[np.arange(len(voters)) - np.searchsorted(rows[voters], rows[voters]) < _VOTERS]
            cosines = nearest.data[voters]
            weights = cosines**_SHARPNESS
            totals = np.bincount(rows[voters], weights, len(products))
            best = np.zeros(len(products), np.float32)
            np.maximum.at(best, rows[voters], cosines)

            ballots = labels[nearest.indices[voters]].tocoo()
            own = rows[voters][ballots.row]
            votes, counts = np.zeros((2, len(products), len(field.values)), np.float32)
            np.add.at(votes, (own, ballots.col), (weights[ballots.row] / totals[own]).astype(np.float32))
            np.add.at(counts, (own, ballots.col), np.float32(1 / _VOTERS))
            findings = Findings(own, ballots.col, {"cosine": 2 * cosines[ballots.row]})
            features = {"vote": votes, "voters": counts, "best cosine": 2 * best[:, None]}
            yield Scores(_USUAL_WEIGHT * votes * np.sqrt(best)[:, None], features, findings)

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        nearest = products.remembered(self, lambda: self.nearest(products))
        rows = np.repeat(np.arange(len(products)), np.diff(nearest.indptr))
        is_near = (nearest.data > _LEAST_SIMILAR) & (values[rows] != BLANK)
        rows, others = rows[is_near], nearest.indices[is_near]
        if len(rows):
            agrees = self.labels[field.name].matrix[others, values[rows]] > 0
            distinct, firsts = np.unique(rows[agrees], return_index=True)
            for row, other in zip(distinct.tolist(), others[agrees][firsts].tolist(), strict=True):
                yield row, Evidence(similar=self._titles[other])
