"""Matches a data set's label columns to a model's."""

from dataclasses import replace

import numpy as np

from novelpair.datasets.dataset import Dataset, labels_by_field
from novelpair.datasets.readers.headers import plain_header
from novelpair.errors import NovelpairError
from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import Vocabulary


def with_pair_of(model: Schema, data: Dataset) -> Dataset:
    """The same labels, with the model's pair as the pair and with the model's names for the fields.

    A column is matched by its header, or else by its role in the pair. Those that the model lacks are dropped.
    """
    labels = labels_by_field(data)
    by_header = {plain_header(column.name): column for column in labels}
    taken = {plain_header(name) for name in (model.attribute, model.object, *(c.name for c in model.others)) if name}

    def side(name: str | None, same_role: str | None) -> tuple[Field, np.ndarray]:
        if name is None:
            return Field("", ("",)), np.zeros(len(data), np.int64)
        column = by_header.get(plain_header(name))
        if column is None and same_role and plain_header(same_role) not in taken:
            column = by_header[plain_header(same_role)]
        if column is None or column.multi_valued:
            raise NovelpairError(f'{data.source} has no single-valued column "{name}", which the model needs.')
        return column, labels[column]

    attribute, attribute_labels = side(model.attribute, data.schema.attribute)
    object_, object_labels = side(model.object, data.schema.object)
    others = {}
    for own in model.others:
        column = by_header.get(plain_header(own.name))
        if column and column.multi_valued != own.multi_valued:
            kind = "multi-valued" if own.multi_valued else "single-valued"
            raise NovelpairError(f'The model has "{own.name}" as a {kind} column. Read {data.source} likewise.')
        if column:
            others[replace(column, name=own.name)] = labels[column]

    same_pair = (attribute.name, object_.name) == (data.schema.attribute, data.schema.object)
    return replace(
        data,
        vocabulary=Vocabulary(attribute.values, object_.values),
        labels=np.column_stack([attribute_labels, object_labels]),
        listed_pairs=data.listed_pairs if same_pair else {},
        schema=replace(data.schema, attribute=model.attribute, object=model.object, others=tuple(others)),
        other_labels={column.name: codes for column, codes in others.items()},
    )
