"""What the review queue's order gains over a random one. The table's own labels play the person's part.

Only training rows are used: a third teaches a first model, a third arrives blank and is filled, and a third judges.
"""

import argparse
from dataclasses import replace

import numpy as np
from measuring import with_vectors

import novelpair
from novelpair.data.dataset import labels_by_field
from novelpair.data.row import Row
from novelpair.labels.schema import cell_values, has_label
from novelpair.labels.vocabulary import BLANK
from novelpair.queue.table import Doubt, QueuedProduct, least_sure_first

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a table with train rows")
parser.add_argument("--object-column", required=True)
parser.add_argument("--attribute-column", action="append", required=True)
parser.add_argument("--answers", type=int, default=500, help="cells")
parser.add_argument("--shuffles", type=int, default=3, help="how many random orders to try")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()


def left_for_review(model):
    """As `fill --min-precision 0.9` leaves them. A cell without a true label cannot be answered, so it is left out."""
    entries = []
    for row, prediction in zip(arriving, model.predict(data.features[arriving], min_precision=0.9), strict=True):
        entry = QueuedProduct(str(row), Row(row), [], [], {})
        for name, guess in prediction.fields.items():
            if truth[name][row] and not guess.accepted:
                entry.doubts[name] = Doubt(guess.value, guess.confidence)
        if entry.doubts:
            entries.append(entry)
    return entries


def with_answers(asked):
    """The labelled rows, the arrivals with only the cells that were asked, and the judging rows as a test split."""
    splits = np.where(np.isin(np.arange(len(data)), judging), "test", "train")
    codes = {name: labels.copy() for name, labels in data.codes.items()}
    known = replace(data, codes=codes, splits=splits, listed_pairs={})
    for field, labels in labels_by_field(known).items():
        answered = [entry.row.number for entry, name in asked if name == field.name]
        labels[np.setdiff1d(arriving, answered)] = BLANK
    return known.take(np.any([has_label(labels) for labels in labels_by_field(known).values()], axis=0))


def accuracies(model):
    fields = novelpair.evaluate(model, with_answers([])).fields
    mean = np.mean([figures["accuracy"] for figures in fields.values()])
    return ", ".join([f"mean {mean:.2f}", *(f"{name} {figures['accuracy']:.1f}" for name, figures in fields.items())])


columns = {"object_column": arguments.object_column, "attribute_column": arguments.attribute_column}
data = with_vectors(novelpair.read_dataset(arguments.data, **columns).part("train"))
truth = {field.name: cell_values(field, labels) for field, labels in labels_by_field(data).items()}
random = np.random.default_rng(arguments.seed)
_, arriving, judging = np.array_split(random.permutation(len(data)), 3)
first = novelpair.train(with_answers([]), seed=arguments.seed)
entries = left_for_review(first)
print(f"{sum(len(entry.doubts) for entry in entries):,} cells of {len(arriving):,} arrivals are left for review.")
print(f"Accuracy before, on {len(judging):,} other rows: {accuracies(first)}", flush=True)

orders = [("The queue's order", least_sure_first(entries))]
for _ in range(arguments.shuffles):
    orders.append(("A random order", [entries[place] for place in random.permutation(len(entries))]))
for title, photos in orders:
    asked = [(entry, name) for entry in photos for name in entry.doubts][: arguments.answers]
    corrected = np.mean([[entry.doubts[name].suggestion] != truth[name][entry.row.number] for entry, name in asked])
    retrained = novelpair.train(with_answers(asked), seed=arguments.seed)
    print(f"{title}: {corrected:.2f} errors corrected per answer; retrained: {accuracies(retrained)}", flush=True)
