"""Fills a table without a model."""

from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.filling.writing.edits import Outcome, edits_for
from novelpair.labels.schema import Schema
from novelpair.tables.copies import write_copy


def fill_blanks(path, out, value="new", notes=False, **options):
    """Every blank attribute and object becomes `value`. Returns the rows that were read."""
    rows, edits = blanks_filled(path, value, notes, **options)
    write_copy(out, path, rows.table.grid, edits)
    return rows


def blanks_filled(table, value="new", notes=False, **options):
    schema = Schema(text=("title",))
    rows = read_rows(table, Reading(schema=schema, needs_labels=False, **options))

    def outcome(row, name):
        is_taken = name in row.labels or (row.number, rows.columns.get(name)) in rows.table.grid.occupied
        return Outcome("given") if is_taken else Outcome("filled", value, 0.5)

    names = [field.name for field in rows.schema.fields]
    outcomes = {row.number: {name: outcome(row, name) for name in names} for row in rows.rows}
    return rows, edits_for(rows, outcomes, notes)[0]
