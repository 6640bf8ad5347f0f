"""What a user of one model gets on the test split: AUC, calibration, abstention and search."""

import argparse
from collections import Counter

import numpy as np

import novelpair

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("data")
arguments = parser.parse_args()
model, data = novelpair.load(arguments.model), novelpair.read_dataset(arguments.data)
closed, result = (novelpair.evaluate(model, data, world=world) for world in ("closed", "open"))
print(f"AUC {closed.auc:.1f} closed, {result.auc:.1f} open")
print(f"as predict tags: seen {result.calibrated.seen:.1f}%, unseen {result.calibrated.unseen:.1f}%")
print(f"calibration error {result.reliability.error:.3f}")
test = data.part("test")
truth = dict(zip(test.paths, test.vocabulary.decode(test.labels), strict=True))
rows = model.predict(list(truth), min_precision=0.9)
for status, count in Counter(row.status for row in rows).most_common():
    tagged = [(row.tags[0], truth[row.path]) for row in rows if row.status == status and row.tags]
    right = [tag.attribute in (pair[0], None) and tag.object in (pair[1], None) for tag, pair in tagged]
    print(
        f"--min-precision 0.9, {status}: {count / len(rows):.1%} of images"
        + (f", precision {np.mean(right):.3f}" if right else "")
    )
index, unseen = model.index(list(truth)), set(truth.values()) - set(model.seen_pairs)
hits = [
    truth[match.path] == pair for pair in unseen for match in index.search(attribute=pair[0], object=pair[1], top_k=5)
]
print(f"{len(unseen)} unseen pairs: precision at 5 {np.mean(hits):.1%}; chance {1 / len(set(truth.values())):.1%}")
