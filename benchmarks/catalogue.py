"""auto beside plain heads on a shop's table with train and test rows: every field, and whether train's figures hold."""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
from measuring import with_vectors
from plain_heads import CATALOGUE, plain_heads

import novelpair
from novelpair.data.dataset import labels_by_field
from novelpair.labels.schema import cell_values, has_label
from novelpair.labels.vocabulary import BLANK, is_among, is_complete
from novelpair.pairs.fields import best_sets, micro_f1

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--object-column", required=True)
parser.add_argument("--attribute-column", action="append", required=True)
parser.add_argument("--multi-valued", action="append", default=[])
parser.add_argument("--group", help="a column whose rows are held out together")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--unrelated", help="a data set of other things, which should be called unfamiliar")
parser.add_argument("--blank", action="store_true", help="instead, blank half of the attributes and of the objects")
arguments = parser.parse_args()


def percent(values):
    return 100 * np.mean(values) if len(values) else np.nan


def pair_figures(name, pairs, train, test):
    """`pairs` holds the predicted attribute and object of each test row."""
    right = np.array([pair == truth for pair, truth in zip(pairs, test.vocabulary.decode(test.labels), strict=True)])
    complete = is_complete(test.labels)
    new = complete & ~is_among(test.labels, train.pairs("train"))
    return {f"{name}: pair": percent(right[complete]), f"{name}: new pairs": percent(right[new])}


def predicted_pairs(predictions):
    names = data.schema.attribute, data.schema.object
    return [tuple(prediction.fields[name].value for name in names) for prediction in predictions]


def control_figures(train, test, seed):
    logits = plain_heads(train, test.features, seed, **CATALOGUE)
    figures = {}
    for field, truth in labels_by_field(test).items():
        known = has_label(truth)
        if field.multi_valued:
            figures[f"plain heads: {field.name}"] = micro_f1(best_sets(logits[field.name])[known], truth[known])
        else:
            figures[f"plain heads: {field.name}"] = percent((logits[field.name].argmax(axis=1) == truth)[known])
    figures["plain heads: mean of the fields"] = np.mean(list(figures.values()))
    codes = np.column_stack([logits[name].argmax(axis=1) for name in (test.schema.attribute, test.schema.object)])
    return figures | pair_figures("plain heads", test.vocabulary.decode(codes), train, test)


def auto_figures(train, test, unrelated, seed):
    model = novelpair.train(train, seed=seed, group=arguments.group)
    expected = model.summary.expected
    figures = {}
    for name, measured in novelpair.evaluate(model, test).fields.items():
        figures[f"auto: {name}"] = measured.get("accuracy", measured.get("f1"))
    figures["auto: mean of the fields"] = np.mean(list(figures.values()))
    predictions = model.predict(test.features, min_precision=0.9)
    pairs = predicted_pairs(predictions)
    figures |= pair_figures("auto", pairs, train, test)
    seen = set(model.seen_pairs)
    figures["auto: tagged as a new pair"] = percent([pair not in seen for pair in pairs])
    figures["printed: share of new pairs"] = 100 * expected.new_share
    figures["printed: new pairs"] = expected.new.accuracy if expected.new else np.nan
    for field, truth in labels_by_field(test).items():
        estimate = expected.fields[field.name]
        figures[f"printed: {field.name}"] = estimate.f1 if field.multi_valued else estimate.accuracy
        figures[f"commonest value: {field.name}"] = estimate.commonest
        accepted = []
        right = []
        for prediction, values in zip(predictions, cell_values(field, truth), strict=True):
            guess = prediction.fields[field.name]
            if values:
                accepted.append(guess.accepted)
            if values and guess.accepted:
                right.append(values == (guess.value if field.multi_valued else [guess.value]))
        figures[f"accepted at 0.9: {field.name}"] = percent(accepted)
        figures[f"precision at 0.9: {field.name}"] = percent(right)
    figures["own photos called unfamiliar"] = percent([prediction.unfamiliar for prediction in predictions])
    if unrelated is not None:
        strangers = model.predict(unrelated.features, min_precision=0.9)
        trusted = [any(guess.accepted for guess in stranger.fields.values()) for stranger in strangers]
        figures["unrelated photos with an accepted field"] = percent(trusted)
    return figures


def blank_figures(train, test, seed):
    blanked = np.random.default_rng(seed).random(train.labels.shape) < 0.5
    pair = zip((train.schema.attribute, train.schema.object), np.where(blanked, BLANK, train.labels).T, strict=True)
    train = replace(train, codes=train.codes | dict(pair), listed_pairs={})
    figures = {}
    for name, rows in ("all rows", train), ("rows with both cells", train.take(is_complete(train.labels))):
        pairs = predicted_pairs(novelpair.train(rows, seed=seed).predict(test.features))
        figures |= pair_figures(name, pairs, train, test)
    return figures


columns = {name: getattr(arguments, name) for name in ("object_column", "attribute_column", "multi_valued")}
data = with_vectors(novelpair.read_dataset(arguments.data, **columns))
strange = with_vectors(novelpair.read_dataset(arguments.unrelated)) if arguments.unrelated else None
results = defaultdict(list)
for seed in arguments.seeds:
    parts = data.part("train"), data.part("test")
    if arguments.blank:
        row = blank_figures(*parts, seed)
    else:
        row = auto_figures(*parts, strange, seed) | control_figures(*parts, seed)
    for name, value in row.items():
        results[name].append(value)
for name, values in sorted(results.items()):
    print(f"{name}: {np.mean(values):.1f} ({', '.join(f'{value:.1f}' for value in values)})")
