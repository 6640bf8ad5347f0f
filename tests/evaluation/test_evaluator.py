import json
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelpair import NovelpairError, evaluate_scores
from novelpair.evaluation import diagnostics, matrix

# Random scores, with the figures that the field's evaluator (ExplainableML/czsl) gives for them.
CASES = json.loads((Path(__file__).parent / "field-cases.json").read_text())
COLUMNS = list(product("abc", "xyz"))


def evaluate_case(case, scores):
    lists = {key: [tuple(pair) for pair in case[key]] for key in ("columns", "train_pairs", "eval_pairs")}
    return evaluate_scores(scores, case["truth"], world=case["world"], top_k=case["top_k"], **lists)


@pytest.mark.parametrize("case", CASES)
def test_the_fields_figures(case):
    result = evaluate_case(case, np.array(case["scores"], dtype=np.float32))
    for name, value in case["expected"].items():
        assert getattr(result, name.replace("bias_1000", "max_bias")) == pytest.approx(value, abs=1e-3), name


def test_huge_scores_on_disk_lose_nothing(tmp_path):
    case = CASES[0]
    np.save(tmp_path / "scores.npy", np.array(case["scores"], dtype=np.float32) * 2.0**50)
    result = evaluate_case(case, np.load(tmp_path / "scores.npy", mmap_mode="r"))
    assert result.auc == pytest.approx(case["expected"]["auc"], abs=1e-3)


@st.composite
def problems(draw):
    order = draw(st.permutations(range(9)))
    seen_count, unseen_count = draw(st.integers(3, 5)), draw(st.integers(1, 4))
    seen, unseen = order[:seen_count], order[seen_count : seen_count + unseen_count]
    random = np.random.default_rng(draw(st.integers(0, 999)))
    truth = np.array([seen[0], unseen[0], *random.choice(seen + unseen, draw(st.integers(0, 70)))])
    scores = random.normal(size=(len(truth), 9)) + np.eye(9)[truth]
    return (scores.round() if draw(st.booleans()) else scores), truth, seen, unseen


def evaluate(problem, **options):
    scores, truth, seen, unseen = problem
    lists = {"train_pairs": [COLUMNS[i] for i in seen], "eval_pairs": [COLUMNS[i] for i in seen + unseen]}
    return evaluate_scores(scores, truth, columns=COLUMNS, **lists, **options)


def accuracies(problem, candidates, bias, k=1, balanced=False):
    """By sorting every row."""
    scores, truth, seen, _ = problem
    groups = {True: {}, False: {}}
    for row, true in zip(scores, truth, strict=True):
        best = sorted(candidates, key=lambda column: (-(row[column] + bias * (column not in seen)), column))[:k]
        groups[true in seen].setdefault(true if balanced else 0, []).append(true in best)
    return tuple(100 * np.mean([np.mean(hits) for hits in groups[kind].values()]) for kind in (True, False))


def area(points):
    return sum((u2 - u1) * (s1 + s2) / 2 for (s1, u1), (s2, u2) in pairwise(points)) / 100


