"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import novelpair
from novelpair.errors import NovelpairError

ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder written by train.")]
Images = Annotated[list[Path], Argument(metavar="IMAGES...", help="Files, folders, or tables with a path column.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Strict = Annotated[bool, Option("--strict", help="Fail if any row or image is skipped.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Method = Annotated[str, Option(help="See novelpair methods.")]
Recipe = Annotated[str | None, Option(help="Published settings by name, or the best.toml of tune.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")]
Backbone = Annotated[
    str | None, Option(help="resnet18, dinov2-small, siglip-base, a timm or Hugging Face name, or a folder.")
]
MovedBackbone = Annotated[str | None, Option("--backbone", help="The model's backbone, if its folder has moved.")]
Features = Annotated[str | None, Option(help="pooled or layers. By default layers for auto, else pooled.")]
Precision = Annotated[str, Option(help="fp32, or int8, which is faster on a CPU.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Executor = Annotated[str, Option(help="local, or ray: the cluster at RAY_ADDRESS, else one on this machine.")]
Group = Annotated[str | None, Option(help="A column, such as a product id, whose rows must stay in one split.")]
Split = Annotated[str, Option(help="train, val or test.")]
PathColumn = Annotated[str | None, Option(help="A table's column of image paths or ids.")]
ImagesRoot = Annotated[Path | None, Option(help="Where a table's paths start. By default, beside the table.")]


def parse_settings(entries: Sequence[str] | None) -> dict[str, str]:
    settings = {}
    for entry in entries or ():
        key, equals, value = entry.partition("=")
        if not equals:
            raise NovelpairError(f'--set "{entry}" has no value. Write it as --set {entry}=VALUE.')
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def listed(text: str | None) -> list[str]:
    return [part.strip() for part in (text or "").split(",") if part.strip()]


def _read(
    data: Annotated[Path, Argument(metavar="DATA", help="A table, a folder tree or a public benchmark.")],
    *,
    path_column: PathColumn = None,
    attribute_column: Annotated[str | None, Option(help="A table's column of attributes.")] = None,
    object_column: Annotated[str | None, Option(help="A table's column of objects.")] = None,
    split_column: Annotated[str | None, Option(help="A table's column of train, val and test.")] = None,
    images_root: ImagesRoot = None,
    attributes: Annotated[str | None, Option(help="For folders such as navy_blue_t_shirt: A,B,...")] = None,
) -> Any:
    return novelpair.read_dataset(
        data,
        path_column=path_column,
        attribute_column=attribute_column,
        object_column=object_column,
        split_column=split_column,
        images_root=images_root,
        attributes=listed(attributes),
    )


def takes_data(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command DATA and the options for reading it. Its `data` parameter receives the data set.

    A `data_words` parameter receives the words that name the same data to another command.
    """
    own, reading = inspect.signature(command).parameters, inspect.signature(_read).parameters

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        given = {name: values.pop(name) for name in reading}
        data = _read(**given)
        if "data_words" in own:
            flags = [(f"--{name.replace('_', '-')}", str(value)) for name, value in given.items() if value]
            values["data_words"] = [flags[0][1], *(word for flag in flags[1:] for word in flag)]
        command(data=data, **values)

    parameters = {name: parameter for name, parameter in {**own, **reading}.items() if name != "data_words"}
    wrapper.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return wrapper
