"""Some products as a model takes them: each with its text, its photos and its given cells."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from novelpair.labels.schema import Field, Labels
from novelpair.labels.vocabulary import Mask
from novelpair.text.mentions import Mentions, find_mentions
from novelpair.text.terms import Counts, count_pieces, count_words, count_words_and_pairs
from novelpair.text.tokens import Tokens

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Products:
    texts: Sequence[str]
    """[N]. Empty for a product without text."""
    vectors: np.ndarray
    """[P, D]: of the products' photos."""
    owners: np.ndarray
    """[P]: the product of each photo, in order. A product may have several, or none."""
    cells: Labels
    """Those that are given, by field."""
    held_from: np.ndarray | None = None
    """[N]. For products that taught the ranker: which of its networks was fitted without each."""
    _remembered: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Products":
        """The products with these indices, which may repeat."""
        firsts = np.searchsorted(self.owners, rows)
        counts = np.searchsorted(self.owners, rows, side="right") - firsts
        owners = np.repeat(np.arange(len(rows)), counts)
        photos = firsts[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        cells = {name: labels[rows] for name, labels in self.cells.items()}
        held_from = None if self.held_from is None else self.held_from[rows]
        return Products([self.texts[row] for row in rows.tolist()], self.vectors[photos], owners, cells, held_from)

    @cached_property
    def has_photo(self) -> Mask:
        return np.bincount(self.owners, minlength=len(self)) > 0

    @cached_property
    def has_text(self) -> Mask:
        return np.bincount(self.tokens.rows[self.tokens.is_word], minlength=len(self)) > 0

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.texts)

    @cached_property
    def terms(self) -> tuple[Counts, Counts, Counts]:
        """The words of the titles, those of the descriptions, and the pieces of the titles' words."""
        tokens = self.tokens
        return count_words_and_pairs(tokens, True), count_words_and_pairs(tokens, False), count_pieces(tokens)

    @cached_property
    def words(self) -> Counts:
        return count_words(self.tokens)

    def mentions(self, column: Field) -> Mentions:
        return self.remembered(column, lambda: find_mentions(self.tokens, column.values))

    def remembered(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """For work on these products that several sources, or several steps of one, would repeat."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return self._remembered[key]
