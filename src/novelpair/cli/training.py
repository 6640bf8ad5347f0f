"""The command that trains a model."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.columns import say_passed_over
from novelpair.cli.models import is_benchmark
from novelpair.cli.output import say, say_json, say_table
from novelpair.cli.reading import data_words, reading_arguments
from novelpair.errors import NovelpairError

if TYPE_CHECKING:
    from novelpair.filling.summary import Change
    from novelpair.model import Model


def train(
    context: Context,
    data: Annotated[
        list[Path],
        Argument(metavar="DATA...", help="Tables, folder trees or a benchmark. A later row overrides an earlier one."),
    ],
    out: Annotated[Path, Option(help="The model's folder.")],
    previous: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Take this model's columns and settings, and compare with it."),
    ] = None,
    method: Annotated[str | None, Option(help="By default auto. See novelpair methods.")] = None,
    recipe: options.Recipe = None,
    settings: options.Set = None,
    seed: options.Seed = 0,
    group: options.Group = None,
    closed: options.Closed = None,
    new_share: options.NewShare = "",
    backbone: options.Backbone = None,
    features: options.Features = None,
    precision: options.Precision = None,
    input_size: options.InputSize = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    force: Annotated[
        bool, Option("--force", help="Replace the --from model even by one of under half its rows.")
    ] = False,
    history: Annotated[
        Path | None, Option(help="Write each epoch's losses and validation figure: .csv for data, .pdf for a plot.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train a model, and say what to expect of it."""
    from novelpair.audit.columns import read_or_choose
    from novelpair.data.outputs import check_output
    from novelpair.storage.model_folder import claim
    from novelpair.workflows.train import remembered_reading

    earlier = novelpair.load(previous, device=device, executor=executor) if previous else None
    reading = reading_arguments(context, **remembered_reading(earlier) if earlier else {})
    dataset, columns = (novelpair.read_dataset(data, **reading), None) if method else read_or_choose(data, **reading)
    if history:
        from novelpair.experiments.output.history import PICTURE_SUFFIXES, write_history
        from novelpair.tables.writing import WRITABLE_SUFFIXES

        check_output(history, WRITABLE_SUFFIXES + PICTURE_SUFFIXES, dataset)
    claim(out)  # Better refused now than after the wait.
    model = novelpair.train(
        dataset,
        method=method,
        backbone=backbone,
        features=features,
        precision=precision,
        recipe=recipe,
        settings=options.parse_settings(settings),
        seed=seed,
        group=group,
        closed=closed or (),
        device=device,
        executor=executor,
        strict=strict,
        new_share=new_share or None,
        previous=earlier,
        input_size=input_size,
    )
    if earlier and previous and not force and out.expanduser().resolve() == previous.expanduser().resolve():
        _check_not_shrunk(out, earlier, model)
    model.save(out)
    if history:
        write_history({model.method: model.history}, history)
    if json:
        inputs = {"photo": model.reads_photos, "text": model.schema.text}
        epochs = [epoch.model_dump() for epoch in model.history]
        say_json(
            {
                "model": str(out),
                "method": model.method,
                "inputs": inputs,
                **model.summary.model_dump(),
                "history": epochs,
            }
        )
        return

    evidence = ["photos"] * model.reads_photos + [f'"{name}"' for name in model.schema.text]
    say(f"Trained {model.method} on {model.summary.images:,} rows, from {' and '.join(evidence)}. Saved in {out}.")
    say_expected(model)
    if columns:
        say_passed_over(columns)
    if earlier:
        _say_change(model.summary.change)
    held_out = [split for split in ("test", "val") if dataset.splits is not None and split in dataset.splits]
    if held_out:
        words = ["report", str(out), *data_words(context, data[0]), "--split", held_out[0], "--out", "report.html"]
        say(f"For a report: novelpair {shlex.join(words)}")
    elif data[0].is_file():
        root = ["--images-root", str(context.obj["images_root"])] if "images_root" in context.obj else []
        words = ["fill", str(out), str(data[0]), *root, "--out", "filled.csv"]
        say(f"To fill the blanks: novelpair {shlex.join(words)}")


def _check_not_shrunk(folder: Path, earlier: "Model", model: "Model") -> None:
    before, after = earlier.summary.images, model.summary.images
    if after < before / 2:
        raise NovelpairError(
            f"{folder} has learnt {before:,} rows, and the new model only {after:,}, so it is not replaced. A model "
            "learns only from the tables that you name: give the earlier ones too, or another --out, or --force."
        )


def say_expected(model: "Model") -> None:
    summary = model.summary
    rows: list[list[object]] = [["percent", "accuracy", "95% interval", "commonest value", "filled at 0.9"]]
    for name, estimate in summary.expected.fields.items():
        if estimate is None:
            rows.append([name, None, "", "", "none, until answers measure it"])
            continue
        interval = f"{estimate.low:.1f} to {estimate.high:.1f}"
        rows.append([name, estimate.accuracy, interval, estimate.commonest, estimate.accepted])
    say_table(rows)
    say(*summary.rules)
    if is_benchmark(model):
        say(*summary.sentences())
    if not summary.refitted:
        say("These figures are from the validation split, which also tuned the model, so they lean high.")


def _say_change(change: "Change | None") -> None:
    if change is None:
        say("There is no before and after: that needs a val or test split, or about 40 new cells in one column.")
        return
    cells = "a quarter of the new cells" if change.source == "new" else f"the {change.source} split"
    say(f"Before and after, on {cells}, which neither model had learnt:")
    rows: list[list[object]] = [["percent", "rows", "before", "after", "95% interval of the change"]]
    for name, field in change.fields.items():
        rows.append([name, f"{field.images:,}", field.before, field.after, f"{field.low:+.1f} to {field.high:+.1f}"])
    say_table(rows)
    if change.source == "new":
        say("The saved model has learnt those cells too. Cells from the queue are harder than most.")
