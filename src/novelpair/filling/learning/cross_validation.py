"""Fits the sources without some products, and turns what they say of those into the ranker's examples.

A held-out product must be as new as next week's. So a fold's model has only the values of its own training rows, and
no variant of a held-out product.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.backbones.spec import FeatureSpec
from novelpair.data.dataset import Dataset, labels_by_field, labels_for, recoded
from novelpair.evidence.products import Products
from novelpair.evidence.source import TrainingSet
from novelpair.evidence.sources import SOURCES
from novelpair.filling.fitted import FittedModel
from novelpair.filling.held_out import HeldOut
from novelpair.filling.learning.perturbations import perturbed
from novelpair.filling.learning.ranker_fitting import NETWORKS, FieldExamples
from novelpair.filling.predictor import ROWS_AT_ONCE, Predictor
from novelpair.filling.ranking.ranker import PATTERNS, contests_of, patterns_of
from novelpair.filling.ranking.shortlist import Shortlist, shortlist
from novelpair.filling.trees import find_trees
from novelpair.labels.schema import Field, blanked, cell_values, has_label, used_values, with_fields
from novelpair.labels.vocabulary import Mask, fold
from novelpair.pairs.scoring import Network
from novelpair.pairs.trained_head import TrainedHead
from novelpair.text.spelling import style_of
from novelpair.text.tokens import name_key

_MOST_CELLS = 2500
"""Of one field in one fold. More would only slow the ranker, and drown the sparse fields."""
_SIBLINGS = 0.05
"""The share of training rows with a variant that are hidden too. They teach what a labelled variant is worth."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The labelled products, with how their photos were embedded."""

    data: Dataset
    products: Products
    groups: np.ndarray
    """[N]: a number that variants share, as do products with copies of one photo."""
    features: FeatureSpec | None
    device: str

    def take(self, rows: np.ndarray) -> "Catalogue":
        return replace(self, data=self.data.take(rows), products=self.products.take(rows), groups=self.groups[rows])


@dataclass(frozen=True, eq=False)
class Fold:
    is_trained: Mask
    held: np.ndarray
    weights: np.ndarray
    """Of the held products, under which new pairs have the share that is expected."""
    fields: tuple[str, ...]
    """Those that it measures."""
    is_perturbed: bool
    head: TrainedHead | None = None
    network: Network | None = None


def fit_sources(
    catalogue: Catalogue, names: Sequence[str], head: TrainedHead | None, closed: Sequence[str]
) -> tuple[FittedModel, Products]:
    """A model without a ranker, and the products as it codes them. It has their values, and those that are listed."""
    data = catalogue.data
    fields = []
    for field, labels in labels_by_field(data).items():
        values = {*used_values(field, labels).values, *data.listed_values.get(field.name, ())}
        if head and not data.schema.text:  # Without text, the name of a held-out value tells nothing.
            values.update(value for own in head.schema.fields if own.name == field.name for value in own.values)
        fields.append(replace(field, values=tuple(sorted(values))))
    schema = with_fields(data.schema, (field for field in fields if field.values))
    wanted = [field for field in schema.fields if field.name in names]
    products = replace(catalogue.products, cells=labels_for(schema, data, known_only=True))
    training = TrainingSet(products, schema, wanted, head, catalogue.features, catalogue.device)
    fitted = FittedModel(
        schema=schema,
        seen=recoded(replace(data, splits=np.full(len(data), "train")), schema).pairs("train"),
        sources={source.name: own for source in SOURCES if (own := source.fit(training))},
        trees=() if schema.is_one_pair and not schema.text else find_trees(products, wanted),
        closed=tuple(dict.fromkeys([*closed, *data.listed_values])),
        listed={name: list(values) for name, values in data.listed_values.items()},
    )
    return fitted, products


def try_fold(
    catalogue: Catalogue, fold: Fold, closed: Sequence[str], seed: int
) -> tuple[FittedModel, list[FieldExamples]]:
    random = np.random.default_rng(seed)
    has_field = np.any([has_label(catalogue.data.codes[name]) for name in fold.fields], axis=0)
    is_trained = fold.is_trained & (has_field | (len(fold.fields) == len(catalogue.data.codes)))
    has_variant = np.bincount(catalogue.groups[is_trained], minlength=catalogue.groups.max() + 1)[catalogue.groups] > 1
    is_sibling = is_trained & has_variant & catalogue.products.has_text & (random.random(len(is_trained)) < _SIBLINGS)
    trained = catalogue.take(np.flatnonzero(is_trained & ~is_sibling))
    trained = replace(trained, data=replace(trained.data, listed_pairs={}))  # The list has the held-out pairs too.
    fitted, _ = fit_sources(trained, fold.fields, fold.head, closed)
    predictor = Predictor(fitted, fold.network)

    held = catalogue.take(np.concatenate([fold.held, np.flatnonzero(is_sibling)]))
    # The head has seen the siblings' photos.
    is_new_photo = held.products.owners < len(fold.held)
    cells = labels_for(fitted.schema, held.data, known_only=True)
    products = Products(
        held.products.texts, held.products.vectors[is_new_photo], held.products.owners[is_new_photo], cells
    )
    weights = np.append(fold.weights, np.ones(is_sibling.sum()))
    fields = [field for field in fitted.schema.fields if field.name in fold.fields]
    return fitted, list(
        _examples(predictor, replace(held, products=products), fields, weights, seed, fold.is_perturbed)
    )


