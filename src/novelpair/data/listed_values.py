"""The values that a model may learn: those that the user lists, and no placeholders."""

from dataclasses import replace

from novelpair.data.dataset import Dataset, Problem, recoded
from novelpair.data.readers.headers import plain_header
from novelpair.data.warnings import Warnings
from novelpair.errors import some
from novelpair.labels.schema import EMPTIED, NOT_APPLICABLE, Field, placeholders_among, spelling, with_fields


def with_permitted_values(data: Dataset, warnings: Warnings) -> Dataset:
    """Any other value becomes a blank. A listed field that the data lacks is added."""
    fields = {plain_header(field.name): field for field in data.schema.fields}
    listed = {}
    for name, own in data.listed_values.items():
        field = fields.setdefault(plain_header(name), Field(name))
        listed[field.name] = [spelling(field, value) for value in own]
    permitted = []
    for field in fields.values():
        values = set(field.values) - {EMPTIED, *placeholders_among(field.values)}
        if field.name in listed:
            outside = sorted(values - {*listed[field.name], NOT_APPLICABLE})
            values = values.difference(outside).union(listed[field.name])
            if outside:
                message = f"--values lacks the {field.name} {some(outside)}, so those cells teach nothing."
                warnings.show(Problem("unlisted_values", message, serious=True))
        permitted.append(replace(field, values=tuple(sorted(values))))
    return replace(recoded(data, with_fields(data.schema, permitted)), listed_values=listed)
