from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch
from samples import QUICK, arrays, contents

import novelpair
from novelpair import NovelpairError
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.filling.learning import forecast as estimates
from novelpair.filling.learning.pipeline import learn
from novelpair.methods.base import Stage
from novelpair.methods.registry import method_named
from novelpair.methods.settings import Metric
from novelpair.pairs import scoring
from novelpair.pairs.probabilities import Calibration, Candidates, KnownSides, Scaling, posterior
from novelpair.pairs.ranking import RULED_OUT
from novelpair.training import loop, photo_heads, scaling, snapshots
from novelpair.training.request import Request
from novelpair.training.torch_network import scorer_for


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


def test_training_stops_by_itself_at_its_best_checkpoint():
    model = novelpair.train(arrays(noise=2), method="visprod", settings={"hidden_size": 32, "learning_rate": 0.01})
    figures = [epoch.validation for epoch in model.history if epoch.validation is not None]
    assert figures[-1] < model.summary.validation == max(figures)
    assert len(figures) < 100


def test_the_history_has_each_epochs_mean_losses_and_figure(tmp_path, monkeypatch):
    steps = []
    step = loop.train_step

    def recorded(*arguments):
        steps.append(step(*arguments))
        return steps[-1]

    monkeypatch.setattr(loop, "train_step", recorded)
    model = novelpair.train(arrays(noise=2), method="visprod", settings={"epochs": 4, "batch_size": 50})
    assert [(epoch.stage, epoch.epoch) for epoch in model.history] == [(1, 1), (1, 2), (1, 3), (1, 4)]
    per_epoch = len(steps) // 4
    assert per_epoch > 1
    for number, epoch in enumerate(model.history):
        batches = steps[number * per_epoch : (number + 1) * per_epoch]
        means = {name: np.mean([losses[name] for losses in batches]) for name in batches[0]}
        assert epoch.losses == pytest.approx(means)
    best = max(model.history, key=lambda epoch: epoch.validation)
    assert ([best.epoch], best.validation) == (model.summary.epochs, model.summary.validation)
    model.save(tmp_path)
    assert novelpair.load(tmp_path).history == model.history


def test_the_history_counts_the_epochs_of_each_stage(vectors):
    settings = {"epochs": 2, "attribute_epochs": 3, "hidden_size": 8, "projected": False, "schedule": "alternating"}
    history = novelpair.train(vectors, method="causal", settings=settings).history
    assert [(epoch.stage, epoch.epoch) for epoch in history] == [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2)]


def test_a_checkpoint_kept_for_a_metric_equals_a_run_that_selects_by_it():
    kind = method_named("visprod")
    images = embed_dataset(arrays(noise=2.5), None)

    def trained(metric, also_select=()):
        settings = kind.settings_type.parse({"epochs": 20, "hidden_size": 32, "learning_rate": 0.02, "select": metric})
        return learn(Request(kind, settings, also_select=tuple(also_select)), images)

    others = [metric for metric in get_args(Metric) if metric != "auc"]
    together = trained("auc", others)
    torch.testing.assert_close(together.method.state_dict(), trained("auc").method.state_dict(), rtol=0, atol=0)
    kept_epochs = set(together.lineage.summary.epochs)
    for metric in others:
        alone = trained(metric)
        torch.testing.assert_close(together.checkpoints[metric], alone.method.state_dict(), rtol=0, atol=0)
        kept_epochs.update(alone.lineage.summary.epochs)
    assert len(kept_epochs) > 1, "the metrics must disagree, or one checkpoint would do for all"


def test_select_last_keeps_the_last_epoch_though_an_earlier_one_was_better():
    settings = {"epochs": 20, "hidden_size": 32, "learning_rate": 0.02, "select": "last"}
    model = novelpair.train(arrays(noise=2.5), method="visprod", settings=settings)
    figures = [epoch.validation for epoch in model.history]
    assert model.summary.epochs == [20]
    assert model.summary.validation == figures[-1] < max(figures)


def test_a_cycle_with_checkpoints_is_refitted_up_to_the_epoch_that_was_kept(vectors):
    class Cycled(method_named("visprod")):
        def stages(self, examples):
            return [Stage(steps=10, validate_every=2)]

    train = embed_dataset(vectors, None).part("train")
    request = Request(Cycled, Cycled.settings_type(hidden_size=8, batch_size=10_000))
    assert len(loop.fit(request, photo_heads.task_of(train, None), train, None, epochs=[4]).history) == 4


def test_without_a_split_one_is_made_and_everything_is_refitted():
    data = arrays(split=False).take(np.arange(24 * 24))
    model = novelpair.train(data, settings={"epochs": 20})
    assert model.summary.refitted
    assert (model.summary.images, len(model.seen_pairs)) == (len(data), 24)
    unseen = model.summary.expected.new
    assert unseen.pairs >= 4, "several splits are pooled, so that the figure never rests on a pair or two"
    assert 0 < unseen.low < unseen.accuracy <= unseen.high + 1e-9
    assert unseen.high - unseen.low > 100 / unseen.images, "even a flawless result on few images leaves doubt"


def test_the_interval_is_wilsons_where_images_are_independent():
    """For 800 of 1,000, as tables of Wilson's 95% interval give it."""
    right = np.arange(1000) % 5 > 0
    assert estimates._interval(right, np.ones(1000), np.arange(1000)) == pytest.approx((80, 77.41, 82.36), abs=0.02)


