"""Finds a table's rules: which fields follow from others, and which kinds of product have a field at all."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.special import gammaln

from novelpair.data.dataset import Dataset, labels_by_field
from novelpair.errors import some
from novelpair.evidence.names import Names
from novelpair.filling.rules import Applicability, Dependence, Rules
from novelpair.labels.schema import NOT_APPLICABLE, Field, Schema, as_mask, has_label
from novelpair.labels.vocabulary import BLANK
from novelpair.pairs.probabilities import sigmoid
from novelpair.text.words import text_stems

_LEAST_ROWS = 30
_UNDECIDED = 0.6
_LEAST_RELIABILITY = 0.98
_MOST_REMAINING_ERRORS = 0.1  # Of those that always guessing the commonest value would make.
_MOST_COMBINATIONS = 1_000_000
_STRAY_RATE = 0.005  # Of cells where a field does not apply, relative to where it does.
_CLEAR_EVIDENCE = np.log(20)


def find_rules(data: Dataset) -> Rules:
    labels = labels_by_field(data)
    single = [field for field in labels if not field.multi_valued]
    dependences = [_dependence(field, other, data) for field, other in permutations(single, 2)]
    if data.schema.is_one_pair:  # Red shirts and blue dresses must not rule out a red dress.
        dependences = []
    applicabilities = []
    for field in labels:
        found = [_applicability(field, kind, data) for kind in single if kind is not field]
        explained, rule = max(filter(None, found), key=lambda entry: entry[0], default=(0, None))
        if rule and explained:
            applicabilities.append(_without_unlabelled_kinds(rule, field, data))
    return Rules(tuple(filter(None, dependences)), tuple(applicabilities))


def _dependence(field: Field, other: Field, data: Dataset) -> Dependence | None:
    """Each row is judged by the other rows alone, so a column of ids determines nothing."""
    own, theirs = data.codes[field.name], data.codes[other.name]
    both = (own != BLANK) & (theirs != BLANK)
    if len(field.values) * len(other.values) > _MOST_COMBINATIONS:
        return None
    counts = np.zeros((len(other.values), len(field.values)))
    np.add.at(counts, (theirs[both], own[both]), 1)
    repeated = counts[counts.sum(axis=1) > 1]
    rows = repeated.sum()
    if rows < max(_LEAST_ROWS, both.sum() / 2):
        return None
    errors = rows - (repeated.max(axis=1) * (repeated.max(axis=1) > 1)).sum()
    if errors > (1 - _LEAST_RELIABILITY) * rows or errors >= _MOST_REMAINING_ERRORS * (
        rows - repeated.sum(axis=0).max()
    ):
        return None
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return Dependence(field.name, other.name, shares.astype(np.float32), float((rows - errors + 1) / (rows + 2)))


def _applicability(field: Field, kind: Field, data: Dataset) -> tuple[float, Applicability] | None:
    """With the number of blanks that it explains.

    A kind either has the field, at a rate of its own, or has it only by mistake. The share of kinds that have it is
    estimated by expectation-maximisation.
    """
    kinds = data.codes[kind.name]
    has_value = as_mask(data.codes[field.name], len(field.values))[:, np.array(field.values) != NOT_APPLICABLE]
    rows = np.bincount(kinds[kinds != BLANK], minlength=len(kind.values))
    cells = np.bincount(kinds[(kinds != BLANK) & has_label(has_value)], minlength=len(kind.values))
    if not cells.any():
        return None
    expected = np.maximum(rows * cells.sum() / rows[cells > 0].sum(), 1e-9)
    if_present = cells * np.log(expected) - (cells + 1) * np.log1p(expected)  # Geometric, for rates differ.
    if_absent = cells * np.log(_STRAY_RATE * expected) - _STRAY_RATE * expected - gammaln(cells + 1)
    evidence = if_present - if_absent
    if evidence.min() > -_CLEAR_EVIDENCE:
        return None
    share = 0.5
    for _ in range(30):
        probabilities = sigmoid(evidence + np.log(share / (1 - share)))
        share = (probabilities[rows > 0].sum() + 1) / (np.count_nonzero(rows) + 2)
    probabilities[evidence < -_CLEAR_EVIDENCE] = 0
    return float((rows - cells)[probabilities < 0.1].sum()), Applicability(field.name, kind.name, probabilities)


def _without_unlabelled_kinds(rule: Applicability, field: Field, data: Dataset) -> Applicability:
    """A kind whose titles mostly name a value has probably not been labelled yet. People are asked about it."""
    names = Names(field)
    probabilities = rule.probabilities.copy()
    is_blank = ~has_label(data.codes[field.name])
    for kind in np.flatnonzero(probabilities < _UNDECIDED):
        rows = np.flatnonzero((data.codes[rule.kind] == kind) & is_blank)[:_LEAST_ROWS]
        naming = [any(names.mentions(text_stems(data.texts[row].partition("\n")[0]))) for row in rows]
        if sum(naming) > len(naming) / 2:
            probabilities[kind] = _UNDECIDED
    return replace(rule, probabilities=probabilities)


def in_words(rules: Rules, schema: Schema) -> Iterator[str]:
    for dependence in rules.dependences:
        yield f"{dependence.field} follows from {dependence.follows_from}."
    for rule in rules.applicabilities:
        order = np.argsort(rule.probabilities, kind="stable")
        without = [schema.field(rule.kind).values[index] for index in order if rule.probabilities[index] < 0.1]
        if without:
            yield f"{rule.field} does not apply where {rule.kind} is {some(without, 6)}."
