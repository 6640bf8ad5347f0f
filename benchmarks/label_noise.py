"""Makes 5% of the colours wrong, by copying them from other rows, and counts how many of them `review` finds."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from exports import FIELDS, novelpair, percent, read_export, say, train, train_and_test, write_export

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", help="a table with sku, path, title, type, colour, gender, usage and split")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
random = np.random.default_rng(arguments.seed)


def judge(name, rows, *options):
    rows = [dict(row) for row in rows if row["colour"]]
    colours = [row["colour"] for row in rows]
    wrong = random.permutation(len(rows))[: len(rows) // 20]
    for place in wrong:
        rows[place]["colour"] = random.choice([colour for colour in colours if colour != colours[place]])
    table = write_export(folder / "planted.csv", rows, ["sku", "path", "title", *FIELDS])
    suspects = novelpair("review", table, *options)["suspects"]
    cards = [suspect["row"] - 2 for suspect in suspects if suspect["field"] == "colour"][:1000]
    say(name, {"planted": len(wrong), "colour cards": len(cards), "found": percent(np.isin(wrong, cards))})


known, new = train_and_test(read_export(arguments.table))
with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    model = train(folder / "model", known, FIELDS)
    for start in 0, 450, 900:
        judge("450 rows, and a model of others", new[start : start + 450], "--model", model)
    judge("The whole table, cross-validated", known + new, "--model", model)
