"""Reads a table, settles each of its label cells, and writes it back."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from novelpair.data.answers.matching import Answered, match_answers
from novelpair.data.answers.store import Answers, answers_path
from novelpair.data.fills.origins import Origin, file_digest, origin_of, remember_origin
from novelpair.data.headers import column_named
from novelpair.data.readers.options import Reading, as_list
from novelpair.data.readers.rows import TableSource, read_rows
from novelpair.data.row import Row, Rows
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, some
from novelpair.filling.bars import MinPrecision, bars_by_field
from novelpair.filling.combinations import Listed, read_combinations
from novelpair.filling.engine import Engine
from novelpair.filling.writing.checking import less_sure_fields, new_kinds, spot_checks
from novelpair.filling.writing.edits import (
    CHANGES_HEADER,
    STATUSES,
    Outcome,
    Outcomes,
    check_note_columns,
    edits_for,
    write_filled,
)
from novelpair.filling.writing.results import Filled, SkippedRow, SpotCheck
from novelpair.filling.writing.suggestions import Suggester
from novelpair.io.files import PathLike, check_not_among, check_suffix
from novelpair.io.items import Item
from novelpair.labels.schema import EMPTIED, NOT_APPLICABLE, placeholders_among
from novelpair.labels.vocabulary import fold
from novelpair.pairs.new_share import NewShare
from novelpair.progress import log
from novelpair.tables.copies import COPY_SUFFIXES
from novelpair.tables.nested_tables import is_frame
from novelpair.tables.writing import WRITABLE_SUFFIXES, write_table

_GIVEN = Outcome("given")
_OVERLONG = Item("", fault="more cells than the header (quote cells with a delimiter)")


@dataclass(frozen=True)
class FillOptions:
    """The arguments of `Model.fill`."""

    min_precision: MinPrecision | None = None
    group: str | None = None
    new_share: NewShare = "auto"
    allowed: Listed | None = None
    forbidden: Listed | None = None
    skip_rows: Mapping[str, str | Sequence[str]] | None = None
    answers: PathLike | None = None
    no_notes: bool = False
    changes: PathLike | None = None
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)
    closed: str | Sequence[str] = ()
    only_evidence: Sequence[str] = ()
    """Fields that the user has not asked for and that have no blanks. They get no note columns."""


@dataclass(frozen=True)
class Settled:
    """What was decided for a table's cells, before anything is written."""

    rows: Rows
    """With the answers among their labels."""
    outcomes: dict[int, dict[str, Outcome]]
    skipped: dict[int, Item]
    """The rows that could not be read, each with its fault."""
    checks: dict[str, SpotCheck]
    suggester: Suggester


def check_fill_outputs(table: TableSource, out: PathLike | None, options: FillOptions) -> None:
    if out is None and not is_frame(table):
        raise NovelpairError("Give a file to write. Only a DataFrame is filled without one.")
    inputs = [os.path.expanduser(path) for path in (table, options.answers) if isinstance(path, str | os.PathLike)]
    outputs = [Path(file).expanduser() for file in (out, options.changes) if file]
    for file, suffixes in zip(outputs, [COPY_SUFFIXES] * bool(out) + [WRITABLE_SUFFIXES], strict=False):
        check_suffix(file, suffixes)
        check_not_among(file, inputs)
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise NovelpairError("--out and --changes name one file. Give each its own.")


def fill_table(engine: Engine, table: TableSource, out: PathLike | None, options: FillOptions) -> Any:
    """A `Filled`, or without `out` the filled DataFrame."""
    check_fill_outputs(table, out, options)
    schema = engine.stored.fitted.schema
    rows = read_rows(table, Reading(**options.reading, schema=schema, needs_labels=False))
    Warnings(str(rows.path), options.reading.get("strict", False)).show(*rows.problems)
    check_note_columns(rows)
    written = _fields_to_write(rows, options.no_notes)
    answered = None
    if options.answers:
        answered = match_answers(Answers(answers_path(options.answers), schema, read_only=True), rows)
        for note in answered.notes:
            log.warning("%s", note)
        if answered.answers.values and not answered.records:
            log.warning("None of the answers in %s is about a row of %s.", answered.answers.path, rows.path)
    settled = settle(engine, rows, options, answered, explains=bool(options.changes))
    rows, outcomes, suggester = settled.rows, settled.outcomes, settled.suggester
    _check_photos(rows, settled.skipped, suggester.faults)

    edits, changes = edits_for(rows, outcomes, adds_columns=not options.no_notes, unnoted=options.only_evidence)
    if out:
        write_filled(Path(out).expanduser(), rows, outcomes, edits)
        _remember(out, rows, options, [*edits.cells.get(rows.table.grid.header_row, {}).values()])
    if options.changes:
        id_header = [] if rows.id_column is None else [rows.table.header[rows.id_column]]
        write_table(os.path.expanduser(options.changes), [*CHANGES_HEADER, *id_header], changes)
    if not out:
        from novelpair.tables.frame_editing import edited_frame

        return edited_frame(rows.table.grid, edits)
    return result_of(engine, settled, written, str(out))


