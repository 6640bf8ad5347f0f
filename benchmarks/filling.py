"""What fill and an answer cost as tables grow, and beside a checkout of an earlier release."""

import argparse
import tempfile
import time
from pathlib import Path

import xlsxwriter
from exports import FIELDS, read_export, train, without, write_export
from measuring import usage

import novelpair
from novelpair.data.answers.log import LogEntry
from novelpair.data.answers.store import Answers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shop", type=Path, help="a folder with titled.csv")
parser.add_argument("baseline", type=Path, help="a checkout of the earlier release")
arguments = parser.parse_args()
rows = read_export(arguments.shop / "titled.csv")
OLD_MODEL = Path(__file__).resolve().parents[1] / "tests/stored/version-1/models/images"


def repeated(count):
    return [rows[number % len(rows)] | {"sku": number} for number in range(count)]


def compare(name, own, other):
    print(
        f"{name}: {own[0]:.1f} CPU s ({own[0] / other[0]:.2f}x), {own[1]:,.0f} MB ({own[1] / other[1]:.2f}x)",
        flush=True,
    )


def fill(model, table, *options, checkout=None):
    out = folder / f"filled{table.suffix}"
    return usage("-m", "novelpair", "fill", model, table, *options, "--out", out, checkout=checkout)


def text_alone():
    model = train(folder / "text", rows, FIELDS, inputs=["title"])
    costs = []
    for count in 10_000, 100_000:
        table = write_export(folder / "text.csv", without(repeated(count), *FIELDS), ["sku", "title", *FIELDS])
        costs.append(fill(model, table))
    compare("100,000 rows of text, against 10,000", costs[1], costs[0])


def default_device():
    table = write_export(folder / "few.csv", rows[:150], ["path"])
    fill(OLD_MODEL, table)
    compare("150 rows, against --device cpu", fill(OLD_MODEL, table), fill(OLD_MODEL, table, "--device", "cpu"))


def workbook():
    """A tenth of the rows have a blank. They show 150 photos, whose vectors are cached."""
    model = novelpair.load(OLD_MODEL)
    with xlsxwriter.Workbook(folder / "large.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["sku", "path", "label", "category", "year", "attribute", "object"])
        for number, row in enumerate(repeated(50_000)):
            cells = [number, rows[number % 150]["path"], row["title"], row["category"], row["year"]]
            sheet.write_row(number + 1, 0, [*cells, model.attributes[0] if number % 10 else None, model.objects[0]])
    options = folder / "large.xlsx", "--device", "cpu", "--min-precision", "0.9"
    earlier = fill(OLD_MODEL, *options, checkout=arguments.baseline)
    compare("A workbook of 50,000 rows, against the baseline", fill(OLD_MODEL, *options), earlier)


def answer_seconds(stored):
    earlier = [{"sku": number, "colour": "Red", "answered_fields": "colour"} for number in range(stored)]
    answers = Answers(write_export(folder / f"answers-{stored}.csv", earlier, list(earlier[0])))
    start = time.process_time()
    for number in range(500):
        answers.refresh()
        answers.record([LogEntry(row={"sku": f"new {number}"}, field="colour", value="Blue")])
    return (time.process_time() - start) / 500


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    few, many = answer_seconds(1000), answer_seconds(100_000)
    print(f"An answer at 100,000 stored: {1000 * many:.2f} CPU ms, {many / few:.2f}x one at 1,000", flush=True)
    default_device()
    workbook()
    text_alone()
