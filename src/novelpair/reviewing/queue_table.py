"""Reads the cells to settle from a table that `fill` or `review` wrote, and puts its rows in order."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from novelpair.datasets.answers import Cells, naming_cells
from novelpair.datasets.readers.headers import columns_named, plain_header
from novelpair.datasets.readers.options import Reading
from novelpair.datasets.readers.products import agreement, id_column
from novelpair.datasets.readers.rows import read_rows
from novelpair.datasets.row import Row, Rows
from novelpair.datasets.warnings import Warnings
from novelpair.errors import NovelpairError, some, suggestion
from novelpair.io.files import PathLike
from novelpair.io.images import digest
from novelpair.progress import log

_SUSPECT_COLUMNS = "field", "given", "suggestion", "suggestion_confidence"
_MOST_CHECKS = 30
_FILLS_FOR_A_CHECK = 10


@dataclass(frozen=True)
class Doubt:
    """What the table says of one cell to settle."""

    suggestion: str
    confidence: float | None
    is_check: bool = False
    """Whether it is a filled cell that was picked at random."""


@dataclass
class Entry:
    """One product of the queue. `doubts` are by field."""

    id: str
    """It outlasts a restart."""
    row: Row
    names: list[Cells]
    """What the answers call each of its rows, such as a product's sizes."""
    photos: list[str]
    details: dict[str, str]
    """The row's other columns."""
    doubts: dict[str, Doubt] = field(default_factory=dict)


def read_queue(source: PathLike, reading: Reading, answers: Path) -> list[Entry]:
    """Every row that has a photo or text. Those with a cell to settle are in the order in which to ask."""
    rows = read_rows(source, replace(reading, needs_labels=False))
    Warnings(str(rows.path)).show(*rows.problems)
    if rows.table.overlong:
        log.warning(
            "%s: row(s) %s have more cells than the header, and are left out.", rows.path, some(rows.table.overlong)
        )
    lists_suspects = all(columns_named(rows.table.header, name) for name in _SUSPECT_COLUMNS)
    if not lists_suspects and not rows.note_columns:
        wanted = some([f"{field.name}_status" for field in rows.schema.fields], 3)
        raise NovelpairError(
            f"{rows.path} has no column such as {wanted}. Give --queue a table that fill or review wrote."
        )
    if lists_suspects:
        rows.id_column = _repeated_id_column(rows)
    doubts = {row.number: (_suspect if lists_suspects else _left_for_review)(rows, row) for row in rows.rows}
    _check_evidence(rows, [row for row in rows.rows if doubts[row.number]])

    further: dict[int, list[str]] = defaultdict(list)
    for row in rows.rows:
        if row.product:
            further[row.product.number] += row.paths
    entries = []
    for row, cells in zip(rows.rows, naming_cells(rows, answers), strict=True):
        if (row.paths or row.text) and not row.product:
            shown = {
                name: str(row.cells[column])
                for name, column in rows.other_columns.items()
                if column not in rows.text_columns
            }
            details = {name: cell for name, cell in shown.items() if cell and name not in _SUSPECT_COLUMNS}
            id_ = digest(json.dumps(cells).encode()).hex()[:16]
            entries.append(Entry(id_, row, [cells], row.paths + further[row.number], details, doubts[row.number]))
    entries = _joined(rows, entries)
    return entries if lists_suspects else _with_checks(rows, least_sure_first(entries))


def least_sure_first(entries: Sequence[Entry]) -> list[Entry]:
    """A row's cells are asked together, so their mean confidence tells how many errors each answer corrects."""
    return sorted(entries, key=lambda entry: fmean([doubt.confidence or 0 for doubt in entry.doubts.values()] or [2]))


def _left_for_review(rows: Rows, row: Row) -> dict[str, Doubt]:
    """A value that someone has since typed into the table is given, whatever its status says."""
    return {
        name: Doubt(rows.note(row, name, "suggestion"), _share(rows.note(row, name, "confidence")))
        for name in rows.columns
        if name not in row.labels | row.guessed and rows.note(row, name, "status").lower() in ("review", "filled")
    }


