"""Sets some cells of a CSV file or its kin. Every other byte stays as it is."""

import codecs
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from novelpair.errors import NovelpairError
from novelpair.tables.delimited import Delimited
from novelpair.tables.edits import Edits, as_text_cell

_SAMPLED_ROWS = 200


def edited_text(path: Path, original: Delimited, edits: Edits) -> bytes:
    content = original.content
    encoding = original.encoding.removesuffix("_sig")
    if encoding in ("utf_16", "utf_32"):
        encoding += "_be" if content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "_le"
    text = content.decode(encoding)
    marks = len(text) - len(text.lstrip("\ufeff"))

    pieces: list[bytes] = []
    character = byte = 0
    for number, start, stop, written in _replacements(original, edits):
        first = byte + len(text[character : marks + start].encode(encoding))
        try:
            pieces += content[byte:first], written.encode(encoding)
        except UnicodeError:
            raise NovelpairError(
                f"{path}, row {number}: {written.strip()} cannot be written in {encoding}. Save the table as UTF-8."
            ) from None
        character = marks + stop
        byte = first + len(text[marks + start : character].encode(encoding))
    return b"".join([*pieces, content[byte:]])


def _replacements(original: Delimited, edits: Edits) -> Iterator[tuple[int, int, int, str]]:
    """In order: the row, where the old characters start and stop, and the new ones."""
    delimiter = original.delimiter
    quoted = _quoted_columns(original)
    has_quoted_cells = b'"' in original.content and original.is_valid
    header_length = len(original.rows[original.header_row])

    @lru_cache(2**16, typed=True)
    def spelt(column: int, value: object) -> str:
        text = as_text_cell(value)
        needs_quotes = any(mark in text for mark in (delimiter, "\n", "\r")) or text.startswith('"')
        needs_quotes |= '"' in text and (original.is_csv or has_quoted_cells)
        is_habit = quoted.get(column, all(quoted.values()))
        return '"' + text.replace('"', '""') + '"' if needs_quotes or is_habit else text

    for number in sorted(edits.cells):
        changes = edits.cells[number]
        position, cells = original.source_of(number)
        # New columns take the place of empty ones at the header's end. Cells beyond those move to their right.
        is_padded = len(cells) <= header_length and not any(cell.strip('" ') for cell in cells[edits.width :])
        kept = len(cells) if is_padded else min(len(cells), edits.width)
        for column, cell in enumerate(cells[:kept]):
            if column in changes:
                yield number, position, position + len(cell), spelt(column, changes[column])
            position += len(cell) + 1
        last = edits.width + edits.added if edits.added else max(changes, default=0) + 1
        appended = "".join(delimiter + spelt(column, changes.get(column)) for column in range(kept, last))
        if appended:
            yield number, position - 1, position - 1, appended


def _quoted_columns(original: Delimited) -> dict[int, bool]:
    """Whether each column's values are in quotation marks even where they need none."""
    quoted: dict[int, bool] = {}
    body = (number for number in original.rows if number > original.header_row)
    for number in islice(body, _SAMPLED_ROWS):
        for column, cell in enumerate(original.source_of(number)[1]):
            if cell:
                quoted[column] = quoted.get(column, True) and cell.startswith('"')
    return quoted
