"""The demo: training and the report, then fill, the queue, retraining and search."""

import csv
from pathlib import Path

from samples import DEMO

import novelpair
from novelpair.reviewing.queue import open_queue


def test_the_demo(demo):
    assert novelpair.evaluate(novelpair.load(demo / "model"), demo / "labels.csv").auc > 80
    assert (demo / "report.html").exists() and sum(path.stat().st_size for path in DEMO.rglob("*.*")) < 3e6


def test_the_demo_closes_the_loop(demo, tmp_path):
    model = novelpair.load(demo / "model")
    retrained = novelpair.load(demo / "retrained")
    with open(demo / "demo-answers.csv", encoding="utf-8-sig") as file:
        answers = list(csv.DictReader(file))
    assert answers and all(row["attribute"] in row["path"] and row["object"] in row["path"] for row in answers)
    assert retrained.summary.images == model.summary.images + len(answers)
    assert retrained.summary.change.source == "val"

    with open_queue(model, demo / "filled.csv", tmp_path / "answers.csv") as queue:
        assert queue.ask("reader")
    found = retrained.search(demo / "index", like=demo / "images/blue_cube_00.jpg", where={"attribute": "red"}, top_k=3)
    assert all(Path(match.path).name.startswith("red_cube") for match in found)
