"""Predictions as lines, JSON or a table. `skipped` fills while they are read."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from novelpair.cli.output import say
from novelpair.io.files import check_suffix, replacing

if TYPE_CHECKING:
    from novelpair.filling.tagging.predictions import FieldGuess, Prediction, Tag
    from novelpair.io.items import Skipped
    from novelpair.model import Model


def write_predictions(
    out: Path, predictions: Iterator["Prediction"], skipped: list["Skipped"], model: "Model", abstaining: bool
) -> None:
    from novelpair.tables.writing import WRITABLE_SUFFIXES, write_table

    check_suffix(out, [*WRITABLE_SUFFIXES, ".json"])
    if out.suffix.lower() == ".json":
        with replacing(out) as temporary, open(temporary, "w") as file:
            stream_json(file, predictions, skipped)
    else:
        header = ["path", "rank", "attribute", "object", "confidence", "seen"]
        header += ["status", "suggested_attribute", "suggested_object"] if abstaining else []
        for name in _fields_shown(model):
            header += [f"{name}_value", f"{name}_confidence", f"{name}_accepted"]
        write_table(out, [*header, "unfamiliar"], _rows(predictions, model, abstaining))


def stream_json(file: TextIO, predictions: Iterator["Prediction"], skipped: list["Skipped"]) -> None:
    """Nothing is written until the first result is there, so a wrong argument leaves the output empty."""
    first = next(predictions, None)
    file.write('{"predictions": [' + ("" if first is None else dumps(asdict(first))))
    try:
        file.writelines(",\n" + dumps(asdict(prediction)) for prediction in predictions)
    finally:
        file.write(f'], "skipped": {dumps(skipped, default=asdict)}}}\n')


def _fields_shown(model: "Model") -> list[str]:
    """None for a model of one pair, whose tags say it all."""
    return [] if model.schema.is_one_pair else [field.name for field in model.fields]


def _value_text(guess: "FieldGuess", model: "Model") -> str:
    return guess.value if isinstance(guess.value, str) else model.schema.separator.join(guess.value)


def _rows(predictions: Iterable["Prediction"], model: "Model", abstaining: bool) -> Iterator[list[object]]:
    names = _fields_shown(model)
    for prediction in predictions:
        rest = _status_cells(prediction) if abstaining else []
        for name in names:
            guess = prediction.fields[name]
            rest += [_value_text(guess, model), round(guess.confidence, 4), guess.accepted]
        rest.append(prediction.unfamiliar)
        if not prediction.tags:
            yield [prediction.path, 1, None, None, None, None, *rest]
        for rank, tag in enumerate(prediction.tags, 1):
            yield [prediction.path, rank, tag.attribute, tag.object, round(tag.confidence, 4), tag.seen, *rest]


def _status_cells(prediction: "Prediction") -> list[object]:
    """The status and the best suggestion."""
    if not prediction.suggestions:
        return [prediction.status, None, None]
    best = prediction.suggestions[0]
    return [prediction.status, best.attribute, best.object]


def say_predictions(predictions: Iterable["Prediction"], model: "Model") -> None:
    names = _fields_shown(model)
    for prediction in predictions:
        parts = [prediction.path]
        if not names or len(prediction.tags) > 1:
            parts.append(_tags_text(prediction, model))
        for name in names:
            guess = prediction.fields[name]
            doubt = " (review)" if not guess.accepted else ""
            said = f"{_value_text(guess, model)} {guess.confidence:.0%}{doubt}" if guess.applies else "does not apply"
            parts.append(f"{name}: {said}")
        if prediction.unfamiliar:
            parts.append("unfamiliar photo")
        say("\t".join(parts))


def _tags_text(prediction: "Prediction", model: "Model") -> str:
    if not prediction.tags:
        return f"review (perhaps {_tag_text(prediction.suggestions[0], model)})"
    return ", ".join(_tag_text(tag, model) for tag in prediction.tags)


def _tag_text(tag: "Tag", model: "Model") -> str:
    words = []
    if model.schema.attribute:
        words.append(tag.attribute or "?")
    if model.schema.object:
        words.append(tag.object or "?")
    words.append(f"{tag.confidence:.0%}")
    if not tag.seen:
        words.append("(new pair)")
    return " ".join(words)
