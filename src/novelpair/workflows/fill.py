"""From an export to a filled table in one step. `audit.columns.propose_columns` makes the choice of columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from novelpair.audit.columns import NO_BETTER, Columns, check_has_fields, propose_columns, warn_of_unread_photos
from novelpair.audit.learnability import STANDARD_ERRORS
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import TableSource
from novelpair.errors import some
from novelpair.filling.bars import MinPrecision
from novelpair.filling.combinations import Listed
from novelpair.filling.writing.results import Filled
from novelpair.filling.writing.tables import FillOptions, check_fill_outputs, fill_table
from novelpair.io.files import PathLike
from novelpair.model import Model
from novelpair.pairs.new_share import NewShare
from novelpair.progress import log
from novelpair.storage.model_folder import claim
from novelpair.workflows.train import train

_HOW_TO_OPEN = "images_root", "encoding", "sheet_name", "download"
"""The arguments for reading that a model does not remember."""


@dataclass(frozen=True)
class FieldSummary:
    """What became of one column's blanks.

    Attributes:
        name: Its header.
        blanks: The cells that were blank, or held an earlier guess.
        filled: Those that the model filled.
        expected_right: How many of those should be right.
        left: Those that are left for a person.
        not_applicable: Those that such a product does not have.
    """

    name: str
    blanks: int
    filled: int
    expected_right: int
    left: int
    not_applicable: int


@dataclass(frozen=True)
class FilledExport:
    """What `fill` did.

    Attributes:
        columns: Those that were read, learnt and passed over.
        summary: A line for each field that had blanks.
        filled: The details, as `Model.fill` gives them.
        model: The model that was trained, which the queue needs.
    """

    columns: Columns
    summary: list[FieldSummary]
    filled: Filled
    model: Model


def fill(
    table: TableSource,
    out: PathLike | None = None,
    *,
    save_model: PathLike | None = None,
    min_precision: MinPrecision | None = None,
    answers: PathLike | None = None,
    no_notes: bool = False,
    changes: PathLike | None = None,
    group: str | None = None,
    skip_rows: Mapping[str, str | Sequence[str]] | None = None,
    closed: str | Sequence[str] = (),
    allowed: Listed | None = None,
    forbidden: Listed | None = None,
    new_share: NewShare = "auto",
    backbone: str | None = None,
    seed: int = 0,
    device: str = "auto",
    executor: str = "local",
    strict: bool = False,
    **reading: Any,
) -> FilledExport | Any:
    """Learn from a table's own labelled cells, and fill its blanks. `propose_columns` says which columns that takes.

    Args:
        table: A table or a DataFrame.
        out: The file to write. A DataFrame needs none.
        save_model: A folder in which to keep the model.
        min_precision: As in `Model.fill`.
        answers: As in `Model.fill`. They are learnt too.
        no_notes: As in `Model.fill`.
        changes: As in `Model.fill`.
        group: As in `train` and `Model.fill`.
        skip_rows: As in `Model.fill`.
        closed: As in `train`.
        allowed: As in `Model.fill`.
        forbidden: As in `Model.fill`.
        new_share: As in `train`.
        backbone: As in `train`.
        seed: As in `train`.
        device: As in `train`.
        executor: As in `train`.
        strict: As in `train`.
        **reading: As in `read_dataset`. `field`, `text_column` and `path_column` override the choice of columns.

    Returns:
        The columns, the counts and the model. Without `out`, the filled DataFrame.

    Example:
        >>> novelpair.fill("export.csv", "filled.csv").summary[0].filled
        70
    """
    opening = {name: reading[name] for name in _HOW_TO_OPEN if name in reading}
    options = FillOptions(
        min_precision, group, new_share, allowed, forbidden, skip_rows, answers, no_notes, changes, opening
    )
    check_fill_outputs(table, out, options)
    if save_model:
        claim(save_model)  # Better refused now than after the wait.
    training = {"group": group, "closed": closed, "new_share": new_share, "backbone": backbone, "seed": seed}
    training |= {"device": device, "executor": executor, "strict": strict}
    columns, model = choose_and_train(table, reading, training, answers)
    if save_model:
        model.save(save_model)
    was_named = Reading(**reading).named_fields
    complete = [field.name for field in columns.fields if not field.blanks and not was_named]
    filled = fill_table(model.engine, table, out, replace(options, only_evidence=complete))
    if not out:
        return filled
    return FilledExport(columns, [line for line in summary_of(filled) if line.name not in complete], filled, model)


def choose_and_train(
    table: TableSource, reading: Mapping[str, Any], training: Mapping[str, Any], answers: PathLike | None = None
) -> tuple[Columns, Model]:
    """The proposal rests on a quick trial. A field that then fails the full one is dropped, unless it was named."""
    columns = propose_columns(table, **reading)
    warn_of_unread_photos(columns, reading)
    while True:
        check_has_fields(columns)
        log.info("Learning %s.", some([field.name for field in columns.fields], 30))
        model = train([table, answers] if answers else table, **training, **{**reading, **columns.reading()})
        failed = [] if Reading(**reading).named_fields else _no_better_than_commonest(model, columns)
        if not failed:
            return columns, model
        kept = [field for field in columns.fields if field.name not in failed]
        columns = replace(columns, fields=kept, passed_over=columns.passed_over | dict.fromkeys(failed, NO_BETTER))


def _no_better_than_commonest(model: Model, columns: Columns) -> list[str]:
    """A field that has not passed the quick trial must win by more than luck would give."""
    names = []
    for field in columns.fields:
        estimate = model.summary.expected.fields[field.name]
        if estimate is None:
            continue
        error = math.sqrt(estimate.commonest * (100 - estimate.commonest) / estimate.images)
        margin = STANDARD_ERRORS * error if field.accuracy is None else 0
        if estimate.accuracy <= estimate.commonest + margin:
            names.append(field.name)
    return names


def summary_of(filled: Filled) -> list[FieldSummary]:
    lines = []
    for name, counts in filled.fields.items():
        if blanks := sum(counts.values()) - counts["given"]:
            right = round(filled.expected_right[name])
            left = counts["review"] + counts["skipped"]
            lines.append(FieldSummary(name, blanks, counts["filled"], right, left, counts["not_applicable"]))
    return lines
