"""Commands that put a model to work on unlabelled images."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say_json, say_table
from novelpair.cli.tags import say_predictions, stream_json, write_predictions
from novelpair.errors import NovelpairError
from novelpair.io.files import check_not_among
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.inference.results import Prediction
    from novelpair.io.items import Item, Skipped
    from novelpair.model import Model


def predict(
    model: options.ModelFolder,
    images: options.Images,
    top_k: Annotated[int, Option(help="Tags for each image.")] = 1,
    out: Annotated[Path | None, Option(help="A .csv, .tsv, .xlsx, .parquet, .jsonl or .json file to write.")] = None,
    min_precision: options.MinPrecision = None,
    allowed: Annotated[Path | None, Option(help="A table of the only pairs that exist.")] = None,
    forbidden: Annotated[Path | None, Option(help="A table of pairs that do not exist.")] = None,
    object_column: Annotated[str | None, Option(help="A table's column of objects that are already known.")] = None,
    new_share: options.NewShare = "auto",
    path_column: options.PathColumn = None,
    images_root: options.ImagesRoot = None,
    encoding: options.Encoding = None,
    sheet_name: options.SheetName = None,
    download: options.Download = False,
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Tag images."""
    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    items = _items(loaded, images, path_column, images_root, encoding, sheet_name, download, object_column)
    if out:
        items = _other_than(out, items)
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
        say_predictions(predictions, loaded, abstaining=bool(precisions))
    outcomes = "".join(f", {count:,} {status}" for status, count in statuses.items() if status)
    log.info(
        "%s image(s)%s; %d skipped.%s", f"{statuses.total():,}", outcomes, len(skipped), f" Wrote {out}." if out else ""
    )
    if out and json:
        say_json({"out": str(out), "images": statuses.total(), "skipped": skipped})


def _items(
    model: "Model",
    images: list[Path],
    path_column: str | None,
    images_root: Path | None,
    encoding: str | None,
    sheet_name: str | None,
    download: bool,
    object_column: str | None = None,
) -> Iterator["Item"]:
    from novelpair.datasets.collection import collect

    return collect(
        images,
        path_column=path_column,
        object_column=object_column,
        images_root=images_root,
        remembered_path=model.schema.path,
        encoding=encoding,
        sheet_name=sheet_name,
        download=download,
    )


def _other_than(output: Path, items: Iterable["Item"]) -> Iterator["Item"]:
    """Stops at an image that the output would replace."""
    for item in items:
        check_not_among(output, [item.path])
        yield item


def _usable(
    results: Iterable["Prediction | Skipped"], skipped: list["Skipped"], statuses: Counter[str | None], strict: bool
) -> Iterator["Prediction"]:
    from novelpair.datasets.warnings import warn_skipped
    from novelpair.io.items import Skipped

    for result in results:
        if isinstance(result, Skipped):
            warn_skipped([result], strict)
            skipped.append(result)
        else:
            statuses[result.status] += 1
            yield result
    if not statuses:
        cause = f"{len(skipped):,} skipped, such as {skipped[0].path}: {skipped[0].reason}" if skipped else "none given"
        raise NovelpairError(f"No image was tagged ({cause}). Check the paths, and for a table --images-root.")


def search(
    model: options.ModelFolder,
    images: options.Images,
    attribute: Annotated[str | None, Option(help="The attribute to look for.")] = None,
    object: Annotated[str | None, Option(help="The object to look for.")] = None,
    query: Annotated[str | None, Option(help='Both as a phrase, such as "navy blue heels".')] = None,
    top_k: Annotated[int, Option(help="Images to return.")] = 10,
    sheet: Annotated[Path | None, Option(help="An HTML contact sheet to write.")] = None,
    new_share: options.NewShare = "auto",
    path_column: options.PathColumn = None,
    images_root: options.ImagesRoot = None,
    encoding: options.Encoding = None,
    sheet_name: options.SheetName = None,
    download: options.Download = False,
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Rank images for a pair, an attribute or an object."""
    from novelpair.datasets.warnings import warn_skipped
    from novelpair.report.sheets import write_contact_sheet

    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    items = _items(loaded, images, path_column, images_root, encoding, sheet_name, download)
    if sheet:
        items = _other_than(sheet, items)
    found = loaded.search(items, query, attribute=attribute, object=object, top_k=top_k)
    warn_skipped(found.skipped, strict)
    if sheet:
        write_contact_sheet(found, sheet)
        log.info("Wrote %s.", sheet)
    if json:
        say_json(found)
    else:
        say_table([f"{match.score:.5f}", match.path] for match in found)


def serve(
    model: options.ModelFolder,
    images: Annotated[list[Path] | None, Option(help="A folder or table of images to search. May be repeated.")] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    token: Annotated[str | None, Option(envvar="NOVELPAIR_TOKEN", help="Require this bearer token.")] = None,
    new_share: options.NewShare = "auto",
    path_column: options.PathColumn = None,
    images_root: options.ImagesRoot = None,
    encoding: options.Encoding = None,
    sheet_name: options.SheetName = None,
    download: options.Download = False,
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
) -> None:
    """Serve a web page and an HTTP API."""
    from novelpair.server.running import serve

    loaded = novelpair.load(model, backbone=backbone, device=device, new_share=new_share)
    items = _items(loaded, images, path_column, images_root, encoding, sheet_name, download) if images else None
    serve(loaded, items, host, port, token)
