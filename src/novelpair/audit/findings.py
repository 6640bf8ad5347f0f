"""Every case of every problem as a flat record, for `check --json` and `check --out`."""

from collections.abc import Sequence
from typing import Any

from novelpair.data.dataset import Dataset, Finding, Problem
from novelpair.data.readers.folder_tables import FINDINGS_HEADER
from novelpair.io.files import PathLike
from novelpair.tables.writing import write_table


def finding_records(data: Dataset, problems: Sequence[Problem]) -> list[dict[str, Any]]:
    """A problem of the whole data set gets one record, without a row."""
    records = []
    for problem in problems:
        for finding in problem.findings or [Finding(None, None, problem.kind, problem.message)]:
            table, row = _in_own_table(data, finding.row)
            values = row, finding.path, finding.kind, finding.message, problem.serious, table
            records.append(dict(zip(FINDINGS_HEADER, values, strict=True)))
    return records


def write_findings(path: PathLike, records: Sequence[dict[str, Any]]) -> None:
    write_table(path, FINDINGS_HEADER, [list(record.values()) for record in records])


def _in_own_table(data: Dataset, row: int | None) -> tuple[str | None, int | None]:
    """The table that has the row, and the row's number as an editor shows it there."""
    for table, offset in reversed(list(data.tables.items())):
        if row is not None and row > offset:
            return table, row - offset
    return None, row
