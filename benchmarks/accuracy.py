"""auto beside plain heads on a split that has unseen pairs: AUC, calibration and search.

With --redraw, the splits are drawn anew from the train and val rows, and the test rows are not read.
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
from measuring import with_vectors
from plain_heads import BENCHMARK, plain_heads

import novelpair
from novelpair.labels.vocabulary import distinct_pairs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--redraw", action="store_true", help="draw a new split for each seed")
parser.add_argument("--group", help="a column whose rows stay together in a new split")
parser.add_argument("--backbone", default="resnet18")
arguments = parser.parse_args()


def control_auc(data, seed):
    train = data.part("train")
    test = data.part("test")
    # A few thousand images need as many steps as UT-Zappos has in 8 epochs.
    epochs = max(BENCHMARK["epochs"], round(BENCHMARK["epochs"] * 23_000 / len(train)))
    logits = plain_heads(train, test.features, seed, **BENCHMARK | {"epochs": epochs})
    pairs = distinct_pairs(data.pairs("train"), data.pairs("test"))
    scores = logits[data.schema.attribute][:, pairs[:, 0]] + logits[data.schema.object][:, pairs[:, 1]]
    names = data.vocabulary.decode
    columns = names(pairs)
    truth = [columns.index(pair) for pair in names(test.labels)]
    seen = names(data.pairs("train"))
    return novelpair.evaluate_scores(scores, truth, columns=columns, train_pairs=seen, eval_pairs=columns).auc


def holds(estimate, outcome):
    print(f"  {outcome:.1f}, printed {f'{estimate.low:.1f} to {estimate.high:.1f}' if estimate else 'nothing'}")
    return 100 * (estimate.low <= outcome <= estimate.high) if estimate else np.nan


whole = novelpair.read_dataset(arguments.data)
whole = with_vectors(whole.part("train", "val") if arguments.redraw else whole, arguments.backbone)
figures = defaultdict(list)
for seed in arguments.seeds:
    data = whole
    if arguments.redraw:
        data = novelpair.split_dataset(replace(whole, listed_pairs={}), group=arguments.group, seed=seed)
    model = novelpair.train(data, seed=seed)
    open_world = novelpair.evaluate(model, data, world="open")
    expected = model.summary.expected
    row = {
        "auto, AUC": novelpair.evaluate(model, data).auc,
        "plain heads, AUC": control_auc(data, seed),
        "auto, open-world AUC": open_world.auc,
        "seen pairs right": open_world.calibrated.seen,
        "seen pairs, as train printed": expected.seen.accuracy,
        "new pairs right": open_world.calibrated.unseen,
        "new pairs, as train printed": expected.new.accuracy if expected.new else np.nan,
        "seen pairs within the printed interval": holds(expected.seen, open_world.calibrated.seen),
        "new pairs within it": holds(expected.new, open_world.calibrated.unseen),
        "calibration error (%)": 100 * open_world.reliability.error,
        "search for a new pair, precision at 5": open_world.retrieval.unseen_precision,
    }
    print(f"seed {seed}:", ", ".join(f"{value:.1f}" for value in row.values()), flush=True)
    for name, value in row.items():
        figures[name].append(value)
for name, values in figures.items():
    print(f"{name}: {np.mean(values):.1f}")
