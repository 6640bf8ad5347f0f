"""Other shops' tables, from text alone: `train` on the training rows, and `fill` the others with every field blank.

Each table's folder has table.csv, with `split` and the columns that about.json lists as `text` and `fields`. Figures
are in percent, over the cells in which the table has a value, ignoring case. The control is an SVM for each field.
"""

import argparse
import csv
import json
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
from exports import percent, write_export
from measuring import usage

LEAST_FILLED_CELLS = 50
LEAST_TEST_CELLS = 200


def read(file):
    csv.field_size_limit(2**31 - 1)
    with open(file, encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def divided(rows, validation):
    """With `validation`, a fifth of the training rows is tested. Titles that start alike stay together."""
    train = [row for row in rows if row["split"] == "train"]
    if not validation:
        return train, [row for row in rows if row["split"] == "test"]
    parts = [], []
    for row in train:
        title = row["title"].lower()
        opening = " ".join(title.split()[:3]) if title.isascii() else title[:8]
        parts[zlib.crc32(opening.encode()) % 5 == validation % 5].append(row)
    return parts


def same(cell, other):
    return " ".join(cell.casefold().split()) == " ".join(other.casefold().split())


def control(about, known, new):
    """The percent that are right, and the CPU seconds."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    start = time.process_time()
    vectorizer = TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, analyzer="char" if about["language"] == "zh" else "word"
    )
    vectors = vectorizer.fit_transform(" ".join(row[name] for name in about["text"]) for row in known)
    new_vectors = vectorizer.transform(" ".join(row[name] for name in about["text"]) for row in new)
    right = []
    for field in about["fields"]:
        labels, truth = (np.array([row[field].casefold() for row in rows]) for rows in (known, new))
        values = np.unique(labels[labels != ""])
        taught, asked = vectors[labels != ""], new_vectors[truth != ""]
        with warnings.catch_warnings(action="ignore"):  # One value at a time, for thousands would not fit in memory.
            machines = (LinearSVC(dual=True, tol=0.1).fit(taught, labels[labels != ""] == value) for value in values)
            margins = [machine.decision_function(asked) for machine in machines] if asked.shape[0] else []
        right += list(values[np.argmax(margins, axis=0)] == truth[truth != ""]) if margins else []
    return percent(right), time.process_time() - start


def measure(about, known, new, folder, checkout=None):
    fields = about["fields"]
    columns = ["sku", *about["text"], *fields]
    table = write_export(folder / "train.csv", known, columns)
    arrivals = write_export(folder / "new.csv", [row | dict.fromkeys(fields, "") for row in new], columns)
    options = ["--object-column", about["object"]] if about["object"] else []
    options += [word for name in fields if name != about["object"] for word in ("--attribute-column", name)]
    model = folder / ("other" if checkout else "model")
    seconds, megabytes = usage("-m", "novelpair", "train", table, *options, "--out", model, checkout=checkout)
    fill_seconds, _ = usage("-m", "novelpair", "fill", model, arrivals, "--out", folder / "out.csv", checkout=checkout)
    filled = read(folder / "out.csv")
    forecasts = json.loads((model / "model.json").read_text())["lineage"]["summary"]["expected"]["fields"]

    cells, blanks, precisions, excesses = [], [], {}, {}
    for field in fields:
        pairs = [(row, own[field]) for row, own in zip(filled, new, strict=True)]
        own = [
            (same(row[f"{field}_suggestion"].strip("\t"), value), row[f"{field}_status"])
            for row, value in pairs
            if value
        ]
        cells += own
        blanks += [row[f"{field}_status"] in ("filled", "review") for row, value in pairs if not value]
        if len(written := [right for right, status in own if status == "filled"]) >= LEAST_FILLED_CELLS:
            precisions[field] = percent(written)
        if len(own) >= LEAST_TEST_CELLS:
            excesses[field] = forecasts[field]["accuracy"] - percent(right for right, _ in own)
    figures = {
        "right": percent(right for right, _ in cells),
        "filled": percent(status == "filled" for _, status in cells),
        "right of those": percent(right for right, status in cells if status == "filled"),
        "in the worst field": min(precisions.values()),
        "forecast too high by at most": max(excesses.values(), default=np.nan),
        "blanks filled or asked": percent(blanks),
        "values called not applicable": percent(status == "not_applicable" for _, status in cells),
        "train CPU-s": seconds,
        "MB": megabytes,
        "fill CPU-s": fill_seconds,
    }
    return (
        figures,
        f"worst fields: {min(precisions, key=precisions.get)}, {max(excesses, key=excesses.get, default=None)}",
    )


def show(name, figures, note=""):
    print(f"{name}: {', '.join(f'{key} {value:.1f}' for key, value in figures.items())} {note}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="the tables' folders")
    parser.add_argument(
        "--validation", type=int, default=0, metavar="1-5", help="judge on this fifth of the training rows"
    )
    parser.add_argument("--control", action="store_true", help="fit the SVM too")
    parser.add_argument("--beside", type=Path, help="another checkout, to measure in the same run")
    arguments = parser.parse_args()
    results = {"This checkout": [], "The other": []}
    for table_folder in arguments.tables:
        about = json.loads((table_folder / "about.json").read_text())
        known, new = divided(read(table_folder / "table.csv"), arguments.validation)
        for side, checkout in zip(results, [None, arguments.beside][: 1 + bool(arguments.beside)], strict=False):
            with tempfile.TemporaryDirectory() as temporary:
                figures, note = measure(about, known, new, Path(temporary), checkout)
            results[side].append(figures)
            show(f"{table_folder.name}, {side.lower()}", figures, f"({note})")
        if arguments.control:
            show(
                f"{table_folder.name}, the SVM", dict(zip(["right", "CPU-s"], control(about, known, new), strict=True))
            )
    for side, runs in results.items():
        if runs:
            means = {key: np.mean([run[key] for run in runs]) for key in ("right", "filled")}
            show(side, means | {key: sum(run[key] for run in runs) for key in ("train CPU-s", "fill CPU-s")})
