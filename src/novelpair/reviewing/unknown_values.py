"""Cells with a value that a model lacks. Their own table cannot vouch for them, however often it repeats them."""

from difflib import get_close_matches

import numpy as np

from novelpair.labels.schema import Field, as_mask
from novelpair.labels.vocabulary import Mask, fold
from novelpair.reviewing.wrong_cells import JudgedCells

_LEAST_LIKENESS = 0.75  # Of the letters: two swapped in a word of four pass.


def with_unknown_values(
    judged: JudgedCells, field: Field, known: Field, labels: np.ndarray, log_probabilities: np.ndarray
) -> tuple[JudgedCells, Mask]:
    """Suggests the model's likeliest value for each such cell, among those that are spelt much like it if any are.

    Also says which cells those are. `field` has the table's values and the model's, and `known` only the model's.
    """
    is_known = np.array([known.find(value) is not None for value in field.values], bool)
    cells = as_mask(labels[judged.positions], len(field.values))
    is_unknown = cells[:, ~is_known].any(axis=1) & is_known.any()
    places = {fold(field.values[place]): place for place in np.flatnonzero(is_known).tolist()}
    candidates = {}
    for value in np.flatnonzero(cells[is_unknown].any(axis=0) & ~is_known).tolist():
        alike = get_close_matches(fold(field.values[value]), places, cutoff=_LEAST_LIKENESS)
        candidates[value] = np.array([places[name] for name in alike or places])

    suggestions = judged.suggestions.copy()
    own_probabilities = judged.probabilities.copy()
    confidences = judged.suggestion_probabilities.copy()
    for cell in np.flatnonzero(is_unknown).tolist():
        probabilities = np.exp(log_probabilities[judged.positions[cell]]).clip(0, 1)
        strangers = np.flatnonzero(cells[cell] & ~is_known)
        likeliest = [candidates[value][probabilities[candidates[value]].argmax()] for value in strangers.tolist()]
        if field.multi_valued:
            suggestions[cell] = cells[cell] & is_known
            suggestions[cell, likeliest] = True
        else:
            suggestions[cell] = likeliest[0]
        own_probabilities[cell] = probabilities[strangers].min()
        confidences[cell] = probabilities[likeliest].prod()
    return JudgedCells(judged.positions, own_probabilities, suggestions, confidences), is_unknown
