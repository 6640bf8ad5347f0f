"""Every source keeps to the one interface, and the numerical parts match naive versions."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.svm import LinearSVC

from novelpair.evidence.cells import Cells
from novelpair.evidence.linear import Classifiers, largest_in_rows
from novelpair.evidence.products import Products
from novelpair.evidence.source import TrainingSet
from novelpair.evidence.sources import SOURCES
from novelpair.filling.learning.ranker_fitting import Minibatch, gradients
from novelpair.filling.ranking.ranker import Perceptron
from novelpair.labels.schema import Field, Schema, encode_cells

FIELDS = Field("colour", ("Blue", "Red")), Field("grams", ("1000", "2000", "3000"))


def products(rows):
    cells = {
        field.name: encode_cells(field, [row[1 + place] for row in rows], ";") for place, field in enumerate(FIELDS)
    }
    return Products([row[0] for row in rows], np.zeros((0, 0)), np.zeros(0, int), cells)


@pytest.fixture(scope="module")
def training():
    rows = [(f"{colour} sack {kilos} kg", colour, f"{kilos}000") for colour in ("Blue", "Red") for kilos in "11123" * 3]
    return TrainingSet(products(rows), Schema(FIELDS, None, None, text=("title",)), FIELDS)


@pytest.mark.parametrize("source", [source for source in SOURCES if not source.reads_photos])
def test_a_source_scores_every_field_and_never_reads_its_own_cell(source, training):
    fitted = source.fit(training)
    asked = [("Red sack 2 kg", "", ""), ("", "", ""), ("%", "", "")]
    with_own_cell = products([(text, "", "3000") for text, *_ in asked])
    *_, plain = scores = list(fitted.scores(products(asked), FIELDS))
    *_, told = fitted.scores(with_own_cell, FIELDS)
    assert len(scores) == 2 and any(scores)
    for own in filter(None, scores):
        assert len(own.logits) == 3 and np.isfinite(own.logits).all()
    assert plain is told is None or np.array_equal(plain.logits, told.logits)


def test_machines_that_are_fitted_together_equal_those_fitted_apart():
    random = np.random.default_rng(0)
    vectors = (random.random((200, 30)) < 0.2) / 2.5
    targets = [vectors[:, 0] > 0, vectors[:, 1:3].sum(axis=1) > 0]
    fitted = Classifiers.fit(csr_array(vectors), [(np.arange(200), own) for own in targets])
    for margins, own in zip(fitted.margins(csr_array(vectors.T)).T, targets, strict=True):
        expected = LinearSVC(intercept_scaling=0.5).fit(vectors, own).decision_function(vectors)
        np.testing.assert_allclose(margins, expected, atol=0.2)


def test_the_largest_entries_of_each_row():
    matrix = np.random.default_rng(0).random((5, 9)).astype(np.float32)
    expected = np.where(matrix >= np.sort(matrix, axis=1)[:, [-3]], matrix, 0)
    np.testing.assert_array_equal(largest_in_rows(csr_array(matrix), 3).toarray(), expected)


def test_a_given_cell_counts_by_its_smoothed_pointwise_mutual_information():
    rows = [("", "Red", "1000")] * 6 + [("", "Blue", "1000")] * 2 + [("", "Blue", "2000")] * 4
    fitted = Cells.fit(TrainingSet(products(rows), Schema(FIELDS, None, None), FIELDS))
    scores = next(fitted.scores(products([("", "", "1000")]), FIELDS))
    usual = np.array([6.5, 6.5]) / 13
    expected = np.log((np.array([2, 6]) + 5 * usual) / (8 + 5) / usual)
    np.testing.assert_allclose(scores.logits[0], 0.3 * expected, atol=1e-3)


def test_the_rankers_gradients_are_those_of_its_loss():
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape) for shape in ((4, 3), (3, 3), 3, 4)]
    contests, fields = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 0, 1, 1, 0])
    is_right, weights = np.array([0.0, 1, 0, 0, 0, 1]), np.array([1, 1, 1, 0.5, 0.5, 2])
    batch = Minibatch(random.normal(size=(6, 4)), random.normal(size=6), fields, contests, is_right, weights)

    def loss():
        hidden, biases, output, direct = arrays
        total = 0
        for contest in range(3):
            rows = np.flatnonzero(contests == contest)
            units = np.maximum(batch.features[rows] @ hidden + biases[fields[rows]] + biases[-1], 0)
            odds = np.exp(batch.offsets[rows] + units @ output + batch.features[rows] @ direct)
            winner = odds[is_right[rows] > 0].sum() or 1  # Otherwise "none of these" is right.
            total -= weights[rows[0]] * np.log(winner / (1 + odds.sum()))
        return total

    for array, gradient in zip(arrays, gradients(Perceptron(*arrays), batch), strict=True):
        for index in np.ndindex(array.shape):
            before = loss()
            array[index] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(gradient[index], abs=1e-3)
