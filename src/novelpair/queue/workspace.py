"""The work behind the page without a model: an uploaded table, its columns, its fill and its queue.

Each upload has a numbered folder, so a new table replaces no earlier answers. The last one with a record is on show.
"""

import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

import novelpair
from novelpair.audit.columns import Columns, propose_columns
from novelpair.errors import NovelpairError, check_choice
from novelpair.io.files import existing_path, write_whole
from novelpair.io.locating import only_within
from novelpair.progress import log
from novelpair.queue.job import Job, Step
from novelpair.queue.session import Conflict, Progress, Queue, open_queue, sole_writer
from novelpair.tables.copies import COPY_SUFFIXES
from novelpair.workflows.fill import FieldSummary, fill

_RECORD = "work.json"
_LONGEST_NAME = 60

Use = Literal["field", "text", "photos"]


class FillSummary(BaseModel):
    fields: list[FieldSummary]
    passed_over: dict[str, str]
    warnings: list[str]


class Work(BaseModel):
    """The record of one upload, which outlasts a restart."""

    version: Literal[1] = 1
    name: str
    proposed: Columns
    uses: dict[str, Use]
    """By header. Any other column is left alone."""
    summary: FillSummary | None = None


@dataclass(frozen=True)
class Status:
    work: Work | None
    step: Step | None
    """While a table is being read or filled."""
    error: str | None
    """Why the last step failed."""
    progress: Progress | None
    """The queue's."""


@contextmanager
def open_workspace(folder: Path, reading: Mapping[str, Any], **training: Any) -> Iterator["Workspace"]:
    """`reading` applies to every upload. `training` are further arguments of `fill`."""
    if reading.get("download"):
        raise NovelpairError("The server fetches nothing for an uploaded table. Give --images-root, not --download.")
    folder = folder.expanduser().resolve()
    with sole_writer(folder / _RECORD, "--work"), ExitStack() as queue_stack:
        yield Workspace(folder, reading, training, queue_stack)


