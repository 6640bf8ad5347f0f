from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import QUICK, arrays, contents

import novelpair
from novelpair import NovelpairError
from novelpair.inference.abstention import REVIEW, levels, thresholds
from novelpair.inference.probabilities import Calibration, Scaling, posterior
from novelpair.training import calibration, checkpoints, scoring, trainer
from novelpair.training.validation import Validation


def stored(model, folder):
    model.save(folder)
    return contents(folder)


@pytest.mark.parametrize("method", ["auto", "visprod"])
def test_the_test_split_has_no_effect_on_the_model(vectors, tmp_path, method):
    keep = vectors.splits != "test"
    names = np.array(vectors.vocabulary.decode(vectors.labels), dtype=object)
    names[~keep] = "A label of the test split alone"
    changed = novelpair.from_arrays(vectors.features * keep[:, None], *names.T, vectors.splits)
    models = [novelpair.train(data, method=method, settings=QUICK) for data in (vectors, changed)]
    assert stored(models[0], tmp_path / "a") == stored(models[1], tmp_path / "b")


def test_seeds_matter_and_the_callers_generator_is_left_alone(vectors):
    state = torch.get_rng_state()
    first, second = (novelpair.train(vectors, method="visprod", settings=QUICK, seed=seed) for seed in (0, 1))
    assert first.predict(vectors.features[:3]) != second.predict(vectors.features[:3])
    assert torch.equal(state, torch.get_rng_state())


def test_training_stops_by_itself_at_its_best_checkpoint(monkeypatch):
    figures, figure = [], Validation.figure
    monkeypatch.setattr(Validation, "figure", lambda *arguments: figures.append(figure(*arguments)) or figures[-1])
    model = novelpair.train(arrays(noise=2), method="visprod", settings={"hidden_size": 32, "learning_rate": 0.01})
    assert figures[-2] < model.summary.validation == max(figures) and len(figures) < 100


@pytest.mark.parametrize("shape", [(5, 5), (2, 2)])
def test_without_a_split_one_is_made_and_everything_is_refitted(shape):
    data = arrays(*shape, split=False)
    model = novelpair.train(data)
    assert model.summary.refitted and "a split was made" in model.summary.sentences()[-1]
    assert (model.summary.images, len(model.seen_pairs)) == (len(data), np.prod(shape))
    assert model.summary.unseen.low <= model.summary.unseen.accuracy <= model.summary.unseen.high + 1e-9


def test_a_split_with_no_validation_keeps_its_seen_pairs(vectors):
    data = replace(vectors, splits=np.where(vectors.splits == "val", "test", vectors.splits))
    model = novelpair.train(data, method="compcos", settings=QUICK | {"hard_masking": True})
    assert model.summary.refitted and model.seen_pairs == data.vocabulary.decode(data.pairs("train"))


@pytest.mark.parametrize(("shape", "message"), [((1, 4), "only one attribute. Add"), ((4, 1), "only one object. Add")])
def test_one_label_is_refused(shape, message):
    with pytest.raises(NovelpairError, match=message):
        novelpair.train(arrays(*shape, split=False))


def test_divergence_names_its_term(vectors):
    with pytest.raises(NovelpairError, match='the "triplet" loss is no longer finite'):
        novelpair.train(vectors, method="labelembed", settings={"learning_rate": 1e30, "epochs": 9})


@pytest.mark.parametrize(("noise", "warned"), [(0.5, False), (1e3, True)])
def test_chance_draws_a_warning(notes, noise, warned):
    novelpair.train(arrays(noise=noise), settings={"blend": 0.1})
    assert ("at chance on validation" in notes.text) == warned


def test_an_interrupted_run_resumes_where_it_stopped(vectors, tmp_path, monkeypatch):
    options = {
        "method": "causal",
        "settings": {"epochs": 6, "hidden_size": 8, "projected": False, "schedule": "alternating"},
    }
    expected, steps, step = stored(novelpair.train(vectors, **options), tmp_path / "a"), [], trainer.train_step

    def counted(*arguments):
        steps.append(1)
        if len(steps) == 9:
            raise KeyboardInterrupt
        step(*arguments)

    monkeypatch.setattr(trainer, "train_step", counted)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    with pytest.raises(KeyboardInterrupt):
        novelpair.train(vectors, **options)
    assert stored(novelpair.train(vectors, **options), tmp_path / "b") == expected
    assert len(steps) == 12 + 1


