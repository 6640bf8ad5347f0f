"""Which cells of a table people's answers are about, and whether the shop has changed those cells since."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from novelpair.data.answers.store import TWIN, Answers, Cells, Record
from novelpair.data.dataset import Problem
from novelpair.data.headers import plain_header
from novelpair.data.identity import Identity, RowIndex, identities
from novelpair.data.row import Row, Rows
from novelpair.errors import some
from novelpair.io.files import relative_path
from novelpair.labels.schema import EMPTIED, Field, Schema, meaning
from novelpair.text.markup import row_text


@dataclass
class Answered:
    """The answers about one table. Its rows are known by their numbers."""

    answers: Answers
    rows: Rows
    id_column: int | None
    identities: dict[int, Identity]
    records: dict[int, list[Record]] = field(default_factory=dict)
    doubted: dict[Record, list[int]] = field(default_factory=dict)
    """The answers that were not placed, each with the rows that have its id, photo or title."""

    def of(self, row: Row) -> dict[str, str]:
        """The answers that hold for a row, by field."""
        return {name: answer for name, answer, holds in self._said(row) if holds}

    @property
    def notes(self) -> list[str]:
        """Of the answers that are not used."""
        changed = []
        unlisted = []
        for row in self.rows.rows:
            holding = self.of(row)
            changed += [f"row {row.number} ({name})" for name, _, _ in self._said(row) if name not in holding]
            for record in self.records.get(row.number, ()):
                for name in (own.name for own in self.rows.schema.fields):
                    if name not in holding | row.labels and record.cells.get(name) and name not in record.listed:
                        unlisted.append(f"row {row.number} ({name})")
        doubted = [f"row {number}" for number in sorted({n for numbers in self.doubted.values() for n in numbers})]
        messages = [
            ("These cells were changed after they were answered, and stay as they are", changed),
            ("An answer is left out, as its id, photo or title now fits another product, or several", doubted),
            (f"{self.answers.path} has values that count only once answered_fields names them, for", unlisted),
        ]
        return [f"{message}: {some(places)}." for message, places in messages if places]

    def names_of(self, row: Row) -> list[Cells]:
        """The cells under which to record an answer about a row."""
        if row.number in self.records:
            return [self.answers.names_of(record) for record in self.records[row.number]]
        header = self.rows.table.header
        identity = self.identities[row.number]
        cells = {} if self.id_column is None else {header[self.id_column]: identity.id}
        if identity.own_photo:
            cells["path"] = relative_path(row.paths[0], os.path.realpath(self.answers.path.parent))
        cells |= {header[column]: row_text([row.cells[column]]) for column in self.rows.text_columns}
        return [cells | {TWIN: str(identity.twin)} if identity.twin else cells]

    def _said(self, row: Row) -> Iterator[tuple[str, str, bool]]:
        """Each field, its answer, and whether that still holds."""
        for record in self.records.get(row.number, ()):
            said = {plain_header(name): name for name in record.said}
            for own in self.rows.schema.fields:
                header = own.name if own.name in record.cells else said.get(plain_header(own.name), "")
                answer = record.cells.get(header)
                # A table that the log never wrote may hold copies of the shop's cells beside its answers.
                if answer and (plain_header(header) in said or record.history):
                    yield own.name, answer, self._is_unchanged(row, own, record, header)

    def _is_unchanged(self, row: Row, own: Field, record: Record, header: str) -> bool:
        """Whether the shop's cell is one that the answer's giver saw, or is the answer itself."""
        last = record.history[header][-1] if header in record.history else None
        if own.name not in self.rows.columns or (header in record.listed and not (last and last.shown)):
            return True  # What was seen is not known: the person wrote the table, and means what it says.
        seen = [last.given, *last.shown[:1], last.previous or last.given] if last else [""]
        separator = self.rows.schema.separator
        cell = meaning(own, row.labels.get(own.name, ""), separator)
        answer = record.cells[header]
        return any(cell == meaning(own, other, separator) for other in [*seen, "" if answer == EMPTIED else answer])


def match_answers(answers: Answers, rows: Rows) -> Answered:
    """Gives each answer to its row. `fill`, `train` and the queue all go by this."""
    columns = {plain_header(name): column for column, name in enumerate(rows.table.header)}
    # The answers' own id comes first, since another column may be the table's best by now.
    shared = {columns[plain_header(name)]: name for name in answers.id_headers if plain_header(name) in columns}
    id_column = rows.id_column if rows.id_column in shared else next(iter(shared), rows.id_column)
    id_header = "" if id_column is None else shared.get(id_column, "")
    own = identities(rows, id_column)
    numbers = [row.number for row in rows.rows]
    answered = Answered(answers, rows, id_column, dict(zip(numbers, own, strict=True)))
    index = RowIndex(own)
    for record in answers.records:
        found = index.find(answers.identity(record, id_header))
        for place in found.places:
            answered.records.setdefault(numbers[place], []).append(record)
        if found.doubted and record.said:
            answered.doubted[record] = [numbers[place] for place in found.doubted]
    return answered


class AnswersToLearn:
    """Puts answers into the tables that `train` reads. Those about no row of them become rows of their own."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._answers: dict[Path, Answers] = {}
        self._used: set[Record] = set()

    def amend(self, rows: Rows) -> None:
        if not self.paths:
            return
        labels: dict[int, dict[str, str]] = {row.number: {} for row in rows.rows}
        for path in self.paths:
            answered = match_answers(self._opened(path, rows.schema), rows)
            rows.problems += [Problem("reading", note) for note in answered.notes]
            self._used.update(answered.doubted, *answered.records.values())
            for row in rows.rows:
                labels[row.number] |= answered.of(row)
        for row in rows.rows:
            said = {name: answer for name, answer in labels[row.number].items() if name not in row.meant_blanks}
            row.labels = {name: cell for name, cell in (row.labels | said).items() if cell != EMPTIED}
            row.guessed = {name: cell for name, cell in row.guessed.items() if name not in said}

    def about_other_rows(self, path: Path, schema: Schema | None) -> list[list[str]]:
        """As a table with its header."""
        answers = self._opened(path, schema)
        return list(answers.lines(record for record in answers.records if record not in self._used))

    def _opened(self, path: Path, schema: Schema | None) -> Answers:
        if path not in self._answers:
            self._answers[path] = Answers(path, schema, read_only=True)
        return self._answers[path]
