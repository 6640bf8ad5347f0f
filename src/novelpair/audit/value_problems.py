"""Label cells that are read as one value but look like something else: a list, a key with its value, a placeholder."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from novelpair.data.dataset import Dataset, Problem, findings_in
from novelpair.data.readers.list_cells import listed_values
from novelpair.errors import some
from novelpair.labels.schema import Field, placeholders_among
from novelpair.labels.vocabulary import fold

_KEY_AND_VALUE = re.compile(r"[^\W\d][\w ]*=[^=]")
_SEPARATOR = re.compile(r"[;|]|(?<!\d),|,(?!\d)")


def value_problems(data: Dataset) -> Iterator[Problem]:
    for field in data.schema.fields:
        packed = [value for value in field.values if _KEY_AND_VALUE.match(value)]
        bracketed = [value for value in field.values if listed_values(value) is not None]
        separated = [value for value in field.values if _SEPARATOR.search(value)]
        separated = sorted(set(separated).difference(packed, bracketed))
        placeholders = placeholders_among(field.values)

        option = f'--multi-valued "{field.name}"'
        advice = f"pack keys and values. Give each key a column, or learn them all with {option}{_separator(packed)}"
        yield from _problem(data, field, packed, "packed_labels", advice)
        advice = f"are lists, each taken for one label. To read them as lists, give {option}"
        yield from _problem(data, field, bracketed, "list_labels", advice)
        advice = f"look like lists, each taken for one label. If they are lists, give {option}{_separator(separated)}"
        yield from _problem(data, field, separated, "list_labels", advice, _are_lists(field, separated))
        advice = (
            "look like placeholders, so auto does not learn them. For fill to treat them as blanks, give --blank-word"
        )
        yield from _problem(data, field, placeholders, "placeholder_labels", advice)


def _separator(values: Sequence[str]) -> str:
    """The option that names the commonest separator in these values."""
    counts = Counter(separator for value in values for separator in _SEPARATOR.findall(value))
    return f' --value-separator "{counts.most_common(1)[0][0]}"' if counts else ""


def _are_lists(field: Field, values: Sequence[str]) -> bool:
    """Whether a part of one also stands alone or in another. No part of "Shirts, Tops & Blouses" does."""
    counts = Counter(fold(part) for value in field.values for part in set(_SEPARATOR.split(value)))
    return any(counts[fold(part)] > 1 for value in values for part in _SEPARATOR.split(value))


def _problem(
    data: Dataset, field: Field, values: list[str], kind: str, advice: str, serious: bool = True
) -> Iterator[Problem]:
    if not values:
        return
    labels = data.codes[field.name]
    wanted = set(values)
    indices = [index for index, value in enumerate(field.values) if value in wanted]
    has_one = labels[:, indices].any(axis=1) if field.multi_valued else np.isin(labels, indices)
    if not has_one.any():
        return
    message = f'{has_one.sum():,} cell(s) of "{field.name}" {advice}'
    examples = some([f'"{value[:60]}"' for value in values])
    findings = findings_in(data, np.asarray(has_one), kind, f"Cells like this one in {field.name} {advice}.")
    yield Problem(kind, f"{message}: {examples} (rows {some(data.rows[has_one].tolist())}).", serious, (), findings)
