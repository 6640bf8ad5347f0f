"""Some rows as a model takes them, and what it makes of each of their fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from novelpair.labels.schema import Labels
from novelpair.labels.vocabulary import Mask
from novelpair.text.words import text_stems

Scores = dict[str, dict[str, np.ndarray]]
"""By field and by source of evidence: [N, V], a score for each row and value."""


@dataclass(frozen=True)
class RowBatch:
    texts: Sequence[str]
    """[N]. Empty for a row without text."""
    vectors: np.ndarray
    """[P, D]: of the rows' photos."""
    owners: np.ndarray
    """[P]: the row of each photo, in order. A row may have several, or none."""
    known: Labels = field(default_factory=dict)
    """The cells that are given."""

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def has_photo(self) -> Mask:
        return np.isin(np.arange(len(self)), self.owners)

    @cached_property
    def has_text(self) -> Mask:
        return np.array([any(lines) for lines in self.stems], bool)

    @cached_property
    def stems(self) -> list[list[list[str]]]:
        """By row and by line of its text."""
        return [[text_stems(line) for line in text.splitlines()] for text in self.texts]


@dataclass(frozen=True)
class FieldResult:
    probabilities: np.ndarray
    """[N, V]. What a single-valued field's lack of 1 is the chance that the model has no right value."""
    labels: np.ndarray
    """The likeliest, coded as a data set's are."""
    confidences: np.ndarray
    """[N]: that they are exactly right."""
    measured: Mask
    """[N]: whether held-out rows with such evidence have shown what the confidence is worth."""
    novelty: np.ndarray
    """[N]: the probability that the row's value is one that the model lacks."""
