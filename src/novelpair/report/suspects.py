"""What `review` writes: a page with the photos, or a table that the review queue reads."""

from dataclasses import fields
from pathlib import Path

from novelpair.datasets.dataset import Dataset
from novelpair.datasets.readers.headers import plain_header
from novelpair.io.files import PathLike
from novelpair.io.table_writing import WRITABLE_SUFFIXES, write_table
from novelpair.labels.schema import fields_of
from novelpair.report.html import write_page
from novelpair.reviewing.suspects import Review, Suspect

_PAGE_SUFFIXES = ".html", ".htm"
SUFFIXES = *_PAGE_SUFFIXES, *WRITABLE_SUFFIXES


def write_suspects(review: Review, data: Dataset, out: PathLike) -> None:
    """A page or a table, by the file's suffix."""
    if Path(out).suffix.lower() in _PAGE_SUFFIXES:
        write_page("suspects.html", out, review=review, title="Labels to check")
    else:
        columns = _columns(review.suspects, data)
        write_table(out, list(columns), zip(*columns.values(), strict=True))


def _columns(suspects: list[Suspect], data: Dataset) -> dict[str, list[object]]:
    names = [field.name for field in fields(Suspect) if field.name != "cells"]
    columns = {name: [getattr(suspect, name) for suspect in suspects] for name in names}
    columns["given"] = columns["value"]
    columns["suggestion"] = columns["suggested_value"]

    own_headers = {"attribute": data.schema.attribute, "object": data.schema.object}
    for field in fields_of(data.schema, data.vocabulary):
        if own_headers.get(plain_header(field.name)) == field.name:
            continue  # The column "attribute" or "object" holds these cells already.
        header = field.name
        while plain_header(header) in map(plain_header, columns):
            header = f"original {header}"
        columns[header] = [suspect.cells.get(field.name, "") for suspect in suspects]
    return columns