class Workspace:
    """Safe for many threads. One job runs at a time."""

    def __init__(
        self, folder: Path, reading: Mapping[str, Any], training: Mapping[str, Any], queue_stack: ExitStack
    ) -> None:
        self.folder = folder
        self._reading = dict(reading)
        self._training = training
        self._photo_folders = [existing_path(reading["images_root"])] if reading.get("images_root") else []
        self._queue_stack = queue_stack
        self._queue: Queue | None = None
        self._job: Job | None = None
        self._lock = threading.Lock()
        self._work: Work | None = None
        self._place = max((own for own in self._uploads() if (own / _RECORD).is_file()), key=_number, default=folder)
        if self._place != folder:
            self._work = _read_work(self._place / _RECORD)
            # Before any request, for a page that is still open may be trying to save its last answer.
            self._start("Opening your work", lambda _: self._open_queue()).wait()

    def status(self) -> Status:
        job = self._job
        step = job.step if job else None  # First, so that a job which has ended has left its results.
        work, queue = self._work, self._queue
        error = self._as_uploaded(job.error) if job and job.error else None
        return Status(work, step, error, queue.progress() if queue else None)

    def queue(self) -> Queue:
        if queue := self._queue:
            return queue
        raise NovelpairError("No table is filled yet. Start on the first page.")

    def upload(self, name: str, content: bytes) -> None:
        """Starts to find the table's columns. If it is refused, the earlier table stays on show."""
        self._start("Looking at the columns", lambda _: self._propose(_file_name(name), content))

    def fill(self, uses: Mapping[str, Use]) -> None:
        """Starts to train and fill. Answers that were given about this table are kept."""
        if self._work is None:
            raise NovelpairError("Upload a table first.")
        for name in uses:
            check_choice("column", name, [*_uses_in(self._work.proposed), *self._work.proposed.passed_over])
        if "field" not in uses.values():
            raise NovelpairError("Choose at least one column to fill.")
        self._start("Learning from your table", lambda job: self._fill(dict(uses), job))

    def _start(self, text: str, work: Callable[[Job], None]) -> Job:
        def confined(job: Job) -> None:
            with only_within(self._photo_folders):
                work(job)

        with self._lock:
            if self._job and self._job.step:
                raise Conflict("The server is still at work on a table. Try again when that is done.")
            self._job = Job(text, confined)
            return self._job

    def _uploads(self) -> list[Path]:
        return [place for place in self.folder.iterdir() if place.name.isdecimal()]

    def _propose(self, name: str, content: bytes) -> None:
        place = self.folder / str(max(map(_number, self._uploads()), default=0) + 1)
        try:
            write_whole(place / "upload" / name, content)
            columns = propose_columns(place / "upload" / name, **self._reading)
        except BaseException:
            shutil.rmtree(place, ignore_errors=True)
            raise
        self._close_queue()
        self._place = place
        self._save(Work(name=name, proposed=columns, uses=_uses_in(columns)))

    def _fill(self, uses: dict[str, Use], job: Job) -> None:
        assert self._work
        work = self._work.model_copy(update={"uses": uses, "summary": None})
        self._close_queue()
        self._save(work)
        reading = self._reading | _overrides(work)
        table = self._place / "upload" / work.name
        export = fill(table, self._filled(work), save_model=self._place / "model", **self._training, **reading)
        warnings = list(map(self._as_uploaded, job.warnings))
        passed_over = export.columns.passed_over | {
            name: reason for name, reason in work.proposed.passed_over.items() if name not in uses
        }
        summary = FillSummary(fields=export.summary, passed_over=passed_over, warnings=warnings)
        self._save(work.model_copy(update={"summary": summary}))
        log.info("Opening the queue.")
        self._open_queue()

    def _filled(self, work: Work) -> Path:
        suffix = Path(work.name).suffix.lower()
        return self._place / f"filled{suffix if suffix in COPY_SUFFIXES else '.xlsx'}"

    def _open_queue(self) -> None:
        if self._work and self._work.summary:
            model = novelpair.load(self._place / "model", device=self._training.get("device", "auto"))
            opening = {name: self._reading[name] for name in ("images_root", "encoding") if name in self._reading}
            opened = open_queue(model, self._filled(self._work), self._place / "answers.csv", **opening)
            self._queue = self._queue_stack.enter_context(opened)

    def _close_queue(self) -> None:
        self._queue = None
        self._queue_stack.close()

    def _save(self, work: Work) -> None:
        write_whole(self._place / _RECORD, work.model_dump_json(indent=1))
        self._work = work

    def _as_uploaded(self, message: str) -> str:
        """Names the table as its user knows it, without the server's folders."""
        sep = re.escape(os.sep)
        return re.sub(rf"{re.escape(str(self.folder))}{sep}\d+{sep}(upload{sep})?", "", message)


def _number(place: Path) -> int:
    return int(place.name)


def _read_work(record: Path) -> Work:
    try:
        return Work.model_validate_json(record.read_bytes())
    except ValidationError:
        raise NovelpairError(
            f"{record} is damaged, or from a later release. Upgrade novelpair, or give --work another folder."
        ) from None


def _file_name(given: str) -> str:
    """The end of the name, with nothing that a path gives a meaning to."""
    return re.sub(r"[^\w.() -]", "_", re.split(r"[/\\]", given)[-1])[-_LONGEST_NAME:].strip(". ") or "table"


def _uses_in(columns: Columns) -> dict[str, Use]:
    uses: dict[str, Use] = dict.fromkeys(columns.text, "text")
    if columns.photos:
        uses[columns.photos] = "photos"
    return uses | {field.name: "field" for field in columns.fields}


def _overrides(work: Work) -> dict[str, Any]:
    """The options that the command would need. What was left as proposed needs none, and is chosen as it would be."""

    def named(uses: Mapping[str, Use], use: Use) -> list[str]:
        return sorted(name for name, own in uses.items() if own == use)

    proposed = _uses_in(work.proposed)
    options: dict[str, Any] = {}
    if named(work.uses, "field") != named(proposed, "field"):
        options["field"] = named(work.uses, "field")
    if named(work.uses, "text") != named(proposed, "text"):
        text = [name for name in proposed | work.uses if work.uses.get(name) == "text"]  # The title stays first.
        options |= {"text_column": text or None, "no_text": not text}
    if work.proposed.photos and not named(work.uses, "photos"):
        options["no_photos"] = True
    return options
