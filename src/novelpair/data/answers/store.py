"""People's answers: a log that is only ever added to, and a table of where it stands.

The log makes an answer cost the same however many there are, and no spreadsheet holds it open. The table is for
people, who may edit it. Whoever reads the table reads the log too.
"""

import csv
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from novelpair.data.answers.log import LogEntry, append_changes, log_of, read_changes
from novelpair.data.headers import Role, columns_named, named, plain_header, read_table
from novelpair.data.identity import Identity, RowIndex, Twin, is_id_header
from novelpair.data.row import ANSWERED
from novelpair.errors import NovelpairError, some
from novelpair.io.files import PathLike, existing_path, replacing
from novelpair.io.locating import Locator
from novelpair.labels.schema import Schema
from novelpair.tables.cells import inert
from novelpair.tables.writing import write_table

ANSWERS_SUFFIXES = ".csv", ".tsv", ".xlsx"
TWIN = "which_row"
"""The column that tells apart the rows with one id, photo or title."""

_BETWEEN_FIELDS = " | "
_ROWS_WRITTEN_AT_ONCE = 500
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet takes for a number, a date or a truth value, and saves in a spelling of its own: 007, 3-4, 1/2.
_CONVERTED = re.compile(
    rf"true|false|(?=.*\d)(?![1-9]\d{{0,10}}$)([\d\s.,:/%$€£()'e+-]|[ap]m|{_MONTH})+", re.IGNORECASE
)

Cells = dict[str, str]
"""One row, by header."""


def answers_path(path: PathLike) -> Path:
    """Of answers that exist. Their log is enough."""
    expanded = Path(path).expanduser()
    return expanded if expanded.name and log_of(expanded).is_file() else existing_path(path)


def holds_answers(path: Path) -> bool:
    if path.suffix.lower() not in ANSWERS_SUFFIXES or path.is_dir():
        return False
    with suppress(NovelpairError):
        return log_of(path).is_file() or bool(read_table(path, {ANSWERED: named(ANSWERED)}))
    return False


def answered_fields(cell: str, fields: Sequence[str]) -> list[str]:
    """A field's own name may hold the separator, so whole names are looked for too."""
    padded = f"{_BETWEEN_FIELDS}{cell}{_BETWEEN_FIELDS}"
    listed = {name for name in fields if f"{_BETWEEN_FIELDS}{name}{_BETWEEN_FIELDS}" in padded}
    for typed in filter(None, map(str.strip, cell.split("|"))):
        listed.update(fields[index] for index in columns_named(list(fields), typed))
    return [name for name in fields if name in listed]


@dataclass(eq=False)
class Record:
    """One row of the answers: the cells that name a product, and what people said of it."""

    cells: Cells
    history: dict[str, list[LogEntry]] = field(default_factory=dict)
    """By field. An answer that was only typed into the table has none."""

    @property
    def listed(self) -> list[str]:
        return answered_fields(self.cells.get(ANSWERED, ""), list(self.cells))

    @property
    def said(self) -> dict[str, str]:
        return {name: self.cells[name] for name in self.listed if self.cells[name]}


