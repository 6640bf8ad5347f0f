"""Which values can go together in a row, and which fields a kind of product has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.filling.batch import FieldResult
from novelpair.labels.schema import Labels
from novelpair.labels.vocabulary import BLANK, Mask


@dataclass(frozen=True, eq=False)
class Combinations:
    """Values of some single-valued fields that are the only ones to occur together, or that never do."""

    fields: tuple[str, ...]
    values: np.ndarray
    """[M, K]: a column for each field."""
    allowed: bool = True

    def possible(self, name: str, size: int, settled: Labels) -> Mask:
        """[N, V]: the values of one of the fields that can go with each row's settled cells."""
        own = self.fields.index(name)
        cells = np.column_stack([settled[other] for other in self.fields])
        cells[:, own] = BLANK
        distinct, row_of = np.unique(cells, axis=0, return_inverse=True)
        listed = np.zeros((len(distinct), size), bool)
        for place, row in enumerate(distinct):
            # A blank could be anything: so any listed row allows, and none forbids.
            is_open = row == BLANK if self.allowed else np.arange(len(row)) == own
            listed[place, self.values[((self.values == row) | is_open).all(axis=1), own]] = True
        return listed[row_of] == self.allowed


@dataclass(frozen=True, eq=False)
class Dependence:
    """One field follows from another, as a category does from a type."""

    field: str
    follows_from: str
    shares: np.ndarray
    """[W, V]: how the field's values were shared among the rows with each value of the other. Zeros if it had none."""
    reliability: float

    def decides(self, known: Labels) -> Mask:
        """The rows whose other cell is known, and had the field beside it in training."""
        others = known[self.follows_from]
        return (self.shares.sum(axis=1)[others] > 0) & (others != BLANK)

    def combinations(self) -> Combinations:
        is_open = ~self.shares.any(axis=1, keepdims=True) | ~self.shares.any(axis=0)
        return Combinations((self.follows_from, self.field), np.argwhere((self.shares > 0) | is_open))


@dataclass(frozen=True, eq=False)
class Applicability:
    """Only some kinds of product have a field."""

    field: str
    kind: str
    """The field whose values are the kinds."""
    probabilities: np.ndarray
    """[W]: that each kind has it."""


@dataclass(frozen=True, eq=False)
class Rules:
    dependences: tuple[Dependence, ...] = ()
    applicabilities: tuple[Applicability, ...] = ()
    given: tuple[Combinations, ...] = ()
    """The user's."""

    def under(self, given: Sequence[Combinations]) -> "Rules":
        """What the user allows replaces what was learnt of the same fields."""

        def stands(*fields: str) -> bool:
            return not any(listed.allowed and set(fields) <= set(listed.fields) for listed in given)

        dependences = tuple(rule for rule in self.dependences if stands(rule.field, rule.follows_from))
        applicabilities = tuple(rule for rule in self.applicabilities if stands(rule.field, rule.kind))
        return Rules(dependences, applicabilities, tuple(given))

    def possible(self, name: str, size: int, settled: Labels) -> Mask:
        possible = np.ones((len(settled[name]), size), bool)
        for listed in *self.given, *(rule.combinations() for rule in self.dependences):
            if name in listed.fields:
                possible &= listed.possible(name, size, settled)
        return possible

    def conditioned(self, name: str, result: FieldResult, known: Labels) -> FieldResult:
        """A single-valued field's result, given what the rules make of the known cells."""
        probabilities = result.probabilities
        for rule in self.dependences:
            if rule.field == name:
                weighted = rule.shares[known[rule.follows_from]] * (probabilities + 1e-3)
                implied = rule.reliability * weighted / np.maximum(weighted.sum(axis=1, keepdims=True), 1e-30)
                probabilities = np.where(rule.decides(known)[:, None], implied, probabilities)
        possible = self.possible(name, probabilities.shape[1], known)
        if possible.all() and probabilities is result.probabilities:
            return result
        # The chance that no value is right stays in the divisor, so a row that contradicts its cells stays unsure.
        ruled_out = (probabilities * ~possible).sum(axis=1, keepdims=True)
        probabilities = probabilities * possible / np.maximum(1 - ruled_out, 1e-3)
        labels = np.where(possible, probabilities, -1).argmax(axis=1)
        return replace(result, probabilities=probabilities, labels=labels, confidences=probabilities.max(axis=1))
