"""What training costs from cached vectors: as columns and values grow, and beside an earlier release."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import usage

import novelpair

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shop", help="a table with the columns type, colour, pattern, gender and usage")
parser.add_argument("--baseline", type=Path, help="a checkout of the earlier release")
arguments = parser.parse_args()
random = np.random.default_rng(0)


def training_seconds(data, **settings):
    start = time.process_time()
    novelpair.train(data, settings=settings)
    return time.process_time() - start


def with_columns(columns, rows=3000, features=512, values=12):
    """A fifth of each further column is blank."""
    labels = random.zipf(1.3, (columns, rows)) % values
    vectors = 4 * random.normal(size=(rows, features))
    for column in labels:
        vectors += random.normal(size=(values, features))[column]
    fields = {
        f"column {number}": [None if random.random() < 0.2 else str(value) for value in column]
        for number, column in enumerate(labels[2:])
    }
    return novelpair.from_arrays(vectors, labels[0], labels[1], fields=fields)


if arguments.shop:
    flags = [
        "--object-column",
        "type",
        *(f"--attribute-column={name}" for name in ("colour", "pattern", "gender", "usage")),
    ]
    costs = []
    for checkout in arguments.baseline, None:
        usage("-m", "novelpair", "embed", arguments.shop, *flags, checkout=checkout)
        with tempfile.TemporaryDirectory() as folder:
            costs.append(usage("-m", "novelpair", "train", arguments.shop, *flags, "--out", folder, checkout=checkout))
    (old_seconds, old_megabytes), (seconds, megabytes) = costs
    print(f"{seconds:.0f} CPU s ({seconds / old_seconds:.2f}x), {megabytes:,.0f} MB ({megabytes / old_megabytes:.2f}x)")
else:
    training_seconds(novelpair.from_arrays(np.eye(40), np.arange(40) % 2, np.arange(40) % 3), epochs=1)
    five, twenty = training_seconds(with_columns(5)), training_seconds(with_columns(20))
    print(f"Five columns: {five:.0f} s. Twenty: {twenty:.0f} s, {twenty / five:.1f}x.")
    wide = novelpair.from_arrays(
        random.normal(size=(1200, 512)), random.permutation(1200) % 500, np.arange(1200) % 1000
    )
    print(f"1,000 types by 500 colours on 1,200 rows, one epoch: {training_seconds(wide, epochs=1):.0f} s.")
