"""A row's titles and descriptions as plain text."""

import html
import re
from collections.abc import Iterable

MOST_CHARACTERS = 2000
"""Of one cell, without its markup. What follows is not read."""
_MOST_MARKUP = 20 * MOST_CHARACTERS
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[a-z/!][^<>]*>", re.IGNORECASE | re.DOTALL)


def row_text(cells: Iterable[str]) -> str:
    """A line for each cell that says something."""
    lines = (html.unescape(_MARKUP.sub(" ", cell[:_MOST_MARKUP])) for cell in cells)
    return "\n".join(" ".join(line.split())[:MOST_CHARACTERS] for line in lines if line.strip())