class Answers:
    """A product is named by some cells: its id, its photo as "path" from the table's folder, its text, and TWIN.

    Attributes:
        records: In the table's order.
        values: For each field, how many records have each answer.
        revision: Counts the times that the table was read.
    """

    def __init__(self, path: Path, schema: Schema | None = None, read_only: bool = False) -> None:
        self._read_only = read_only
        self.path = path
        self.revision = 0
        self._schema = schema or Schema(fields=())
        self._locator = Locator([Path(os.path.realpath(path.parent))])
        self._known_state: tuple[int, int] | None = None
        self._read()

    @property
    def id_headers(self) -> list[str]:
        return [name for name in self._header if name in self._logged_ids or is_id_header(name)]

    def names_of(self, record: Record) -> Cells:
        return {name: record.cells[name] for name in self._naming_headers if record.cells.get(name)}

    def identity(self, record: Record, id_header: str) -> Identity:
        cells = record.cells
        photo = cells.get("path") and os.path.realpath(self.path.parent / cells["path"])
        if photo and os.path.isabs(cells["path"]) and not os.path.exists(photo):  # The table's folder may have moved.
            photo = self._locator.find_by_ending(Path(photo).parts[1:]) or photo
        texts = [cell for name, cell in self.names_of(record).items() if self._is_text(name)]
        return Identity(cells.get(id_header, ""), photo or "", "\n".join(texts), Twin.parse(cells.get(TWIN, "")))

    def record(self, changes: Sequence[LogEntry]) -> list[Record]:
        """They are on disk when this returns. Gives the record of each."""
        records = []
        for change in changes:
            self._note_headers(change)
            record = self._by_names.get(self._key(change.row))
            change.previous = record.said.get(change.field) if record else None
        append_changes(log_of(self.path), changes)
        for change in changes:
            records.append(self._logged(change))
            self._set(records[-1], change.field, change.value)
        if len(self.records) <= _ROWS_WRITTEN_AT_ONCE:
            self.write()
        return records

    def refresh(self) -> None:
        """Reads the table again if someone has saved it."""
        if self._state() != self._known_state:
            self._read()

    def lines(self, records: Iterable[Record] | None = None) -> Iterator[list[str]]:
        """The header, and the rows that say something."""
        header = sorted(self._header | {ANSWERED: None}, key=lambda name: (name == ANSWERED, name == TWIN))
        yield header
        for record in self.records if records is None else records:
            cells = record.cells
            if any(cells[name] for name in cells.keys() - self._naming_headers.keys()):
                yield [cells.get(name, "") for name in header]

    def write(self) -> None:
        """Brings the table up to date, unless a spreadsheet has it locked. The log loses nothing by that."""
        self.refresh()
        if self._known_state and not log_of(self.path).exists():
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

    def _is_text(self, header: str) -> bool:
        return header not in ("path", TWIN, *self._logged_ids) and not is_id_header(header)

    def _key(self, cells: Cells) -> frozenset[tuple[str, str]]:
        return frozenset((name, cells[name].strip()) for name in self._naming_headers if cells.get(name))

    def _add(self, cells: Cells) -> Record:
        record = Record(cells)
        self.records.append(record)
        self._by_names[self._key(cells)] = record
        for name, cell in record.said.items():
            self.values[name][cell] += 1
        return record

    def _logged(self, change: LogEntry) -> Record:
        record = self._by_names.get(self._key(change.row)) or self._add(dict(change.row))
        record.history.setdefault(change.field, []).append(change)
        self._header |= dict.fromkeys([*change.row, change.field])
        return record

    def _set(self, record: Record, name: str, answer: str) -> None:
        if name in record.said:
            self.values[name][record.cells[name]] -= 1
        self.values[name][answer] += bool(answer)
        others = [other for other in record.listed if other != name]
        record.cells[name] = answer
        record.cells[ANSWERED] = _BETWEEN_FIELDS.join([*others, name] if answer else others)

    def _note_headers(self, change: LogEntry) -> None:
        self._naming_headers |= dict.fromkeys(change.row)
        self._logged_ids.add(change.id_header)

    def _read(self) -> None:
        self.revision += 1
        self.records: list[Record] = []
        self.values: dict[str, Counter[str]] = defaultdict(Counter)
        self._known_state = self._state()
        self._header: dict[str, None] = {}
        self._naming_headers: dict[str, None] = {}
        self._logged_ids: set[str] = set()
        self._by_names: dict[frozenset[tuple[str, str]], Record] = {}
        changes = read_changes(log_of(self.path))
        for change in changes:
            self._note_headers(change)
        if self._known_state:
            self._read_table([change.field for change in changes])
        self._link_reworded(changes)
        for change in changes:
            self._logged(change)
        for record in self.records:
            for name, history in record.history.items():
                # A value that the log has never had was typed into the table. Any other comes from an old copy.
                known = {value for change in history for value in (change.value, change.previous)}
                cell = record.cells.get(name, "")
                is_typed = cell not in known and (cell or name in record.listed)
                self._set(record, name, cell if is_typed else history[-1].value)

    def _link_reworded(self, changes: Sequence[LogEntry]) -> None:
        """The log and the table may word one product's title differently, if someone has edited it."""
        missing = [change for change in changes if self._key(change.row) not in self._by_names]
        if not missing:
            return
        id_header = next(iter(self.id_headers), "")
        single = [record for record in self.records if not record.cells.get(TWIN)]
        index = RowIndex([self.identity(record, id_header) for record in single])
        for change in (change for change in missing if TWIN not in change.row):
            for place in index.find(self.identity(Record(change.row), id_header)).places[:1]:
                self._by_names[self._key(change.row)] = single[place]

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
        if not self._read_only and (table.grid.header_row > 1 or table.grid.other_sheets):
            raise NovelpairError(
                f"{self.path} has rows above its header, or other sheets, which the next answer would remove. "
                "Move them to another file."
            )
        fields = [field.name for field in self._schema.fields]
        names = [*logged_fields, *self._naming_headers, *fields, *self._schema.text, ANSWERED]
        spellings = {plain_header(name): name for name in names}
        header = [name if name in names else spellings.get(plain_header(name), name) for name in table.header]
        if "photo" in table.roles and "path" not in header and not log_of(self.path).exists():
            header[table.roles["photo"]] = "path"  # A table without a log has its photos under the model's header.
        self._header = dict.fromkeys(header)
        naming = [name for name in (*self._schema.text, "path", TWIN) if name in header]
        self._naming_headers |= dict.fromkeys(name for name in [*self.id_headers, *naming] if name not in fields)
        for _, cells in table.rows:
            self._add(dict(zip(header, map(str, cells), strict=True)))


def _as_text(cell: str) -> str:
    return f"\t{cell}" if _CONVERTED.fullmatch(cell) else inert(cell)
