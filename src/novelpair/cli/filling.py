"""The command that fills a table's blanks."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table
from novelpair.errors import some
from novelpair.progress import log


def fill(
    model: options.ModelFolder,
    table: Annotated[Path, Argument(metavar="TABLE", help="A table with a path column and blank label cells.")],
    out: Annotated[Path, Option(help="The .csv, .tsv, .xlsx or .parquet file to write.")],
    min_precision: options.MinPrecision = None,
    group: Annotated[str | None, Option(help="A column, such as a product id, whose rows' photos are pooled.")] = None,
    new_share: options.NewShare = "auto",
    path_column: options.PathColumn = None,
    images_root: options.ImagesRoot = None,
    encoding: options.Encoding = None,
    sheet_name: options.SheetName = None,
    download: options.Download = False,
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    json: options.Json = False,
) -> None:
    """Copy a table, with its blank label cells filled."""
    from novelpair.datasets.fill_table import STATUSES, check_fill_output

    check_fill_output(table, out)
    precisions = options.parse_precisions(min_precision)
    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    result = loaded.fill(
        table,
        out,
        min_precision=precisions,
        group=group,
        path_column=path_column,
        images_root=images_root,
        encoding=encoding,
        sheet_name=sheet_name,
        download=download,
    )
    if result.skipped:
        places = [f"row {row.row} ({row.reason})" for row in result.skipped]
        log.warning("%d row(s) are skipped: %s.", len(places), some(places))
    if json:
        say_json(result)
        return
    rows: list[list[object]] = [["field", *STATUSES]]
    for name, counts in result.fields.items():
        rows.append([name, *(f"{count:,}" for count in counts.values())])
    say_table(rows)
    if result.unfamiliar:
        say(
            f"{len(result.unfamiliar):,} row(s) have a photo unlike any in training, and are left for review: "
            f"rows {some(result.unfamiliar)}."
        )
    say(f"Wrote {result.rows:,} rows to {out}.")
    if any(counts["review"] for counts in result.fields.values()):
        say("To settle the cells that are left for review:", f"  {queue_command(model, out, download)}")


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
