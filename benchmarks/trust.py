"""Whether filled cells are as right as the default bar promises, where users really stand. It runs train and fill.

Each figure is the percent of a field's blanks that were filled, and the percent of those that are right.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from exports import FIELDS, fill, percent, read_export, say, train, train_and_test, without

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shop", type=Path, help="a folder with titled.csv, bare-titles.csv and labels.csv")
parser.add_argument("--validation", action="store_true", help="leave the test rows unread")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--models", type=Path, help="a folder that keeps the models, for the next run")
arguments = parser.parse_args()
random = np.random.default_rng(arguments.seed)


def rows_of(name):
    return train_and_test(read_export(arguments.shop / name), arguments.validation)


def model_of(name, rows, fields=FIELDS, inputs=("path", "title")):
    model = folder / name.replace(" ", "-")
    return model if model.exists() else train(model, rows, fields, "--seed", arguments.seed, inputs=inputs)


def judge(name, model, truth, arrivals=None):
    filled = fill(model, arrivals or without(truth, *FIELDS), FIELDS)
    cells = []
    for field in FIELDS:
        blanks = [(row, own[field]) for row, own in zip(filled, truth, strict=True) if own[field]]
        blanks = [(row[field], value) for row, value in blanks if row[f"{field}_status"] != "given"]
        right = percent(cell == value for cell, value in blanks if cell)
        cells.append(f"{field} {percent(bool(cell) for cell, _ in blanks):.1f} at {right:.1f}")
    print(f"{name}: {', '.join(cells)}", flush=True)
    return filled


def cases(evidence, inputs):
    whole = model_of(f"{evidence} whole", known, inputs=inputs)
    judge(f"{evidence}, the test rows", whole, new)
    if "title" in inputs:
        judge(f"{evidence}, on bare titles", whole, rows_of("bare-titles.csv")[1])
        judge(f"{evidence}, on rows without one", whole, without(new, "title"))
    judge(f"{evidence}, the table's own blanks", model_of(f"{evidence} own", holed, inputs=inputs), known, holed)
    judge(f"{evidence}, 300 training rows", model_of(f"{evidence} few", known[:300], inputs=inputs), new)

    kept = [row for row in known if row["type"] not in left_out]
    filled = judge(f"{evidence}, six types left out", model_of(f"{evidence} kept", kept, inputs=inputs), new)
    typed = [bool(row["type"]) for row, own in zip(filled, new, strict=True) if own["type"] in left_out]
    say(f"{evidence}, the {len(typed)} rows of those types", {"given a type": percent(typed)})
    early = model_of(f"{evidence} early", [row for row in kept if row["year"] <= "2012"], inputs=inputs)
    judge(f"{evidence}, those to 2012 on 2015 onward", early, [row for row in known + new if row["year"] >= "2015"])


def rules():
    levels = ["type", "subcategory", "category"]
    model = model_of("hierarchy", known, levels, inputs=["path"])
    real = {(row[lower], row[upper]) for row in known for lower, upper in [levels[:2], levels[1:], levels[::2]]}
    filled = fill(model, without(new[::2], *levels) + without(new[1::2], *levels[:2]), levels)
    impossible = [
        any(
            row[lower] and row[upper] and (row[lower], row[upper]) not in real
            for lower, upper in [levels[:2], levels[1:], levels[::2]]
        )
        for row in filled
    ]
    filled = fill(model, without(new, *levels[1:]), levels)
    follows = [row["subcategory"] == own["subcategory"] for row, own in zip(filled, new, strict=True)]
    say("The hierarchy", {"impossible rows": sum(impossible), "subcategories from a given type": percent(follows)})

    fields = ["type", "colour", "pattern"]
    rows, arrivals = rows_of("labels.csv")
    filled = fill(model_of("pattern", rows, fields, inputs=["path"]), without(arrivals, "pattern"), fields)
    for types in ("Watches", "Perfume and Body Mist", "Lipstick"), ("Shirts",):
        statuses = Counter(row["pattern_status"] for row in filled if row["type"] in types)
        print(f"The pattern of {', '.join(types)}: {dict(statuses)}")


known, new = rows_of("titled.csv")
holed = [row | {field: "" for field in FIELDS if random.random() < 0.25} for row in known]
common_types = [name for name, _ in Counter(row["type"] for row in known).most_common(24)]
left_out = random.choice(common_types[2:], 6, replace=False).tolist()
print("Left out:", ", ".join(left_out))
with tempfile.TemporaryDirectory() as temporary:
    folder = arguments.models or Path(temporary)
    folder.mkdir(exist_ok=True)
    rules()
    cases("With titles", ["path", "title"])
    cases("Photos alone", ["path"])
