"""The whole journey on the images that ship with the package."""

import shlex
from importlib import resources
from pathlib import Path
from typing import Annotated

from typer import Option

import novelpair
from novelpair.cli import options
from novelpair.cli.models import say_evaluation
from novelpair.cli.output import say, say_json
from novelpair.cli.tags import say_predictions
from novelpair.io.files import write_whole
from novelpair.io.records import mark_folder

_EXAMPLES = 5


def demo(
    out: Annotated[Path, Option(help="The folder for the photos, the model and the report.")] = Path("novelpair-demo"),
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Train, evaluate and tag on the bundled images."""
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
    if json:
        say_json({"out": str(folder), "evaluation": result, **predictions.to_dict()})
        return
    say(f"Trained on {model.summary.images} rendered images of {len(model.seen_pairs)} colour-shape pairs.", "")
    say_evaluation(result)
    say("", "Images of pairs that training never saw:")
    say_predictions(predictions, model)
    say("", f"The report is {folder / 'report.html'}. To drop photos on a page and to search:")
    say(f"  {shlex.join(['novelpair', 'serve', str(folder / 'model'), '--images', str(folder / 'images')])}")
