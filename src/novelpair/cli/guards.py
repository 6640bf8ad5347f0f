"""Checks that every command's words pass before the command runs."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from typer.core import TyperGroup, TyperOption

from novelpair.io.files import check_not_among

_OUTPUTS = ("out", "sheet", "scores", "history", "changes", "save_model")
"""The options that name something to write. Every other path is read."""
_NAMES_OR_PATHS = ("backbone", "recipe", "config")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls*", ".ods", ".parquet", ".jsonl", ".ndjson")
_READ_IN_A_FOLDER = (
    *(f"labels{suffix}" for suffix in _TABLE_SUFFIXES),
    *(f"metadata{suffix}" for suffix in _TABLE_SUFFIXES),
    "*.t7",
    "compositional-split*/*_pairs.txt",
    "metadata_pickles/*.pkl",
    "model*.json",
    "*config.json",
    "*.safetensors",
    "pytorch_model*.bin",
    "backbone-*.onnx",
)


class GuardedCommands(TyperGroup):
    """Refuses a single-valued option that is given twice, and an output that would replace a named input.

    The photos that a table or a folder leads to are known only later, so each command checks those itself.
    """

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, words = super().resolve_command(ctx, args)
        if command:
            parser = command.make_parser(command.context_class(command, parent=ctx))
            values, _, given = parser.parse_args(list(words))
            _check_given_once(ctx, given)
            _check_outputs(command.params, values)
        return name, command, words


def _check_given_once(context: Any, given: list[Any]) -> None:
    for option in given:
        takes_one = isinstance(option, TyperOption) and not option.multiple and not option.is_flag
        if takes_one and given.count(option) > 1:
            context.fail(f"{option.opts[0]} is given {given.count(option)} times, but takes one value. Give it once.")


def _check_outputs(parameters: list[Any], values: dict[str, Any]) -> None:
    outputs = []
    inputs: list[Any] = []
    for parameter in parameters:
        value = values.get(parameter.name)
        if not value or parameter.name == "previous":  # A model may be replaced by the one that is trained from it.
            continue
        if parameter.name in _OUTPUTS:
            outputs.append(Path(value))
        elif parameter.type_descriptor.annotation in (Path, list[Path]) or parameter.name in _NAMES_OR_PATHS:
            inputs += [value] if isinstance(value, str) else value
    for output in outputs:
        if values.get("bundle") and os.path.isdir(output):
            continue  # A bundle holds the whole model, so it may take the model's own folder.
        # A model is written as a folder, in which model.json is replaced.
        file = output / "model.json" if os.path.isdir(output) else output
        check_not_among(file, _files_read(inputs))


def _files_read(inputs: list[str]) -> Iterator[Path]:
    for name in inputs:
        path = Path(os.path.expanduser(name))
        if not os.path.isdir(path):
            yield path
            continue
        for folder in [path, *_backbone_folder(path)]:
            for pattern in _READ_IN_A_FOLDER:
                yield from folder.glob(pattern)


def _backbone_folder(model: Path) -> list[Path]:
    """Empty unless `model` is a model that has a backbone. Loading the model reports any damage."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [Path(json.loads((model / "model.json").read_bytes())["features"]["backbone"])]
    return []
