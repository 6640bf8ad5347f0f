"""What learning from 500 answers costs and gives, beside a fresh training on the same rows. Vectors are cached."""

import argparse
import time
from dataclasses import replace

import numpy as np
from measuring import with_vectors

import novelpair

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a table with train and test rows")
parser.add_argument("--object-column", required=True)
parser.add_argument("--attribute-column", action="append", required=True)
parser.add_argument("--answers", type=int, default=500)
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
arguments = parser.parse_args()


def timed(rows, **options):
    start = time.process_time()
    model = novelpair.train(rows, **options)
    return model, time.process_time() - start


def mean_accuracy(model, data):
    return np.mean([figures["accuracy"] for figures in novelpair.evaluate(model, data).fields.values()])


columns = {"object_column": arguments.object_column, "attribute_column": arguments.attribute_column}
data = replace(with_vectors(novelpair.read_dataset(arguments.data, **columns)), listed_pairs={})
for seed in arguments.seeds:
    answered = np.random.default_rng(seed).choice(np.flatnonzero(data.splits == "train"), arguments.answers, False)
    earlier, _ = timed(data.take(~np.isin(np.arange(len(data)), answered)), seed=seed)
    fresh, fresh_seconds = timed(data, seed=seed)
    updated, seconds = timed(data, seed=seed, previous=earlier)
    _, unsplit_seconds = timed(replace(data.part("train"), splits=None, listed_pairs={}), seed=seed, previous=earlier)
    accuracies = [mean_accuracy(model, data) for model in (earlier, updated, fresh)]
    print(f"seed {seed}: mean field accuracy before, updated and fresh:", *(f"{value:.2f}" for value in accuracies))
    print(
        f"  CPU time: fresh {fresh_seconds:.1f} s, updated {seconds / fresh_seconds:.2f}x, "
        f"updated with no split to compare on {unsplit_seconds / fresh_seconds:.2f}x",
        flush=True,
    )
