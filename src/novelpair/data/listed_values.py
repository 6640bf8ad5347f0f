"""The values that a model may learn: the table's and those that the user lists, but no placeholders."""

from dataclasses import replace

from novelpair.data.dataset import Dataset, Problem, recoded
from novelpair.data.headers import plain_header
from novelpair.data.warnings import Warnings
from novelpair.errors import some
from novelpair.labels.schema import EMPTIED, NOT_APPLICABLE, Field, placeholders_among, spelling, with_fields


def with_permitted_values(data: Dataset, warnings: Warnings) -> Dataset:
    """A placeholder becomes a blank. The listed values are added, and so is a listed field that the data lacks.

    A value outside the list is still learnt. Otherwise its rows would be taken for one that is listed.
    """
    fields = {plain_header(field.name): field for field in data.schema.fields}
    listed = {}
    for name, own in data.listed_values.items():
        field = fields.setdefault(plain_header(name), Field(name))
        listed[field.name] = [spelling(field, value) for value in own]
    permitted = []
    for field in fields.values():
        values = set(field.values) - {EMPTIED, *placeholders_among(field.values)}
        if field.name in listed:
            if outside := sorted(values - {*listed[field.name], NOT_APPLICABLE}):
                message = f"--values lacks the {field.name} {some(outside)}, so those are never suggested."
                warnings.show(Problem("unlisted_values", message, serious=True))
            values.update(listed[field.name])
        permitted.append(replace(field, values=tuple(sorted(values))))
    return replace(recoded(data, with_fields(data.schema, permitted)), listed_values=listed)
