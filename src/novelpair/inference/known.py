"""What a caller already knows of the images to tag."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from novelpair.errors import NovelpairError, suggestion
from novelpair.io.items import Item
from novelpair.labels.schema import Field, split_values, value_index
from novelpair.labels.vocabulary import fold

Cells = Mapping[str, str | Sequence[str] | None]
KnownFields = Cells | Sequence[Cells | None]


def field_named(fields: Sequence[Field], name: str) -> Field:
    """Whatever its case or spacing."""
    by_name = {fold(field.name): field for field in fields} | {field.name: field for field in fields}
    found = by_name.get(name) or by_name.get(fold(name))
    if found is None:
        raise NovelpairError(f'Unknown field "{name}". {suggestion(name, [field.name for field in fields])}')
    return found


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

    def __init__(
        self, fields: Sequence[Field], separator: str, objects: Sequence[str | None] | None, known: KnownFields | None
    ) -> None:
        self._fields = fields
        self._separator = separator
        self._objects = objects
        self._shared = self._checked(known) if isinstance(known, Mapping) else None
        self._each = None if known is None or isinstance(known, Mapping) else list(map(self._checked, known))

    def attach(self, items: Iterable[Item]) -> Iterator[Item]:
        if self._objects is not None:
            pairs = _one_for_each(items, self._objects, "objects")
            items = (replace(item, known_object=name) for item, name in pairs)
        if self._each is not None:
            items = (replace(item, known_cells=cells) for item, cells in _one_for_each(items, self._each, "known"))
        if self._shared:
            items = (replace(item, known_cells=self._shared) for item in items)
        return iter(items)

    def _checked(self, cells: Cells | None) -> dict[str, str]:
        """Under the model's own spellings, and without blanks."""
        if not isinstance(cells, Mapping | None):
            raise NovelpairError('known takes a dict such as {"colour": "red"}, or a list of them.')
        checked: dict[str, str] = {}
        for name, given in (cells or {}).items():
            field = field_named(self._fields, name)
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


def _one_for_each(items: Iterable[Item], entries: Sequence, name: str) -> Iterator[tuple]:
    items = list(items)
    if len(items) != len(entries) or isinstance(entries, str):
        raise NovelpairError(f"{name} needs one entry, or None, for each of the {len(items)} images.")
    return zip(items, entries, strict=True)