def result_of(engine: Engine, settled: Settled, written: Sequence[str], out: str) -> Filled:
    """The counts are of the `written` fields."""
    rows, outcomes, suggester = settled.rows, settled.outcomes, settled.suggester
    schema = engine.stored.fitted.schema
    counts = {name: Counter(cells[name].status for cells in outcomes.values()) for name in written}
    return Filled(
        out=out,
        rows=len(outcomes),
        fields={name: {status: counts[name][status] for status in STATUSES} for name in written},
        skipped=[SkippedRow(number, item.path, str(item.fault)) for number, item in settled.skipped.items()],
        unfamiliar=sorted(suggester.unfamiliar),
        left_alone=sum(len(row.meant_blanks) == len(schema.fields) for row in rows.rows),
        checks=settled.checks,
        new_values=_new_values(outcomes, written),
        expected_right={name: _expected_right(outcomes, name) for name in written},
        less_sure=less_sure_fields(outcomes, engine.stored.lineage.summary.expected),
        new_kinds=new_kinds(engine.stored.fitted, rows.rows, outcomes, suggester.novelty),
    )


def settle(
    engine: Engine, rows: Rows, options: FillOptions, answered: Answered | None, explains: bool = False
) -> Settled:
    """Decides every label cell. `rows` are left as they are."""
    schema = engine.stored.fitted.schema
    closed = [schema.field(name).name for name in as_list(options.closed)]
    predictor = engine.predictor(
        options.new_share, read_combinations(schema, options.allowed, options.forbidden), closed
    )
    bars = bars_by_field(options.min_precision, schema.fields)
    rows = replace(rows, rows=[replace(row, labels=dict(row.labels)) for row in rows.rows])
    _leave_alone(rows, options.skip_rows or {})

    outcomes: dict[int, dict[str, Outcome]] = {row.number: {} for row in rows.rows}
    checks = {}
    if answered:
        checks = spot_checks(answered.answers, engine.stored.fitted, bars)
        bars |= {name: check.bar for name, check in checks.items()}
        _take_answers(rows, answered, outcomes)
    for row in rows.rows:
        for name in (field.name for field in schema.fields if field.name not in outcomes[row.number]):
            if settled := _without_the_model(rows, row, name):
                outcomes[row.number][name] = settled

    groups = _groups(rows, options.group)
    suggester = Suggester(predictor, bars, groups, explains)
    wanted = {number for number, cells in outcomes.items() if len(cells) < len(schema.fields)}
    suggester.suggest(wanted, engine.embed)
    faults = dict.fromkeys(rows.table.overlong, _OVERLONG) | suggester.faults
    skipped = sorted({*wanted, *rows.table.overlong} - suggester.outcomes.keys())
    for number in [*wanted, *rows.table.overlong]:
        suggested = suggester.outcomes.get(number) or dict.fromkeys(bars, Outcome("skipped"))
        outcomes[number] = suggested | outcomes.get(number, {})
    return Settled(rows, outcomes, {number: faults[number] for number in skipped}, checks, suggester)


def _expected_right(outcomes: Outcomes, name: str) -> float:
    cells = (own[name] for own in outcomes.values())
    return round(sum(cell.confidence or 0 for cell in cells if cell.status == "filled"), 1)


def _new_values(outcomes: Outcomes, names: Sequence[str]) -> dict[str, list[str]]:
    new = {}
    for name in names:
        cells = (own[name] for own in outcomes.values())
        counts = Counter(cell.value or "" for cell in cells if cell.is_new and cell.status == "filled")
        if counts:
            new[name] = [value for value, _ in counts.most_common()]
    return new


def outcome_of_answer(answer: str) -> Outcome:
    status = "not_applicable" if answer == NOT_APPLICABLE else "answered"
    return Outcome(status, None if answer == EMPTIED else answer, is_persons=True)


