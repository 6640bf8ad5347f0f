"""The columns of a data set or a model. Each label column is called a field."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from novelpair.errors import NovelpairError, suggestion
from novelpair.labels.vocabulary import BLANK, Codes, Mask, Vocabulary, fold

NOT_APPLICABLE = "(does not apply)"
"""A person's answer that a product has no such field. It is learnt like a value, and never written into a table."""
EMPTIED = "(empty)"
"""A person's answer that a cell is wrong, and its right value unknown."""

# NA, None and null are not here: they are real labels in some data.
_PLACEHOLDER = re.compile(
    r"default title|[-–—_?.]+|n/a|n\.a\.|#n/a|tb[acd]|to ?do|not (applicable|available|set|specified)"
    r"|uncategori[sz]ed|unknown|unspecified|__empty__value__|\\n"
    r"|unkategorisiert|non classé|sin categorizar|senza categoria|sem categoria|geen categorie|bez kategorii"
    r"|без категории|未分類|未分类"
)
_ROOT_CATEGORY = re.compile(r"all|alles?|tous|tout|todos?|tutt[io]|все|default category|root")

Labels = dict[str, np.ndarray]
"""By field: [N] indices of values, with BLANK for an empty cell. A multi-valued field has a mask [N, V] instead."""


@dataclass(frozen=True)
class Field:
    """One label column.

    Attributes:
        name: Its header.
        values: The values that it takes, sorted.
        multi_valued: Whether a cell holds a set of values.
    """

    name: str
    values: tuple[str, ...] = ()
    multi_valued: bool = False

    @cached_property
    def _indices(self) -> dict[str, int]:
        folded = {fold(value): index for index, value in enumerate(self.values)}
        return folded | {value: index for index, value in enumerate(self.values)}

    def find(self, value: str) -> int | None:
        """The index of a value, or None if the field lacks it.

        Args:
            value: In any case or spacing.
        """
        return self._indices[value] if value in self._indices else self._indices.get(fold(value))


@dataclass(frozen=True)
class Schema:
    """Which columns hold the labels, and which the evidence.

    Attributes:
        fields: The label columns: the object, the attribute, then the others.
        attribute: The name of the field that is the pair's attribute, if any is.
        object: Likewise for the pair's object.
        separator: What stands between the values in a multi-valued cell.
        path: The header of the photos, if they came from a table.
        split: The header of the splits, if the user named it.
        text: The headers of the titles and descriptions.
        images_root: Where the paths start, if the user said so.
        blank_words: A label cell that holds one of these counts as blank.
        options: For a field such as "Option1 Value", what "Option1 Name" says in the rows where it holds this field.
        no_photos: Whether the user chose to read the text alone.
    """

    fields: tuple[Field, ...] = (Field("object"), Field("attribute"))
    attribute: str | None = "attribute"
    object: str | None = "object"
    separator: str = ";"
    path: str | None = None
    split: str | None = None
    text: tuple[str, ...] = ()
    images_root: str | None = None
    blank_words: tuple[str, ...] = ()
    options: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)
    no_photos: bool = False

    @property
    def others(self) -> tuple[Field, ...]:
        """The fields besides the pair."""
        return tuple(field for field in self.fields if field.name not in (self.attribute, self.object))

    @property
    def has_pair(self) -> bool:
        """Whether there is both an attribute and an object."""
        return bool(self.attribute and self.object)

    @property
    def is_one_pair(self) -> bool:
        """Whether the pair is all that there is, as the papers' methods need."""
        return self.has_pair and not self.others

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The values of the pair. A side that has no field has one value, the empty string."""
        attributes, objects = (self.field(name).values if name else ("",) for name in (self.attribute, self.object))
        return Vocabulary(attributes, objects)

    def field(self, name: str) -> Field:
        """Look up a field.

        Args:
            name: In any case or spacing.
        """
        for spell in str, fold:
            for field in self.fields:
                if spell(field.name) == spell(name):
                    return field
        raise NovelpairError(f'Unknown field "{name}". {suggestion(name, [field.name for field in self.fields])}')


def with_fields(schema: Schema, fields: Iterable[Field]) -> Schema:
    """A side of the pair goes if its field does."""
    by_name = {field.name: field for field in fields}
    attribute = schema.attribute if schema.attribute in by_name else None
    object_ = schema.object if schema.object in by_name else None
    return replace(schema, fields=tuple(by_name.values()), attribute=attribute, object=object_)


def pair_labels(schema: Schema, labels: Labels) -> Codes:
    """[N, 2]: each row's attribute and object."""
    no_field = np.zeros(len(next(iter(labels.values()))), np.int64)
    return np.column_stack([labels[name] if name else no_field for name in (schema.attribute, schema.object)])


