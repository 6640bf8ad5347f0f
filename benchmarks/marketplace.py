"""A wide, sparse table whose training rows have only titles: with its labelled cells, and with none at all."""

import argparse
import tempfile
from pathlib import Path

from exports import fill, novelpair, percent, read_export, say, train_and_test, without, write_export
from measuring import usage

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("marketplace", type=Path, help="a folder with labels.csv and values.csv")
arguments = parser.parse_args()

values = arguments.marketplace / "values.csv"
fields = sorted({line.partition(",")[0] for line in values.read_text().splitlines()[1:]})
known, new = train_and_test(read_export(arguments.marketplace / "labels.csv"))
arrivals = without(new, *fields)
occurring = {(row["category"], field) for row in known for field in fields if row[field]}


def judge(name, model, rows):
    filled = fill(model, rows, ["category", *fields])
    cells = [(row, field, own[field]) for row, own in zip(filled, new, strict=True) for field in fields if own[field]]
    figures = {
        "right": percent(row[f"{field}_suggestion"] == value for row, field, value in cells),
        "filled": percent(bool(row[field]) for row, field, _ in cells),
        "filled and right": percent(row[field] == value for row, field, value in cells if row[field]),
    }
    strays = [
        bool(row[field])
        for row, own in zip(filled, new, strict=True)
        for field in fields
        if (own["category"], field) not in occurring
    ]
    say(name, figures | {"filled where the category never has the field": percent(strays)})


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    columns = ["sku", "path", "title", *fields]
    novelpair(
        "train", write_export(folder / "none.csv", arrivals, columns), "--values", values, "--out", folder / "none"
    )
    judge("No labelled cell", folder / "none", arrivals)
    table = write_export(folder / "all.csv", known + arrivals, columns)
    seconds, megabytes = usage("-m", "novelpair", "train", table, "--values", values, "--out", folder / "all")
    print(f"{len(known):,} rows trained in {seconds:.0f} CPU seconds and {megabytes:,.0f} MB.")
    judge("The training titles and the values' names", folder / "all", arrivals)
    judge("The same, without photos", folder / "all", without(arrivals, "path"))

    write_export(table, known + arrivals, [*columns, "category"])
    novelpair("train", table, "--object-column", "category", "--values", values, "--out", folder / "kinds")
    judge("With the category as the object", folder / "kinds", arrivals)
