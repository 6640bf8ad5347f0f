"""The label columns of a data set or a model. Each is called a field."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from novelpair.errors import NovelpairError, suggestion
from novelpair.labels.vocabulary import BLANK, Mask, Vocabulary, fold


@dataclass(frozen=True)
class Field:
    """One label column.

    Attributes:
        name: Its header.
        values: The values that occur in it, sorted.
        multi_valued: Whether a cell holds a set of values.
    """

    name: str
    values: tuple[str, ...]
    multi_valued: bool = False

    @cached_property
    def _indices(self) -> dict[str, int]:
        folded = {fold(value): index for index, value in enumerate(self.values)}
        return folded | {value: index for index, value in enumerate(self.values)}


def find_value(field: Field, value: str) -> int | None:
    """The index of a value, whatever its case or spacing."""
    return field._indices[value] if value in field._indices else field._indices.get(fold(value))


def value_index(field: Field, value: str) -> int:
    index = find_value(field, value)
    if index is None:
        raise NovelpairError(f'Unknown {field.name} "{value}". {suggestion(value, field.values)}')
    return index


@dataclass(frozen=True)
class Schema:
    """Which columns hold the labels.

    Two single-valued fields form the pair, whose values are a `Vocabulary`. Where there are not two, the missing side
    has no column, and its one value is the empty string.

    Attributes:
        attribute: The header of the pair's attribute.
        object: The header of the pair's object.
        others: The remaining fields.
        separator: What stands between the values in a multi-valued cell.
        path: The header of the image paths, if the user named it.
        split: The header of the splits, if the user named it.
    """

    attribute: str | None = "attribute"
    object: str | None = "object"
    others: tuple[Field, ...] = ()
    separator: str = ";"
    path: str | None = None
    split: str | None = None


def fields_of(schema: Schema, vocabulary: Vocabulary) -> tuple[Field, ...]:
    """The object, the attribute, then the others."""
    pair = []
    if schema.object:
        pair.append(Field(schema.object, vocabulary.objects))
    if schema.attribute:
        pair.append(Field(schema.attribute, vocabulary.attributes))
    return (*pair, *schema.others)


def is_one_pair(schema: Schema) -> bool:
    """Whether the labels are exactly one attribute and one object, as the papers' methods need."""
    return bool(schema.attribute and schema.object and not schema.others)


def split_values(cell: str, separator: str) -> list[str]:
    """The distinct values of a multi-valued cell."""
    values = (value.strip() for value in cell.split(separator))
    return list(dict.fromkeys(value for value in values if value))


# A field's labels are an array [N] of value indices, with BLANK for an empty cell. A multi-valued field's are a mask
# [N, V], in which an empty cell has no value set.


def has_label(labels: np.ndarray) -> Mask:
    return np.asarray(labels.any(axis=1)) if labels.ndim == 2 else labels != BLANK


def cell_values(field: Field, labels: np.ndarray) -> list[list[str]]:
    """Each row's values by name."""
    if field.multi_valued:
        return [[field.values[index] for index in np.flatnonzero(row)] for row in labels]
    return [[] if index == BLANK else [field.values[index]] for index in labels.tolist()]


def translate_labels(labels: np.ndarray, source: Field, target: Field) -> np.ndarray:
    """The same labels as `target` codes them. Values that it lacks get indices, or columns, after its own."""
    indices = []
    size = len(target.values)
    for value in source.values:
        index = find_value(target, value)
        indices.append(size if index is None else index)
        size += index is None
    if not target.multi_valued:
        return np.array([*indices, BLANK])[labels]  # BLANK, which is -1, picks the last entry.
    translated = np.zeros((len(labels), size), bool)
    translated[:, indices] = labels
    return translated


def used_values(field: Field, labels: np.ndarray) -> Field:
    """The field with only the values that these labels have."""
    used = np.flatnonzero(labels.any(axis=0)) if field.multi_valued else np.unique(labels[labels != BLANK])
    return Field(field.name, tuple(field.values[index] for index in used), field.multi_valued)
