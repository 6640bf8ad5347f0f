"""What more label columns cost in CPU time, from cached vectors."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import novelpair

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shop", help="a table with the columns type, colour, pattern, gender and usage")
parser.add_argument("--baseline", type=Path, help="a checkout of the first release, which trains on two of them")
arguments = parser.parse_args()


def synthetic_seconds(columns, rows=3000, features=512, values=12):
    """A fifth of each further column is blank."""
    random = np.random.default_rng(0)
    labels = random.zipf(1.3, (columns, rows)) % values
    vectors = 4 * random.normal(size=(rows, features))
    for column in labels:
        vectors += random.normal(size=(values, features))[column]
    fields = {
        f"column {number}": [None if random.random() < 0.2 else str(value) for value in column]
        for number, column in enumerate(labels[2:])
    }
    data = novelpair.from_arrays(vectors, labels[0], labels[1], fields=fields)
    start = time.process_time()
    novelpair.train(data)
    return time.process_time() - start


def command_seconds(checkout, attributes):
    """Of the whole train command. The vectors are in the cache by then."""
    flags = ["--object-column", "type"]
    for name in attributes:
        flags += ["--attribute-column", name]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    program = [sys.executable, "-m", "novelpair"]
    quiet = {"env": environment, "check": True, "capture_output": True}
    subprocess.run([*program, "embed", arguments.shop, *flags], **quiet)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*program, "train", arguments.shop, *flags, "--out", folder], **quiet)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if arguments.shop:
    two = command_seconds(arguments.baseline, ["colour"])
    five = command_seconds(Path(__file__).resolve().parents[1], ["colour", "pattern", "gender", "usage"])
    print(f"The baseline on two columns: {two:.0f} s. This checkout on five: {five:.0f} s, {five / two:.2f}x.")
else:
    novelpair.train(novelpair.from_arrays(np.eye(40), np.arange(40) % 2, np.arange(40) % 3), settings={"epochs": 1})
    five = synthetic_seconds(5)
    twenty = synthetic_seconds(20)
    print(f"Five synthetic columns: {five:.0f} s. Twenty: {twenty:.0f} s, {twenty / five:.1f}x.")
