"""What the benchmarks on a shop's export share: its rows, the README's commands, and the judging of a filled table."""

import contextlib
import csv
import io
import json
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from novelpair.cli.main import run

FIELDS = ["type", "colour", "gender", "usage"]


def read_export(table):
    """Its rows as dicts, with absolute paths."""
    with open(table, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row | {"path": row["path"] and str(Path(table).resolve().parent / row["path"])} for row in rows]


def train_and_test(rows, validation=False):
    """With `validation`, a third of the training rows stands in for the test rows, which are not read."""
    train = [row for row in rows if row["split"] == "train"]
    if validation:
        return train[: 2 * len(train) // 3], train[2 * len(train) // 3 :]
    return train, [row for row in rows if row["split"] == "test"]


def write_export(file, rows, columns):
    with open(file, "w", encoding="utf-8", newline="") as text:
        writer = csv.DictWriter(text, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return file


def without(rows, *columns):
    return [row | dict.fromkeys(columns, "") for row in rows]


def novelpair(*words):
    """Runs a command, and returns its JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()) as notes:
        status = run([*map(str, words), "--json"])
    if status:
        raise RuntimeError(notes.getvalue())
    return json.loads(printed.getvalue())


def train(model, rows, fields, *options, inputs=("path", "title")):
    """The first field is the object."""
    table = write_export(model.with_suffix(".csv"), rows, ["sku", *inputs, *fields])
    columns = [word for name in fields[1:] for word in ("--attribute-column", name)]
    novelpair("train", table, "--object-column", fields[0], *columns, *options, "--out", model)
    return model


def fill(model, rows, fields, *options):
    """The rows of the filled table. Its guesses are forgotten, lest they take labels from the next case."""
    table = write_export(model.with_name("arrivals.csv"), rows, ["sku", "path", "title", *fields])
    with tempfile.TemporaryDirectory() as record, patch.dict(os.environ, NOVELPAIR_DATA=record):
        novelpair("fill", model, table, *options, "--out", model.with_name("filled.csv"))
    return read_export(model.with_name("filled.csv"))


def percent(values):
    values = list(values)
    return 100 * np.mean(values) if values else np.nan


def say(name, figures):
    print(f"{name}: " + ", ".join(f"{key} {value:.1f}" for key, value in figures.items()), flush=True)
