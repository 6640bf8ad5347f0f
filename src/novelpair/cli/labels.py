"""The command that questions the labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table
from novelpair.cli.reading import read_data
from novelpair.errors import NovelpairError
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.reviewing.rating import Agreement
    from novelpair.reviewing.suspects import Review


def review(
    context: Context,
    data: options.Data,
    top_k: Annotated[int | None, Option(min=1, help="Cells to list. By default, a tenth of each field.")] = None,
    out: Annotated[Path | None, Option(help="An .html page, or a table, to write.")] = None,
    split: Annotated[str | None, Option(help="Look only at train, val or test.")] = None,
    sheet: Annotated[Path | None, Option(help="Instead, write an HTML sheet on which people rate the labels.")] = None,
    answers: Annotated[list[Path] | None, Option(help="Instead, score a rater's answers. May be repeated.")] = None,
    model: Annotated[
        Path | None, Option(help="A model whose columns to use. It judges rows that it never saw.")
    ] = None,
    seed: options.Seed = 0,
    backbone: options.Backbone = None,
    precision: options.Precision = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """List labels that are probably wrong, or have people rate them."""
    from novelpair.data.outputs import check_output
    from novelpair.report.html import PAGE_SUFFIXES
    from novelpair.report.sheets import write_rating_sheet
    from novelpair.report.suspects import SUFFIXES, write_suspects
    from novelpair.reviewing.rating import questions, score_answers

    if sum(map(bool, (out, sheet, answers))) > 1:
        raise NovelpairError("--out, --sheet and --answers are three different jobs. Give one of them.")
    loaded = novelpair.load(model, device=device) if model else None
    dataset = read_data(context, data, schema=loaded and loaded.schema)
    if out:
        check_output(out, SUFFIXES, dataset)
    if sheet:
        check_output(sheet, PAGE_SUFFIXES, dataset)
    if answers:
        _say_agreement(score_answers(dataset, answers), json)
    elif sheet:
        asked = questions(dataset.named_part(split) if split else dataset, seed)
        write_rating_sheet(dataset, asked, sheet)
        if json:
            say_json({"out": str(sheet), "questions": len(asked)})
        else:
            say(f"Wrote {sheet} with {len(asked)} questions. Score the file that a rater saves with --answers.")
    else:
        result = novelpair.review(
            dataset,
            model=loaded,
            split=split,
            top_k=top_k,
            seed=seed,
            backbone=backbone,
            precision=precision,
            device=device,
        )
        if out:
            write_suspects(result, dataset, out)
            log.info("Wrote %s.", out)
        if json:
            say_json(result)
        elif not out:
            _say_suspects(result)


def _say_suspects(result: "Review") -> None:
    if not result.suspects:
        say(f"No doubtful cell among {result.images:,} rows.")
        return
    has_text = any(suspect.text for suspect in result.suspects)
    table: list[list[object]] = [["row", "field", "label", "suggested", "confidence", "title" if has_text else "path"]]
    for suspect in result.suspects:
        confidence = f"{suspect.suggestion_confidence:.0%}"
        name = suspect.text.partition("\n")[0] or suspect.path
        table.append([suspect.row, suspect.field, suspect.value, suspect.suggested_value, confidence, name])
    say_table(table)


def _say_agreement(agreement: "Agreement", json: bool) -> None:
    if json:
        say_json(agreement)
        return
    say(f"{agreement.answers} answers from {agreement.raters} rater(s), in percent:")
    say_table(
        [
            ["", "top 1", "top 2"],
            ["Agreement with the labels, balanced", agreement.top_1, agreement.top_2],
            ["Sanity items", agreement.sanity_top_1, agreement.sanity_top_2],
            ["None of these, or don't know", agreement.unsure, ""],
        ]
    )
