"""Commands that judge a model or ship it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table, say_written
from novelpair.cli.reading import read_data, reading_arguments

if TYPE_CHECKING:
    from novelpair.evaluation.comparison import Comparison, PairErrors
    from novelpair.evaluation.paired import Difference
    from novelpair.evaluation.results import Evaluation
    from novelpair.model import Model

World = Annotated[str, Option(help="closed: the seen pairs and the split's. open: every pair.")]
_PAIRS_SHOWN = 3


def is_benchmark(model: "Model") -> bool:
    """A shop's terminal speaks of fields, and a researcher's of pairs."""
    return model.schema.is_one_pair and not model.schema.text and model.summary.expected.new_share_source != "estimated"


def evaluate(
    context: Context,
    model: options.ModelFolder,
    data: options.Data,
    split: options.Split = "test",
    world: World = "closed",
    top_k: Annotated[int, Option(help="A hit is the true pair among this many.")] = 1,
    feasibility: options.Feasibility = None,
    feasibility_threshold: options.FeasibilityThreshold = None,
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    scores: Annotated[Path | None, Option(help="Also write the matrix of scores to this .npz file.")] = None,
    json: options.Json = False,
) -> None:
    """Score a model on labelled images."""
    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    dataset = read_data(context, data, schema=loaded.schema)
    if scores:
        novelpair.write_scores(loaded, dataset, scores, split=split, world=world)
    result = novelpair.evaluate(
        loaded,
        dataset,
        split,
        world,
        top_k,
        strict=strict,
        feasibility=feasibility,
        feasibility_threshold=feasibility_threshold,
    )
    if json:
        say_json(result)
        return
    if loaded.schema.is_one_pair and loaded.reads_photos and result.images:
        _say_evaluation(result)
    _say_fields(result)
    if scores:
        say(f"Wrote {scores}.")


def _say_fields(result: "Evaluation") -> None:
    rows: list[list[object]] = [["field", "rows", "percent", ""]]
    for name, figures in result.fields.items():
        images = f"{figures['images']:,.0f}"
        if "f1" in figures:
            rows.append([name, images, figures["f1"], "F1"])
        else:
            rows.append([name, images, figures["accuracy"], "accuracy"])
    say_table(rows)
    if result.row_accuracy is not None:
        say(f"In {result.row_accuracy:.1f}% of rows, every field is right.")


def _say_evaluation(result: "Evaluation") -> None:
    say(
        f"{result.images:,} {result.split or 'labelled'} images, "
        f"{result.candidates:,} candidates ({result.world} world), top {result.top_k}. "
        f"Split fingerprint {result.split_fingerprint}."
    )
    if result.feasibility:
        say(f"Unseen pairs with a feasibility below {result.feasibility['threshold']:.3f} are ruled out.")
    calibrated = result.calibrated
    causal = result.causal_protocol
    retrieval = result.retrieval
    assert retrieval and result.reliability  # The evaluation of a model has both.
    say_table(
        [
            ["percent", "seen", "unseen", "harmonic", "area"],
            ["At the model's own bias", calibrated.seen, calibrated.unseen, calibrated.hm, ""],
            ["Best of the bias sweep, AUC", result.best_seen, result.best_unseen, result.best_hm, result.auc],
            ["  by chance", *(result.chance.get(name) for name in ("best_seen", "best_unseen", "best_hm", "auc"))],
            ["Causal's protocol, AUSUC", causal.seen, causal.unseen, causal.harmonic, causal.ausuc],
            [f"Search, precision at {retrieval.k}", retrieval.seen_precision, retrieval.unseen_precision, "", ""],
            ["Search, mAP", retrieval.seen_map, retrieval.unseen_map, "", ""],
        ]
    )
    say(
        f"Attribute {result.attribute_accuracy:.1f}%, object {result.object_accuracy:.1f}%. "
        f"Calibration error {result.reliability.error:.3f}."
    )
    errors = result.errors
    if errors:
        say(
            f"Of the mistakes on unseen pairs, {errors.attribute_right:.0f}% have the attribute right, "
            f"{errors.object_right:.0f}% the object and {errors.neither_right:.0f}% neither."
        )
    if result.pida:
        say(f"PIDA: attribute {result.pida.attribute:.3f}, object {result.pida.object:.3f}.")
    if result.auc is None:
        say(f"n/a: {result.undefined['auc']}.")
    say(*result.notes)


def compare(
    context: Context,
    model_a: Annotated[Path, Argument(metavar="MODEL_A", help="A folder written by train.")],
    model_b: Annotated[Path, Argument(metavar="MODEL_B", help="The model to compare it with.")],
    data: options.Data,
    out: Annotated[Path | None, Option(help="An HTML file for the figures, and where each model wins.")] = None,
    split: options.Split = "test",
    world: World = "closed",
    device: options.Device = "auto",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Say which of two models is better, how surely, and where."""
    from novelpair.data.outputs import check_output
    from novelpair.report.html import PAGE_SUFFIXES
    from novelpair.workflows.compare import shared_schema

    a = novelpair.load(model_a, device=device)
    b = novelpair.load(model_b, device=device)
    dataset = read_data(context, data, schema=shared_schema(a, b))
    if out:
        check_output(out, PAGE_SUFFIXES, dataset)
    result = novelpair.compare(a, b, dataset, split, world, strict=strict)
    if out:
        novelpair.write_comparison(result, out, names=(str(model_a), str(model_b)))
    if json:
        say_json(result)
        return
    say(f"A is {model_a} ({a.method}). B is {model_b} ({b.method}).")
    _say_comparison(result)
    if out:
        say(f"Wrote {out}.")


