"""Commands that make a model, judge it or ship it."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table, say_written


@options.takes_data
def train(
    data: Any,
    data_words: list[str],
    out: Annotated[Path, Option(help="The model's folder.")],
    method: options.Method = "auto",
    recipe: options.Recipe = None,
    settings: options.Set = None,
    seed: options.Seed = 0,
    group: options.Group = None,
    backbone: options.Backbone = None,
    features: options.Features = None,
    precision: options.Precision = "fp32",
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Train a model, and say what to expect of it."""
    from novelpair.model.storage import claim

    claim(out)  # Better refused now than after the wait.
    model = novelpair.train(
        data,
        method=method,
        backbone=backbone,
        features=features,
        precision=precision,
        recipe=recipe,
        settings=options.parse_settings(settings),
        seed=seed,
        group=group,
        device=device,
        executor=executor,
        strict=strict,
    )
    model.save(out)
    if json:
        say_json({"model": str(out), "method": model.method, **model.summary.model_dump()})
        return
    say(
        f"Trained {model.method} on {model.summary.images:,} images of {len(model.seen_pairs):,} pairs. Saved in {out}."
    )
    say(*model.summary.sentences())
    if held_out := [split for split in ("test", "val") if data.splits is not None and split in data.splits]:
        words = ["report", str(out), *data_words, "--split", held_out[0], "--out", "report.html"]
        say(f"For a report: novelpair {shlex.join(words)}")
    else:
        words = ["split", *data_words, *(["--group", group] if group else []), "--out", "split.csv"]
        say(f"A fair report needs photos that were not trained on. For one, start with: novelpair {shlex.join(words)}")


@options.takes_data
def evaluate(
    model: options.ModelFolder,
    data: Any,
    split: options.Split = "test",
    world: Annotated[str, Option(help="closed: the seen pairs and the split's. open: every pair.")] = "closed",
    top_k: Annotated[int, Option(help="A hit is the true pair among this many.")] = 1,
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Score a model on labelled images."""
    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor)
    result = novelpair.evaluate(loaded, data, split, world, top_k, strict=strict)
    if json:
        say_json(result)
    else:
        say_evaluation(result)


def say_evaluation(result: Any) -> None:
    say(
        f"{result.images:,} {result.split or 'labelled'} images, "
        f"{result.candidates:,} candidates ({result.world} world), top {result.top_k}. "
        f"Split fingerprint {result.split_fingerprint}."
    )
    calibrated, causal, retrieval = result.calibrated, result.causal_protocol, result.retrieval
    say_table(
        [
            ["percent", "seen", "unseen", "harmonic", "area"],
            ["At the model's own bias", calibrated.seen, calibrated.unseen, calibrated.hm, ""],
            ["Best of the bias sweep, AUC", result.best_seen, result.best_unseen, result.best_hm, result.auc],
            ["Causal's protocol, AUSUC", causal.seen, causal.unseen, causal.harmonic, causal.ausuc],
            [f"Search, precision at {retrieval.k}", retrieval.seen_precision, retrieval.unseen_precision, "", ""],
            ["Search, mAP", retrieval.seen_map, retrieval.unseen_map, "", ""],
        ]
    )
    say(
        f"Attribute {result.attribute_accuracy:.1f}%, object {result.object_accuracy:.1f}%. "
        f"Calibration error {result.reliability.error:.3f}."
    )
    if errors := result.errors:
        say(
            f"Of the mistakes on unseen pairs, {errors.attribute_right:.0f}% have the attribute right, "
            f"{errors.object_right:.0f}% the object and {errors.neither_right:.0f}% neither."
        )
    if result.pida:
        say(f"PIDA: attribute {result.pida.attribute:.3f}, object {result.pida.object:.3f}.")
    if result.auc is None:
        say(f"n/a: {result.undefined['auc']}.")


@options.takes_data
def report(
    model: options.ModelFolder,
    data: Any,
    out: Annotated[Path, Option(help="The HTML file to write.")],
    split: options.Split = "test",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Write one self-contained page about a model."""
    novelpair.write_report(novelpair.load(model, backbone=backbone, device=device), data, out, split=split)
    say_written(out, json)


def export(
    model: options.ModelFolder,
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    backbone: options.MovedBackbone = None,
    json: options.Json = False,
) -> None:
    """Write one ONNX graph from pixels to pair probabilities."""
    novelpair.load(model, backbone=backbone, device="cpu").export(out)
    say_written(out, json)
