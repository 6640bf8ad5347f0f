"""Nested columns, such as type, subcategory and category. Their suggestions must form a path that exists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from novelpair.evidence.products import Products
from novelpair.labels.schema import Field, Labels, has_label
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.text.tokens import name_key

_LEAST_ROWS = 30
_LEAST_AGREEMENT = 0.85
"""A name such as Accessories may stand under several parents, so a child need not always have the same one."""
_MOST_REMAINING_ERRORS = 0.2
"""Of those that always guessing the commonest parent would make."""
_MOST_NEW_PATHS = 0.03
_LEAST_COVER = 0.9
_LEAST_SHARE = 0.25
_MOSTLY = 0.7
_MANY_NEW_VALUES = 0.05
_GIVEN_WEIGHT = 100


@dataclass(frozen=True, eq=False)
class Tree:
    fields: tuple[str, ...]
    """From the finest level upward."""
    paths: np.ndarray
    """[P, K]: the combinations of their values that exist."""

    def best_paths(self, probabilities: Mapping[str, np.ndarray], settled: Labels) -> tuple[np.ndarray, Mask]:
        """[N, K]: the path with the most cells expected to be right, among those that keep the settled cells.

        The mask is False for a row whose likeliest value at some level is in no path, of which the tree knows nothing.
        """
        totals = np.zeros((len(settled[self.fields[0]]), len(self.paths)), np.float32)
        is_covered = np.ones(len(totals), bool)
        for name, values in zip(self.fields, self.paths.T, strict=True):
            totals += probabilities[name][:, values]
            totals += np.float32(_GIVEN_WEIGHT) * (settled[name][:, None] == values)
            is_covered &= np.isin(
                np.where(has_label(settled[name]), settled[name], probabilities[name].argmax(1)), values
            )
        return self.paths[totals.argmax(axis=1)], is_covered

    def follows_from_given(self, name: str, given: Labels) -> Mask:
        """The rows in which a finer level is given."""
        finer = zip(self.fields[: self.fields.index(name)], self.paths.T, strict=False)
        return np.any([np.zeros(len(given[name]), bool), *(np.isin(given[own], values) for own, values in finer)], 0)

    def sentences(self) -> Iterator[str]:
        for child, parent in pairwise(self.fields):
            yield f"{parent} follows from {child}."


def find_trees(products: Products, fields: Sequence[Field]) -> tuple[Tree, ...]:
    cells = products.cells
    levels = [field for field in fields if not field.multi_valued and not _is_a_name(products, field)]
    levels.sort(key=lambda field: (-len(field.values), field.name))
    parent_of = {}
    for place, child in enumerate(levels):
        parents = (parent for parent in levels[place + 1 :] if _is_nested(products, child, parent))
        if parent := next(parents, None):
            parent_of[child.name] = parent.name
    trees = []
    for leaf in (name for name in parent_of if name not in parent_of.values()):
        names = [leaf]
        while names[-1] in parent_of:
            names.append(parent_of[names[-1]])
        paths = np.unique(np.column_stack([cells[name] for name in names]), axis=0)
        paths = paths[(paths != BLANK).all(axis=1)]
        if len(paths):
            trees.append(Tree(tuple(names), paths))
    return tuple(trees)


def _named_rows(products: Products, field: Field) -> Mask:
    """Those whose text names their own value."""
    mentions = products.mentions(field)
    is_own = mentions.is_clear & (products.cells[field.name][mentions.rows] == mentions.values)
    return np.bincount(mentions.rows[is_own], minlength=len(products)) > 0


def _is_a_name(products: Products, field: Field) -> bool:
    """A brand stands in the text, and new ones keep coming. It is no level of a tree, even if each sells one type."""
    labels = products.cells[field.name]
    labelled = has_label(labels)
    if not labelled.any():
        return True
    new_share = (np.bincount(labels[labelled]) == 1).sum() / labelled.sum()
    return bool(new_share > _MANY_NEW_VALUES and _named_rows(products, field)[labelled].mean() > _MOSTLY)


def _is_nested(products: Products, child: Field, parent: Field) -> bool:
    """Only children with several rows count, so a column of ids is nested in nothing."""
    children, parents = products.cells[child.name], products.cells[parent.name]
    both = (children != BLANK) & (parents != BLANK)
    # Two sparse fields of different products may agree in the few rows that have both.
    for labels in children, parents:
        if both.sum() < _LEAST_ROWS or np.isin(labels[labels != BLANK], labels[both]).mean() < _LEAST_COVER:
            return False
    if both.sum() < _LEAST_SHARE * max(has_label(children).sum(), has_label(parents).sum()):
        return False
    repeats = both & (np.bincount(children[both], minlength=len(child.values))[children] > 1)
    rows = repeats.sum()
    if rows < max(_LEAST_ROWS, both.sum() / 2):
        return False
    pairs, counts = np.unique(children[repeats] * len(parent.values) + parents[repeats], return_counts=True)
    commonest = np.zeros(len(child.values), np.int64)
    np.maximum.at(commonest, pairs // len(parent.values), counts)
    errors = rows - commonest[commonest > 1].sum()
    errors_of_one_guess = rows - np.bincount(parents[repeats]).max()
    if errors > (1 - _LEAST_AGREEMENT) * rows or errors >= _MOST_REMAINING_ERRORS * errors_of_one_guess:
        return False
    return (counts == 1).sum() <= _MOST_NEW_PATHS * rows and not _is_named_apart(products, child, parent, both)


def _is_named_apart(products: Products, child: Field, parent: Field, rows: Mask) -> bool:
    """Titles that name both, as they do a brand and a type, can name a new combination too."""
    named = np.flatnonzero(rows & _named_rows(products, parent) & _named_rows(products, child))
    pairs = zip(products.cells[child.name][named].tolist(), products.cells[parent.name][named].tolist(), strict=True)
    apart = sum(name_key(parent.values[theirs]) not in name_key(child.values[own]) for own, theirs in pairs)
    return bool(apart > _MOSTLY * rows.sum())
