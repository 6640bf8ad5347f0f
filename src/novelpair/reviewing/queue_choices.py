"""The few values that a person is offered for one cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from novelpair.inference.guessing import guess
from novelpair.inference.scoring import Scorer
from novelpair.inference.tagging import Tagger
from novelpair.inference.value_probabilities import scalings_by_field, value_log_probabilities
from novelpair.io.items import Item
from novelpair.labels.schema import Field
from novelpair.model import Model

_OFFERED = 5


@dataclass(frozen=True)
class Choice:
    value: str
    confidence: float | None
    chosen: bool
    """Whether Enter takes it."""
    given: bool = False
    """Whether the table has it."""


def value_probabilities(model: Model, photo: str, known: Mapping[str, str], field: Field) -> dict[str, float]:
    """Likeliest first, given the photo's known cells. Empty if the photo cannot be read."""
    (image,) = model._embed([Item(photo)])
    if image.vector is None:
        return {}
    head = model._head
    labels = Tagger(head, model._network())._known_labels([known])
    scorer = Scorer.of(model._network(), image.vector[None])
    candidates = head.candidates()
    guessed = guess(scorer, head.calibration, candidates, head.schema, head.associations, known=labels)
    probabilities = np.exp(value_log_probabilities(guessed, head.calibration, head.schema)[field.name][0])
    if not field.multi_valued:
        scaling = scalings_by_field(head.calibration, head.schema)[field.name]
        probabilities = scaling.floored(probabilities, len(field.values))
    return {field.values[index]: float(probabilities[index]) for index in np.argsort(-probabilities, kind="stable")}


def choices_for_blank(field: Field, probabilities: Mapping[str, float]) -> list[Choice]:
    """The likeliest is chosen. In a set, so is every value that is more likely than not."""
    choices = []
    for rank, (value, probability) in enumerate(probabilities.items()):
        is_chosen = rank == 0 or (field.multi_valued and probability > 0.5)
        if is_chosen or rank < _OFFERED:
            choices.append(Choice(value, probability, is_chosen))
    return choices


def choices_around(
    suggested: Sequence[str], confidence: float | None, given: Sequence[str], probabilities: Mapping[str, float]
) -> list[Choice]:
    """A table's own suggestion, then the given values, then the model's likeliest.

    Those last have no confidence: the model was probably trained on the suspect label, and would vouch for it.
    """
    named = list(dict.fromkeys([*suggested, *given]))
    values = list(dict.fromkeys([*named, *probabilities]))[: max(_OFFERED, len(named))]
    return [
        Choice(value, confidence if [value] == suggested else None, value in suggested, value in given)
        for value in values
    ]
