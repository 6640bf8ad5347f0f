"""How `check`, `train` and `fill` show the choice of columns."""

from collections import defaultdict
from typing import TYPE_CHECKING

from novelpair.cli.output import say, say_table

if TYPE_CHECKING:
    from novelpair.audit.columns import Columns


def say_inputs(columns: "Columns") -> None:
    inputs = [f"the text in {', '.join(columns.text)}"] if columns.text else []
    inputs += [f"the photos in {columns.photos}"] if columns.photos else []
    say(f"Read {' and '.join(inputs)}.")


def say_proposed(columns: "Columns") -> None:
    rows: list[list[object]] = [["column", "blanks", "values", "quick trial, % right", "commonest value", ""]]
    for field in columns.fields:
        remarks = ["lists"] * field.multi_valued
        remarks += ["only evidence"] * (not field.blanks)
        remarks += ["kept if the photos predict it"] * (field.accuracy is None)
        counts = f"{field.blanks:,}", f"{field.values:,}"
        rows.append([field.name, *counts, field.accuracy, field.commonest, ", ".join(remarks)])
    say_table(rows)


def say_passed_over(columns: "Columns") -> None:
    by_reason = defaultdict(list)
    for name, reason in columns.passed_over.items():
        by_reason[reason].append(name)
    if by_reason:
        say("Passed over (--field chooses otherwise):")
        say(*(f"  {reason}: {', '.join(names)}" for reason, names in by_reason.items()))
