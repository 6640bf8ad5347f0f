"""Should a model expect as many new pairs as its validation split has, where that is most of the photos?

Each seed draws a new split from the train and val rows, so the test rows are not read. Its validation photos of seen
pairs are thinned until new pairs have the share that is asked for. One model then tags the held-out photos twice.
"""

import argparse
from dataclasses import replace

import numpy as np
from measuring import with_vectors

import novelpair
from novelpair.labels.vocabulary import is_among

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--group", help="a column whose rows stay together in a new split")
parser.add_argument("--share", type=float, default=0.73, help="by default, that of UT-Zappos' validation split")
arguments = parser.parse_args()


def thinned(data, seed):
    is_val = data.splits == "val"
    is_seen = is_among(data.labels, data.pairs("train"))
    wanted = round((is_val & ~is_seen).sum() * (1 - arguments.share) / arguments.share)
    spare = np.random.default_rng(seed).permutation(np.flatnonzero(is_val & is_seen))[wanted:]
    return data.take(np.setdiff1d(np.arange(len(data)), spare))


def accuracies(model, data, share):
    """Seen pairs right, new pairs right, and their harmonic mean, with every pair a candidate."""
    held = data.part("test")
    tags = [(row.tags[0].attribute, row.tags[0].object) for row in model.predict(held.features, new_share=share)]
    right = np.array([tag == pair for tag, pair in zip(tags, data.vocabulary.decode(held.labels), strict=True)])
    is_seen = is_among(held.labels, data.pairs("train"))
    seen = 100 * right[is_seen].mean()
    new = 100 * right[~is_seen].mean()
    return np.array([seen, new, 2 * seen * new / (seen + new)])


whole = with_vectors(novelpair.read_dataset(arguments.data).part("train", "val"))
gains = []
for seed in arguments.seeds:
    data = thinned(novelpair.split_dataset(replace(whole, listed_pairs={}), group=arguments.group, seed=seed), seed)
    model = novelpair.train(data, seed=seed)
    as_validation = accuracies(model, data, arguments.share)
    capped = accuracies(model, data, 0.5)
    gains.append(capped - as_validation)
    print(f"seed {seed}, seen, new and harmonic: {as_validation.round(1)}, and at 0.5 {capped.round(1)}", flush=True)
print("mean gain at 0.5:", np.mean(gains, axis=0).round(1))
