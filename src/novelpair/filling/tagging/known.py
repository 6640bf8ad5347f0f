"""What a caller already knows of the images to tag."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from novelpair.errors import NovelpairError
from novelpair.io.items import Item
from novelpair.labels.schema import Schema, split_values, value_index

Cells = Mapping[str, str | Sequence[str] | None]
KnownFields = Cells | Sequence[Cells | None]


def parse_cells(entries: Iterable[str] | None, option: str) -> dict[str, list[str]]:
    """Values by field, from texts such as "colour=red"."""
    cells: dict[str, list[str]] = {}
    for entry in entries or ():
        name, equals, value = entry.partition("=")
        if not equals:
            raise NovelpairError(f'{option} "{entry}" needs a field and a value, such as colour=red.')
        cells.setdefault(name.strip(), []).append(value.strip())
    return cells


class Known:
    """Refuses a field or a value that the model lacks."""

    def __init__(self, schema: Schema, known: KnownFields | None) -> None:
        self._schema = schema
        self._separator = schema.separator
        self._shared = self._checked(known) if isinstance(known, Mapping) else None
        self._each = None if known is None or isinstance(known, Mapping) else list(map(self._checked, known))

    def attach(self, items: Iterable[Item]) -> Iterator[Item]:
        if self._each is None:
            return (replace(item, cells={**item.cells, **(self._shared or {})}) for item in items)
        items = list(items)
        owners = [count - 1 for count in accumulate(not item.is_further for item in items)]
        if (count := owners[-1] + 1 if owners else 0) != len(self._each):
            raise NovelpairError(f"known needs one entry, or None, for each of the {count} images.")
        each = self._each
        return (replace(item, cells={**item.cells, **each[owner]}) for item, owner in zip(items, owners, strict=True))

    def _checked(self, cells: Cells | None) -> dict[str, str]:
        """Under the model's own spellings, and without blanks."""
        if not isinstance(cells, Mapping | None):
            raise NovelpairError('known takes a dict such as {"colour": "red"}, or a list of them.')
        checked: dict[str, str] = {}
        for name, given in (cells or {}).items():
            field = self._schema.field(name)
            texts = given if isinstance(given, list | tuple | set) else [given]
            names = [str(text) for text in (*texts, checked.get(field.name)) if text is not None and str(text).strip()]
            if field.multi_valued:
                names = split_values(self._separator.join(names), self._separator)
            values = list(dict.fromkeys(field.values[value_index(field, name)] for name in names))
            if len(values) > 1 and not field.multi_valued:
                raise NovelpairError(f"known gives {' and '.join(values)}, but a photo has one {field.name}.")
            if values:
                checked[field.name] = self._separator.join(values)
        return checked
