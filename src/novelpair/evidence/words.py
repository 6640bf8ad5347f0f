"""The words of a text: a linear support vector machine for each value, on their TF-IDF."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, hstack

from novelpair.evidence.linear import Classifiers, StoredMatrix, label_matrix, largest_in_rows
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Scores, TrainingSet
from novelpair.labels.schema import Field, has_label
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.pairs.probabilities import log_softmax
from novelpair.text.terms import Tfidf, word_hashes

_USUAL_WEIGHT = 3
_LENGTHS = 0.7, 1, 0.45
"""Of the title's words, the description's, and the pieces of the title's."""
_LEAST_ROWS = 1, 2, 2
"""In how many rows a term of each of those must occur."""
_MANY_VALUES = 100
_LEAST_ROWS_AMONG_MANY = 2
"""Where the values are many, one with a single row is left to its name and to the neighbours."""
_COST = 2
_RIVALS = 14
"""A row teaches its own value, and this many that it could be taken for. So cost does not grow with the values."""
_RANDOM_RIVALS = 15
"""Each value also meets this many rows at random."""
_TERMS_OF_A_CENTRE = 150
_ROWS_AT_ONCE = 2048
_MOST_RELATIVES = 2
_FULL = 0.5
_LEAST_TIE = 0.5
_SHARPNESS = 6
_LEAST_TELLING = 1.0
_SHARE_OF_THE_BEST = 0.7


