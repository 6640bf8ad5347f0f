"""The whole journey on the images that ship with the package."""

import shlex
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import novelpair
from novelpair.cli import options
from novelpair.cli.filling import queue_command
from novelpair.cli.models import say_evaluation
from novelpair.cli.output import say, say_json
from novelpair.cli.tags import say_predictions
from novelpair.io.files import write_whole
from novelpair.io.records import mark_folder

if TYPE_CHECKING:
    from novelpair.datasets.dataset import Dataset
    from novelpair.filling.results import Filled
    from novelpair.inference.results import Matches
    from novelpair.inference.summary import Change
    from novelpair.model import Model

_EXAMPLES = 5
_ARRIVALS = 40
_PRECISION = 0.99
_LIKE = "blue_cube_00.jpg"
_BUT = {"attribute": "red"}


@dataclass(frozen=True)
class _Loop:
    filled: "Filled"
    answers: int
    change: "Change | None"
    like_this_but_red: "Matches"


def demo(
    out: Annotated[Path, Option(help="The folder for the photos, the model and the report.")] = Path("novelpair-demo"),
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Train, tag, fill a table, learn from corrections and search, on the bundled images."""
    train = novelpair.train  # novelpair-runtime refuses here, before anything is written.
    folder, _ = mark_folder(out, "demo.json", "novelpair-demo", 1)
    bundled = Path(str(resources.files("novelpair"))) / "demo"
    for path in bundled.rglob("*.*"):
        copy = folder / path.relative_to(bundled)
        if not copy.exists():
            write_whole(copy, path.read_bytes())
    data = novelpair.read_dataset(folder / "labels.csv")
    model = train(data, backbone="resnet18", device=device)
    model.save(folder / "model")
    result = novelpair.evaluate(model, data, world="open")
    test = data.part("test")
    unseen = {
        pair: path
        for pair, path in zip(test.vocabulary.decode(test.labels), test.paths, strict=True)
        if pair not in model.seen_pairs
    }
    predictions = model.predict([folder / "images" / Path(path).name for path in unseen.values()][:_EXAMPLES])
    novelpair.write_report(model, data, folder / "report.html")
    loop = _close_the_loop(folder, model, data, device)
    if json:
        say_json({"out": str(folder), "evaluation": result, **predictions.to_dict()})
        return
    say(f"Trained on {model.summary.images} rendered images of {len(model.seen_pairs)} colour-shape pairs.", "")
    say_evaluation(result)
    say("", "Images of pairs that training never saw:")
    say_predictions(predictions, model)
    _say_loop(folder, loop)


def _close_the_loop(folder: Path, model: "Model", data: "Dataset", device: str) -> _Loop:
    """Some test photos arrive without labels. Their true labels then play the person at the queue."""
    from novelpair.datasets.dataset import part_or_all
    from novelpair.io.table_writing import write_table
    from novelpair.reviewing.queue import open_queue

    test = data.part("test")
    step = len(test) // _ARRIVALS
    pairs = test.vocabulary.decode(test.labels)
    truth = {Path(path).name: pair for path, pair in zip(test.paths[::step], pairs[::step], strict=True)}
    write_table(folder / "arrivals.csv", ["path"], ([f"images/{name}"] for name in truth))
    filled = model.fill(folder / "arrivals.csv", folder / "filled.csv", min_precision=_PRECISION)

    answers = folder / "demo-answers.csv"
    answers.unlink(missing_ok=True)
    with open_queue(model, folder / "filled.csv", answers) as queue:
        question = queue.ask("demo")
        while question:
            attribute, object_ = truth[question.name]
            queue.answer(question.photo, question.field, [attribute if question.field == "attribute" else object_])
            question = queue.ask("demo")
        answered = queue.progress().answered

    # As test photos, the arrivals would teach nothing.
    novelpair.write_dataset(part_or_all(data, "train", "val"), folder / "catalogue.csv")
    tables = [folder / "catalogue.csv", answers] if answered else [folder / "catalogue.csv"]
    retrained = novelpair.train(tables, previous=model, device=device)
    retrained.save(folder / "retrained")
    index = retrained.index(folder / "images", out=folder / "index")
    found = index.search(like=folder / "images" / _LIKE, where=_BUT, top_k=3)
    return _Loop(filled, answered, retrained.summary.change, found)


def _say_loop(folder: Path, loop: _Loop) -> None:
    def say_command(*words: object) -> None:
        say(f"  {shlex.join(['novelpair', *map(str, words)])}")

    model = folder / "model"
    retrained = folder / "retrained"
    filled = sum(counts["filled"] for counts in loop.filled.fields.values())
    say(
        "", f"{loop.filled.rows} photos arrived without labels: {filled} cells are filled, {loop.answers} are doubtful."
    )
    say_command("fill", model, folder / "arrivals.csv", "--min-precision", _PRECISION, "--out", folder / "filled.csv")
    say("The true labels answered those. To answer them yourself, in a browser:")
    say(f"  {queue_command(model, folder / 'filled.csv')}")

    say("", "The model then learnt from the answers.")
    say_command("train", folder / "catalogue.csv", folder / "demo-answers.csv", "--from", model, "--out", retrained)
    for name, field in loop.change.fields.items() if loop.change else ():
        figures = f"{field.before:.1f}% right before, {field.after:.1f}% after"
        say(f"{name}: {figures} (95% interval of the change: {field.low:+.1f} to {field.high:+.1f}).")

    names = ", ".join(Path(match.path).name for match in loop.like_this_but_red)
    say("", f"Like {_LIKE}, but red: {names}")
    say_command("index", retrained, folder / "images", "--out", folder / "index")
    say_command("search", retrained, folder / "index", "--like", folder / "images" / _LIKE, "--where", "attribute=red")

    say("", f"The report is {folder / 'report.html'}. To drop photos on a page and to search:")
    say_command("serve", retrained, "--images", folder / "index")
