"""A row of a user's data, and the rows of one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from novelpair.data.dataset import Problem
from novelpair.data.headers import HeadedTable, columns_named
from novelpair.io.files import PathLike
from novelpair.io.items import Item
from novelpair.labels.schema import Schema

ANSWERED = "answered_fields"
"""The column that marks a table of people's answers, and names each row's."""
NOTES = "status", "suggestion", "confidence"
"""`fill` adds a column of each for every field."""


@dataclass(slots=True)
class Row:
    """Labels are by field, and a blank has no entry."""

    number: int
    photos: list[Item] = field(default_factory=list)
    """Those that were found come first. The others have a fault."""
    labels: dict[str, str] = field(default_factory=dict)
    split: str | None = None
    text: str = ""
    cells: Sequence[str] = ()
    """All of them, in the order of the header."""
    guessed: dict[str, str] = field(default_factory=dict)
    """The cells that an earlier fill wrote."""
    meant_blanks: frozenset[str] = frozenset()
    """The fields that this row is not meant to hold."""
    written_with: dict[str, dict[int, Any]] = field(default_factory=dict)
    """By field and column, the cells without which a value means nothing, such as its option's name."""
    product: "Row | None" = None
    """The row to which this one only adds a photo."""

    @property
    def paths(self) -> list[str]:
        return [photo.path for photo in self.photos if not photo.fault]


@dataclass
class Rows:
    """The one result of reading a table. The schema's fields have no values."""

    path: Path
    table: HeadedTable
    schema: Schema
    columns: dict[str, int]
    """Where each field is, if the table has it."""
    text_columns: list[int]
    rows: list[Row] = field(default_factory=list)
    id_column: int | None = None
    """One in which most products have a value of their own."""
    product_column: int | None = None
    """The one by which rows of further photos name their product."""
    paths_start: tuple[Path, PathLike | None] | None = None
    """The table beside which the photos were looked for, and the images root."""
    problems: list[Problem] = field(default_factory=list)

    def product_of(self, row: Row) -> str | int:
        """What a product's variants and its rows of further photos share."""
        return row.number if self.product_column is None else row.cells[self.product_column] or row.number

    def names_photo(self, row: Row) -> bool:
        """Whether or not the photo is read."""
        if self.schema.no_photos and "path" in self.table.roles:
            return bool(row.cells[self.table.roles["path"]])
        return bool(row.photos)

    def note(self, row: Row, name: str, kind: str) -> str:
        """What an earlier fill noted of a cell."""
        column = self.note_columns.get((name, kind))
        return "" if column is None else row.cells[column]

    @cached_property
    def note_columns(self) -> dict[tuple[str, str], int]:
        header = self.table.header
        found = {}
        for name in (column.name for column in self.schema.fields):
            own = header[self.columns[name]] if name in self.columns else name
            for kind in NOTES:
                for index in columns_named(header, f"{own}_{kind}")[:1]:
                    found[name, kind] = index
        return found

    @cached_property
    def other_columns(self) -> dict[str, int]:
        """By header: all but the labels, their notes, the paths and the splits."""
        roles = self.table.roles
        taken = {*self.columns.values(), *self.note_columns.values(), roles.get("split"), roles.get("path")}
        return {name: column for column, name in enumerate(self.table.header) if name and column not in taken}
