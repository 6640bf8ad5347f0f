"""Probabilities that are gathered tile by tile, and the evaluation that shares its tiles with them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import QUICK, arrays

import novelpair
from novelpair.evaluation.diagnostics import reliability
from novelpair.labels.vocabulary import every_pair
from novelpair.pairs import scoring
from novelpair.pairs.probabilities import Calibration, Candidates, RunningPosterior
from novelpair.training.torch_network import TorchNetwork

SHAPE = (6, 9)


@given(st.integers(0, 1000), st.integers(1, 54), st.integers(1, 54))
def test_any_candidates_in_any_tiles_give_the_plain_softmax(seed, count, width):
    random = np.random.default_rng(seed)
    pairs = random.permutation(every_pair(*SHAPE))[:count]
    seen = np.ones(count, bool)
    scores = random.normal(scale=5, size=(4, count)).astype(np.float32)
    running = RunningPosterior(4, Calibration(), Candidates(pairs, seen, seen, SHAPE))
    order = random.permutation(count)
    for start in range(0, count, width):
        columns = np.sort(order[start : start + width])
        for rows in slice(0, 3), slice(3, 4):
            running.absorb(rows, scores[rows, columns], columns)
    result = running.result()

    weights = np.exp(scores.astype(np.float64))
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    assert result.columns[:, 0].tolist() == scores.argmax(axis=1).tolist()
    np.testing.assert_allclose(result.confidences[:, 0], probabilities.max(axis=1), rtol=1e-4)
    for column, size in enumerate(SHAPE):
        for label in range(size):
            expected = probabilities[:, pairs[:, column] == label].sum(axis=1)
            np.testing.assert_allclose(result.marginals[column][:, label], expected, rtol=1e-4)


def test_an_open_world_is_scored_once(monkeypatch):
    data = arrays()
    model = novelpair.train(data, method="compcos", settings=QUICK)
    widths = []
    score = TorchNetwork.score

    def counted(*arguments):
        scores = score(*arguments)
        widths.append(scores.shape[1])
        return scores

    monkeypatch.setattr(TorchNetwork, "score", counted)
    novelpair.evaluate(model, data, world="open")
    retrieval_queries = len(data.pairs("test"))
    assert sum(widths) == 25 + retrieval_queries


@pytest.mark.parametrize("pairs_at_once", [1, 4, 2048])
def test_evaluation_agrees_with_predict_beside_labels_that_were_never_trained(monkeypatch, pairs_at_once):
    model = novelpair.train(arrays(noise=2), method="compcos", settings=QUICK)
    test = arrays(noise=2).part("test")
    truth = test.vocabulary.decode(test.labels)
    truth[0] = ("new", truth[0][1])
    truth[1] = (truth[1][0], "new")
    monkeypatch.setattr(scoring, "PAIRS_AT_ONCE", pairs_at_once)
    result = novelpair.evaluate(model, novelpair.from_arrays(test.features, *zip(*truth, strict=True)), world="open")

    rows = model.predict(test.features)
    confidences = np.array([row.tags[0].confidence for row in rows])
    right = np.array([(row.tags[0].attribute, row.tags[0].object) for row in rows]) == np.array(truth)
    assert result.reliability.error == pytest.approx(reliability(confidences, right.all(axis=1)).error, abs=1e-4)
    right = np.array([(row.fields["attribute"].value, row.fields["object"].value) for row in rows]) == np.array(truth)
    assert result.row_accuracy == pytest.approx(100 * right.all(axis=1).mean())
