"""The demo: an export with titles and blanks in, a filled table out."""

import csv

from samples import DEMO

import novelpair
from novelpair.queue.session import open_queue


def rows_by_id(file):
    return {row["id"]: row for row in csv.DictReader(file.read_text().splitlines())}


def test_the_demo_fills_its_export(demo, tmp_path):
    final, truth = rows_by_id(demo / "import.csv"), rows_by_id(DEMO / "checked.csv")
    assert sum(final[id_] == row for id_, row in truth.items()) > 0.97 * len(truth)
    assert all(row["type"] and row["colour"] for row in final.values())
    assert (demo / "report.html").exists() and sum(path.stat().st_size for path in DEMO.rglob("*.*")) < 3e6
    with open_queue(novelpair.load(demo / "model"), demo / "filled.csv", tmp_path / "answers.csv") as queue:
        assert queue.ask("reader")
