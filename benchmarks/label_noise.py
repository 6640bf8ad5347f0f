"""Corrupts 5% of the training labels at random, and counts how many `review` ranks in its first tenth."""

import argparse
from dataclasses import replace

import numpy as np

import novelpair

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
data, random = novelpair.read_dataset(parser.parse_args().data).part("train"), np.random.default_rng(0)
labels, rows = data.labels.copy(), random.permutation(len(data))[: len(data) // 20]
columns = random.integers(2, size=len(rows))  # One of the two labels: harder to notice than both.
sizes = np.array(data.vocabulary.shape)[columns]
labels[rows, columns] = (labels[rows, columns] + random.integers(1, sizes)) % sizes
listed = [suspect.row for suspect in novelpair.review(replace(data, labels=labels)).suspects]
found = np.isin(data.rows[rows], listed).mean()
print(f"{found:.1%} of {len(rows)} corrupted rows are among the first {len(listed)} of {len(data)}; chance is 10%")
