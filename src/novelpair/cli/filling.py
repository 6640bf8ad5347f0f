"""The command that fills a table's blanks."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table
from novelpair.errors import NovelpairError, some
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.filling.writing.results import Filled


def fill(
    context: Context,
    model: options.ModelFolder,
    table: Annotated[Path, Argument(metavar="TABLE", help="A table with photos or text, and blank label cells.")],
    out: Annotated[Path, Option(help="The .csv, .tsv, .txt, .xlsx, .xlsm or .parquet file to write.")],
    min_precision: options.MinPrecision = None,
    answers: Annotated[Path | None, Option(metavar="FILE", help="The queue's answers, to put into the table.")] = None,
    no_notes: Annotated[bool, Option("--no-notes", help="Add no column, so that the table imports again.")] = False,
    changes: Annotated[Path | None, Option(metavar="FILE", help="A table to write, of every changed cell.")] = None,
    group: Annotated[str | None, Option(help="A column, such as a product id, whose rows' photos are pooled.")] = None,
    skip_rows: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Leave these rows as they are. May be repeated.")
    ] = None,
    closed: options.Closed = None,
    allowed: options.Allowed = None,
    forbidden: options.Forbidden = None,
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Copy a table, with its blank label cells filled where the model is sure."""
    from novelpair.filling.tagging.known import parse_cells
    from novelpair.io.files import check_suffix
    from novelpair.tables.copies import COPY_SUFFIXES

    check_suffix(out, COPY_SUFFIXES)
    result = novelpair.load(model, backbone=backbone, device=device, executor=executor).fill(
        table,
        out,
        min_precision=options.parse_precisions(min_precision),
        answers=answers,
        no_notes=no_notes,
        changes=changes,
        group=group,
        skip_rows=parse_cells(skip_rows, "--skip-rows"),
        closed=closed or (),
        allowed=allowed,
        forbidden=forbidden,
        new_share=new_share,
        **context.obj,
    )
    if result.skipped:
        places = [f"row {row.row} ({row.reason})" for row in result.skipped]
        log.warning("%d row(s) are skipped: %s.", len(places), some(places))
    if json:
        say_json(result)
    else:
        say_filled(result)
        if not no_notes and any(counts["review"] for counts in result.fields.values()):
            say(
                "To settle the cells that are left for review:",
                f"  {queue_command(model, out, 'download' in context.obj)}",
            )
    if len(result.skipped) > (0 if strict else result.rows / 2):
        raise NovelpairError(f"{len(result.skipped):,} of {result.rows:,} rows were skipped. {out} has the others.")


def say_filled(result: "Filled") -> None:
    statuses = next(iter(result.fields.values()))
    say_table(
        [["field", *statuses], *([name, *map("{:,}".format, own.values())] for name, own in result.fields.items())]
    )
    for name, values in result.new_values.items():
        say(f"{name}: {len(values):,} new value(s) were copied from the text: {some(values, 8)}.")
    if result.left_alone:
        say(f"{result.left_alone:,} row(s) are left as they are: further photos, parents, variations or --skip-rows.")
    if result.unfamiliar:
        say(f"{len(result.unfamiliar):,} row(s) have a photo unlike any in training: rows {some(result.unfamiliar)}.")
    if result.less_sure:
        say(f"This table is much less sure than the held-out rows were, in {', '.join(result.less_sure)}.")
    for kind in result.new_kinds:
        words = f' ("{" ".join(kind.words)}")' if kind.words else ""
        say(f"{len(kind.rows):,} rows near {kind.nearest} may be a new {kind.field}{words}: rows {some(kind.rows, 5)}.")
    for name, check in result.checks.items():
        verdict = f" That fails the bar, which is raised to {check.bar:.3f}." if check.tightened else ""
        interval = f"95% interval {check.low:.0f} to {check.high:.0f}%"
        say(f"{name}: {check.precision:.0f}% of {check.cells} checked fills were right ({interval}).{verdict}")
    say(f"Wrote {result.rows:,} rows to {result.out}.")


def queue_command(model: Path, filled: Path, download: bool = False) -> str:
    words = [
        "novelpair",
        "serve",
        str(model),
        "--queue",
        str(filled),
        "--answers",
        str(filled.with_name("answers.csv")),
    ]
    return shlex.join([*words, "--download"] if download else words)
