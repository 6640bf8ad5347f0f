"""Fills a template. Everything that a page shows is inside it, and every label is escaped."""

import base64
from typing import Any

import jinja2

from novelpair.io.files import PathLike, write_whole
from novelpair.io.images import UnreadableImage, read_file, thumbnail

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


def write_page(template: str, out: PathLike, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("novelpair.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"photo": _photo, "inline": inline, "percent": _percent}
    write_whole(out, environment.get_template(template).render(values).encode(errors="backslashreplace"))
