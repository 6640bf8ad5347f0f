"""What a person is shown for one cell: the row, and a few values to choose from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.evidence.source import Evidence
from novelpair.filling.deciding import ranked_values
from novelpair.io.files import encodable
from novelpair.io.items import Item
from novelpair.labels.schema import Field, values_in
from novelpair.labels.vocabulary import fold
from novelpair.model import Model
from novelpair.queue.table import QueuedProduct, shown_cell

_OFFERED = 5


@dataclass(frozen=True)
class Choice:
    value: str
    confidence: float | None
    chosen: bool
    """Whether Enter takes it."""
    given: bool = False
    """Whether the table has it."""
    is_new: bool = False
    """Whether it was copied from the text, and no row has it yet."""


@dataclass(frozen=True)
class ShownCell:
    field: str
    value: str
    """What the table to import would hold now."""
    source: str
    """given, guessed, answered, or open for one that is still to be asked. Empty for any other blank."""


@dataclass(frozen=True)
class Question:
    photo: str
    """The product's id, which outlasts a restart."""
    photos: int
    name: str
    text: str
    field: str
    multi_valued: bool
    given: list[str]
    """What the table has in this cell."""
    answer: list[str] | None
    """What a person has said of it already."""
    choices: list[Choice]
    evidence: Evidence | None
    """For the first choice."""
    values: list[str]
    """All that the field has: the model's, and those that people added."""
    cells: list[ShownCell]
    details: dict[str, str]


def question_for(
    model: Model, entry: QueuedProduct, field: Field, said: Mapping[str, str], spellings: Mapping[str, str]
) -> Question:
    def spelt(cell: str) -> list[str]:
        return [spellings.get(fold(value), value) for value in values_in(field, cell, model.schema.separator)]

    row = entry.row
    trusted = {name: cell for name, cell in row.labels.items() if name not in entry.doubts} | dict(said)
    trusted.pop(field.name, None)
    predictor = model.engine.predictor()
    images = list(model.engine.embed(map(Item, entry.photos)))
    products = predictor.products([images], [row.text], [trusted])
    has_input = len(products.owners) or (row.text and model.schema.text)
    predicted = predictor.predict(products, only=field.name) if has_input else None
    probabilities = ranked_values(predictor, predicted, field) if predicted else {}

    given = spelt(shown_cell(entry, field.name))
    answer = spelt(said.get(field.name, ""))
    doubt = entry.doubts.get(field.name)
    if answer or (given and not doubt):
        choices = _choices_around(answer or given, None, given, probabilities)
    elif doubt and (given or not probabilities):
        choices = _choices_around(spelt(doubt.suggestion), doubt.confidence, given, probabilities)
    else:
        choices = _choices_for_blank(field, probabilities)
    choices = [replace(choice, is_new=fold(choice.value) not in spellings) for choice in choices]
    first = field.find(choices[0].value) if choices else None
    evidence = Evidence(choices[0].value.split()) if choices and choices[0].is_new and not answer else None
    if predicted and first is not None:
        (evidence,) = predictor.evidence(products, field, np.array([first]))
    return Question(
        photo=entry.id,
        photos=len(entry.photos),
        name=name_of(entry),
        text=row.text,
        field=field.name,
        multi_valued=field.multi_valued,
        given=given,
        answer=answer or None,
        choices=choices,
        evidence=evidence,
        values=list(spellings.values()),
        cells=[_cell(entry, other.name, said) for other in model.fields],
        details=entry.details,
    )


def name_of(entry: QueuedProduct) -> str:
    return encodable(os.path.basename(entry.photos[0])) if entry.photos else f"row {entry.row.number}"


def _choices_for_blank(field: Field, probabilities: Mapping[str, float]) -> list[Choice]:
    """The likeliest is chosen. In a set, so is every value that is more likely than not."""
    choices = []
    for rank, (value, probability) in enumerate(probabilities.items()):
        is_chosen = rank == 0 or (field.multi_valued and probability > 0.5)
        if is_chosen or rank < _OFFERED:
            choices.append(Choice(value, probability, is_chosen))
    return choices


def _choices_around(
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


def _cell(entry: QueuedProduct, name: str, said: Mapping[str, str]) -> ShownCell:
    if name in said:
        return ShownCell(name, said[name], "answered")
    if name in entry.doubts:
        return ShownCell(name, shown_cell(entry, name), "open")
    if name in entry.row.labels:
        return ShownCell(name, entry.row.labels[name], "given")
    return ShownCell(name, entry.row.guessed.get(name, ""), "guessed" if name in entry.row.guessed else "")