def _suspect(rows: Rows, row: Row) -> dict[str, Doubt]:
    header = rows.table.header
    word, given, suggested, confidence = (str(row.cells[columns_named(header, name)[0]]) for name in _SUSPECT_COLUMNS)
    names = {plain_header(field.name): field.name for field in rows.schema.fields}
    if plain_header(word) not in names:
        raise NovelpairError(
            f'{rows.path}, row {row.number}: the model has no field "{word}". {suggestion(word, names.values())}'
        )
    for name in (name for name in names.values() if f"original {name}" in header):
        row.labels[name] = row.cells[header.index(f"original {name}")]
    row.labels[names[plain_header(word)]] = given
    return {names[plain_header(word)]: Doubt(suggested, _share(confidence))}


def _repeated_id_column(rows: Rows) -> int | None:
    """A row may be suspect in several cells, and its id then stands beside each."""
    numbers = columns_named(rows.table.header, "row")
    distinct = {row.cells[numbers[0]] if numbers else row.number: row for row in rows.rows}
    return id_column(replace(rows, rows=list(distinct.values())))


def _share(cell: str) -> float | None:
    """A spreadsheet may have turned 0.53 into 0,53 or 53%."""
    number = re.fullmatch(r"(\d*[.,]?\d+(?:e-?\d+)?)\s*(%?)", cell, re.IGNORECASE)
    if not number:
        return None
    share = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    return share if share <= 1 else None


def _check_evidence(rows: Rows, asked: Sequence[Row]) -> None:
    without = [row for row in asked if not row.paths and (row.photos or not row.text)]
    faults = [
        f"row {row.number} ({row.photos[0].path}: {row.photos[0].fault})" if row.photos else f"row {row.number}"
        for row in without
    ]
    remedy = "Give --images-root the folder in which the paths start."
    if asked and not any(row.paths or row.text for row in asked):
        raise NovelpairError(f"No photo of {rows.path} was found: {some(faults, 1)}. {remedy}")
    if faults:
        log.warning("%s: %d row(s) have no photo to show: %s. %s", rows.path, len(faults), some(faults, 3), remedy)


def _joined(rows: Rows, entries: Sequence[Entry]) -> list[Entry]:
    """The rows of one photo are asked once, unless the table shows that such rows differ in what is asked."""
    by_photo = defaultdict(list)
    for entry in entries:
        by_photo[entry.photos[0] if entry.photos else entry.id].append(entry)
    is_same = agreement(rows.schema, ([entry.row for entry in own] for own in by_photo.values()))
    joined: dict[str, Entry] = {}
    for key, own in by_photo.items():
        could_differ = not all(is_same.get(name, True) for entry in own for name in entry.doubts)
        for entry in own:
            first = joined.setdefault(entry.id if could_differ else key, entry)
            first.doubts |= entry.doubts
            first.names += [cells for cells in entry.names if cells not in first.names]
    return list(joined.values())


def _with_checks(rows: Rows, entries: list[Entry]) -> list[Entry]:
    """Some filled cells of each field are asked too, picked by a hash and spread among the first questions."""
    picked = {}
    for name in rows.columns:
        filled = [entry for entry in entries if name in entry.row.guessed and name not in entry.doubts]
        filled.sort(key=lambda entry: digest(f"{entry.id} {name}".encode(errors="replace")))
        for entry in filled[: min(_MOST_CHECKS, len(filled) // _FILLS_FOR_A_CHECK)]:
            entry.doubts[name] = Doubt(entry.row.guessed[name], _share(rows.note(entry.row, name, "confidence")), True)
            picked[entry.id] = entry
    ordered = [entry for entry in entries if entry.id not in picked]
    for place, id_ in enumerate(sorted(picked)):
        ordered.insert(4 * place + 3, picked[id_])
    return ordered
