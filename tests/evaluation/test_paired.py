"""The paired bootstrap, against the evaluator and against a bootstrap that copies images."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelpair.evaluation import paired
from novelpair.evaluation.paired import FIGURES, PairOutcomes, outcomes_of, paired_difference, weighted_figure
from novelpair.evaluation.protocols import PairColumns, Ranked
from novelpair.evaluation.results import flatten
from novelpair.labels.vocabulary import every_pair
from novelpair.pairs.ranking import Tile

NAMES = list(product("cab", "zxy"))  # Not sorted, as a model's columns are not when it lacks a label.
SEEN = np.arange(9) % 2 == 0
BIAS = 0.5


def rank(scores, truth, seen=SEEN, world="closed", top_k=1):
    def tiles(wanted):
        yield Tile(slice(None), slice(None), scores[:, wanted].astype(float))

    evaluated = np.isin(np.arange(9), truth)
    return Ranked(tiles, truth, PairColumns(every_pair(3, 3), seen, evaluated, np.ones(9, bool)), world, top_k)


def outcomes(ranked):
    return outcomes_of(ranked, [NAMES[column] for column in ranked.truth], BIAS)


def run(seed, skill, seen=SEEN):
    """A model whose skill varies from pair to pair, on the same 60 images whatever the seed."""
    truth = np.concatenate([np.arange(9), np.random.default_rng(0).integers(9, size=51)])
    generator = np.random.default_rng(seed)
    scores = generator.normal(size=(60, 9))
    scores[np.arange(60), truth] += skill * generator.uniform(0.5, 1.5, size=9)[truth]
    return rank(scores, truth, seen)


@given(
    seed=st.integers(0, 10**6),
    images=st.sampled_from([1, 2, 7, 200]),
    ties=st.booleans(),
    world=st.sampled_from(["closed", "open"]),
    top_k=st.sampled_from([1, 1, 2, 3, 12]),
)
def test_unit_weights_give_the_evaluators_figures(seed, images, ties, world, top_k):
    generator = np.random.default_rng(seed)
    truth = generator.integers(8, size=images)
    scores = generator.normal(size=(images, 9))
    scores[np.arange(images), truth] += 1
    ranked = rank(np.round(2 * scores) / 2 if ties else scores, truth, SEEN, world, top_k)
    expected = flatten(ranked.evaluation(BIAS).to_dict())
    stored = PairOutcomes.model_validate_json(outcomes(ranked).model_dump_json())
    for figure in FIGURES:
        found = weighted_figure(stored, figure, np.ones((1, len(stored.pairs))))
        assert (None if found is None else found[0]) == pytest.approx(expected[figure], abs=1e-9), figure


def naive_figures(ranked, drawn):
    """From the images of the drawn columns, each copied as often as its column was drawn."""
    groups = [np.flatnonzero(ranked.truth == column) for column in drawn]
    rows = np.concatenate(groups)
    seen = rows[ranked.is_seen[rows]]
    unseen = rows[~ranked.is_seen[rows]]
    curve = [ranked.sweep.hits(bias) for bias in ranked.field_biases()]
    right = ranked.unbiased_best() == ranked.truth
    return {
        "auc": np.trapezoid([hits[seen].mean() for hits in curve], [hits[unseen].mean() for hits in curve]),
        "calibrated.seen": ranked.sweep.hits(BIAS)[seen].mean(),
        "object_accuracy": ranked.label_hits()[rows, 1].mean(),
        "causal_protocol_balanced.unseen": np.mean([right[g].mean() for g in groups if not ranked.is_seen[g[0]]]),
    }


def test_the_interval_is_that_of_a_bootstrap_that_copies_images(monkeypatch):
    monkeypatch.setattr(paired, "RESAMPLES", 50)
    a = run(1, skill=2)
    b = run(2, skill=1)
    columns = [NAMES.index(pair) for pair in outcomes(a).pairs]
    weights = paired.resampled_weights(SEEN[columns].astype(int), np.random.default_rng(0))
    draws = [np.repeat(columns, row.astype(int)) for row in weights[1:]]
    assert {(SEEN[drawn].sum(), len(drawn)) for drawn in draws} == {(5, 9)}
    figures_a = [naive_figures(a, drawn) for drawn in draws]
    figures_b = [naive_figures(b, drawn) for drawn in draws]
    for figure in figures_a[0]:
        differences = [100 * (x[figure] - y[figure]) for x, y in zip(figures_a, figures_b, strict=True)]
        found = paired_difference([outcomes(a)], [outcomes(b)], figure)
        assert found.low < found.high
        assert [found.low, found.high] == pytest.approx(np.percentile(differences, [2.5, 97.5]), abs=1e-8)


def test_runs_are_averaged_and_repeating_one_does_not_narrow_the_interval():
    good = outcomes(run(1, skill=3))
    poor = outcomes(run(2, skill=0.5))
    once = paired_difference([good], [poor], "auc")
    assert once.excludes_zero and once.difference == once.a - once.b
    assert paired_difference([good, good], [poor, poor], "auc") == once
    even = paired_difference([good, poor], [poor, good], "auc")
    assert (even.a, even.low, even.high) == ((once.a + once.b) / 2, 0, 0)
    assert not even.excludes_zero


def test_models_that_saw_different_pairs_keep_their_own_figures():
    a = run(1, skill=2)
    b = run(2, skill=2, seen=np.arange(9) < 8)
    found = paired_difference([outcomes(a)], [outcomes(b)], "auc")
    assert (found.a, found.b) == pytest.approx((a.evaluation().auc, b.evaluation().auc))
    assert found.low < found.high


def test_what_cannot_be_resampled_is_none():
    whole = outcomes(run(1, skill=2))
    only_seen = outcomes(rank(np.eye(9)[:2], np.array([0, 2])))
    assert paired_difference([whole], [whole], "exact_auc") is None
    assert paired_difference([only_seen], [only_seen], "auc") is None
    assert paired_difference([whole], [only_seen], "best_seen") is None
    assert paired_difference([], [], "auc") is None
