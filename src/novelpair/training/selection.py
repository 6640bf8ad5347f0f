"""Chooses among the settings that change only a method's score."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.methods.base import Method
from novelpair.training.torch_network import scorer_for
from novelpair.training.validation import Validation

_CLEAR_GAIN = 1.0  # Points of accuracy. A smaller gain over the usual choice is likely to be luck.


def choose_scoring(fits: Sequence[tuple[Method, Validation]], by_accuracy: bool) -> None:
    """Give each fold's method the one of its `scoring_choices` that does best over all folds.

    The figure is the one that the settings select by, or else the share of photos that are tagged right.
    """
    choices, *_ = (method.scoring_choices() for method, _ in fits)
    if not choices:
        return
    if not all(isinstance(choice, Mapping) for choice in choices):
        example = '[{"mix": 1}, {"mix": 2}]'
        raise NovelpairError(f"The scoring_choices of {fits[0][0].name} must be a list such as {example}.")
    figures = np.mean([_figures(method, validation, choices, by_accuracy) for method, validation in fits], axis=0)
    if by_accuracy:
        figures[0] += _CLEAR_GAIN
    for method, _ in fits:
        method.settings = method.settings.model_copy(update=choices[int(figures.argmax())])


def _figures(
    method: Method, validation: Validation, choices: Sequence[dict[str, Any]], by_accuracy: bool
) -> list[float]:
    original = method.settings
    scorer = None
    figures = []
    for choice in choices:
        method.settings = original.model_copy(update=choice)
        if scorer is None or not method._choices_keep_codes:
            scorer = scorer_for(method, validation.vectors)
        figures.append(validation.accuracy(scorer) if by_accuracy else validation.figures(scorer)[validation.metric])
    method.settings = original
    return figures
