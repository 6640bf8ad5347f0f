"""Fills a template. Everything that a page shows is inside it, and every label is escaped."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from markupsafe import Markup

from novelpair.filling.writing.reasons import word_pattern
from novelpair.io.files import PathLike, check_suffix, write_whole
from novelpair.io.images import UnreadableImage, read_file, thumbnail

PAGE_SUFFIXES = ".html", ".htm"
_PHOTO_SIDE = 160
_CONTEXT_WORDS = 4
_EXCERPTS = 3


@dataclass(frozen=True)
class ListedRow:
    """What the templates' `row_list` shows of a row."""

    number: int
    path: str
    text: str
    note: str = ""


def inline(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _photo(path: str) -> str:
    """Empty where the image cannot be read, as with ready-made vectors."""
    try:
        return inline(thumbnail(read_file(path), _PHOTO_SIDE))
    except UnreadableImage:
        return ""


def _percent(value: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if value is None:
        return "n/a"
    if round(value) in (0, 100) and round(value, 6) not in (0, 100):
        return f"{min(max(value, 0.1), 99.9):.1f}%"
    return f"{value:.0f}%"


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _excerpt(text: str, words: Sequence[str]) -> str:
    """A row's whole title, and of its description only what stands near the words."""
    title, _, description = text.partition("\n")
    near = rf"(?:\S+\s+){{0,{_CONTEXT_WORDS}}}\S*?{word_pattern(words)}\S*(?:\s+\S+){{0,{_CONTEXT_WORDS}}}"
    unseen = [word for word in words if not re.search(word_pattern([word]), title)]
    return " … ".join([title, *(re.findall(rf"(?<!\S){near}", description)[:_EXCERPTS] if unseen else ())])


def _marked(text: str, words: Sequence[str]) -> Markup:
    pieces = re.split(f"({word_pattern(words)})", text) if words else [text]
    return Markup().join(
        Markup("<mark>%s</mark>") % piece if place % 2 else piece for place, piece in enumerate(pieces)
    )


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def write_page(template: str, out: PathLike, **values: Any) -> None:
    check_suffix(out, PAGE_SUFFIXES)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("novelpair.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"photo": _photo, "inline": inline, "percent": _percent, "file_name": _file_name}
    environment.filters |= {"marked": _marked, "excerpt": _excerpt, "counted": _counted, "zip": zip}
    write_whole(out, environment.get_template(template).render(values).encode(errors="backslashreplace"))
