"""Fills a template. Everything that a page shows is inside it, and every label is escaped."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from novelpair.io.files import PathLike, check_suffix, write_whole
from novelpair.io.images import UnreadableImage, read_file, thumbnail

PAGE_SUFFIXES = ".html", ".htm"
_PHOTO_SIDE = 160


def inline(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _photo(path: str) -> str:
    """Empty where the image cannot be read, as with ready-made vectors."""
    try:
        return inline(thumbnail(read_file(path), _PHOTO_SIDE))
    except UnreadableImage:
        return ""


def _percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.0f}%"


def _file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _marked(text: str, words: Sequence[str]) -> Markup:
    pieces = re.split(f"({'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})", text) if words else [text]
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
    environment.filters |= {"marked": _marked, "counted": _counted}
    write_whole(out, environment.get_template(template).render(values).encode(errors="backslashreplace"))