def test_the_interval_widens_where_whole_new_pairs_fail():
    """Half of 100 pairs are always right. The 2.5% and 97.5% points of that binomial are 40 and 60."""
    pairs = np.arange(5000) // 50
    assert estimates._interval(pairs < 50, np.ones(5000), pairs) == pytest.approx((50, 40, 60), abs=0.5)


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
    novelpair.train(arrays(noise=noise), settings={"blend": 0.1, "heads": 1, "epochs": 5})
    assert ("at chance on validation" in notes.text) == warned


def test_an_interrupted_run_resumes_where_it_stopped(vectors, tmp_path, monkeypatch):
    options = {
        "method": "causal",
        "settings": {"epochs": 6, "hidden_size": 8, "projected": False, "schedule": "alternating"},
    }
    expected, steps, step = stored(novelpair.train(vectors, **options), tmp_path / "a"), [], loop.train_step

    def counted(*arguments):
        steps.append(1)
        if len(steps) == 9:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "train_step", counted)
    monkeypatch.setattr(snapshots, "SECONDS_BETWEEN", 0)
    with pytest.raises(KeyboardInterrupt):
        novelpair.train(vectors, **options)
    assert stored(novelpair.train(vectors, **options), tmp_path / "b") == expected
    assert len(steps) == 12 + 1


def test_the_tiled_posterior_is_a_softmax(vectors, monkeypatch):
    monkeypatch.setattr(scoring, "PAIRS_AT_ONCE", 4)
    method = novelpair.train(vectors, method="compcos", settings=QUICK).engine.torch_method()
    scorer = scorer_for(method, vectors.features[:9])
    pairs = method.task.vocabulary.all_pairs()
    seen = np.arange(25) % 3 > 0
    known_objects = np.array([-1, 4, 0, -1, 2, 2, 3, -1, 1])[:, None]
    possible_objects = (known_objects < 0) | (known_objects == np.arange(5))
    allowed = torch.from_numpy(possible_objects[:, pairs[:, 1]])
    logits = torch.from_numpy(scorer.matrix(pairs) + 0.1 * ~seen) / 0.05
    expected = logits.masked_fill(~allowed, -torch.inf).softmax(dim=1)

    evidence = KnownSides(np.zeros((9, 5), np.float32), np.where(possible_objects, 0, RULED_OUT).astype(np.float32))
    calibrated = Calibration(bias=0.1, pair=Scaling(temperature=0.05, floor=0.2))
    result = posterior(scorer, calibrated, Candidates(pairs, seen, seen, (5, 5)), 3, evidence)
    np.testing.assert_allclose(
        result.confidences, 0.8 * expected.topk(3).values + 0.2 / allowed.sum(1, keepdim=True), atol=1e-5
    )
    for column in 0, 1:
        np.testing.assert_allclose(result.marginals[column], expected.view(9, 5, 5).sum(dim=2 - column), atol=1e-5)


@pytest.mark.parametrize(("method", "sampled"), [("auto", 512), ("visprod", 512), ("causal", 512), ("auto", 12)])
def test_confidences_and_precision_hold_on_new_images(method, sampled, monkeypatch):
    monkeypatch.setattr(scaling, "_SAMPLED_SCORES", sampled)
    monkeypatch.setattr(scaling, "_EXACT_SCORES", 6)
    data = novelpair.split_dataset(arrays(per_pair=300, noise=2.2, split=False), overlapping=True)
    model = novelpair.train(data, method=method, settings={"epochs": 6, "hidden_size": 64, "batch_size": 256})
    test = data.part("test")
    truth, rows = test.vocabulary.decode(test.labels), model.predict(test.features)
    for column, name in enumerate(["attribute", "object"]):
        guesses = [row.fields[name] for row in rows]
        right = np.mean([guess.value == pair[column] for guess, pair in zip(guesses, truth, strict=True)])
        assert np.mean([guess.confidence for guess in guesses]) == pytest.approx(right, abs=0.06)
    result = novelpair.evaluate(model, data, world="open")
    assert result.reliability.error < 0.08
    claimed = sum(confidence * count for confidence, _, count in result.reliability.bins) / len(truth)
    assert claimed == pytest.approx(np.mean([row.tags[0].confidence for row in rows]), abs=1e-4)
    sure = model.predict(test.features, min_precision=0.8)
    given = [(row.tags[0], pair) for row, pair in zip(sure, truth, strict=True) if row.status != "review"]
    assert np.mean([tag.attribute in (pair[0], None) and tag.object in (pair[1], None) for tag, pair in given]) > 0.77
    assert 0.1 < len(given) / len(truth) < 1


def test_many_labels_are_judged_on_a_sample_of_the_held_out_images(monkeypatch):
    monkeypatch.setattr(photo_heads, "_MOST_MARGINALS", 1)
    monkeypatch.setattr(photo_heads, "_LEAST_HELD_OUT", 40)
    data = arrays(per_pair=60)
    assert len(data.part("val")) > 40
    assert novelpair.train(data, settings={"epochs": 1}).summary.expected.fields["object"].images == 40


def test_a_slow_method_says_how_long_it_will_take(vectors, monkeypatch, notes):
    monkeypatch.setattr(scoring, "_SECONDS_BEFORE_ESTIMATE", 0)
    monkeypatch.setattr(scoring, "_SECONDS_WORTH_ESTIMATING", 0)
    novelpair.train(vectors, method="visprod", settings=QUICK)
    assert "with visprod will take about" in notes.text