def value_index(field: Field, value: str) -> int:
    index = field.find(value)
    if index is None:
        raise NovelpairError(f'Unknown {field.name} "{value}". {suggestion(value, field.values)}')
    return index


def spelling(field: Field, value: str) -> str:
    """The field's own, if it has the value."""
    index = field.find(value)
    return value if index is None else field.values[index]


def is_placeholder(value: str) -> bool:
    """Whether the value means that nobody has said."""
    return _PLACEHOLDER.fullmatch(fold(value)) is not None


def placeholders_among(values: Iterable[str]) -> list[str]:
    """Those of one column's values that mean that nobody has said, sorted.

    Some do so only beside the others: Odoo's FALSE among colours, and its "All" above "All / Shirts".
    """
    folded = {value: fold(value) for value in values}
    words = {word for word in folded.values() if not is_placeholder(word)} - {NOT_APPLICABLE, EMPTIED}
    roots = {re.split(r" ?[/>] ?", word)[0] for word in words if re.search("[/>]", word)}
    unset = set(filter(_ROOT_CATEGORY.fullmatch, roots))
    if words - {"false"} and words.isdisjoint({"true", "yes"}):
        unset.add("false")
    return sorted(value for value, word in folded.items() if word in unset or is_placeholder(word))


def split_values(cell: str, separator: str) -> list[str]:
    """The distinct values of a multi-valued cell. A separator after a backslash is part of a value."""
    values = (value.strip() for value in re.split(rf"(?<!\\){re.escape(separator)}", cell))
    return list(dict.fromkeys(value for value in values if value))


def values_in(field: Field, cell: str, separator: str) -> list[str]:
    if field.multi_valued:
        return split_values(cell, separator)
    return [cell] if cell else []


def meaning(field: Field, cell: str, separator: str) -> frozenset[str]:
    """The form in which two spellings of one cell are equal."""
    return frozenset(map(fold, values_in(field, cell, separator)))


def encode_cells(field: Field, cells: Sequence[str], separator: str) -> np.ndarray:
    """The cells as labels. A value that the field lacks is left out."""
    labels = np.zeros((len(cells), len(field.values)), bool) if field.multi_valued else np.full(len(cells), BLANK)
    for row, cell in enumerate(cells):
        for index in map(field.find, values_in(field, cell, separator)):
            if index is not None and field.multi_valued:
                labels[row, index] = True
            elif index is not None:
                labels[row] = index
    return labels


def has_label(labels: np.ndarray) -> Mask:
    return np.asarray(labels.any(axis=1)) if labels.ndim == 2 else labels != BLANK


def as_mask(labels: np.ndarray, size: int) -> Mask:
    """[N, V]: which values each row has."""
    return labels[:, :size] if labels.ndim == 2 else labels[:, None] == np.arange(size)


def blanked(labels: np.ndarray, rows: Mask) -> np.ndarray:
    """A copy in which these rows are empty."""
    return labels & ~rows[:, None] if labels.ndim == 2 else np.where(rows, BLANK, labels)


def value_counts(labels: np.ndarray, size: int) -> np.ndarray:
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels[labels != BLANK], minlength=size)


def cell_values(field: Field, labels: np.ndarray) -> list[list[str]]:
    """Each row's values by name."""
    if field.multi_valued:
        return [[field.values[index] for index in np.flatnonzero(row)] for row in labels]
    return [[] if index == BLANK else [field.values[index]] for index in labels.tolist()]


def translate_labels(labels: np.ndarray, source: Field, target: Field, known_only: bool = False) -> np.ndarray:
    """The same labels as `target` codes them. Values that it lacks come after its own, or with `known_only` go."""
    indices = []
    size = len(target.values)
    for value in source.values:
        index = target.find(value)
        indices.append(size if index is None else index)
        size += index is None
    if not target.multi_valued:
        translated = np.array([*indices, BLANK])[labels]  # BLANK, which is -1, picks the last entry.
        return blanked(translated, translated >= len(target.values)) if known_only else translated
    translated = np.zeros((len(labels), size), bool)
    translated[:, indices] = labels
    return translated[:, : len(target.values)] if known_only else translated


def used_values(field: Field, labels: np.ndarray) -> Field:
    """The field with only the values that these labels have."""
    used = np.flatnonzero(value_counts(labels, len(field.values)))
    return replace(field, values=tuple(field.values[index] for index in used))
