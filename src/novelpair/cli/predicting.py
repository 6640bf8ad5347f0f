"""The command that tags images."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say_json
from novelpair.cli.reading import given_images, other_than
from novelpair.cli.tags import say_predictions, stream_json, write_predictions
from novelpair.errors import NovelpairError
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.filling.tagging.predictions import Prediction
    from novelpair.io.items import Skipped


def predict(
    context: Context,
    model: options.ModelFolder,
    images: options.Images,
    top_k: Annotated[int, Option(help="Tags for each image.")] = 1,
    out: Annotated[Path | None, Option(help="A .csv, .tsv, .xlsx, .parquet, .jsonl or .json file to write.")] = None,
    min_precision: options.MinPrecision = None,
    allowed: options.Allowed = None,
    forbidden: options.Forbidden = None,
    object_column: Annotated[str | None, Option(help="A table's column of objects that are already known.")] = None,
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Tag images, or the rows of a table."""
    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    items = other_than(
        out,
        given_images(context, images, replace(loaded.schema, fields=()), object_column=object_column, strict=strict),
    )
    skipped: list[Skipped] = []
    statuses: Counter[str | None] = Counter()
    precisions = options.parse_precisions(min_precision)
    results = loaded.stream(items, top_k, min_precision=precisions, allowed=allowed, forbidden=forbidden)
    predictions = _usable(results, skipped, statuses, strict)
    if out:
        write_predictions(out, predictions, skipped, loaded, abstaining=bool(precisions))
    elif json:
        stream_json(sys.stdout, predictions, skipped)
    else:
        say_predictions(predictions, loaded)
    outcomes = "".join(f", {count:,} {status}" for status, count in statuses.items() if status)
    log.info(
        "%s image(s)%s; %d skipped.%s", f"{statuses.total():,}", outcomes, len(skipped), f" Wrote {out}." if out else ""
    )
    if out and json:
        say_json({"out": str(out), "images": statuses.total(), "skipped": skipped})


def _usable(
    results: Iterable["Prediction | Skipped"], skipped: list["Skipped"], statuses: Counter[str | None], strict: bool
) -> Iterator["Prediction"]:
    from novelpair.data.warnings import warn_skipped
    from novelpair.io.items import Skipped

    for result in results:
        if isinstance(result, Skipped):
            warn_skipped([result], strict)
            skipped.append(result)
        else:
            warn_skipped(result.unread, strict)
            statuses[result.status] += 1
            yield result
    if not statuses:
        cause = f"{len(skipped):,} skipped, such as {skipped[0].path}: {skipped[0].reason}" if skipped else "none given"
        raise NovelpairError(f"No image was tagged ({cause}). Check the paths, and for a table --images-root.")
