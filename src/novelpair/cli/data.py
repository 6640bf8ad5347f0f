"""Commands that work on a data set alone."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.columns import say_inputs, say_passed_over, say_proposed
from novelpair.cli.output import say, say_json, say_table, say_written
from novelpair.cli.reading import read_data, reading_arguments
from novelpair.errors import NovelpairError

if TYPE_CHECKING:
    from novelpair.data.dataset import Dataset


def check(
    context: Context,
    data: options.Data,
    strict: Annotated[bool, Option("--strict", help="Fail on any serious problem.")] = False,
    out: Annotated[Path | None, Option(help="A table to write, with a row for every case of every problem.")] = None,
    json: options.Json = False,
) -> None:
    """Count a data set, list its problems, and show which columns fill would choose."""
    from novelpair.audit.columns import read_or_choose
    from novelpair.audit.findings import finding_records, write_findings
    from novelpair.data.dataset import counted_as
    from novelpair.data.outputs import check_output
    from novelpair.tables.writing import WRITABLE_SUFFIXES

    dataset, columns = read_or_choose(data, **reading_arguments(context))
    if out:
        check_output(out, WRITABLE_SUFFIXES, dataset)
    audit = replace(novelpair.check(dataset), columns=columns)
    findings = finding_records(dataset, audit.problems)
    if out:
        write_findings(out, findings)
    if json:
        document = asdict(replace(audit, problems=[replace(problem, findings=()) for problem in audit.problems]))
        for problem in document["problems"]:
            del problem["findings"]
        say_json({**document, "fields": _field_counts(dataset), "findings": findings})
    else:
        has_pairs = dataset.schema.has_pair and any(dataset.paths) and not columns
        if has_pairs:
            say(
                f"{audit.images:,} {counted_as(dataset)}, {audit.attributes:,} attributes, {audit.objects:,} objects, "
                f"{audit.pairs:,} pairs."
            )
        else:
            say(f"{audit.images:,} {counted_as(dataset)} have a label.")
        if columns:
            say_inputs(columns)
            say_proposed(columns)
            say_passed_over(columns)
        else:
            _say_fields(dataset)
        if has_pairs:
            _say_splits(audit.splits)
        say(*(f"{'Problem' if problem.serious else 'Note'}: {problem.message}" for problem in audit.problems))
        if not audit.problems:
            say("No problems found.")
        if out:
            say(f"Wrote {len(findings):,} row(s) to {out}.")
    serious = sum(problem.serious for problem in audit.problems)
    if strict and serious:
        raise NovelpairError(f"{dataset.source} has {serious} serious problem(s).")


def _field_counts(data: "Dataset") -> dict[str, dict[str, int]]:
    """For each field: its distinct values, its labelled and blank cells, and the labelled ones in each split."""
    from novelpair.data.dataset import SPLITS, labels_by_field, one_row_each
    from novelpair.labels.schema import has_label, used_values

    data = one_row_each(data)
    fields = {}
    for field, labels in labels_by_field(data).items():
        labelled = has_label(labels)
        counts = {
            "values": len(used_values(field, labels).values),
            "labelled": int(labelled.sum()),
            "blank": int((~labelled).sum()),
        }
        if data.splits is not None:
            counts |= {name: int(labelled[data.splits == name].sum()) for name in SPLITS}
        fields[field.name] = counts
    return fields


def _say_fields(data: "Dataset") -> None:
    fields = _field_counts(data)
    rows: list[list[object]] = [["field", *next(iter(fields.values()))]]
    for name, counts in fields.items():
        rows.append([name, *counts.values()])
    say_table(rows)


def _say_splits(splits: dict[str, dict[str, int]]) -> None:
    if splits:
        say_table(
            [
                ["split", "images", "seen pairs", "unseen pairs"],
                *([name, *row.values()] for name, row in splits.items()),
            ]
        )


def split(
    context: Context,
    data: options.Data,
    out: Annotated[Path, Option(help="The table to write.")],
    unseen: Annotated[float, Option(help="Share of pairs to keep out of training.")] = 0.3,
    group: options.Group = None,
    overlapping: Annotated[bool, Option("--overlapping", help="Give val and test the same unseen pairs.")] = False,
    exact_ratio: Annotated[
        bool, Option("--exact-ratio", help="Meet --unseen even if that disconnects the pairs, as AO-CLEVr does.")
    ] = False,
    seed: options.Seed = 0,
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Make a split in which some pairs are never trained on."""
    from novelpair.audit.checking import split_counts
    from novelpair.data.outputs import check_output
    from novelpair.data.warnings import Warnings
    from novelpair.tables.writing import WRITABLE_SUFFIXES

    dataset = read_data(context, data)
    check_output(out, WRITABLE_SUFFIXES, dataset)
    Warnings(dataset.source, strict).show(*dataset.problems)
    result = novelpair.split_dataset(
        dataset, unseen=unseen, group=group, overlapping=overlapping, exact_ratio=exact_ratio, seed=seed
    )
    novelpair.write_dataset(result, out)
    if json:
        say_json({"out": str(out), "splits": split_counts(result), "fields": _field_counts(result)})
    else:
        _say_fields(result)
        _say_splits(split_counts(result))
        say(f"Wrote {out}.")


def embed(
    context: Context,
    data: options.Data,
    method: Annotated[str, Option(help="Whose default backbone and features to use.")] = "auto",
    backbone: options.Backbone = None,
    features: options.Features = None,
    input_size: options.InputSize = None,
    precision: options.Precision = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Fill the feature cache, as train would."""
    dataset = read_data(context, data)
    result = novelpair.embed(
        dataset,
        method=method,
        backbone=backbone,
        features=features,
        input_size=input_size,
        precision=precision,
        device=device,
        executor=executor,
        strict=strict,
    )
    if json:
        say_json(result)
    else:
        say(
            f"{result.images:,} images: {result.computed:,} computed, {result.cached:,} cached, "
            f"in {result.seconds:.1f} s."
        )


def render(
    out: Annotated[Path, Option(help="The folder to write. A rerun resumes.")],
    per_pair: Annotated[int, Option(help="Images of each of the 24 pairs.")] = 200,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Render an AO-CLEVr-style data set."""
    table = novelpair.render(out, per_pair=per_pair, seed=seed)
    say_written(table, json)
