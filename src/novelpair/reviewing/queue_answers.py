"""The table of a queue's answers. It is all that a queue stores, so a restart resumes from it."""

import csv
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from novelpair.datasets.outputs import check_suffix
from novelpair.datasets.readers.headers import Table, columns_named, read_table
from novelpair.datasets.readers.photo_cells import TableReading, photos_of_cells
from novelpair.errors import NovelpairError, some
from novelpair.io.files import PathLike, replacing
from novelpair.io.table_reading import readings
from novelpair.io.table_writing import inert, write_table
from novelpair.progress import log

ANSWERED = "answered_fields"
"""The column that tells a person's answers from the cells that the row was given. It also marks the file as ours."""

_SUFFIXES = ".csv", ".tsv", ".xlsx"
_BETWEEN_FIELDS = " | "
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet takes for a number, a date or a truth value, and saves in a spelling of its own: 007, 3-4, 1/2.
_CONVERTED = re.compile(
    rf"true|false|(?=.*\d)(?![1-9]\d{{0,10}}$)([\d\s.,:/%$€£()'e+-]|[ap]m|{_MONTH})+", re.IGNORECASE
)

Row = list[str]


@contextmanager
def open_answers(file: PathLike, path_header: str, fields: Sequence[str]) -> Iterator["AnswerTable"]:
    """Holds the file for this process. The system releases the lock of a process that is killed."""
    check_suffix(file, _SUFFIXES)
    path = Path(file).expanduser().resolve()
    if path.is_dir():
        raise NovelpairError(f"{file} is a folder. Give --answers the name of a file, such as answers.csv.")
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise NovelpairError(
            f"Another server is writing {file}. Use that server's page, or give --answers another name."
        ) from None
    except OSError as error:
        raise NovelpairError(f"Cannot write {file}: {error.strerror}. Give --answers another place.") from None
    try:
        yield AnswerTable(path, path_header, fields)
    finally:
        lock.release()


