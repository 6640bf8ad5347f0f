"""The table to import: the shop's own file, with the cells that the queue shows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path

from novelpair.data.fills.origins import origin_of, origin_of_copy
from novelpair.data.identity import RowIndex, identities
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.data.row import Row, Rows
from novelpair.errors import NovelpairError, some
from novelpair.filling.writing.edits import CHANGES_HEADER, Outcome, edits_for, write_filled
from novelpair.filling.writing.tables import FillOptions
from novelpair.labels.schema import EMPTIED, Schema, meaning
from novelpair.tables.copies import COPY_SUFFIXES
from novelpair.tables.writing import write_table

CellsOf = Callable[[Row], dict[str, Outcome]]
"""What the queue has for each field of a served row."""

_REMEDY = (
    "The answers are saved. For the table to import, run novelpair fill on your export with --answers and --no-notes."
)


@dataclass(frozen=True)
class Download:
    """What the table to import holds, in label cells."""

    answered: int = 0
    filled: int = 0
    blank: int = 0
    not_applicable: int = 0
    lacking: list[str] = field(default_factory=list)
    """The fields for which the shop's table has no column."""
    why_not: str | None = None
    """Set if there is no such table."""


class FinalTable:
    """Pairs the rows of a served table with those of the table that it was filled from.

    Attributes:
        options: Those of that fill, or the usual ones if they are not known.
    """

    def __init__(self, served: Rows, schema: Schema) -> None:
        self._served = served
        self._origin = origin_of(served.path) or origin_of_copy(served.path)
        if not served.note_columns:  # A list of suspects may have taken a filled table's name.
            self._origin = None
        given = dict(self._origin.options) if self._origin else {}
        own = {option.name: given.pop(option.name) for option in fields(FillOptions) if option.name in given}
        self.options = FillOptions(**own)
        self._source: Rows | None = None
        self._source_rows: dict[int, Row] = {}
        if self._origin and self._origin.source and self._origin.is_source_unchanged:
            self._source = read_rows(self._origin.source, Reading(**given, schema=schema, needs_labels=False))
            self._source_rows = _paired(served, self._source)

    @property
    def suffix(self) -> str:
        suffix = self._checked_source().path.suffix.lower()
        return suffix if suffix in COPY_SUFFIXES else ".xlsx"

    def given(self, row: Row, name: str) -> str:
        """A served row's cell in the shop's own table."""
        if row.number in self._source_rows:
            return self._source_rows[row.number].labels.get(name, "")
        return row.labels.get(name, "") if self._served.note(row, name, "status").lower() in ("", "given") else ""

    def typed(self, row: Row) -> dict[str, str]:
        """The cells that someone has changed in the served table since it was filled, as answers."""
        schema = self._served.schema
        cells = {}
        for own in (own for own in schema.fields if own.name in self._served.columns and own.name not in row.guessed):
            cell = row.labels.get(own.name, "")
            if meaning(own, cell, schema.separator) != meaning(own, self.given(row, own.name), schema.separator):
                cells[own.name] = cell or EMPTIED
        return cells

    def summary(self, cells_of: CellsOf) -> Download:
        try:
            source = self._checked_source()
        except NovelpairError as error:
            return Download(why_not=str(error))
        counts: Counter[str] = Counter()
        for cells in map(cells_of, self._served.rows):
            for outcome in (cells[name] for name in source.columns):
                counts[outcome.status if outcome.value or outcome.status != "answered" else "review"] += 1
        lacking = [own.name for own in source.schema.fields if own.name not in source.columns]
        return Download(counts["answered"], counts["filled"], counts["review"], counts["not_applicable"], lacking)

    def write(self, cells_of: CellsOf, out: Path, changes: Path) -> None:
        source = self._checked_source()
        names = [own.name for own in source.schema.fields]
        outcomes = {row.number: dict.fromkeys(names, Outcome("given")) for row in source.rows}
        for row in (row for row in self._served.rows if row.number in self._source_rows):
            number = self._source_rows[row.number].number
            for name, outcome in cells_of(row).items():
                if (number, source.columns.get(name)) not in source.table.grid.occupied:
                    outcomes[number][name] = outcome
        edits, lines = edits_for(source, outcomes, adds_columns=False)
        write_filled(out, source, outcomes, edits)
        id_header = [] if source.id_column is None else [source.table.header[source.id_column]]
        write_table(changes, [*CHANGES_HEADER, *id_header], lines)

    def _checked_source(self) -> Rows:
        if not (self._origin and self._origin.source):
            raise NovelpairError(f"It is not known which table {self._served.path.name} was filled from. {_REMEDY}")
        name = self._origin.source.name
        if not (self._source and self._origin.is_source_unchanged):
            raise NovelpairError(f"{name} has changed or gone since it was filled. {_REMEDY}")
        strays = [
            row.number for row in self._served.rows if (row.text or row.paths) and row.number not in self._source_rows
        ]
        if strays:
            raise NovelpairError(f"Row(s) {some(strays)} of {self._served.path.name} are not in {name}. {_REMEDY}")
        return self._source


def _paired(served: Rows, source: Rows) -> dict[int, Row]:
    """By the served rows' numbers. A spreadsheet's user may have sorted them, or deleted some."""
    index = RowIndex(identities(source, source.id_column))
    id_column = source.id_column if served.id_column is None else served.id_column
    unpaired = dict(enumerate(source.rows))
    pairs = {}
    for row, identity in zip(served.rows, identities(served, id_column), strict=True):
        for place in [place for place in index.find(identity).places if place in unpaired][:1]:
            pairs[row.number] = unpaired.pop(place)
    # If no row has moved, one that was rewritten, or has nothing to be known by, is the one in its place.
    places = {id(row): place for place, row in enumerate(source.rows)}
    is_in_order = all(places[id(pairs[row.number])] == at for at, row in enumerate(served.rows) if row.number in pairs)
    if is_in_order and len(served.rows) == len(source.rows):
        return {row.number: own for row, own in zip(served.rows, source.rows, strict=True)}
    return pairs
