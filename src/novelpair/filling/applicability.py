"""Which fields a product has at all. A sari has no collar, so that blank is meant.

A logistic regression gives the probability that a row like this one has a value in the field, from its words and its
type. That is compared with what the rows that have a value usually get. So a column that is merely labelled thinly, at
random, applies everywhere.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from novelpair.errors import some
from novelpair.evidence.linear import Classifiers, StoredMatrix, label_matrix
from novelpair.evidence.products import Products
from novelpair.evidence.source import log_odds
from novelpair.labels.schema import NOT_APPLICABLE, Field, Schema, has_label
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.pairs.probabilities import sigmoid
from novelpair.text.terms import Tfidf
from novelpair.text.tokens import name_key

LEAST_TO_APPLY = 0.45
"""Below this probability a cell is not applicable. Above it, its confidence is multiplied by the probability."""
_SURELY_APPLIES = 0.15
"""Of what the rows with a value get on average."""
_FULL = 0.95
"""A column with this share of its cells is taken to apply everywhere."""
_MOSTLY_WAITING = 0.75
"""So is one with this share of its blanks not yet labelled. The other titles merely do not name their value."""
_LEAST_BLANKS = 10
_LEAST_CELLS = 5
_MOST_ROWS = 10_000
_FOLDS = 3
_LENGTHS = 1, 0.7
"""Of the title's words, and the description's."""
_COST = 0.5
_USUALLY = 0.5


@dataclass(frozen=True, eq=False)
class Presence:
    """Of one field."""

    type_field: str | None
    type_rates: np.ndarray
    """[W + 1]: the share of each type's rows that have the field, and last that of all rows."""
    coefficients: np.ndarray
    """[2, 3]: for a row without text and with it, those of the words' margin, of the type's log-odds, and of 1."""
    sure_level: float

    def probabilities(self, margins: np.ndarray, has_text: Mask, types: Mapping[str, np.ndarray]) -> np.ndarray:
        rates = np.full(len(margins), self.type_rates[-1])
        if self.type_field:
            rates += types[self.type_field] @ (self.type_rates[:-1] - self.type_rates[-1])
        rates = rates.clip(1e-4, 1 - 1e-4)
        features = np.column_stack([margins, np.log(rates / (1 - rates)), np.ones(len(rates))])
        has_value = sigmoid((features * self.coefficients[has_text.astype(int)]).sum(axis=1))
        return np.minimum(has_value / self.sure_level, 1)


