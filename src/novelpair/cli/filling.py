"""The command that fills a table's blanks."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.columns import say_inputs, say_passed_over
from novelpair.cli.output import say, say_json, say_table
from novelpair.cli.reading import TableCommand
from novelpair.errors import NovelpairError, some
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.filling.writing.results import Filled
    from novelpair.workflows.fill import FilledExport


def fill(
    context: Context,
    paths: Annotated[
        list[Path],
        Argument(metavar="[MODEL] TABLE", help="A table with blank label cells. With no model, it is learnt first."),
    ],
    out: Annotated[Path, Option(help="The .csv, .tsv, .txt, .xlsx, .xlsm or .parquet file to write.")],
    save_model: Annotated[Path | None, Option(metavar="DIR", help="Keep the model that is learnt.")] = None,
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
    backbone: Annotated[str | None, Option(help="As for train. With a model: its backbone, if that has moved.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: Annotated[
        bool, Option("--strict", help="Fail if a row is skipped, there is none, or a text column is missing.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Copy a table, with its blank label cells filled where the model is sure."""
    from novelpair.filling.tagging.known import parse_cells
    from novelpair.io.files import check_suffix
    from novelpair.tables.copies import COPY_SUFFIXES

    check_suffix(out, COPY_SUFFIXES)
    model, table = _model_and_table(context, paths, save_model)
    running: dict[str, Any] = {"backbone": backbone, "device": device, "executor": executor}
    filling: dict[str, Any] = {
        "min_precision": options.parse_precisions(min_precision),
        "answers": answers,
        "no_notes": no_notes,
        "changes": changes,
        "group": group,
        "skip_rows": parse_cells(skip_rows, "--skip-rows"),
        "closed": closed or (),
        "allowed": allowed,
        "forbidden": forbidden,
        "new_share": new_share,
        "strict": strict,
    }
    export = None
    if model:
        result = novelpair.load(model, **running).fill(table, out, **filling, **context.obj)
    else:
        export = novelpair.fill(table, out, save_model=save_model, seed=seed, **running, **filling, **context.obj)
        result = export.filled
    if result.skipped:
        places = [f"row {row.row} ({row.reason})" for row in result.skipped]
        log.warning("%d row(s) are skipped: %s.", len(places), some(places))
    if json and export:
        saved = save_model and str(save_model)
        say_json(asdict(result) | {"columns": export.columns, "summary": export.summary, "model": saved})
    elif json:
        say_json(result)
    else:
        if export:
            say_export(export)
        else:
            say_filled(result)
        if not no_notes and any(counts["review"] for counts in result.fields.values()):
            _say_how_to_settle(model or save_model, out, "download" in context.obj)
    if len(result.skipped) > (0 if strict else result.rows / 2):
        raise NovelpairError(f"{len(result.skipped):,} of {result.rows:,} rows were skipped. {out} has the others.")


def _model_and_table(context: Context, paths: list[Path], save_model: Path | None) -> tuple[Path | None, Path]:
    if len(paths) > 2:
        context.fail("fill takes one table, after a model or alone.")
    if len(paths) == 1:
        if (paths[0] / "model.json").is_file():
            context.fail(f"{paths[0]} is a model. Give the table to fill after it.")
        return None, paths[0]
    of_tables = [option.name for option in TableCommand.reading_options]
    for name in [*(name for name in context.obj if name not in of_tables), *["save_model"] * bool(save_model)]:
        context.fail(f"--{name.replace('_', '-')} is for a fill that learns. Leave out either it or the model.")
    return paths[0], paths[1]


def _say_how_to_settle(model: Path | None, filled: Path, download: bool) -> None:
    if model:
        say("To settle the cells that are left for review:", f"  {queue_command(model, filled, download)}")
    else:
        say("To settle the cells that are left, the queue needs the model: run this again with --save-model model.")


def say_export(export: "FilledExport") -> None:
    say_inputs(export.columns)
    rows: list[list[object]] = [["column", "blanks", "filled", "should be right", "left", "do not apply"]]
    for line in export.summary:
        counts = line.blanks, line.filled, line.expected_right, line.left, line.not_applicable
        rows.append([line.name, *map("{:,}".format, counts)])
    if export.summary:
        say_table(rows if any(line.not_applicable for line in export.summary) else [row[:-1] for row in rows])
    with_blanks = [line.name for line in export.summary]
    if complete := [name for name in export.filled.fields if name not in with_blanks]:
        say(f"No blanks, so read only as evidence: {', '.join(complete)}.")
    say_passed_over(export.columns)
    _say_remarks(export.filled)


def say_filled(result: "Filled") -> None:
    statuses = next(iter(result.fields.values()))
    say_table(
        [["field", *statuses], *([name, *map("{:,}".format, own.values())] for name, own in result.fields.items())]
    )
    _say_remarks(result)


def _say_remarks(result: "Filled") -> None:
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
