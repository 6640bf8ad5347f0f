"""Predictions as lines, JSON or a table. `skipped` fills while they are read."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any, TextIO

from novelpair.cli.output import say
from novelpair.io.files import replacing


def write_predictions(out: Path, predictions: Iterator[Any], skipped: list[Any], abstaining: bool) -> None:
    from novelpair.io.table_writing import write_table

    if out.suffix.lower() == ".json":
        with replacing(out) as temporary, open(temporary, "w") as file:
            stream_json(file, predictions, skipped)
    else:
        header = ["path", "rank", "attribute", "object", "confidence", "seen"]
        header += ["status", "suggested_attribute", "suggested_object"] if abstaining else []
        write_table(out, header, _rows(predictions))


def stream_json(file: TextIO, predictions: Iterator[Any], skipped: list[Any]) -> None:
    """Nothing is written until the first result is there, so a wrong argument leaves the output empty."""
    first = next(predictions, None)
    file.write('{"predictions": [' + ("" if first is None else dumps(asdict(first))))
    try:
        file.writelines(",\n" + dumps(asdict(prediction)) for prediction in predictions)
    finally:
        file.write(f'], "skipped": {dumps(skipped, default=asdict)}}}\n')


def _rows(predictions: Iterable[Any]) -> Iterator[list[Any]]:
    for prediction in predictions:
        rows = [[tag.attribute, tag.object, round(tag.confidence, 4), tag.seen] for tag in prediction.tags] or [
            [None] * 4
        ]
        suggested = [[tag.attribute, tag.object] for tag in prediction.suggestions] or [[None] * 2]
        for rank, cells in enumerate(rows, 1):
            yield [prediction.path, rank, *cells, *([prediction.status, *suggested[0]] if prediction.status else [])]


def say_predictions(predictions: Iterable[Any]) -> None:
    def shown(tag: Any) -> str:
        return f"{tag.attribute or '?'} {tag.object or '?'} {tag.confidence:.0%}{'' if tag.seen else ' (new pair)'}"

    for prediction in predictions:
        tags = ", ".join(map(shown, prediction.tags)) or f"review (perhaps {shown(prediction.suggestions[0])})"
        say(f"{prediction.path}\t{tags}")
