"""The log beside a table of answers: a line of JSON for each change."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from novelpair.errors import NovelpairError

_VERSION = 2


class Check(BaseModel):
    """A filled cell that was picked at random, as the model had filled it."""

    value: str
    confidence: float | None
    model: str


class LogEntry(BaseModel):
    """Version 1 lacks `given`, `id_header` and `people`, and early logs lack `shown` too."""

    version: int = _VERSION
    row: dict[str, str]
    """The cells that name the product."""
    id_header: str = ""
    field: str
    value: str
    """Empty if the answer is taken back."""
    previous: str | None = None
    check: Check | None = None
    shown: list[str] = []
    """The cell as the person saw it, which may be a guess. In version 1 its suggestion follows."""
    given: str = ""
    """The cell in the shop's own table."""
    people: list[str] = [""]
    """Who gave this value."""


def log_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.log")


def append_changes(log: Path, changes: Sequence[LogEntry]) -> None:
    # Each starts a line, so that one which a crash cut short stays by itself.
    lines = "".join(f"\n{json.dumps(change.model_dump())}" for change in changes)
    try:
        with open(log, "ab") as file:
            file.write(lines.encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise NovelpairError(f"Could not write {log}: {error.strerror}.") from error


def read_changes(log: Path) -> list[LogEntry]:
    changes = []
    for number, line in enumerate(log.read_bytes().splitlines() if log.is_file() else (), 1):
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if not isinstance(entry, dict) or entry.get("version") not in range(1, _VERSION + 1):
            raise NovelpairError(
                f"{log}, line {number}: no answer that this release reads. Upgrade novelpair, or delete the line."
            )
        try:
            changes.append(LogEntry.model_validate(entry))
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise NovelpairError(
                f'{log}, line {number}: "{key}" is missing or damaged. Correct the line, or delete it.'
            ) from None
    return changes
