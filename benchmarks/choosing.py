"""How well `fill` chooses its columns, on shops' tables with a third of their labels blanked and decoy columns added.

Each table's folder has table.csv, and an about.json that lists its `text`, its `fields` and its `object`. The fields'
and the decoys' headers are replaced by numbers, so only the cells can decide. Several decoys follow the product's type,
as real prices and flags do, so held-out accuracy alone would take them.
"""

import argparse
import csv
import json
import random
import tempfile
import time
import zlib
from pathlib import Path

from catalogues import read, same

import novelpair

SENTENCE = "call supplier before reorder check box damaged ask again next week customer returned old stock moved"


def decoys(row, kind, number, draw):
    of_kind = zlib.crc32(kind.encode())
    day = f"2024-{of_kind % 12 + 1:02}-{draw.choice([1, 1, 1, 15]):02}"
    return {
        "barcode": str(4006381000000 + draw.randrange(10**6)),
        "parent id": f"P-{number // 4:05}",
        "handle": "-".join(row["title"].lower().split()[:6]),
        "price": f"{of_kind % 40 + draw.choice([0, 0, 5])}.99",
        "price in yen": str(100 * (of_kind % 30 + draw.choice([1, 1, 2]))),
        "price with a sign": f"{of_kind % 40},50 €",
        "stock": str(draw.choice([0, 1, 2, of_kind % 9, of_kind % 9])),
        "created": f"{day} 09:00:00",
        "available from": f"{day[8:]}.{day[5:7]}.2024",
        "link": f"https://shop.example/c/{of_kind % 50}",
        "email": f"buyer{of_kind % 7}@shop.example",
        "address": f"{of_kind % 90 + 1} Mill Road, Springfield, IL {62700 + of_kind % 9}",
        "note": " ".join(draw.choices(SENTENCE.split(), k=draw.randint(3, 14))),
        "published": "TRUE" if of_kind % 3 or draw.random() < 0.1 else "FALSE",
        "status": "active" if of_kind % 2 else draw.choice(["draft", "draft", "archived"]),
        "warehouse": draw.choice(["North", "South", "East", "West"]),
        "carrier": draw.choices(["Post", "Courier", "Freight"], [94, 4, 2])[0],
        "currency": "EUR",
    }


def write_export(folder, about, file, seed):
    """Returns the true rows, and each numbered column's name."""
    draw = random.Random(seed)
    rows = read(folder / "table.csv")
    rows = [row | decoys(row, row[about["object"] or about["fields"][0]], n, draw) for n, row in enumerate(rows)]
    hidden = [*about["fields"], *decoys(rows[0], "", 0, draw)]
    draw.shuffle(hidden)
    names = {f"column {number}": name for number, name in enumerate(hidden)}
    with open(file, "w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(["sku", *about["text"], *names])
        for row in rows:
            cells = ["" if draw.random() < 1 / 3 else row[name] for name in hidden]
            writer.writerow([row["sku"], *(row[name] for name in about["text"]), *cells])
    return rows, names


def judge_choice(name, about, file, names):
    start = time.process_time()
    columns = novelpair.propose_columns(file)
    seconds = time.process_time() - start
    chosen = {names[field.name] for field in columns.fields}
    product_type = names.get(novelpair.read_dataset(file, **columns.reading()).schema.object)
    missed = [f"{names[own]} ({why})" for own, why in columns.passed_over.items() if names.get(own) in about["fields"]]
    print(
        f"{name}: {len(chosen & set(about['fields']))} of {len(about['fields'])} fields in {seconds:.1f} CPU s. "
        f"Decoys chosen: {sorted(chosen - set(about['fields']))}. Type: {product_type} (listed: {about['object']}). "
        f"Passed over: {', '.join(missed) or 'none'}."
    )


def judge_fill(file, rows, names):
    """Only a cell that was blanked here has a known truth, so both counts are over those."""
    novelpair.fill(file, file.with_name("filled.csv"))
    cells = [
        (float(filled[f"{column}_confidence"]), same(filled[column], row[name]))
        for row, filled in zip(rows, read(file.with_name("filled.csv")), strict=True)
        for column, name in names.items()
        if filled.get(f"{column}_status") == "filled" and row[name]
    ]
    expected, right = map(sum, zip(*cells, strict=True))
    print(f"  Of {len(cells):,} filled cells, {expected:,.0f} should be right, and {right:,} are.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--fill", nargs="*", default=[], help="The names of the tables on which to run all of fill.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        about = {"object": None} | json.loads((folder / "about.json").read_text())
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "export.csv")
            rows, names = write_export(folder, about, file, arguments.seed)
            judge_choice(folder.name, about, file, names)
            if folder.name in arguments.fill:
                judge_fill(file, rows, names)


if __name__ == "__main__":
    main()
