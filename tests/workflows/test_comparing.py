"""`compare`, exported scores and the training history."""

import csv
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from samples import HOSTILE, arrays

import novelpair
from novelpair.data.fingerprint import fingerprint
from novelpair.evaluation.paired import FIGURES
from novelpair.evaluation.results import flatten
from novelpair.workflows import score_export


@pytest.fixture(scope="module")
def noisy():
    return arrays(noise=1.5)


@pytest.fixture(scope="module")
def good(noisy):
    return novelpair.train(noisy)


@pytest.fixture(scope="module")
def poor(noisy):
    """Never saw the first attribute, so its codes differ from the data's."""
    kept = noisy.take(noisy.labels[:, 0] > 0)
    attributes, objects = zip(*kept.vocabulary.decode(kept.labels), strict=True)
    data = replace(novelpair.from_arrays(kept.features, attributes, objects), splits=kept.splits)
    return novelpair.train(data, method="visprod", settings={"epochs": 1})


@pytest.mark.parametrize("world", ["closed", "open"])
def test_both_sides_have_the_figures_of_evaluate(good, poor, noisy, world):
    result = novelpair.compare(good, poor, noisy, world=world)
    a = flatten(novelpair.evaluate(good, noisy, world=world).to_dict())
    b = flatten(novelpair.evaluate(poor, noisy, world=world).to_dict())
    for name in FIGURES:
        assert (result.figure(name).a, result.figure(name).b) == pytest.approx((a[name], b[name])), name
    assert result.split_fingerprint == a["split_fingerprint"] == fingerprint(noisy)
    assert result.b.error_ratio == b["errors.unseen_as_seen"] / b["errors.unseen_as_unseen"]
    assert "excludes zero, so A is better" in result.verdict()
    assert "B is better" in novelpair.compare(poor, good, noisy, world=world).verdict()
    assert "pairs are unseen" in result.warnings[0] and "different pairs" in result.warnings[1]


def test_wins_and_losses_agree_with_predict(good, poor, noisy, tmp_path):
    result = novelpair.compare(good, poor, noisy, world="open")
    test = noisy.part("test")
    truth = dict(zip(test.paths, test.vocabulary.decode(test.labels), strict=True))
    tags = {}
    for side, model in ("a", good), ("b", poor):
        found = [(row.tags[0].attribute, row.tags[0].object) for row in model.predict(test.features)]
        tags[side] = dict(zip(test.paths, found, strict=True))
    for pair in result.pairs:
        name = pair.attribute, pair.object
        wrong = Counter(tag for path, tag in tags["b"].items() if truth[path] == name != tag)
        assert pair.b.error_rate == pytest.approx(100 * wrong.total() / pair.images)
        assert wrong[pair.b.mistaken_for] == max(wrong.values(), default=0)
        assert pair.b.seen == (name in poor.seen_pairs)
        for mistake in pair.b.examples:
            assert tags["a"][mistake.path] == name != mistake.tag == tags["b"][mistake.path]
    gains = [round(pair.lead * pair.images) for pair in result.wins()]
    assert gains == sorted(gains, reverse=True) and result.wins()[0].b.examples
    novelpair.write_comparison(result, tmp_path / "page.html")
    assert "no photo" in (tmp_path / "page.html").read_text()


def test_undefined_figures_have_their_reason(good, noisy, tmp_path):
    result = novelpair.compare(good, good, noisy, "train")
    assert result.auc is None and result.undefined["auc"] == "no image is of an unseen pair"
    assert "includes zero" in result.verdict()
    novelpair.write_comparison(result, tmp_path / "page.html")
    assert "n/a: no image is of an unseen pair" in (tmp_path / "page.html").read_text()