def test_the_tiled_posterior_is_a_softmax(vectors, monkeypatch):
    monkeypatch.setattr(scoring, "_PAIRS_AT_ONCE", 4)
    method = novelpair.train(vectors, method="compcos", settings=QUICK)._head.method
    scorer, pairs, seen = (
        scoring.Scorer.of(method, vectors.features[:9]),
        method.task.vocabulary.all_pairs(),
        np.arange(25) % 3 > 0,
    )
    objects = np.array([-1, 4, 0, -1, 2, 2, 3, -1, 1])
    allowed = torch.from_numpy((objects[:, None] < 0) | (objects[:, None] == pairs[:, 1]))
    expected = (
        (torch.from_numpy(scorer.matrix(pairs) + 0.1 * ~seen) / 0.05).masked_fill(~allowed, -torch.inf).softmax(dim=1)
    )
    result = posterior(
        scorer, Calibration(bias=0.1, pair=Scaling(temperature=0.05, floor=0.2)), pairs, seen, 3, objects
    )
    np.testing.assert_allclose(
        result.confidences, 0.8 * expected.topk(3).values + 0.2 / allowed.sum(1, keepdim=True), atol=1e-5
    )
    for column in 0, 1:
        np.testing.assert_allclose(result.marginals[column], expected.view(9, 5, 5).sum(dim=2 - column), atol=1e-5)


@pytest.mark.parametrize(("method", "sampled"), [("auto", 512), ("visprod", 512), ("causal", 512), ("auto", 12)])
def test_confidences_and_precision_hold_on_new_images(method, sampled, monkeypatch):
    monkeypatch.setattr(calibration, "_SAMPLED_SCORES", sampled)
    monkeypatch.setattr(calibration, "_EXACT_SCORES", 6)
    data = novelpair.split_dataset(arrays(per_pair=300, noise=2.2, split=False), overlapping=True)
    model, test = novelpair.train(data, method=method, settings={"epochs": 6, "hidden_size": 64}), data.part("test")
    truth, rows = test.vocabulary.decode(test.labels), model.predict(test.features)
    for guesses, column in ([row.best_attribute for row in rows], 0), ([row.best_object for row in rows], 1):
        right = np.mean([guess.label == pair[column] for guess, pair in zip(guesses, truth, strict=True)])
        assert np.mean([guess.confidence for guess in guesses]) == pytest.approx(right, abs=0.06)
    result = novelpair.evaluate(model, data, world="open")
    assert result.reliability.error < 0.08
    claimed = sum(confidence * count for confidence, _, count in result.reliability.bins) / len(truth)
    assert claimed == pytest.approx(np.mean([row.tags[0].confidence for row in rows]), abs=1e-4)
    sure = model.predict(test.features, min_precision=0.8)
    given = [(row.tags[0], pair) for row, pair in zip(sure, truth, strict=True) if row.status != "review"]
    assert np.mean([tag.attribute in (pair[0], None) and tag.object in (pair[1], None) for tag, pair in given]) > 0.77
    assert 0.1 < len(given) / len(truth) < 1


def test_abstention_falls_back_level_by_level():
    confidences = np.repeat(np.array([[0.9, 0.9, 0.9], [0.4, 0.8, 0.5], [0.3, 0.5, 0.7], [0.2, 0.4, 0.4]]), 50, axis=0)
    held_out = calibration.Outcomes(confidences, confidences > 0.6)
    assert levels(confidences[::50], thresholds(held_out, 0.9)).tolist() == [0, 1, 2, REVIEW]


def test_a_slow_method_says_how_long_it_will_take(vectors, monkeypatch, notes):
    monkeypatch.setattr(scoring, "_SECONDS_BEFORE_ESTIMATE", 0)
    monkeypatch.setattr(scoring, "_SECONDS_WORTH_ESTIMATING", 0)
    novelpair.train(vectors, method="visprod", settings=QUICK)
    assert "with visprod will take about" in notes.text
