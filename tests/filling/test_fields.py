"""The fields besides the pair, and the pieces of auto's heads, against naive versions of their formulas."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from novelpair.labels.schema import Field
from novelpair.methods.blocks import kernel
from novelpair.pairs import fields
from novelpair.pairs.familiarity import varied_rows
from novelpair.pairs.new_share import Gaps

RANDOM = np.random.default_rng(0)


def test_summing_out_the_object_equals_listing_every_combination():
    logits = RANDOM.normal(size=(6, 4))
    table = RANDOM.normal(size=(3, 4))
    objects = RANDOM.dirichlet(np.ones(3), 6)
    known = np.array([0, 1, 2, 3, -1, 0])
    scores = fields.FieldScores(Field("colour", tuple("abcd")), logits, table)
    for image in range(6):
        given_object = np.exp(logits[image] + fields._ASSOCIATION_WEIGHT * table)
        given_object /= given_object.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(np.exp(scores.given_objects(objects)[image]), objects[image] @ given_object)
        expected = np.log(given_object[:, known[image]]) if known[image] >= 0 else np.zeros(3)
        evidence = scores.evidence(known)[image]
        np.testing.assert_allclose(evidence - evidence[0], expected - expected[0], atol=1e-9)


def test_a_sets_confidence_is_its_probability_among_the_sets_that_are_not_empty():
    logits = RANDOM.normal(-1, 2, (20, 3))
    chosen = fields.best_sets(logits)
    for row, confidence in enumerate(fields.set_confidences(logits, chosen, 2.0)):
        present = 1 / (1 + np.exp(-logits[row] / 2))
        sets = {members: np.where(members, present, 1 - present).prod() for members in product((0, 1), repeat=3)}
        del sets[0, 0, 0]
        assert confidence == pytest.approx(max(sets.values()) / sum(sets.values()))


def test_a_combination_that_training_lacks_is_unlikely_but_possible():
    table = fields.association(np.array([0] * 50 + [1] * 50 + [-1]), 3, np.array([0] * 50 + [1] * 49 + [-1, 1]), 2)
    assert -5 < table[0, 1] < -1 and table[0, 0] > 0
    assert table[2] == pytest.approx([0, 0], abs=1e-6), "an object without rows says nothing"


@pytest.mark.parametrize("count", [60, 61])
def test_kernel_ridge_with_blanks_equals_a_regression_on_the_known_rows(count):
    torch.manual_seed(0)
    features, queries = torch.randn(count, 600), torch.randn(5, 600)
    full = torch.eye(3)[torch.randint(3, (count,))]
    sparse = torch.eye(2)[torch.randint(2, (count,))] * (torch.arange(count) % 2)[:, None]
    regression = kernel.KernelRidge()
    regression.fit(features.numpy().copy(), [full.numpy() > 0, sparse.numpy() > 0])

    def similarity(first, second):
        return (torch.cosine_similarity(first[:, None], second, dim=2) - 1).exp()

    expected = []
    for table in full, sparse:
        rows, targets = features[table.any(dim=1)], table[table.any(dim=1)]
        inverse = torch.inverse(similarity(rows, rows) + kernel._RIDGE * torch.eye(len(rows)))
        expected.append(targets.mean(0) + similarity(queries, rows) @ inverse @ (targets - targets.mean(0)))
    votes = regression.means + similarity(queries, regression.references.float()) @ regression.coefficients
    torch.testing.assert_close(votes, torch.cat(expected, dim=1), atol=3e-3, rtol=0)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.integers(6, 70))
def test_thinning_the_rows_keeps_every_pair(attributes, most):
    labels = np.column_stack([attributes, attributes])
    rows = varied_rows(labels, most)
    assert len(set(rows)) == min(most, len(labels)) and set(labels[rows, 0]) == set(attributes)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.8])
def test_the_bias_tags_the_expected_share_as_new(share):
    is_new = np.arange(4000) < 1000
    gaps = Gaps(RANDOM.normal(size=4000) - 2 * is_new, is_new, ~is_new)
    tagged_new = gaps.values < gaps.bias_for(share)
    assert share * tagged_new[is_new].mean() + (1 - share) * tagged_new[~is_new].mean() == pytest.approx(
        share, abs=0.002
    )