@dataclass(frozen=True, eq=False)
class WordClassifier:
    name: ClassVar = "words"
    reads_photos: ClassVar = False

    tfidf: Tfidf
    classifiers: dict[str, Classifiers]
    """By field."""
    relatives: dict[str, dict[str, StoredMatrix]]
    """For a field and each that is closely tied to it, [W, V]: how the rows with the other's values share its own."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        products = training.products
        if not products.has_text.any():
            return None
        tfidf = Tfidf.fit(products.terms, _LENGTHS, least_rows=_LEAST_ROWS)
        vectors = tfidf.vectors(products.terms)
        classifiers = {}
        for field in training.fields:
            labels = products.cells[field.name]
            rows = np.flatnonzero(has_label(labels) & products.has_text)
            if len(rows):
                classifiers[field.name] = _one_against_the_rest(
                    vectors[rows], label_matrix(labels[rows], len(field.values))
                )
        learnt = [field for field in training.fields if field.name in classifiers]
        return cls(tfidf, classifiers, _relatives(products, learnt))

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        vectors = self.tfidf.vectors(products.terms)
        known_share = np.sqrt(vectors.power(2).sum(axis=1))[:, None]
        by_term = vectors.T.tocsr()

        @functools.lru_cache(_MOST_RELATIVES + 2)
        def margins_of(name: str) -> np.ndarray:
            return self.classifiers[name].margins(by_term) * products.has_text[:, None]

        for field in fields:
            if field.name not in self.classifiers:
                yield None
                continue
            margins = margins_of(field.name)
            features = {"margin": margins, "known terms": known_share}
            if (
                len(field.values) <= _RIVALS
            ):  # A small margin may come from silence, or from a text at odds with itself.
                features["objection"] = 2 * self.classifiers[field.name].objections(by_term)
            # A department is likely if its aisles are, and an aisle if its department is.
            for place, (other, shares) in enumerate(self.relatives[field.name].items()):
                implied = np.exp(log_softmax(_SHARPNESS * margins_of(other))) @ shares.matrix
                features[f"relative {place}"] = np.log(implied + 1e-3) / 3
                features[f"relative {place}, share"] = 2 * implied
            yield Scores(_USUAL_WEIGHT * margins, features)

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        """The few words that weigh most for the value."""
        tokens = products.tokens
        places = np.flatnonzero(tokens.is_word & (values != BLANK)[tokens.rows])
        columns, weights = self.tfidf.columns(word_hashes(tokens, places), np.where(tokens.in_title[places], 0, 1))
        places, weights, columns = places[columns >= 0], weights[columns >= 0], columns[columns >= 0]
        if field.name not in self.classifiers or not len(places):
            return
        rows = tokens.rows[places]
        gains = self.classifiers[field.name].weights.matrix[values[rows], columns] * weights
        best = np.zeros(len(products), np.float32)
        np.maximum.at(best, rows, gains)
        is_telling = gains > np.maximum(_LEAST_TELLING, _SHARE_OF_THE_BEST * best[rows])
        for row, place in zip(rows[is_telling].tolist(), places[is_telling].tolist(), strict=True):
            yield row, Evidence([tokens.text(place, place + 1)])

    def knows(self, words: np.ndarray) -> Mask:
        """Whether a training title had each of these hashes."""
        return self.tfidf.columns(words, np.zeros(len(words), np.int64))[0] >= 0


def _relatives(products: Products, fields: Sequence[Field]) -> dict[str, dict[str, StoredMatrix]]:
    """For each well-filled field, the few that say most about it, or about which it says most."""
    full = [own for own in fields if not own.multi_valued and has_label(products.cells[own.name]).mean() > _FULL]
    relatives: dict[str, dict[str, StoredMatrix]] = {field.name: {} for field in fields}
    if len(full) < 2:
        return relatives
    labels = [label_matrix(products.cells[field.name], len(field.values)) for field in full]
    by_value = hstack(labels, format="csr").T.tocsr()
    starts = np.cumsum([0, *(len(field.values) for field in full)])
    foretold = np.array([_foretold_shares(by_value @ own, starts[:-1], own.sum(axis=0).max()) for own in labels])
    ties = np.maximum(foretold, foretold.T)
    np.fill_diagonal(ties, 0)
    for field, own, own_ties in zip(full, labels, ties, strict=True):
        for other in np.argsort(-own_ties, kind="stable")[:_MOST_RELATIVES].tolist():
            if own_ties[other] > _LEAST_TIE:
                together = by_value[starts[other] : starts[other + 1]] @ own
                shares = csr_array(together / np.maximum(together.sum(axis=1), 1)[:, None])
                relatives[field.name][full[other].name] = StoredMatrix.of(shares)
    return relatives


def _foretold_shares(together: csr_array, starts: np.ndarray, commonest: float) -> np.ndarray:
    """For each other field, the share of the commonest value's errors that knowing its cell would save.

    `together` [W, V] counts the rows with each two values, and `starts` says where each field's are among the W.
    """
    best = together.max(axis=1).toarray()
    hits = np.add.reduceat(best * (best > 1), starts)
    rows = np.add.reduceat(together.sum(axis=1), starts)
    return (hits - commonest) / np.maximum(rows - commonest, 1)


def _one_against_the_rest(vectors: csr_array, has_value: csr_array) -> Classifiers:
    """From [N, D] and [N, V]. A value that no row has gets only an intercept."""
    row_count, value_count = has_value.shape
    own_rows = has_value.T.tocsr()
    is_taught = np.diff(own_rows.indptr) >= (_LEAST_ROWS_AMONG_MANY if value_count > _MANY_VALUES else 1)
    if value_count <= _RIVALS:
        rivals = csr_array(np.ones((value_count, row_count), bool))
    else:
        rivals = _rivals(vectors, own_rows) + _drawn_at_random(own_rows)
    # A value's own rows get a 2 or a 3, and its rivals a 1.
    taught = csr_array((2 * own_rows + rivals.astype(bool)) * is_taught[:, None])
    taught.eliminate_zeros()
    bounds = taught.indptr[1:-1]
    problems = zip(np.split(taught.indices, bounds), np.split(taught.data > 1, bounds), strict=True)
    return Classifiers.fit(vectors, list(problems), _COST)


def _drawn_at_random(own_rows: csr_array) -> csr_array:
    """[V, N]: for each value, as many rows as it has, and a few more."""
    values = np.repeat(np.arange(own_rows.shape[0]), np.diff(own_rows.indptr) + _RANDOM_RIVALS)
    rows = np.random.default_rng(0).integers(own_rows.shape[1], size=len(values))
    return csr_array((np.ones(len(values), bool), (values, rows)), shape=own_rows.shape)


def _rivals(vectors: csr_array, own_rows: csr_array) -> csr_array:
    """[V, N]: for each value, the rows that have its centre among their nearest."""
    centres = largest_in_rows(own_rows @ vectors, _TERMS_OF_A_CENTRE)
    lengths = np.sqrt(centres.power(2).sum(axis=1))
    by_term = (centres / np.maximum(lengths, 1e-9)[:, None]).T.tocsr().astype(np.float32)
    count = _RIVALS
    nearest = []
    for start in range(0, vectors.shape[0], _ROWS_AT_ONCE):
        similarities = (vectors[start : start + _ROWS_AT_ONCE].astype(np.float32) @ by_term).toarray()
        nearest.append(np.argpartition(-similarities, count, axis=1)[:, :count])
    values = np.concatenate(nearest).ravel()
    rows = np.arange(len(values)) // count
    return csr_array((np.ones(len(values), bool), (values, rows)), shape=own_rows.shape)
