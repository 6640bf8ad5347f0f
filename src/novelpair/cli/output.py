"""What commands print. Labels and file names are shown as they are, never read as markup or terminal codes."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def say_json(document: Any) -> None:
    print(json.dumps(document, default=asdict, allow_nan=False))


def say_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [
        ["n/a" if cell is None else f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def say_written(path: Path, json: bool) -> None:
    if json:
        say_json({"out": str(path)})
    else:
        say(f"Wrote {path}.")