@given(problems(), st.sampled_from(["closed", "open"]), st.integers(1, 3), st.sampled_from([-1.0, 0.0, 0.25]))
def test_the_sweep_against_brute_force(monkeypatch, problem, world, k, bias):
    monkeypatch.setattr(matrix, "TILE_VALUES", 20)
    scores, truth, seen, unseen = problem
    candidates, result = (
        range(9) if world == "open" else seen + unseen,
        evaluate(problem, world=world, top_k=k, bias=bias),
    )
    gaps = []
    for row, true in zip(scores, truth, strict=True):
        if true in sorted((c for c in candidates if c not in seen), key=lambda c: (-row[c], c))[:k]:
            gaps.append(sorted(row[seen])[-k] - row[true] - 1e-4)
    points = [accuracies(problem, candidates, at, k) for at in [*sorted(gaps)[:: max(len(gaps) // 20, 1)], 1000]]
    assert result.auc == pytest.approx(area(points))
    assert (result.best_seen, result.best_unseen) == pytest.approx(np.max(points, axis=0))
    assert result.best_hm == pytest.approx(max(2 * s * u / (s + u) if s + u else 0 for s, u in points))
    assert (result.calibrated.seen, result.calibrated.unseen) == pytest.approx(accuracies(problem, candidates, bias, k))


@given(problems().filter(lambda problem: len(problem[1]) < 15))
def test_the_exact_area_against_every_threshold(problem):
    scores, _, seen, unseen = problem
    turns = np.unique(scores[:, seen][:, :, None] - scores[:, unseen][:, None])
    points = [accuracies(problem, seen + unseen, at) for at in [-99, *(turns[1:] + turns[:-1]) / 2, 99]]
    assert evaluate(problem).exact_auc == pytest.approx(area([(points[0][0], 0), *points]))


@given(problems(), st.booleans())
def test_causals_protocol_against_brute_force(problem, balanced):
    scores, _, seen, unseen = problem
    result = evaluate(problem).causal_protocol_balanced if balanced else evaluate(problem).causal_protocol
    assert (result.seen, result.unseen) == pytest.approx(accuracies(problem, range(9), 0, 1, balanced))
    assert result.closed == pytest.approx(accuracies(problem, unseen, 0, 1, balanced)[1])
    if (scores != scores.round()).any():
        gaps = scores[:, unseen].max(axis=1) - scores[:, seen].max(axis=1)
        steps = [(1 + abs(gaps.min()) + abs(gaps.max())) ** (j / 49) - 1 for j in range(50)]
        points = [
            accuracies(problem, seen + unseen, at, 1, balanced)
            for at in sorted([*steps, *(-step for step in steps)], reverse=True)
        ]
        points = [(0, points[0][1]), *points, (points[-1][0], 0)]
        assert result.ausuc == pytest.approx(area([point[::-1] for point in points]))


@given(problems(), st.sampled_from([9, 10, 999]), st.sampled_from(["closed", "open"]))
def test_a_top_k_that_holds_every_candidate_gives_the_whole_area(problem, k, world):
    result = evaluate(problem, top_k=k, world=world)
    assert [result.auc, result.exact_auc, result.best_hm] == pytest.approx([100, 100, 100])


@given(problems(), st.integers(1, 3))
def test_a_top_k_above_the_seen_pairs_against_brute_force(problem, excess):
    scores, truth, seen, unseen = problem
    k = len(seen) + excess
    turns = []
    for row, true in zip(scores, truth, strict=True):
        if true in unseen:
            room = k - 1 - sorted(unseen, key=lambda column: (-row[column], column)).index(true)
            rivals = sorted(row[seen], reverse=True)
            turns.append(rivals[room] - row[true] - 1e-4 if room < len(seen) else -1000)
    biases = [*sorted(turns)[:: max(len(turns) // 20, 1)], 1000]
    points = [accuracies(problem, seen + unseen, bias, k) for bias in biases]
    result = evaluate(problem, top_k=k)
    assert result.auc == pytest.approx(area([(points[0][0], 0), *points]))
    assert result.auc > 0


def test_error_analysis_worked_by_hand():
    # Four images of the unseen a-y: right, taken for a-x (seen), for b-y (unseen) and for c-z (seen).
    errors = evaluate((np.eye(9)[[1, 0, 4, 8]], np.array([1, 1, 1, 1]), [0, 8], [1, 4])).errors
    assert list(vars(errors).values()) == pytest.approx([100 / 3, 100 / 3, 100 / 3, 50, 25])


@pytest.mark.parametrize(("true", "missing"), [(0, "an unseen"), (1, "a seen")])
def test_undefined_figures_have_a_reason(true, missing):
    result = evaluate((np.eye(9)[[true]], np.array([true]), [0, 8], [1]), top_k=50)
    assert result.auc is None and result.undefined["auc"] == f"no image is of {missing} pair"
    assert {result.best_seen, result.best_unseen} == {None, 100}
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("scores", "truth", "message"),
    [
        (np.full((1, 9), np.nan), [0], "Row 0.*NaN"),
        (np.eye(3), [0], "shape"),
        (np.ones((1, 9)), [9], "outside"),
        (np.ones((1, 9)), [5], "neither"),
    ],
)
def test_bad_input(scores, truth, message):
    with pytest.raises(NovelpairError, match=message):
        evaluate((scores, truth, [0], [1]))


def test_diagnostics_worked_by_hand():
    relevant = np.array([True, False, True, False])
    assert diagnostics.retrieval_quality(np.array([4, 3, 2, 1]), relevant, 5) == pytest.approx((0.5, (1 + 2 / 3) / 2))
    assert diagnostics.reliability(np.array([0.9, 0.9, 0.3, 0.3]), relevant).error == pytest.approx(0.3)
    labels = np.array(list(product((0, 1), (0, 1))))
    assert diagnostics.pida(labels[:, :1] * 2.0, labels, 0) == 0
    assert diagnostics.pida(labels[:, :1] * 2.0, labels, 1) == 1