def _fields_to_write(rows: Rows, no_notes: bool) -> list[str]:
    """Also says what the user may expect to be filled, and will not be."""
    columns = ({row.labels[name] for row in rows.rows if name in row.labels} for name in rows.columns)
    if words := sorted({word for cells in columns for word in placeholders_among(cells)}):
        log.warning("Cells that say %s count as given. To fill them, give --blank-word.", some(words))
    names = [field.name for field in rows.schema.fields]
    lacking = [name for name in names if no_notes and name not in rows.columns]
    message = (
        f"{rows.path} has no column {some(lacking)}, and --no-notes adds none. Add an empty one to have it filled."
    )
    if lacking == names:
        raise NovelpairError(message)
    if lacking:
        log.warning("%s", message)
    return [name for name in names if name not in lacking]


def _leave_alone(rows: Rows, cells: Mapping[str, str | Sequence[str]]) -> None:
    for name, values in cells.items():
        column = column_named(rows.path, rows.table.header, name)
        wanted = set(map(fold, as_list(values)))
        for row in (row for row in rows.rows if fold(row.cells[column]) in wanted):
            row.meant_blanks = frozenset(field.name for field in rows.schema.fields)
            row.labels |= row.guessed
            row.guessed = {}


def _take_answers(rows: Rows, answered: Answered, outcomes: dict[int, dict[str, Outcome]]) -> None:
    """They become the rows' labels, and so evidence for the other cells."""
    for row in rows.rows:
        for name, answer in answered.of(row).items():
            if name in row.meant_blanks:
                continue
            if (row.number, rows.columns.get(name)) in rows.table.grid.occupied:
                log.warning(
                    "Row %d: the %s is a formula or a merged cell, so its answer is left out.", row.number, name
                )
                continue
            outcomes[row.number][name] = outcome_of_answer(answer)
            row.labels.pop(name, None)
            if answer not in (EMPTIED, NOT_APPLICABLE):
                row.labels[name] = answer


def _without_the_model(rows: Rows, row: Row, name: str) -> Outcome | None:
    """None for a cell that the model is to settle. One that an earlier fill wrote is settled anew."""
    if rows.note(row, name, "status") == "answered":
        return Outcome("answered", row.labels.get(name))
    if name in row.labels or (row.number, rows.columns.get(name)) in rows.table.grid.occupied:
        return _GIVEN
    if (rows.note(row, name, "status"), rows.note(row, name, "suggestion")) == ("not_applicable", NOT_APPLICABLE):
        return Outcome("not_applicable", NOT_APPLICABLE)  # A person said so.
    return Outcome("not_applicable") if name in row.meant_blanks else None


def _groups(rows: Rows, header: str | None) -> list[list[Row]]:
    column = column_named(rows.path, rows.table.header, header) if header else None
    groups = defaultdict(list)
    for row in rows.rows:
        groups[row.number if column is None else row.cells[column] or row.number].append(row)
    return list(groups.values())


def _check_photos(rows: Rows, skipped: Mapping[int, Item], faults: Mapping[int, Item]) -> None:
    """A photo that was found but not needed counts as usable."""
    if skipped and all(row.number in skipped or not (row.paths or row.text) for row in rows.rows):
        number, first = next(iter(skipped.items()))
        if not rows.schema.path or rows.schema.no_photos:
            raise NovelpairError(f"No row of {rows.path} has text in {some(rows.schema.text)}. See --text-column.")
        place = f"Row {number} ({first.path})" if first.path else f"Row {number}"
        raise NovelpairError(f"No photo could be read. {place}: {first.fault}. Check --path-column and --images-root.")
    places = [
        f"row {number} ({photo.fault})" for number, photo in faults.items() if photo.path and number not in skipped
    ]
    if places and rows.schema.path:
        log.warning("%d row(s) have a photo that could not be used: %s.", len(places), some(places, 3))


def _remember(out: PathLike, rows: Rows, options: FillOptions, added: list[str]) -> None:
    beside, root = rows.paths_start or (rows.path, None)
    repeated = {name: getattr(options, name) for name in ("min_precision", "group", "new_share", "skip_rows", "closed")}
    files = {"allowed": options.allowed, "forbidden": options.forbidden, "images_root": root}
    repeated |= options.reading | {
        name: os.path.abspath(path) for name, path in files.items() if isinstance(path, str | os.PathLike)
    }
    earlier = origin_of(rows.path)
    source, source_digest = rows.path.absolute(), file_digest(rows.path)
    if earlier and rows.note_columns and earlier.header == rows.table.header:
        source, source_digest = earlier.source or source, earlier.source_digest
    origin = Origin(
        table=beside.absolute(),
        images_root=repeated.get("images_root"),
        path_column=rows.schema.path,
        header=[*rows.table.header, *added],
        options=repeated,
        source=source,
        source_digest=source_digest,
    )
    remember_origin(out, origin)
