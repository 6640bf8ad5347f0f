"""A row's titles and descriptions as plain text."""

import html
import re
from collections.abc import Iterable

MOST_CHARACTERS = 2000
"""Of one cell, without its markup. What follows is not read."""
_MOST_MARKUP = 20 * MOST_CHARACTERS
_TAGS = (
    "a|article|b|big|blockquote|body|br|caption|center|code|dd|div|dl|dt|em|figure|font|h[1-6]|head|hr|html|i|img|li|mark"
    "|ol|p|pre|section|small|span|strong|sub|sup|table|tbody|td|tfoot|th|thead|tr|u|ul|o:p"
)
# Anything else in angle brackets is text, such as <Grey> and <XL>, unless it has attributes or closes a tag.
_MARKUP = re.compile(
    r"<(script|style)\b.*?(</\1>|\Z)|<!--.*?(-->|\Z)"
    rf"|<(?:{_TAGS})\s*/?>|</[\w:]+\s*>|<[a-z!?][^<>]*=[^<>]*>|<!doctype[^<>]*>"
    r"|\[/?[a-z]+_\w+\]|\[/\w+\]|\[[\w-]+ [^\[\]]*=[^\[\]]*\]"  # A page builder's shortcodes.
    r"|\\r\\n|(?-i:\\n)",  # WooCommerce writes a line break so.
    re.IGNORECASE | re.DOTALL,
)


def row_text(cells: Iterable[str]) -> str:
    """A line for each cell that says something."""
    lines = (" ".join(_without_markup(cell[:_MOST_MARKUP]).split()) for cell in cells)
    return "\n".join(line[:MOST_CHARACTERS] for line in lines if line)


def _without_markup(cell: str) -> str:
    """Markup may itself have been escaped, so it is taken out before and after that is undone."""
    text = _MARKUP.sub(" ", cell)
    return html.unescape(_MARKUP.sub(" ", html.unescape(text))) if "&" in text else text
