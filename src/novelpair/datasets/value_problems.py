"""Label cells that are read as one value but look like something else: a list, a key with its value, a placeholder."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from novelpair.datasets.dataset import Dataset, Finding, Problem, findings_in, labels_by_field
from novelpair.datasets.readers.headers import plain_header
from novelpair.datasets.readers.list_cells import listed_values
from novelpair.errors import some
from novelpair.labels.schema import Field, has_label
from novelpair.labels.vocabulary import fold

# NA, None and null are not here: they are real labels in some data.
_PLACEHOLDER = re.compile(r"default title|[-–—_?.]+|n/a|n\.a\.|#n/a|tb[acd]|to ?do|not (applicable|available|set)")
_KEY_AND_VALUE = re.compile(r"[^\W\d][\w ]*=[^=]")
_SEPARATOR = re.compile(r"[;|]|(?<!\d),|,(?!\d)")


def value_problems(data: Dataset) -> Iterator[Problem]:
    for field, labels in labels_by_field(data).items():
        packed = [value for value in field.values if _KEY_AND_VALUE.match(value)]
        bracketed = [value for value in field.values if listed_values(value) is not None]
        separated = [value for value in field.values if _SEPARATOR.search(value)]
        separated = sorted(set(separated).difference(packed, bracketed))
        placeholders = [value for value in field.values if _PLACEHOLDER.fullmatch(fold(value))]

        option = f'--multi-valued "{field.name}"'
        advice = f"pack keys and values. Give each key a column, or learn them all with {option}{_separator(packed)}"
        yield from _problem(data, field, labels, packed, "packed_labels", advice)
        advice = f"are lists, each taken for one label. To read them as lists, give {option}"
        yield from _problem(data, field, labels, bracketed, "list_labels", advice)
        advice = f"look like lists, each taken for one label. If they are lists, give {option}{_separator(separated)}"
        yield from _problem(data, field, labels, separated, "list_labels", advice, _are_lists(field, separated))
        advice = "look like placeholders, yet will be given as tags. Empty those cells, as a blank counts as unknown"
        yield from _problem(data, field, labels, placeholders, "placeholder_labels", advice)
        yield from _mixed_column(data, field, labels)


def _separator(values: Sequence[str]) -> str:
    """The option that names the commonest separator in these values."""
    counts = Counter(separator for value in values for separator in _SEPARATOR.findall(value))
    return f' --value-separator "{counts.most_common(1)[0][0]}"' if counts else ""


def _are_lists(field: Field, values: Sequence[str]) -> bool:
    """Whether a part of one also stands alone or in another. No part of "Shirts, Tops & Blouses" does."""
    counts = Counter(fold(part) for value in field.values for part in set(_SEPARATOR.split(value)))
    return any(counts[fold(part)] > 1 for value in values for part in _SEPARATOR.split(value))


def _problem(
    data: Dataset, field: Field, labels: np.ndarray, values: list[str], kind: str, advice: str, serious: bool = True
) -> Iterator[Problem]:
    if not values:
        return
    wanted = set(values)
    indices = [index for index, value in enumerate(field.values) if value in wanted]
    has_one = labels[:, indices].any(axis=1) if field.multi_valued else np.isin(labels, indices)
    if not has_one.any():
        return
    message = f'{has_one.sum():,} cell(s) of "{field.name}" {advice}'
    examples = some([f'"{value[:60]}"' for value in values])
    findings = findings_in(data, np.asarray(has_one), kind, f"Cells like this one in {field.name} {advice}.")
    yield Problem(kind, f"{message}: {examples} (rows {some(data.rows[has_one].tolist())}).", serious, (), findings)


def _mixed_column(data: Dataset, field: Field, labels: np.ndarray) -> Iterator[Problem]:
    """Shops export "Option1 Value" beside "Option1 Name", which may be Color in one row and Size in the next."""
    header = plain_header(field.name)
    name_header = re.sub(r"value(s|\(s\))?$", "name", header)
    name_column = next((name for name in data.columns if plain_header(name) == name_header), None)
    if name_header == header or name_column is None:
        return
    names = np.array([fold(name).replace("colour", "color") for name in data.columns[name_column]], dtype=object)
    is_named = has_label(labels) & (names != "") & (names != "title")
    counts = Counter(names[is_named].tolist())
    if len(counts) < 2:
        return
    usual = counts.most_common(1)[0][0]
    findings: list[Finding] = []
    examples = []
    for name in sorted(counts.keys() - {usual}):
        rows = is_named & (names == name)
        first = labels[rows][0]
        value = field.values[first.argmax() if field.multi_valued else first]
        examples.append(f'{name}, such as "{value}" (rows {some(data.rows[rows].tolist(), 3)})')
        findings += findings_in(data, rows, "mixed_column", f"Here {field.name} holds a {name}, not a {usual}.")
    message = f'By "{name_column}", "{field.name}" holds mostly {usual} but also {some(examples)}.'
    yield Problem("mixed_column", f"{message} Give each kind a column of its own.", True, (), tuple(findings))