def _examples(
    predictor: Predictor, held: Catalogue, fields: Sequence[Field], weights: np.ndarray, seed: int, is_perturbed: bool
) -> Iterator[FieldExamples]:
    """Of the cells as they are, with no other cell given, and then of their perturbations."""
    data = held.data
    truths = {field.name: cell_values(data.schema.field(field.name), data.codes[field.name]) for field in fields}
    order = np.random.default_rng(seed).permutation(len(data))
    chosen = {field.name: order[has_label(data.codes[field.name])[order]][:_MOST_CELLS] for field in fields}
    rows = np.unique(np.concatenate([order[:0], *chosen.values()]))
    for start in range(0, len(rows), ROWS_AT_ONCE):
        batch = rows[start : start + ROWS_AT_ONCE]
        products = held.products.take(batch)
        products = replace(products, cells={name: blanked(own, batch >= 0) for name, own in products.cells.items()})
        for field, scores in predictor.scores(products, fields):
            own_weights = weights[batch] * np.isin(batch, chosen[field.name])
            own_truths = [truths[field.name][row] for row in batch.tolist()]
            candidates = shortlist(field, scores)
            cells = np.bincount(_patterns(products)[own_weights > 0], minlength=PATTERNS)
            if own_weights.any():
                yield _field_examples(
                    field, candidates, own_truths, own_weights, held.groups[batch], _patterns(products), cells
                )

    for field in (field for field in fields if is_perturbed and len(chosen[field.name])):
        rows = chosen[field.name]
        altered = perturbed(held.products.take(rows), field, [truths[field.name][row] for row in rows.tolist()], seed)
        if len(altered.origins):
            ((_, scores),) = predictor.scores(altered.products, [field])
            origins = rows[altered.origins]
            # A cell counts for a pattern that it had only in this way.
            patterns = _patterns(altered.products)
            is_other = patterns != _patterns(held.products)[origins]
            cells = np.bincount(np.unique((origins * PATTERNS + patterns)[is_other]) % PATTERNS, minlength=PATTERNS)
            candidates = shortlist(field, scores, altered.withheld)
            own_weights = altered.weights * weights[origins]
            yield _field_examples(field, candidates, altered.truths, own_weights, held.groups[origins], patterns, cells)


def _patterns(products: Products) -> np.ndarray:
    return patterns_of(products.has_text, products.has_photo)


def _field_examples(
    field: Field,
    candidates: Shortlist,
    truths: Sequence[Sequence[str]],
    weights: np.ndarray,
    groups: np.ndarray,
    patterns: np.ndarray,
    cells: np.ndarray,
) -> FieldExamples:
    """All but `cells` have an entry for each cell. One that weighs nothing is left out."""
    is_kept = weights[candidates.rows] > 0
    rows = candidates.rows[is_kept]
    return FieldExamples(
        field=field.name,
        features={name: array[is_kept].astype(np.float16) for name, array in candidates.features.items()},
        contests=contests_of(field, candidates)[is_kept],
        is_right=_are_right(field, candidates, truths)[is_kept],
        weights=weights[rows],
        groups=groups[rows],
        patterns=patterns[rows],
        cells=cells,
    )


def _are_right(field: Field, candidates: Shortlist, truths: Sequence[Sequence[str]]) -> Mask:
    """A copied value is right if it would be written as the cell has it."""
    size = len(field.values)
    is_true = np.zeros((len(truths), size + candidates.copied.shape[1]), bool)
    for row, values in enumerate(truths):
        for value in values:
            if (index := field.find(value)) is not None:
                is_true[row, index] = True
                continue
            for place, text in enumerate(candidates.copied[row].tolist(), size):
                is_alike = bool(text) and name_key(text) == name_key(value)
                is_true[row, place] |= is_alike and fold(style_of(field.values).spell(text)) == fold(value)
    return is_true[candidates.rows, candidates.values]


def held_out_of_fold(catalogue: Catalogue, fold: Fold, fitted: FittedModel) -> tuple[HeldOut, np.ndarray] | None:
    """The fold's products with their weights, if any has a cell in its fields."""
    schema = with_fields(fitted.schema, (field for field in fitted.schema.fields if field.name in fold.fields))
    has_field = np.any([has_label(catalogue.data.codes[name])[fold.held] for name in fold.fields], axis=0)
    if not (schema.fields and has_field.any()):
        return None
    held = catalogue.take(fold.held[has_field])
    cells = labels_for(fitted.schema, held.data, known_only=True)
    products = replace(held.products, cells=cells, held_from=held.groups % NETWORKS)
    return HeldOut(Predictor(replace(fitted, schema=schema), fold.network), held.data, products), fold.weights[
        has_field
    ]
