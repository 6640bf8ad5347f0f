"""Where each cell of a served table stands: given, filled, answered or still to be asked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from novelpair.data.answers.log import Check, LogEntry
from novelpair.data.answers.matching import match_answers
from novelpair.data.answers.store import Answers
from novelpair.data.row import Row, Rows
from novelpair.filling.writing.edits import Outcome, Outcomes
from novelpair.filling.writing.tables import outcome_of_answer, settle
from novelpair.labels.schema import meaning
from novelpair.model import Model
from novelpair.progress import log
from novelpair.queue.final_table import CellsOf, FinalTable
from novelpair.queue.table import Doubt, QueuedProduct, confidence_of, queue_entries, shown_cell


class QueueCells:
    """The cards and the download are both made from this. It is for one thread at a time.

    Attributes:
        entries: By id, in the order in which to ask.
        open: For each entry that has any, the fields that are still to be asked.
        open_counts: By field, how many of its `cell_counts` those are.
    """

    def __init__(self, model: Model, rows: Rows, doubts: dict[int, dict[str, Doubt]], answers: Answers) -> None:
        self._model = model
        self._fingerprint = model.engine.stored.fitted.fingerprint()
        self._rows = rows
        self.answers = answers
        self.final = FinalTable(rows, model.schema)
        self.answered = match_answers(answers, rows)
        self._revision = answers.revision
        self._take_typed_cells()
        for note in self.answered.notes:
            log.warning("%s", note)
        self.entries = {entry.id: entry for entry in queue_entries(self.answered, doubts)}
        self._entry_of = {row.number: own for own in self.entries.values() for row in [own.row, *own.variants]}
        self._first_doubts = {entry.id: entry.doubts for entry in self.entries.values()}
        self._is_judged = False
        self._count_open()

    def refresh(self) -> None:
        """Takes in what someone has saved in the table of answers."""
        self.answers.refresh()
        if self._revision != self.answers.revision:
            self._revision = self.answers.revision
            self.answered = match_answers(self.answers, self._rows)
            self._is_judged = False
            self._count_open()

    def history(self, entry: QueuedProduct, name: str) -> list[LogEntry]:
        records = self.answered.records.get(entry.row.number, ())
        return records[-1].history.get(name, []) if records else []

    def record(self, name: str, answers: Sequence[tuple[QueuedProduct, str, list[str]]]) -> None:
        """Saves answers about one field, in one write. Each is a product, its value, and the people who gave it."""
        if not answers:
            return
        changes: list[tuple[Row, LogEntry]] = []
        for entry, value, people in answers:
            own = [change for row in entry.rows_with(name) for change in self._changes(row, name, value, people)]
            doubt = self._first_doubts[entry.id].get(name)
            if doubt and doubt.is_check:  # A product counts once, however many rows it has.
                own[0][1].check = Check(value=doubt.suggestion, confidence=doubt.confidence, model=self._fingerprint)
            changes += own
        self._record(changes)
        self._is_judged = False
        for entry, _, _ in answers:
            self._note_open(entry)

    def judge_again(self) -> None:
        """Withdraws and asks each cell that `fill` would settle otherwise, now that it has the answers.

        An answer is evidence for its row's other cells, and spot checks may raise a field's bar.
        """
        if self._is_judged or not self._rows.note_columns or not self.answered.records:
            return
        now = settle(self._model.engine, self._rows, self.final.options, self.answered).outcomes
        for entry in self.entries.values():
            earlier, entry.doubts = entry.doubts, dict(self._first_doubts[entry.id])
            row = entry.row
            for name, outcome in now[row.number].items():
                is_asked = name in entry.doubts and not entry.doubts[name].is_check
                if is_asked or outcome.status in ("given", "skipped"):
                    continue
                if outcome.is_persons:
                    entry.doubts |= {name: earlier[name]} if name in earlier else {}  # It still counts as asked.
                elif _decision(outcome) != _decision(self._first_outcomes[row.number][name]):
                    suggestion = None if outcome.status == "not_applicable" else outcome.value
                    entry.doubts[name] = Doubt(suggestion or "", outcome.confidence, is_withdrawn=True)
        self._is_judged = True
        self._count_open()

    def outcomes(self, row: Row) -> dict[str, Outcome]:
        """What the table to import has in a row, by field."""
        answered = {name: outcome_of_answer(answer) for name, answer in self.answered.of(row).items()}
        return {field.name: answered.get(field.name) or self._outcome(row, field.name) for field in self._model.fields}

    def _outcome(self, row: Row, name: str) -> Outcome:
        if name in row.labels:
            return Outcome("given")
        entry = self._entry_of.get(row.number)
        if name in row.guessed and (entry is None or shown_cell(entry, name)):
            return Outcome("filled", row.guessed[name], confidence_of(self._rows, row, name))
        is_asked = entry is not None and name in entry.doubts
        is_meant = self._rows.note(row, name, "status").lower() == "not_applicable"
        return Outcome("not_applicable" if is_meant and not is_asked else "review")

    def explained_outcomes(self) -> CellsOf:
        """As `outcomes`, with the evidence for each filled cell. The served table does not hold that."""
        settled = settle(self._model.engine, self._rows, self.final.options, self.answered, explains=True).outcomes
        return lambda row: {
            name: replace(own, evidence=settled[row.number][name].evidence) for name, own in self.outcomes(row).items()
        }

    @cached_property
    def _first_outcomes(self) -> Outcomes:
        """Before anyone said anything. Only a change from these is due to people, and not to unknown options."""
        rows = []
        for row in self._rows.rows:
            labels = row.labels | {name: self.final.given(row, name) for name in self.final.typed(row)}
            rows.append(replace(row, labels={name: cell for name, cell in labels.items() if cell}))
        return settle(self._model.engine, replace(self._rows, rows=rows), self.final.options, None).outcomes

    def _take_typed_cells(self) -> None:
        """What people typed into the served table is an answer too, so that `fill` and `train` get it."""
        changes: list[tuple[Row, LogEntry]] = []
        for row in self._rows.rows:
            for name, cell in self.final.typed(row).items():
                if not self._has_seen(row, name, cell):
                    changes += self._changes(row, name, cell, [""])
        if changes:
            self._record(changes)

    def _has_seen(self, row: Row, name: str, cell: str) -> bool:
        """Whether the row has an answer that says this, or that was given in view of it."""
        answer = self.answered.of(row).get(name)
        if answer is None:
            return False
        if name not in row.labels:
            return True
        meant = partial(meaning, self._rows.schema.field(name), separator=self._rows.schema.separator)
        changes = [change for own in self.answered.records[row.number] for change in own.history.get(name, ())]
        seen = [answer, *(shown for change in changes for shown in change.shown[:1])]
        return meant(cell) in map(meant, seen)

    def _changes(self, row: Row, name: str, value: str, people: list[str]) -> Iterable[tuple[Row, LogEntry]]:
        id_column = self.answered.id_column
        for cells in self.answered.names_of(row):
            change = LogEntry(
                row=cells,
                id_header="" if id_column is None else self._rows.table.header[id_column],
                field=name,
                value=value,
                shown=[(row.labels | row.guessed).get(name, "")],
                given=self.final.given(row, name),
                people=people,
            )
            yield row, change

    def _record(self, changes: Sequence[tuple[Row, LogEntry]]) -> None:
        records = self.answers.record([change for _, change in changes])
        for (row, _), record in zip(changes, records, strict=True):
            self.answered.records.setdefault(row.number, [record])

    def _count_open(self) -> None:
        self.open: dict[str, list[str]] = {}
        self.open_counts: Counter[str] = Counter()
        self.cell_counts = Counter(name for entry in self.entries.values() for name in entry.doubts)
        for entry in (entry for entry in self.entries.values() if entry.doubts):
            self._note_open(entry)

    def _note_open(self, entry: QueuedProduct) -> None:
        said = self.answered.of(entry.row)
        names = [name for name in entry.doubts if name not in said]
        self.open_counts.subtract(self.open.get(entry.id, ()))
        self.open_counts.update(names)
        self.open[entry.id] = names
        if not names:
            del self.open[entry.id]


def _decision(outcome: Outcome) -> tuple[str, str | None]:
    return outcome.status, outcome.value if outcome.status == "filled" else None
