"""The command that finds copies."""

import os
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from novelpair.cli import options
from novelpair.cli.output import say, say_json
from novelpair.cli.reading import given_images, other_than
from novelpair.errors import NovelpairError
from novelpair.progress import log


def duplicates(
    context: Context,
    images: options.Images,
    out: Annotated[Path | None, Option(help="A table to write, with the group and the path of every copy.")] = None,
    strict: options.Strict = False,
    json: options.Json = False,
) -> None:
    """Find copies of a photo: identical, resized, saved again or slightly cropped."""
    from novelpair.audit.duplicates import duplicates as find_duplicates
    from novelpair.io.files import check_suffix
    from novelpair.tables.writing import WRITABLE_SUFFIXES, write_table

    items = given_images(context, images, None, no_text=True)
    if out:
        check_suffix(out, WRITABLE_SUFFIXES)
        items = other_than(out, items)
    result = find_duplicates(items)
    for image in result.skipped:
        if strict:
            raise NovelpairError(f"{image.path}: {image.reason}. Replace the file, or leave out --strict.")
        log.warning("Skipped %s: %s.", image.path, image.reason)
    if out:
        rows = [(number, os.path.abspath(path)) for number, paths in enumerate(result.groups, 1) for path in paths]
        write_table(out, ["group", "path"], rows)
    if json:
        say_json(result)
    elif not out:
        for paths in result.groups:
            say(*paths, "")
    written = f" Wrote {out}." if out else ""
    log.info("%d group(s) of copies among %d image(s).%s", len(result.groups), result.images, written)
