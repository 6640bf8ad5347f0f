"""Pages of photos: search results and the rating sheet."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from novelpair.data.dataset import Dataset
from novelpair.data.fingerprint import fingerprint
from novelpair.io.files import PathLike
from novelpair.report.html import write_page
from novelpair.search.results import Matches

if TYPE_CHECKING:
    from novelpair.reviewing.rating import RatingQuestion


def write_contact_sheet(found: Matches, out: PathLike, like: Path | None = None, offset: int = 0) -> None:
    asked = [term for term in found.understood if term.words]
    wanted = [term.values[0] if len(term.values) == 1 else term.words or "" for term in asked if not term.is_negated]
    if like:
        wanted.append(f"like {like.name}")
    title = ", ".join(filter(None, [" ".join(wanted), *(term.words for term in asked if term.is_negated)]))
    write_page("contact.html", out, found=found, like=like and str(like), offset=offset, title=title)


def write_rating_sheet(data: Dataset, questions: list["RatingQuestion"], out: PathLike) -> None:
    """The page holds neither the labels nor the file names, which could give them away."""
    # The browser keeps the answers under this name, so a sheet of other data or questions starts empty.
    asked = [(question.item, question.photo, question.object, question.choices) for question in questions]
    sheet = fingerprint(data) + hashlib.sha256(ascii(asked).encode()).hexdigest()[:16]
    write_page(
        "rating.html", out, questions=questions, sheet=sheet, field=data.schema.attribute, title="Describe these photos"
    )
