"""Reads the cells to settle from a table that `fill` or `review` wrote, and puts its rows in order."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from novelpair.data.answers.matching import Answered
from novelpair.data.headers import columns_named, plain_header
from novelpair.data.identity import is_placeholder_photo
from novelpair.data.readers.options import Reading
from novelpair.data.readers.products import agreement, id_column
from novelpair.data.readers.rows import read_rows
from novelpair.data.row import Row, Rows
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, some, suggestion
from novelpair.io.files import PathLike, relative_path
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
    is_withdrawn: bool = False
    """Whether it is asked because answers have since changed the model's mind about it."""


@dataclass
class QueuedProduct:
    """One product of the queue. `doubts` are by field."""

    id: str
    """It outlasts a restart."""
    row: Row
    variants: list[Row]
    """The further rows that it stands for, such as a product's sizes."""
    photos: list[str]
    details: dict[str, str]
    """The row's other columns."""
    doubts: dict[str, Doubt] = field(default_factory=dict)

    def rows_with(self, name: str) -> list[Row]:
        """Those of its rows that have, in this field, the very cell that is shown."""
        shown = self.row.labels.get(name), name in self.row.meant_blanks
        return [row for row in [self.row, *self.variants] if (row.labels.get(name), name in row.meant_blanks) == shown]


def shown_cell(entry: QueuedProduct, name: str) -> str:
    """The table's cell, given or filled, unless it was withdrawn."""
    if name in entry.doubts and entry.doubts[name].is_withdrawn:
        return ""
    return (entry.row.labels | entry.row.guessed).get(name, "")


def read_queue(source: PathLike, reading: Reading) -> tuple[Rows, dict[int, dict[str, Doubt]]]:
    """The table, and the cells to settle by row number and field."""
    rows = read_rows(source, replace(reading, needs_labels=False))
    Warnings(str(rows.path)).show(*rows.problems)
    if rows.table.overlong:
        log.warning(
            "%s: row(s) %s have more cells than the header, and are left out.", rows.path, some(rows.table.overlong)
        )
    lists_suspects = _lists_suspects(rows)
    if not lists_suspects and not rows.note_columns:
        wanted = some([f"{field.name}_status" for field in rows.schema.fields], 3)
        raise NovelpairError(
            f"{rows.path} has no column such as {wanted}. Give --queue a table that fill or review wrote."
        )
    doubts = {row.number: (_suspect if lists_suspects else _left_for_review)(rows, row) for row in rows.rows}
    if lists_suspects:
        _join_suspects(rows, doubts)
    _check_evidence(rows, [row for row in rows.rows if doubts[row.number]])
    return rows, doubts


def queue_entries(answered: Answered, doubts: dict[int, dict[str, Doubt]]) -> list[QueuedProduct]:
    """Every row that has a photo or text. Those with a cell to settle are in the order in which to ask."""
    rows = answered.rows
    further: dict[int, list[str]] = defaultdict(list)
    for row in rows.rows:
        if row.product:
            further[row.product.number] += row.paths
    entries = []
    for row in rows.rows:
        if (row.paths or row.text) and not row.product:
            shown = {
                name: str(row.cells[column])
                for name, column in rows.other_columns.items()
                if column not in rows.text_columns
            }
            details = {name: cell for name, cell in shown.items() if cell and name not in _SUSPECT_COLUMNS}
            own = answered.identities[row.number]
            photo = own.photo and relative_path(own.photo, str(answered.answers.path.parent))
            id_ = digest(json.dumps([own.id, photo, own.text, str(own.twin)]).encode()).hex()[:16]
            entries.append(QueuedProduct(id_, row, [], row.paths + further[row.number], details, doubts[row.number]))
    entries = _joined(answered, entries)
    return entries if _lists_suspects(rows) else _with_checks(rows, least_sure_first(entries))


def least_sure_first(entries: Sequence[QueuedProduct]) -> list[QueuedProduct]:
    """A row's cells are asked together, so their mean confidence tells how many errors each answer corrects."""
    return sorted(entries, key=lambda entry: fmean([doubt.confidence or 0 for doubt in entry.doubts.values()] or [2]))


def _lists_suspects(rows: Rows) -> bool:
    return all(columns_named(rows.table.header, name) for name in _SUSPECT_COLUMNS)


def _left_for_review(rows: Rows, row: Row) -> dict[str, Doubt]:
    """A value that someone has since typed into the table is given, whatever its status says."""
    return {
        name: Doubt(rows.note(row, name, "suggestion"), confidence_of(rows, row, name))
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


def _join_suspects(rows: Rows, doubts: dict[int, dict[str, Doubt]]) -> None:
    """The list has a line for each suspect cell, so several lines may be one row of the shop's table."""
    numbers = columns_named(rows.table.header, "row")
    firsts: dict[object, Row] = {}
    for row in rows.rows:
        first = firsts.setdefault(row.cells[numbers[0]] if numbers else (*row.paths, row.text), row)
        first.labels |= {name: row.labels[name] for name in doubts[row.number]}
        doubts[first.number] |= doubts[row.number]
    rows.rows = list(firsts.values())
    rows.id_column = id_column(rows)


def confidence_of(rows: Rows, row: Row, name: str) -> float | None:
    return _share(rows.note(row, name, "confidence"))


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


def _joined(answered: Answered, entries: Sequence[QueuedProduct]) -> list[QueuedProduct]:
    """Variants are asked once: rows with one photo and one text, unless such rows differ in what is asked."""
    schema = answered.rows.schema
    sharing = defaultdict(list)
    for entry in entries:
        has_photo = entry.photos and not is_placeholder_photo(entry.photos[0], [entry.row.text])
        sharing[(entry.photos[0], entry.row.text) if has_photo else entry.id].append(entry)
    is_same = agreement(schema, ([entry.row for entry in own] for own in sharing.values()))
    joined: dict[object, QueuedProduct] = {}
    for key, own in sharing.items():
        could_differ = not all(is_same.get(name, True) for entry in own for name in entry.doubts)
        for entry in own:
            row = entry.row
            asked = {name: row.labels.get(name) for name in (schema.object or "", *entry.doubts)}
            state = json.dumps([asked, row.guessed, answered.of(row)], sort_keys=True)
            first = joined.setdefault(entry.id if could_differ else (key, state), entry)
            if first is not entry:
                first.variants.append(row)
    return list(joined.values())


def _with_checks(rows: Rows, entries: list[QueuedProduct]) -> list[QueuedProduct]:
    """Some filled cells of each field are asked too, picked by a hash and spread among the first questions."""
    picked = {}
    for name in rows.columns:
        filled = [entry for entry in entries if name in entry.row.guessed and name not in entry.doubts]
        filled.sort(key=lambda entry: digest(f"{entry.id} {name}".encode(errors="replace")))
        for entry in filled[: min(_MOST_CHECKS, len(filled) // _FILLS_FOR_A_CHECK)]:
            entry.doubts[name] = Doubt(entry.row.guessed[name], confidence_of(rows, entry.row, name), True)
            picked[entry.id] = entry
    ordered = [entry for entry in entries if entry.id not in picked]
    for place, id_ in enumerate(sorted(picked)):
        ordered.insert(4 * place + 3, picked[id_])
    return ordered