def _say_comparison(result: "Comparison") -> None:
    from novelpair.evaluation.comparison import HEADLINES

    fingerprint = f" Split fingerprint {result.split_fingerprint}." if result.is_about_pairs else ""
    say(f"{result.images:,} {result.split or 'labelled'} rows.{fingerprint}")
    figures: dict[str, Difference | None] = {**result.fields, "Rows right": result.rows}
    figures |= {heading: result.figure(name) for name, heading in HEADLINES.items() if result.is_benchmark}
    rows: list[list[object]] = [["percent", "A", "B", "A − B", "95% interval", "excludes zero"]]
    for heading, found in figures.items():
        if found is None:
            rows.append([heading, None, None, "", "", ""])
            continue
        interval = f"{found.low:+.1f} to {found.high:+.1f}"
        rows.append(
            [heading, found.a, found.b, f"{found.difference:+.1f}", interval, "yes" if found.excludes_zero else "no"]
        )
    say_table(rows)
    say(result.verdict())
    if not result.is_benchmark:
        return
    say(*sorted({f"n/a: {result.undefined[name]}." for name in HEADLINES if name in result.undefined}))

    wins = result.wins()
    losses = result.losses()
    say(f"A errs less on {len(wins):,} of the pairs, and B on {len(losses):,}.")
    if wins or losses:
        rows = [["pair", "images", "A's errors", "B's errors"]]
        for pair in wins[:_PAIRS_SHOWN] + losses[:_PAIRS_SHOWN]:
            rows.append([f"{pair.attribute} {pair.object}", pair.images, _errors_cell(pair.a), _errors_cell(pair.b)])
        say_table(rows)
    for name, side in ("A", result.a), ("B", result.b):
        if side.errors:
            ratio = "" if side.error_ratio is None else f": a ratio of {side.error_ratio:.1f}"
            say(
                f"Without bias, {name} takes {side.errors.unseen_as_seen:.0f}% of unseen images for a seen pair "
                f"and {side.errors.unseen_as_unseen:.0f}% for another unseen one{ratio}."
            )


def _errors_cell(errors: "PairErrors") -> str:
    cell = f"{errors.error_rate:.0f}% ({'seen' if errors.seen else 'unseen'})"
    if errors.mistaken_for:
        cell += f", most as {' '.join(errors.mistaken_for)}"
    return cell


def report(
    context: Context,
    model: options.ModelFolder,
    data: options.Data,
    out: Annotated[Path, Option(help="The HTML file to write.")],
    split: options.Split = "test",
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Write a page on what fill would do to a table, and where the model goes wrong."""
    loaded = novelpair.load(model, backbone=backbone, device=device, new_share=new_share)
    novelpair.write_report(loaded, data, out, split=split, name=str(model), **reading_arguments(context))
    say_written(out, json)


def export(
    model: options.ModelFolder,
    out: Annotated[Path, Option(help="The .onnx file to write, or with --bundle the folder.")],
    bundle: Annotated[
        bool, Option("--bundle", help="Write a model that holds its backbone too, and runs without torch.")
    ] = False,
    backbone: options.MovedBackbone = None,
    json: options.Json = False,
) -> None:
    """Write a bundle, or one ONNX graph from pixels to pair probabilities."""
    novelpair.load(model, backbone=backbone, device="cpu").export(out, bundle=bundle)
    say_written(out, json)