@dataclass(frozen=True, eq=False)
class Applicability:
    fields: dict[str, Presence]
    tfidf: Tfidf | None = None
    classifiers: Classifiers | None = None
    """One for each of the `fields`: whether a text's row has a value."""

    def probabilities(self, products: Products, types: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """[N] for each field that may not apply. `types` has every field's probabilities [N, V]."""
        margins = np.zeros((len(products), len(self.fields)), np.float32)
        if self.tfidf and self.classifiers:
            margins = self.classifiers.margins(self.tfidf.vectors(products.terms).T.tocsr())
        return {
            name: presence.probabilities(own, products.has_text, types)
            for (name, presence), own in zip(self.fields.items(), margins.T, strict=True)
        }

    def sentences(self, schema: Schema) -> Iterator[str]:
        for name, presence in self.fields.items():
            if presence.type_field:
                types = schema.field(presence.type_field).values
                rates = presence.type_rates[:-1].clip(1e-4, 1 - 1e-4)
                has_value = sigmoid(
                    presence.coefficients[0, 1] * np.log(rates / (1 - rates)) + presence.coefficients[0, 2]
                )
                order = np.argsort(has_value, kind="stable")
                without = [types[index] for index in order if has_value[index] < LEAST_TO_APPLY * presence.sure_level]
                if without:
                    yield f"{name} does not apply where {presence.type_field} is {some(without, 6)}."


def fit_applicability(products: Products, fields: Sequence[Field], groups: np.ndarray) -> Applicability | None:
    """None if every field applies everywhere. The rows of one group are held out together."""
    has_value = {field.name: _has_real_value(field, products.cells[field.name]) for field in fields}
    sparse = [field for field in fields if _is_sparse(has_value[field.name])]
    if not sparse:
        return None
    unlabelled = _not_yet_labelled(products, fields, sparse, has_value)
    targets = {field.name: has_value[field.name] | unlabelled[field.name] for field in sparse}
    targets = {
        name: own
        for name, own in targets.items()
        if _is_sparse(own) and unlabelled[name][~has_value[name]].mean() < _MOSTLY_WAITING
    }
    if not targets:
        return None

    random = np.random.default_rng(0)
    fold_of = random.permutation(groups.max() + 1)[groups] % _FOLDS
    tfidf, classifiers = None, None
    margins = np.zeros((len(products), len(targets)), np.float32)
    if products.has_text.any():
        tfidf = Tfidf.fit(products.terms[:2], _LENGTHS, least_rows=(2, 2))
        classifiers, margins = _fit_words(
            tfidf.vectors(products.terms), list(targets.values()), fold_of, products.has_text
        )
    presences = {}
    for (name, own), own_margins in zip(targets.items(), margins.T, strict=True):
        # A type must be given whether or not the row has the field, or its own blanks would be what foretells.
        types = [
            field
            for field in fields
            if not field.multi_valued and min(has_value[field.name][rows].mean() for rows in (own, ~own)) > _USUALLY
        ]
        presences[name] = _fit_presence(products, types, own, own_margins, fold_of)
    return Applicability(presences, tfidf, classifiers)


def _has_real_value(field: Field, labels: np.ndarray) -> Mask:
    is_real = np.array(field.values, object) != NOT_APPLICABLE
    return label_matrix(labels, len(field.values)) @ is_real.astype(np.float32) > 0


def _is_sparse(has_value: Mask) -> bool:
    return bool(has_value.sum() >= _LEAST_CELLS and (~has_value).sum() >= _LEAST_BLANKS and has_value.mean() < _FULL)


def _not_yet_labelled(
    products: Products, fields: Sequence[Field], sparse: Sequence[Field], has_value: Mapping[str, Mask]
) -> dict[str, Mask]:
    """For each sparse field, the blanks that nobody has come to.

    Their rows have no sparse field at all, though their titles name a value of one, as labelled titles do. That field
    probably applies, and so do those that usually go with it.
    """
    waiting = ~np.any([has_label(products.cells[field.name]) for field in sparse], axis=0)
    presumed = {field.name: np.zeros(len(products), bool) for field in sparse}
    given = [(field, products.cells[field.name]) for field in fields if field not in sparse and not field.multi_valued]
    for field in sorted(sparse, key=lambda field: -has_value[field.name].sum()):
        mentions = products.mentions(field)
        mentions = mentions.take(mentions.is_clear & products.tokens.in_title[mentions.starts])
        names = np.array(list(map(name_key, field.values)), object)[mentions.values]
        is_free = np.ones(len(names), bool)
        for other, labels in given:  # A name that another cell of the row holds belongs to that cell.
            is_free &= np.array([*map(name_key, other.values), ""], object)[labels[mentions.rows]] != names
        is_named = np.bincount(mentions.rows, minlength=len(products)) > 0
        if is_named[has_value[field.name]].mean() < _USUALLY:
            continue
        rows = waiting & (np.bincount(mentions.rows[is_free], minlength=len(products)) > 0)
        waiting &= ~rows
        for name in presumed:
            presumed[name] |= rows & (has_value[name][has_value[field.name]].mean() > _USUALLY)
    return presumed


def _fit_words(
    vectors: csr_array, targets: Sequence[Mask], fold_of: np.ndarray, has_text: Mask
) -> tuple[Classifiers, np.ndarray]:
    """The mean of the folds' classifiers, and each row's margins from the fold that did not see it."""
    random = np.random.default_rng(0)
    margins = np.zeros((len(fold_of), len(targets)), np.float32)
    fitted = []
    for fold in range(_FOLDS):
        rows = np.flatnonzero((fold_of != fold) & has_text)
        is_drawn = random.random(len(rows)) < _MOST_ROWS / len(fold_of)
        problems = [(rows[is_drawn | own[rows]], own[rows[is_drawn | own[rows]]]) for own in targets]
        fitted.append(Classifiers.fit(vectors, problems, _COST))
        margins[fold_of == fold] = fitted[-1].margins(vectors[fold_of == fold].T.tocsr())
    weights = sum(own.weights.matrix for own in fitted) / _FOLDS
    return Classifiers(StoredMatrix.of(weights), np.mean([own.intercepts for own in fitted], axis=0)), margins


def _type_rates(types: np.ndarray, size: int, has_value: Mask) -> np.ndarray:
    """[W + 1]. BLANK, which is -1, picks the last."""
    usual = (has_value.sum() + 0.5) / (len(has_value) + 1)
    is_typed = types != BLANK
    rows = np.bincount(types[is_typed], minlength=size)
    cells = np.bincount(types[is_typed], has_value[is_typed], size)
    return np.append(sigmoid(log_odds(cells, rows, usual)), usual).astype(np.float32)


def _fit_presence(
    products: Products, types: Sequence[Field], has_value: Mask, margins: np.ndarray, fold_of: np.ndarray
) -> Presence:
    """The type is the well-filled field that foretells the blanks best."""
    from sklearn.linear_model import LogisticRegression

    def held_out_rates(field: Field | None) -> np.ndarray:
        rates = np.full(len(fold_of), has_value.mean())
        for fold in range(_FOLDS) if field else ():
            assert field is not None
            labels, is_held = products.cells[field.name], fold_of == fold
            rates[is_held] = _type_rates(labels[~is_held], len(field.values), has_value[~is_held])[labels[is_held]]
        return rates.clip(1e-4, 1 - 1e-4)

    rates_by_type = {field: held_out_rates(field) for field in [*types, None]}
    best = min(rates_by_type, key=lambda field: np.square(rates_by_type[field] - has_value).sum())
    odds = np.log(rates_by_type[best] / (1 - rates_by_type[best]))
    coefficients = np.zeros((2, 3))
    for with_text in range(2 if margins.any() else 1):
        features = np.column_stack([margins * with_text, odds])
        regression = LogisticRegression(C=10).fit(features, has_value)
        coefficients[with_text:] = [*regression.coef_[0], *regression.intercept_]
    typical = regression.predict_proba(features[has_value])[:, 1].mean()
    labels = products.cells[best.name] if best else np.full(len(fold_of), BLANK)
    rates = _type_rates(labels, len(best.values) if best else 0, has_value)
    return Presence(best.name if best else None, rates, coefficients, float(_SURELY_APPLIES * typical))
