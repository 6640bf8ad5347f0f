"""Cells with a value that a model lacks. Their own table cannot vouch for them, however often it repeats them."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache

import numpy as np

from novelpair.labels.schema import Field, as_mask
from novelpair.labels.vocabulary import Mask, fold
from novelpair.reviewing.wrong_cells import JudgedCells

_LEAST_LIKENESS = 0.75  # Of the letters: two swapped in a word of four pass.


def with_unknown_values(
    judged: JudgedCells,
    field: Field,
    known: Field,
    labels: np.ndarray,
    texts: Sequence[str],
    log_probabilities: np.ndarray,
) -> tuple[JudgedCells, Mask, list[str]]:
    """Suggests the model's likeliest value for each such cell, among those that are spelt much like it if any are.

    `field` has the table's values and the model's, and `known` only the model's. Also gives those cells, and the
    values that are passed over: their rows' text spells them out and none is like them, as with a new brand.
    """
    is_known = np.array([known.find(value) is not None for value in field.values], bool)
    cells = as_mask(labels[judged.positions], len(field.values))
    places = {fold(field.values[place]): place for place in np.flatnonzero(is_known).tolist()}

    @cache
    def alike(value: int) -> list[int]:
        return [places[name] for name in get_close_matches(fold(field.values[value]), places, cutoff=_LEAST_LIKENESS)]

    suggestions = judged.suggestions.copy()
    own_probabilities = judged.probabilities.copy()
    confidences = judged.suggestion_probabilities.copy()
    is_unknown = np.zeros(len(cells), bool)
    new_values = []
    for cell in np.flatnonzero(cells[:, ~is_known].any(axis=1) & is_known.any()).tolist():
        row = judged.positions[cell]
        lacking = np.flatnonzero(cells[cell] & ~is_known).tolist()
        new = [value for value in lacking if fold(field.values[value]) in fold(texts[row]) and not alike(value)]
        new_values += [field.values[value] for value in new]
        doubted = [value for value in lacking if value not in new]
        if not doubted:
            continue
        probabilities = np.exp(log_probabilities[row]).clip(0, 1)
        likeliest = [max(alike(value) or places.values(), key=probabilities.__getitem__) for value in doubted]
        if field.multi_valued:
            suggestions[cell] = cells[cell]
            suggestions[cell, doubted] = False
            suggestions[cell, likeliest] = True
        else:
            suggestions[cell] = likeliest[0]
        is_unknown[cell] = True
        own_probabilities[cell] = probabilities[doubted].min()
        confidences[cell] = probabilities[likeliest].prod()
    judged = JudgedCells(judged.positions, own_probabilities, suggestions, confidences)
    return judged, is_unknown, list(dict.fromkeys(new_values))
