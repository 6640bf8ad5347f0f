"""Arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from novelpair.errors import NovelpairError

Data = Annotated[Path, Argument(metavar="DATA", help="A table, a folder tree or a public benchmark.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder written by train, or a bundle.")]
Images = Annotated[list[Path], Argument(metavar="IMAGES...", help="Files, folders, or tables of photos or text.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
NoPhotos = Annotated[bool, Option("--no-photos", help="Read text only. This needs no torch.")]
Strict = Annotated[bool, Option("--strict", help="Fail if any row or image is skipped.")]
Seed = Annotated[int, Option(help="The same seed gives the same result, on a CPU.")]
Method = Annotated[str, Option(help="See novelpair methods.")]
Recipe = Annotated[str | None, Option(help="Published settings by name, or the best.toml of tune.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. May be repeated.")]
Backbone = Annotated[
    str | None, Option(help="resnet18, dinov2-small, siglip-base, a timm or Hugging Face name, or a folder.")
]
MovedBackbone = Annotated[str | None, Option("--backbone", help="The model's backbone, if its folder has moved.")]
Features = Annotated[str | None, Option(help="pooled, layers, tokens or pixels. By default, the method's.")]
InputSize = Annotated[
    int | None, Option(help="Pixels a side that the backbone sees. By default it follows the backbone and the photos.")
]
Precision = Annotated[str | None, Option(help="fp32 (the default), or int8, which is faster on a CPU.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Executor = Annotated[str, Option(help="local, or ray: the cluster at RAY_ADDRESS, else one on this machine.")]
Closed = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A field that takes no new value from the text. May be repeated.")
]
Group = Annotated[str | None, Option(help="A column, such as a product id, whose rows must stay in one split.")]
Feasibility = Annotated[
    str | None,
    Option(metavar="WORDS", help="A GloVe file or a text encoder, by which the open world drops unlikely pairs."),
]
FeasibilityThreshold = Annotated[float | None, Option(help="From -1 to 1; by default the best on validation.")]
Split = Annotated[str, Option(help="train, val or test.")]
NewShare = Annotated[
    str,
    Option(metavar="auto|balanced|F", help="The share of photos expected to show a pair that training lacks."),
]
MinPrecision = Annotated[
    list[str] | None,
    Option(
        metavar="P|COLUMN=P",
        help="How sure a cell must be, by default 0.9. Or colour=0.8, which may be repeated. 0 takes every guess.",
    ),
]
Allowed = Annotated[Path | None, Option(help="A table of the only combinations of some fields that exist.")]
Forbidden = Annotated[Path | None, Option(help="A table of combinations of some fields that do not exist.")]


def parse_precisions(entries: Sequence[str] | None) -> dict[str, float] | None:
    from novelpair.filling import bars  # It imports NumPy, which --help must not wait for.

    return bars.parse_precisions(entries)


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
