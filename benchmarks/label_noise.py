"""Makes 5% of each field's training cells wrong, and counts how many of them `review` ranks in its first tenth."""

import argparse
from dataclasses import replace

import numpy as np

import novelpair
from novelpair.datasets.dataset import labels_by_field
from novelpair.labels.schema import has_label

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--object-column")
parser.add_argument("--attribute-column", action="append")
parser.add_argument("--multi-valued", action="append", default=[])
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--from-other-rows", action="store_true", help="a wrong value is another row's, so often common")
arguments = parser.parse_args()


def make_wrong(labels, random):
    """Changes a twentieth of the cells that have a value, in place. Returns their positions."""
    known = np.flatnonzero(has_label(labels))
    pool = labels[known] if arguments.from_other_rows else np.unique(labels[known], axis=0)
    changed = random.permutation(known)[: len(known) // 20]
    for position in changed:
        differs = (pool != labels[position]).reshape(len(pool), -1).any(axis=1)
        labels[position] = random.choice(pool[differs])
    return changed


clean = novelpair.read_dataset(
    arguments.data,
    object_column=arguments.object_column,
    attribute_column=arguments.attribute_column,
    multi_valued=arguments.multi_valued,
).part("train")
other_labels = {name: labels.copy() for name, labels in clean.other_labels.items()}
data = replace(clean, labels=clean.labels.copy(), other_labels=other_labels)
random = np.random.default_rng(arguments.seed)
wrong_rows = {field.name: data.rows[make_wrong(labels, random)] for field, labels in labels_by_field(data).items()}

cells = {field.name: int(has_label(labels).sum()) for field, labels in labels_by_field(data).items()}
suspects = novelpair.review(data, top_k=sum(cells.values()), seed=arguments.seed).suspects
first_tenth = suspects[: sum(cells.values()) // 10]
print("Share of the wrong cells in the most suspect tenth of the field's cells, and of all cells. Chance is 10%.")
for name, rows in wrong_rows.items():
    of_field = [suspect.row for suspect in suspects if suspect.field == name][: cells[name] // 10]
    of_all = [suspect.row for suspect in first_tenth if suspect.field == name]
    print(f"{name}: {np.isin(rows, of_field).mean():.1%} and {np.isin(rows, of_all).mean():.1%} of {len(rows)}")
