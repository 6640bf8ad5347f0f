"""How often `auto` suggests the right value from a whole row, beside a linear SVM on the title alone."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from exports import FIELDS, fill, percent, read_export, say, train, train_and_test, without, write_export
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shop", type=Path, help="a folder with titled.csv and bare-titles.csv")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--validation", action="store_true", help="leave the test rows unread")
arguments = parser.parse_args()
results = defaultdict(list)


def record(name, suggested, rows):
    """`suggested` has each field's values for the test rows. `rows` are those that were trained on."""
    right = {field: np.array(suggested[field]) == [row[field] for row in new] for field in FIELDS}
    figures = {field: percent(right[field][[bool(row[field]) for row in new]]) for field in FIELDS}
    figures["mean"] = np.mean(list(figures.values()))
    seen = {(row["type"], row["colour"]) for row in rows}
    has_pair = np.array([bool(row["type"] and row["colour"]) for row in new])
    is_new = has_pair & [(row["type"], row["colour"]) not in seen for row in new]
    both = right["type"] & right["colour"]
    results[name].append(figures | {"type and colour": percent(both[has_pair]), "new pairs": percent(both[is_new])})


def suggestions(model, rows):
    filled = fill(model, without(rows, *FIELDS), FIELDS)
    return {field: [row[f"{field}_suggestion"] for row in filled] for field in FIELDS}


def svm_suggestions():
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    matrix = vectorizer.fit_transform([row["title"] for row in known])
    suggested = {}
    for field in FIELDS:
        labels = np.array([row[field] for row in known])
        machine = LinearSVC().fit(matrix[labels != ""], labels[labels != ""])
        suggested[field] = machine.predict(vectorizer.transform([row["title"] for row in new]))
    return suggested


def timed_training(name, rows, *options, **more):
    start = time.process_time()
    model = train(folder / name, rows, FIELDS, "--seed", seed, *options, **more)
    results["CPU seconds of train"].append({name: time.process_time() - start})
    return model


known, new = train_and_test(read_export(arguments.shop / "titled.csv"), arguments.validation)
bare_known, bare_new = train_and_test(read_export(arguments.shop / "bare-titles.csv"), arguments.validation)
record("The title's SVM", svm_suggestions(), known)
with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    values = [
        {"field": field, "value": value} for field in FIELDS for value in {row[field] for row in known + new} - {""}
    ]
    write_export(folder / "values.csv", values, ["field", "value"])
    for seed in arguments.seeds:
        few = train(folder / "few", known[:300], FIELDS, "--seed", seed, "--values", folder / "values.csv")
        record("300 rows, with --values", suggestions(few, new), known[:300])
        titled = timed_training("titled", known)
        record("Titles and photos", suggestions(titled, new), known)
        record("That model, without titles", suggestions(titled, without(new, "title")), known)
        record("That model, without photos", suggestions(titled, without(new, "path")), known)
        record("Photos alone", suggestions(timed_training("photos", known, inputs=["path"]), new), known)
        record("Bare titles and photos", suggestions(timed_training("bare", bare_known), bare_new), known)
for name, runs in results.items():
    keys = dict.fromkeys(key for run in runs for key in run)
    say(name, {key: np.mean([run[key] for run in runs if key in run]) for key in keys})
