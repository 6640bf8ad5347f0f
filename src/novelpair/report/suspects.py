"""What `review` writes: a page, or a table that the review queue reads."""

from pathlib import Path

from novelpair.data.dataset import Dataset
from novelpair.data.headers import plain_header
from novelpair.data.identity import is_id_header
from novelpair.io.files import PathLike
from novelpair.report.html import PAGE_SUFFIXES, write_page
from novelpair.reviewing.suspects import Review, Suspect
from novelpair.tables.writing import WRITABLE_SUFFIXES, write_table

SUFFIXES = *PAGE_SUFFIXES, *WRITABLE_SUFFIXES
_COLUMNS = {
    "row": "row",
    "path": "path",
    "field": "field",
    "given": "value",
    "value_probability": "value_probability",
    "suggestion": "suggested_value",
    "suggestion_confidence": "suggestion_confidence",
}


def write_suspects(review: Review, data: Dataset, out: PathLike) -> None:
    """A page or a table, by the file's suffix."""
    if Path(out).suffix.lower() in PAGE_SUFFIXES:
        write_page("suspects.html", out, review=review, title="Labels to check")
    else:
        columns = _columns(review.suspects, data)
        write_table(out, list(columns), zip(*columns.values(), strict=True))


def _columns(suspects: list[Suspect], data: Dataset) -> dict[str, list[object]]:
    """A header of the user's that is also one of ours becomes, say, "original field"."""
    columns = {header: [getattr(suspect, name) for suspect in suspects] for header, name in _COLUMNS.items()}
    place_of = {number: place for place, number in enumerate(data.rows.tolist())}
    own = {field.name: [suspect.cells.get(field.name, "") for suspect in suspects] for field in data.schema.fields}
    for name in (name for name in data.columns if is_id_header(name) or name in data.schema.text):
        own[name] = [data.columns[name][place_of[suspect.row]] for suspect in suspects]
    for header, cells in own.items():
        while plain_header(header) in map(plain_header, columns):
            header = f"original {header}"
        columns[header] = cells
    return columns
