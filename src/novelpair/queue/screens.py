"""Screens of alike cells: open cells of one field that have one suggestion, to be settled at once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from novelpair.labels.schema import Schema, values_in
from novelpair.labels.vocabulary import fold
from novelpair.queue.questions import name_of
from novelpair.queue.table import QueuedProduct, shown_cell

MOST_ROWS = 60
FEWEST_ROWS = 5
"""Fewer cells are settled about as quickly one by one."""


@dataclass(frozen=True)
class ScreenRow:
    photo: str
    """The product's id, as in a question."""
    photos: int
    name: str
    text: str
    confidence: float | None


@dataclass(frozen=True)
class Screen:
    field: str
    suggestion: list[str]
    is_new: bool
    """Whether it was copied from the text, and no row has it yet."""
    rows: list[ScreenRow]
    values: list[str]
    """All that the field has."""


def alike_cells(
    cells: Iterable[tuple[QueuedProduct, str]], fewest: int = FEWEST_ROWS
) -> tuple[str, list[QueuedProduct]] | None:
    """The field and the products of the next screen, which is taken from the largest group.

    A cell that holds a value is left out. It is a suspect or a spot check, and needs a look of its own.
    """
    groups = defaultdict(list)
    for entry, name in cells:
        if entry.doubts[name].suggestion and not shown_cell(entry, name):
            groups[name, entry.doubts[name].suggestion].append(entry)
    (name, _), entries = max(groups.items(), key=lambda group: len(group[1]), default=(("", ""), []))
    if len(entries) < fewest:
        return None
    return name, sorted(entries, key=_title_backwards)[:MOST_ROWS]


def _title_backwards(entry: QueuedProduct) -> list[str]:
    """Titles tend to start with the brand and end in the kind of product. In this order, odd rows come in runs."""
    return fold(entry.row.text.partition("\n")[0]).split()[::-1]


def screen_for(schema: Schema, name: str, entries: list[QueuedProduct], spellings: Mapping[str, str]) -> Screen:
    suggested = values_in(schema.field(name), entries[0].doubts[name].suggestion, schema.separator)
    return Screen(
        field=name,
        suggestion=[spellings.get(fold(value), value) for value in suggested],
        is_new=any(fold(value) not in spellings for value in suggested),
        rows=[
            ScreenRow(entry.id, len(entry.photos), name_of(entry), entry.row.text, entry.doubts[name].confidence)
            for entry in entries
        ],
        values=list(spellings.values()),
    )
