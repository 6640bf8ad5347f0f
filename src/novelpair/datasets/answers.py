"""People's answers: a log that is only ever added to, and a table of where it stands.

The log makes an answer cost the same however many there are, and no spreadsheet holds it open. The table is for
people, who may edit it. Whoever reads the table reads the log too.
"""

import csv
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from novelpair.datasets.identity import Identity, RowIndex, is_id_header
from novelpair.datasets.readers.headers import Role, columns_named, named, plain_header, read_table
from novelpair.datasets.row import Rows
from novelpair.errors import NovelpairError, some
from novelpair.io.files import relative_path, replacing
from novelpair.io.grids import Grid, grid_of
from novelpair.io.locating import Locator
from novelpair.io.table_writing import inert, write_table
from novelpair.io.texts import row_text
from novelpair.labels.schema import Schema
from novelpair.labels.vocabulary import fold

ANSWERED = "answered_fields"
"""The column that names a row's answers. It also marks the table as ours."""

_LOG_VERSION = 1
_BETWEEN_FIELDS = " | "
_ROWS_WRITTEN_AT_ONCE = 500
_EMPTY_TABLE_BYTES = 2**13
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet takes for a number, a date or a truth value, and saves in a spelling of its own: 007, 3-4, 1/2.
_CONVERTED = re.compile(
    rf"true|false|(?=.*\d)(?![1-9]\d{{0,10}}$)([\d\s.,:/%$€£()'e+-]|[ap]m|{_MONTH})+", re.IGNORECASE
)

Cells = dict[str, str]
"""One row, by header."""


def current_answers(path: Path) -> list[Grid] | None:
    """The table with all that its log has. None if it has no log."""
    if not _log_of(path).is_file():
        return None
    return [grid_of(enumerate(Answers(path).lines(), 1))]


def holds_no_answer(path: Path) -> bool:
    """Whether it is a table of answers that nobody has added to yet."""
    is_small = path.is_file() and path.stat().st_size < _EMPTY_TABLE_BYTES
    with suppress(NovelpairError):
        return is_small and path.stat().st_size > 0 and len(list(Answers(path).lines())) == 1
    return False


def answered_fields(cell: str, fields: Sequence[str]) -> list[str]:
    """A field's own name may hold the separator, so whole names are looked for too."""
    padded = f"{_BETWEEN_FIELDS}{cell}{_BETWEEN_FIELDS}"
    listed = {name for name in fields if f"{_BETWEEN_FIELDS}{name}{_BETWEEN_FIELDS}" in padded}
    for typed in filter(None, map(str.strip, cell.split("|"))):
        listed.update(fields[index] for index in columns_named(list(fields), typed))
    return [name for name in fields if name in listed]


def naming_cells(rows: Rows, answers: Path) -> Iterator[Cells]:
    """For each row, the cells by which a table of answers names it."""
    header = rows.table.header
    texts_by_photo = defaultdict(set)
    for row in rows.rows:
        texts_by_photo[tuple(row.paths[:1])].add(row.text)
    for row in rows.rows:
        cells = {} if rows.id_column is None else {header[rows.id_column]: str(row.cells[rows.id_column])}
        # Without an id, only their texts tell apart the variants that share a photo.
        if row.paths and (cells or len(texts_by_photo[tuple(row.paths[:1])]) == 1):
            cells["path"] = relative_path(row.paths[0], os.path.realpath(answers.parent))
        yield cells | {header[column]: row_text([row.cells[column]]) for column in rows.text_columns}


