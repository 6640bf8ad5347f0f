"""The commands that index and search a collection."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table
from novelpair.cli.reading import given_images, other_than
from novelpair.io.files import check_not_among
from novelpair.progress import log

if TYPE_CHECKING:
    from novelpair.search.results import Match

Collection = Annotated[
    list[Path], Argument(metavar="COLLECTION...", help="Tables, photos, folders of them, or a stored index.")
]


def index(
    context: Context,
    model: options.ModelFolder,
    images: Collection,
    out: Annotated[Path, Option(metavar="INDEX", help="A new or empty folder, or an index to add to.")],
    prune: Annotated[bool, Option("--prune", help="Also drop from the index what is not in COLLECTION.")] = False,
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    json: options.Json = False,
) -> None:
    """Make or extend a stored index, for search and serve."""
    from novelpair.data.warnings import warn_skipped

    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    items = given_images(context, images, loaded.schema)
    stored = loaded.index(items, out=out, prune=prune)
    warn_skipped(stored.skipped)
    counts = {"added": stored.added, "changed": stored.changed, "removed": stored.removed}
    if json:
        say_json({"images": len(stored), **counts, "skipped": stored.skipped})
    else:
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
        noun = "row" if stored.entries.has_rows() else "image"
        say(f"{out} holds {len(stored):,} {noun}(s): {outcomes}, {len(stored.skipped):,} skipped.")


def search(
    context: Context,
    model: options.ModelFolder,
    images: Collection,
    attribute: Annotated[str | None, Option(help="The attribute to look for.")] = None,
    object: Annotated[str | None, Option(help="The object to look for.")] = None,
    query: Annotated[str | None, Option(help='A phrase, such as "mens navy shirts".')] = None,
    like: Annotated[
        Path | None, Option(metavar="PHOTO", help="Find photos like this one, but for the fields that you name.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Such as colour=red. May be repeated.")
    ] = None,
    synonyms: Annotated[Path | None, Option(help="A table with the columns word and meaning.")] = None,
    top_k: Annotated[int, Option(help="Results to return.")] = 10,
    offset: Annotated[int, Option(help="How many of the best to pass over first.")] = 0,
    sheet: Annotated[Path | None, Option(help="An HTML contact sheet to write.")] = None,
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Rank rows or photos for a phrase, for values of any fields, or for their likeness to a photo."""
    from novelpair.data.warnings import warn_skipped
    from novelpair.filling.tagging.known import parse_cells
    from novelpair.report.sheets import write_contact_sheet

    loaded = novelpair.load(model, backbone=backbone, device=device, executor=executor, new_share=new_share)
    items = given_images(context, images, loaded.schema)
    found = loaded.search(
        other_than(sheet, items),
        query,
        attribute=attribute,
        object=object,
        where=parse_cells(where, "--where"),
        like=like,
        top_k=top_k,
        offset=offset,
        synonyms=synonyms,
    )
    warn_skipped(found.skipped, strict)
    if found.understood and not json:
        log.info("Understood as %s.", "; ".join(map(str, found.understood)))
    if found.nothing_fits:
        log.warning("Nothing fits. These are only the nearest." if found.results else "Nothing fits.")
    if sheet:
        check_not_among(sheet, [match.path for match in found if match.path])
        write_contact_sheet(found, sheet, like, offset)
        log.info("Wrote %s.", sheet)
    if json:
        say_json(found.to_dict())
    else:
        say_table(_columns(found.results))


def _columns(matches: list["Match"]) -> Iterator[tuple[str, ...]]:
    """A line for each result, without the columns that none has."""
    lines = [
        [f"{match.score:.5f}", match.row and f"row {match.row}", match.row_id, match.title, match.path]
        for match in matches
    ]
    columns = [[str(cell or "") for cell in column] for column in zip(*lines, strict=True) if any(column)]
    return zip(*columns, strict=True)