class AnswerTable:
    """One row for each photo. Rows and columns that people add in a spreadsheet are kept."""

    def __init__(self, path: Path, path_header: str, fields: Sequence[str]) -> None:
        self.path = path
        self._path_header = path_header
        self._fields = list(fields)
        self._header = [path_header, *fields, ANSWERED]
        self._columns = {name: index for index, name in enumerate(self._header)}
        self._rows: dict[str, Row] = {}
        self._file_state: tuple[int, int] | None = None
        self.refresh()

    def answers(self, photo: str) -> dict[str, str]:
        """What people have said of a photo, by field."""
        cells = {name: self._rows[photo][self._columns[name]] for name in self._answered_fields(photo)}
        return {name: cell for name, cell in cells.items() if cell}

    def cells(self, name: str) -> set[str]:
        """The distinct cells of one field."""
        return {row[self._columns[name]] for row in self._rows.values()} - {""}

    def record(self, photos: Sequence[str], name: str, answer: str | None, given: Mapping[str, str]) -> None:
        """Sets one cell of these photos, or with None takes its answer back. It is on disk when this returns."""
        rows = dict(self._rows)
        for photo in photos:
            rows[photo] = self._changed_row(photo, name, answer, given)
            if self._holds_only(rows[photo], given):
                del rows[photo]
        self._write(list(rows.values()))
        self._rows = rows

    def refresh(self) -> None:
        """Reads the file if it has changed. One that is gone is written again, whole, with the next answer.

        A spreadsheet saves what it opened, without the answers that came since. Those are put back.
        """
        state = self._current_state()
        if state is None or state == self._file_state:
            return
        held = []
        for photo, row in self._rows.items():
            labels = {name: row[self._columns[name]] for name in self._fields}
            held += [(photo, name, labels) for name in self.answers(photo)]
        self._read()
        missing = [(photo, name, labels) for photo, name, labels in held if name not in self._answered_fields(photo)]
        for photo, name, labels in missing:
            self._rows[photo] = self._changed_row(photo, name, labels[name], labels)
        if missing:
            self._write(list(self._rows.values()))
            log.warning("%s was saved without %d of its answers, which are now back in it.", self.path, len(missing))
        else:
            self._file_state = state

    def _answered_fields(self, photo: str) -> list[str]:
        if photo not in self._rows:
            return []
        cell = self._rows[photo][self._columns[ANSWERED]]
        # A field's own name may hold the separator, so whole names are looked for too.
        padded = f"{_BETWEEN_FIELDS}{cell}{_BETWEEN_FIELDS}"
        listed = {name for name in self._fields if f"{_BETWEEN_FIELDS}{name}{_BETWEEN_FIELDS}" in padded}
        for typed in filter(None, map(str.strip, cell.split("|"))):
            listed.update(self._fields[index] for index in columns_named(self._fields, typed))
        return [name for name in self._fields if name in listed]

    def _changed_row(self, photo: str, name: str, answer: str | None, given: Mapping[str, str]) -> Row:
        answered = {*self.answers(photo), name} if answer else set(self.answers(photo)) - {name}
        row = list(self._rows.get(photo, [""] * len(self._header)))
        row[self._columns[self._path_header]] = photo
        for other, cell in given.items():
            row[self._columns[other]] = row[self._columns[other]] or cell
        row[self._columns[name]] = answer or given.get(name, "")
        row[self._columns[ANSWERED]] = _BETWEEN_FIELDS.join(other for other in self._fields if other in answered)
        return row

    def _holds_only(self, row: Row, given: Mapping[str, str]) -> bool:
        expected = {self._columns[name]: cell for name, cell in given.items()}
        path_column = self._columns[self._path_header]
        return all(cell == expected.get(index, "") for index, cell in enumerate(row) if index != path_column)

    def _current_state(self) -> tuple[int, int] | None:
        """None for a file that is missing or empty."""
        if not self.path.exists():
            return None
        status = self.path.stat()
        return (status.st_mtime_ns, status.st_size) if status.st_size else None

    def _read(self) -> None:
        table = self._own_table()
        header = list(table.header)
        columns = {self._path_header: table.roles["path"], ANSWERED: table.roles[ANSWERED]}
        for name in self._fields:
            if not columns_named(header, name):
                header.append(name)
            columns[name] = columns_named(header, name)[0]

        path_cells = [cells[table.roles["path"]] for _, cells in table.rows]
        photos_by_row = photos_of_cells(self.path, path_cells, TableReading())
        rows: dict[str, Row] = {}
        for (number, cells), photos in zip(table.rows, photos_by_row, strict=True):
            is_found = len(photos) == 1 and not photos[0].fault
            key = os.path.abspath(photos[0].path) if is_found else cells[table.roles["path"]] or f"row {number}"
            row = [str(cell) for cell in cells] + [""] * (len(header) - len(cells))
            rows[key] = _overridden(rows[key], row, columns[ANSWERED]) if key in rows else row
        self._header = header
        self._columns = columns
        self._rows = rows

    def _own_table(self) -> Table:
        """Refuses another file, and whatever writing this one again would lose."""
        try:
            grids = list(readings(self.path))
            table = read_table(self.path, ["path"], [], {ANSWERED: ANSWERED}, {"path": self._path_header}, grids)
        except (NovelpairError, OSError) as error:
            raise NovelpairError(
                f"{self.path} exists, and does not read as a table of answers. Give --answers a new name. ({error})"
            ) from None
        if table.overlong:
            raise NovelpairError(f"{self.path}, row {some(table.overlong)}: more cells than the header. Remove them.")
        grid = grids[table.reading]
        has_other_sheets = grid.sheet is not None and any(note.startswith("Read the sheet") for note in grid.notes)
        if table.header_row > 1 or has_other_sheets:
            raise NovelpairError(
                f"{self.path} has rows above its header, or other sheets, which the next answer would remove. "
                "Move them to another file."
            )
        return table

    def _write(self, rows: list[Row]) -> None:
        if self.path.suffix.lower() == ".xlsx":
            write_table(self.path, self._header, rows)
        else:
            self._write_text(rows)
        if os.name == "posix":  # The new file's name is durable only once its folder is.
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        self._file_state = self._current_state()

    def _write_text(self, rows: list[Row]) -> None:
        """With the mark by which Excel knows UTF-8."""
        with (
            replacing(self.path) as temporary,
            open(temporary, "w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
        ):
            writer = csv.writer(file, delimiter="\t" if self.path.suffix.lower() == ".tsv" else ",")
            writer.writerows(map(_as_text, row) for row in [self._header, *rows])


def _as_text(cell: str) -> str:
    return f"\t{cell}" if _CONVERTED.fullmatch(cell) else inert(cell)


def _overridden(earlier: Row, later: Row, answered_column: int) -> Row:
    """Two rows about one photo, as `train` joins them."""
    row = [new or old for old, new in zip(earlier, later, strict=True)]
    row[answered_column] = _BETWEEN_FIELDS.join(filter(None, [earlier[answered_column], later[answered_column]]))
    return row
