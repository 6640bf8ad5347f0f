"""Predictions as lines, JSON or a table. `skipped` fills while they are read."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from novelpair.cli.output import say
from novelpair.io.files import replacing

if TYPE_CHECKING:
    from novelpair.inference.results import Prediction, Tag
    from novelpair.io.items import Skipped


def write_predictions(
    out: Path, predictions: Iterator["Prediction"], skipped: list["Skipped"], abstaining: bool
) -> None:
    from novelpair.io.table_writing import write_table

    if out.suffix.lower() == ".json":
        with replacing(out) as temporary, open(temporary, "w") as file:
            stream_json(file, predictions, skipped)
    else:
        header = ["path", "rank", "attribute", "object", "confidence", "seen"]
        header += ["status", "suggested_attribute", "suggested_object"] if abstaining else []
        write_table(out, header, _rows(predictions))


def stream_json(file: TextIO, predictions: Iterator["Prediction"], skipped: list["Skipped"]) -> None:
    """Nothing is written until the first result is there, so a wrong argument leaves the output empty."""
    first = next(predictions, None)
    file.write('{"predictions": [' + ("" if first is None else dumps(asdict(first))))
    try:
        file.writelines(",\n" + dumps(asdict(prediction)) for prediction in predictions)
    finally:
        file.write(f'], "skipped": {dumps(skipped, default=asdict)}}}\n')


def _rows(predictions: Iterable["Prediction"]) -> Iterator[list[object]]:
    for prediction in predictions:
        status_cells = _status_cells(prediction)
        if not prediction.tags:
            yield [prediction.path, 1, None, None, None, None, *status_cells]
        for rank, tag in enumerate(prediction.tags, 1):
            yield [prediction.path, rank, tag.attribute, tag.object, round(tag.confidence, 4), tag.seen, *status_cells]


def _status_cells(prediction: "Prediction") -> list[object]:
    """The status and the best suggestion. Only --min-precision gives them."""
    if not prediction.status:
        return []
    if not prediction.suggestions:
        return [prediction.status, None, None]
    best = prediction.suggestions[0]
    return [prediction.status, best.attribute, best.object]


def say_predictions(predictions: Iterable["Prediction"]) -> None:
    def shown(tag: "Tag") -> str:
        return f"{tag.attribute or '?'} {tag.object or '?'} {tag.confidence:.0%}{'' if tag.seen else ' (new pair)'}"

    for prediction in predictions:
        tags = ", ".join(map(shown, prediction.tags)) or f"review (perhaps {shown(prediction.suggestions[0])})"
        say(f"{prediction.path}\t{tags}")
