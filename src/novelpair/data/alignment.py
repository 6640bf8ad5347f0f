"""Matches a data set's label columns to a model's."""

from dataclasses import replace

from novelpair.data.dataset import Dataset, without_text
from novelpair.data.headers import plain_header
from novelpair.errors import NovelpairError, some
from novelpair.labels.schema import Schema


def with_pair_of(model: Schema, data: Dataset) -> Dataset:
    """The same labels, with the model's pair as the pair and with the model's names for the fields.

    A column is matched by its header, or else by its role in the pair. Those that the model lacks are dropped.
    """
    by_header = {plain_header(column.name): column for column in data.schema.fields}
    taken = {plain_header(column.name) for column in model.fields}
    same_role = {model.attribute: data.schema.attribute, model.object: data.schema.object}
    matches = {}
    for own in model.fields:
        column = by_header.get(plain_header(own.name))
        stand_in = plain_header(same_role.get(own.name) or "")
        if column is None and stand_in not in taken:
            column = by_header.get(stand_in)
        if own.name in same_role and (column is None or column.multi_valued):
            raise NovelpairError(f'{data.source} has no single-valued column "{own.name}", which the model needs.')
        if column and column.multi_valued != own.multi_valued:
            kind = "multi-valued" if own.multi_valued else "single-valued"
            raise NovelpairError(f'The model has "{own.name}" as a {kind} column. Read {data.source} likewise.')
        if column:
            matches[own.name] = column
    if not matches:
        raise NovelpairError(
            f"{data.source} has none of the model's fields: {some([own.name for own in model.fields])}."
        )

    same_pair = all(matches[name].name == theirs for name, theirs in same_role.items() if name) and model.has_pair
    fields = tuple(replace(column, name=name) for name, column in matches.items())
    data = replace(
        data,
        schema=replace(data.schema, fields=fields, attribute=model.attribute, object=model.object),
        codes={name: data.codes[column.name] for name, column in matches.items()},
        listed_pairs=data.listed_pairs if same_pair else {},
    )
    return data if model.text else without_text(data)
