"""Counts the key presses and clicks that settle a queue, on screens of alike cells and one by one.

The folder is one of those that catalogues.py reads. Its test rows are filled with every field blank. Their labels stand
in for a person's answers, and a blank label for "does not apply". Reading and scrolling are not counted.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from itertools import groupby
from pathlib import Path

from catalogues import divided, read
from exports import write_export

import novelpair
from novelpair.labels.schema import NOT_APPLICABLE
from novelpair.labels.vocabulary import fold
from novelpair.queue.screens import FEWEST_ROWS
from novelpair.queue.session import open_queue

MATCHES_ON_SHOW = 6


def presses_to_type(answer, values):
    """The fewest letters after which the value is on show, then a click on it. A new value is typed in full."""
    answer = fold(answer)
    values = list(map(fold, values))
    for length in range(1, len(answer) + 1):
        if answer in [value for value in values if value.startswith(answer[:length])][:MATCHES_ON_SHOW]:
            return length + 1
    return len(answer) + 1


def presses_for_question(question, answer):
    is_offered = fold(answer) in [fold(choice.value) for choice in question.choices]
    return 1 if is_offered or answer == NOT_APPLICABLE else presses_to_type(answer, question.values)


def clicks_to_tick(wanted, run_cost):
    """From all ticked. A run of rows takes one drag, or a click and a shift-click. One key unticks them all."""
    runs = [(is_wanted, min(len(list(run)), run_cost)) for is_wanted, run in groupby(wanted)]
    unticking = sum(clicks for is_wanted, clicks in runs if not is_wanted)
    ticking = 1 + sum(clicks for is_wanted, clicks in runs if is_wanted)
    return min(unticking, ticking)


def settle_screen(screen, answers, run_cost):
    """The presses, and the cells that they settle.

    The person takes the commoner of the suggestion and "does not apply", and then the other for the rows that stay on
    the screen, if that is no dearer than a press for each. One more press leaves the rest for later. Nothing is typed.
    """
    meant = {cell: fold(answers[cell]) for cell in ((row.photo, screen.field) for row in screen.rows)}
    left = list(meant)
    presses = 0
    values = fold(screen.suggestion[0]), fold(NOT_APPLICABLE)
    for value in sorted(values, key=lambda value: -list(meant.values()).count(value)):
        wanted = [meant[cell] == value for cell in left]
        cost = clicks_to_tick(wanted, run_cost) + 1
        if len(left) >= FEWEST_ROWS and cost <= sum(wanted):
            presses += cost
            left = [cell for cell in left if meant[cell] != value]
    return presses + (len(left) >= FEWEST_ROWS), meant.keys() - left


def measure(queue, truth, sample):
    """`truth` is by row number."""
    entries = queue._entries
    cells = [(id_, name) for id_, entry in entries.items() for name in entry.doubts]
    answers = {(id_, name): truth[entries[id_].row.number][name] or NOT_APPLICABLE for id_, name in cells}

    # Suggestions cost too much to make for every cell, so a random sample of the questions stands for all.
    asked = random.Random(0).sample(cells, min(sample, len(cells)))
    singly, seconds = {}, []
    for cell in asked:
        start = time.process_time()
        question = queue.ask("one", wanted=cell)
        seconds.append(time.process_time() - start)
        singly[cell] = presses_for_question(question, answers[cell])
    queue.hold("one", None)

    seen, screens = set(), []
    while screen := queue.screen("two", seen):
        screens.append(screen)
        seen |= {(row.photo, screen.field) for row in screen.rows}
    print(f"{len(cells):,} cells to settle. {len(screens):,} screens show {len(seen):,} of them.")
    print(f"A question takes {1000 * statistics.median(seconds):.0f} ms of CPU (the median of {len(seconds)}).")

    for way, run_cost in ("Dragging over runs", 1), ("With clicks and shift-clicks only", 2):
        results = [settle_screen(screen, answers, run_cost) for screen in screens]
        presses = sum(cost for cost, _ in results)
        settled = set().union(*(own for _, own in results))
        # One by one, each of those cells takes one press at the least. The others are asked one by one either way.
        others = [cost for cell, cost in singly.items() if cell not in settled]
        rest = (len(cells) - len(settled)) * statistics.fmean(others)
        whole, before = presses + rest, len(settled) + rest
        print(f"{way}: {presses:,} presses settle {len(settled):,} cells, {presses / len(settled):.3f} of one by one.")
        print(f"  The whole queue: about {whole:,.0f} presses against {before:,.0f}, or {whole / before:.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", type=Path, required=True, help="A folder. The model is trained if it is missing.")
    parser.add_argument("--validation", type=int, default=0, help="1 to 5: use this fifth of the training rows.")
    parser.add_argument("--sample", type=int, default=200, help="How many questions to ask one by one.")
    arguments = parser.parse_args()
    about = json.loads((arguments.folder / "about.json").read_text())
    fields = about["fields"]
    columns = ["sku", *about["text"], *fields]
    known, new = divided(read(arguments.folder / "table.csv"), arguments.validation)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not arguments.model.exists():
            others = [field for field in fields if field != about["object"]]
            table = write_export(folder / "train.csv", known, columns)
            novelpair.train(table, object_column=about["object"], attribute_column=others).save(arguments.model)
        model = novelpair.load(arguments.model)
        arrivals = write_export(folder / "new.csv", [row | dict.fromkeys(fields, "") for row in new], columns)
        model.fill(arrivals, folder / "filled.csv")
        with open_queue(model, folder / "filled.csv", folder / "answers.csv") as queue:
            measure(queue, dict(enumerate(new, 2)), arguments.sample)
