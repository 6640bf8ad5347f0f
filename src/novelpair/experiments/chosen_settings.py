"""The table of what each run of a benchmark chose on validation."""

import json
from pathlib import Path
from typing import Any

from novelpair.experiments.results import Cell, Finished
from novelpair.tables.writing import write_table


def write_chosen_settings(cells: list[Cell], file: Path) -> None:
    """A row for each run. A setting's column is blank where the run's method lacks it."""
    rows = []
    for cell in cells:
        for (draw, seed), run in sorted(cell.runs.items()):
            place = {"data": cell.data, "split": cell.split, "method": cell.row, "draw": draw, "seed": seed}
            rows.append(place | _choices(run))
    header = ["data", "split", "method", "draw", "seed", "kept_epochs", "feasibility_threshold", "changed"]
    header += sorted({name for row in rows for name in row}.difference(header))
    write_table(file, header, [[row.get(name) for name in header] for row in rows])


def _choices(run: Finished) -> dict[str, Any]:
    record = run.records.get("open") or run.records["closed"]
    given = record["settings"]
    chosen = given | record.get("chosen_settings", {})
    choices = {
        "kept_epochs": " ".join(map(str, record.get("training", {}).get("epochs", []))),
        "feasibility_threshold": record["evaluation"].get("feasibility", {}).get("threshold"),
        "changed": " ".join(name for name in given if _as_cell(chosen[name]) != _as_cell(given[name])),
    }
    return choices | {f"settings.{name}": _as_cell(value) for name, value in chosen.items()}


def _as_cell(value: Any) -> Any:
    """As --set takes it."""
    return json.dumps(value) if isinstance(value, bool | list | tuple | dict) else value