class Answers:
    """A row is named by some cells: its id, its photo as "path" from the table's folder, and its text.

    Attributes:
        values: Every cell that each field has been given.
        checks: For each field, the rows that were spot checks, each with what `record` was told of it.
        revision: Counts the times that the table was read.
    """

    def __init__(self, path: Path, schema: Schema | None = None) -> None:
        self.path = path
        self.revision = 0
        self._schema = schema or Schema(fields=())
        self._locator = Locator([Path(os.path.realpath(path.parent))])
        self._known_state: tuple[int, int] | None = None
        self._read()

    def of(self, row: Mapping[str, str]) -> dict[str, str]:
        """What people have said of a row, by field."""
        return {name: cell for cells in self._find(row) for name, cell in self._said(cells).items()}

    def is_outdated(self, row: Mapping[str, str], name: str, cell: str) -> bool:
        """Whether the shop's cell holds something that those who answered it neither saw nor said."""
        entries = [entry for entry in self._logged.find(self._identity(row)) if entry["field"] == name]
        shown = [value for entry in entries for value in entry.get("shown", ())]
        said = [self.of(row).get(name, ""), *(entry["value"] for entry in entries)]
        return bool(shown) and fold(cell) not in map(fold, shown + said)

    def record(
        self,
        row: Mapping[str, str],
        name: str,
        answer: str | None,
        check: dict | None = None,
        shown: Sequence[str] = (),
    ) -> None:
        """Sets one cell, or with None takes its answer back. It is on disk when this returns.

        `check` has the `value`, `confidence` and `model` of a filled cell that was picked at random.
        `shown` are the cell and its suggestion, as the person saw them.
        """
        listed = self._listed(row, name)
        previous = listed[-1] if listed else None
        entry: dict[str, object] = {
            "version": _LOG_VERSION,
            "row": row,
            "field": name,
            "value": answer or "",
            "previous": previous,
            "check": check,
            "shown": shown,
        }
        try:
            with open(_log_of(self.path), "ab") as file:
                file.write(b"\n" + json.dumps(entry).encode())  # A line that a crash cut short stays by itself.
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise NovelpairError(f"Could not write {_log_of(self.path)}: {error.strerror}.") from error
        self._set(row, name, answer or "")
        identity = self._identity(row)
        self._logged.add(identity, entry)
        if check:
            self.checks[name][identity] = dict(row), check
        if len(self._rows) <= _ROWS_WRITTEN_AT_ONCE:
            self.write()

    def refresh(self) -> None:
        """Reads the table again if someone has saved it."""
        if self._state() != self._known_state:
            self._read()

    def lines(self) -> Iterator[list[str]]:
        """The header, and the rows that say something."""
        header = [*(name for name in self._header if name != ANSWERED), ANSWERED]
        yield header
        for cells in self._rows:
            if self._said(cells) or any(cells[name] for name in cells.keys() - self._naming_headers):
                yield [cells.get(name, "") for name in header]

    def write(self) -> None:
        """Brings the table up to date, unless a spreadsheet has it locked. The log loses nothing by that."""
        self.refresh()
        if self._known_state and not _log_of(self.path).exists():
            return
        header, *rows = self.lines()
        with suppress(NovelpairError):
            if self.path.suffix.lower() == ".xlsx":
                write_table(self.path, header, rows)
            else:
                with (
                    replacing(self.path) as temporary,
                    open(temporary, "w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
                ):
                    writer = csv.writer(file, delimiter="\t" if self.path.suffix.lower() == ".tsv" else ",")
                    writer.writerows(map(_as_text, row) for row in [header, *rows])
            self._known_state = self._state()

    def _state(self) -> tuple[int, int] | None:
        """None for a table that is missing or empty."""
        status = self.path.stat() if self.path.exists() else None
        return (status.st_mtime_ns, status.st_size) if status and status.st_size else None

    def _identity(self, cells: Mapping[str, str]) -> Identity:
        ids = [f"{plain_header(name)} {cell}" for name, cell in cells.items() if cell and is_id_header(name)]
        photo = cells.get("path") and os.path.realpath(self.path.parent / cells["path"])
        if photo and os.path.isabs(cells["path"]) and not os.path.exists(photo):  # The table's folder may have moved.
            photo = self._locator.find_by_ending(Path(photo).parts[1:]) or photo
        text = "\n".join(filter(None, map(cells.get, sorted(self._text_headers))))
        return Identity(ids[0] if ids else "", photo or "", text)

    def _find(self, row: Mapping[str, str]) -> list[Cells]:
        return self._index.find(self._identity(row))

    def _listed(self, row: Mapping[str, str], name: str) -> list[str]:
        """The cell, wherever the table lists it as answered. Someone may have blanked it."""
        return [cells.get(name, "") for cells in self._find(row) if answered_fields(cells.get(ANSWERED, ""), [name])]

    def _said(self, cells: Cells) -> dict[str, str]:
        return {name: cells[name] for name in answered_fields(cells.get(ANSWERED, ""), list(cells)) if cells[name]}

    def _add(self, cells: Cells) -> Cells:
        self._rows.append(cells)
        self._index.add(self._identity(cells), cells)
        return cells

    def _set(self, row: Mapping[str, str], name: str, answer: str) -> None:
        self._note_headers(row)
        self._header |= dict.fromkeys([*row, name, ANSWERED])
        self.values[name].add(answer)
        for cells in self._find(row) or [self._add(dict(row))]:
            others = [other for other in answered_fields(cells.get(ANSWERED, ""), list(cells)) if other != name]
            cells[name] = answer
            cells[ANSWERED] = _BETWEEN_FIELDS.join([*others, name] if answer else others)

    def _note_headers(self, row: Mapping[str, str]) -> None:
        self._naming_headers.update(row)
        self._text_headers.update(name for name in row if name != "path" and not is_id_header(name))

    def _read(self) -> None:
        self.revision += 1
        self.values: dict[str, set[str]] = defaultdict(set)
        self.checks: dict[str, dict[Identity, tuple[Cells, dict]]] = defaultdict(dict)
        self._known_state = self._state()
        self._header: dict[str, None] = {}
        self._naming_headers: set[str] = set()
        self._text_headers: set[str] = set()
        self._rows: list[Cells] = []
        self._index: RowIndex[Cells] = RowIndex()
        self._logged: RowIndex[dict] = RowIndex()
        entries = list(_log_entries(_log_of(self.path)))
        histories = defaultdict(list)
        for entry in entries:
            self._note_headers(entry["row"])
        if self._known_state:
            self._read_table([entry["field"] for entry in entries])
        for entry in entries:
            identity = self._identity(entry["row"])
            histories[identity, entry["field"]].append(entry)
            self._logged.add(identity, entry)
            if entry["check"]:
                self.checks[entry["field"]][identity] = entry["row"], entry["check"]
        for (_, name), history in histories.items():
            row = history[-1]["row"]
            listed = self._listed(row, name)
            # A value that the log has never had was typed into the table. Any other comes from an old copy.
            known = {entry[key] for entry in history for key in ("value", "previous")} - {None}
            if not listed or listed[-1] in known:
                self._set(row, name, history[-1]["value"])

    def _read_table(self, logged_fields: Sequence[str]) -> None:
        """Refuses another table, and one of which writing it again would lose something."""
        try:
            table = read_table(self.path, {ANSWERED: named(ANSWERED), "photo": Role(self._schema.path)})
        except (NovelpairError, OSError) as error:
            raise NovelpairError(
                f"{self.path} exists, and does not read as a table of answers. Give --answers a new name. ({error})"
            ) from None
        if table.overlong:
            raise NovelpairError(f"{self.path}, row {some(table.overlong)}: more cells than the header. Remove them.")
        if table.grid.header_row > 1 or table.grid.other_sheets:
            raise NovelpairError(
                f"{self.path} has rows above its header, or other sheets, which the next answer would remove. "
                "Move them to another file."
            )
        names = [*logged_fields, *self._naming_headers, *(field.name for field in self._schema.fields), ANSWERED]
        spellings = {plain_header(name): name for name in names}
        header = [name if name in names else spellings.get(plain_header(name), name) for name in table.header]
        if "photo" in table.roles and "path" not in header and not _log_of(self.path).exists():
            header[table.roles["photo"]] = "path"  # A table without a log has its photos under the model's header.
        self._header = dict.fromkeys(header)
        for _, cells in table.rows:
            for name, cell in self._said(self._add(dict(zip(header, map(str, cells), strict=True)))).items():
                self.values[name].add(cell)


def _log_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.log")


def _log_entries(log: Path) -> Iterator[dict]:
    for line in log.read_bytes().splitlines() if log.is_file() else ():
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if not isinstance(entry, dict) or entry.get("version") != _LOG_VERSION:
            raise NovelpairError(
                f"{log} is no log of answers that this release reads. Upgrade novelpair, or rename it."
            )
        yield entry


def _as_text(cell: str) -> str:
    return f"\t{cell}" if _CONVERTED.fullmatch(cell) else inert(cell)