def test_an_image_that_one_model_cannot_read_is_left_out_of_both(model, photos):
    data = novelpair.read_dataset(photos)
    data = replace(data, features=np.random.default_rng(0).random((len(data), 4), dtype=np.float32))
    on_vectors = novelpair.train(
        novelpair.from_arrays(data.features, *zip(*data.vocabulary.decode(data.labels), strict=True))
    )
    data.paths[np.flatnonzero(data.splits == "test")[0]] = str(photos.parent / "missing.png")
    alone = novelpair.evaluate(model, data)
    for result in novelpair.compare(model, on_vectors, data), novelpair.compare(on_vectors, model, data):
        assert result.images == len(data.part("test")) - 1
        assert result.skipped == alone.skipped and len(result.skipped) == 1
        assert pytest.approx(alone.object_accuracy) in (result.object_accuracy.a, result.object_accuracy.b)


def test_the_commands(cli, model_folder, photos, tiny, tmp_path):
    options = "--backbone", tiny, "--method", "visprod", "--set", "epochs=2", "--out", tmp_path / "b"
    trained = cli("train", photos, *options, "--history", tmp_path / "history.csv", "--json")
    with open(tmp_path / "history.csv", encoding="utf-8-sig") as file:
        losses = [float(row["loss"]) for row in csv.DictReader(file)]
    assert len(losses) == 2
    assert losses == pytest.approx([sum(epoch["losses"].values()) for epoch in trained["history"]])

    alone = cli("evaluate", model_folder, photos, "--scores", tmp_path / "scores.npz", "--json")
    assert alone == cli("evaluate", model_folder, photos, "--json")
    assert len(np.load(tmp_path / "scores.npz")["scores"]) == alone["images"]

    result = cli("compare", model_folder, tmp_path / "b", photos, "--out", tmp_path / "page.html", "--json")
    assert list(result["auc"]) == ["a", "b", "difference", "low", "high"]
    assert result["auc"]["a"] == pytest.approx(alone["auc"])
    page = (tmp_path / "page.html").read_text()
    assert "data:image/jpeg" in page and "&lt;script&gt;" in page and HOSTILE not in page
    text = cli("compare", model_folder, tmp_path / "b", photos)
    assert alone["split_fingerprint"] in text and "cludes zero, so" in text and "pairs are unseen" in cli.errors


def test_no_output_replaces_an_input(cli, model_folder, photos, tmp_path):
    table = shutil.copytree(photos.parent, tmp_path / "data") / photos.name
    train = "train", table, "--out", tmp_path / "model", "--history"
    assert "part of the data" in cli(*train, table, status=1)
    assert "part of the data" in cli(*train, table.parent / "images/000.png", status=1)
    assert "ends in .csv" in cli(*train, tmp_path / "history.doc", status=1)
    compare = "compare", model_folder, model_folder, table, "--out"
    assert "part of the data" in cli(*compare, table, status=1)
    assert "ends in .html" in cli(*compare, tmp_path / "page.doc", status=1)
    evaluate = "evaluate", model_folder, table, "--scores"
    assert "part of the data" in cli(*evaluate, table, status=1)
    assert "ends in .npz" in cli(*evaluate, tmp_path / "scores.doc", status=1)
    assert table.read_bytes() == photos.read_bytes() and not (tmp_path / "model").exists()


@pytest.mark.parametrize("world", ["closed", "open"])
def test_exported_scores_reproduce_the_evaluation(good, poor, noisy, world, tmp_path, monkeypatch):
    monkeypatch.setattr(score_export, "TILE_VALUES", 3 * len(noisy.part("test")))
    for model in good, poor:
        novelpair.write_scores(model, noisy, tmp_path / "scores.npz", world=world)
        stored = dict(np.load(tmp_path / "scores.npz", allow_pickle=False))
        test = noisy.part("test")
        assert stored.pop("paths").tolist() == test.paths.tolist()
        assert list(map(tuple, stored["columns"][stored["truth"]])) == test.vocabulary.decode(test.labels)
        found = flatten(novelpair.evaluate_scores(**stored, world=world).to_dict())
        expected = flatten(novelpair.evaluate(model, noisy, world=world).to_dict())
        for name in *FIGURES, "exact_auc", "candidates", "errors.unseen_as_seen":
            assert found[name] == pytest.approx(expected[name]), name
