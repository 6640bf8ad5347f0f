import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from samples import HOSTILE, QUICK, write_csv

import novelpair
from novelpair import NovelpairError


@pytest.fixture(scope="module")
def data(photos):
    return novelpair.read_dataset(photos)


def pair_of(prediction):
    return prediction.tags[0].attribute, prediction.tags[0].object


def test_predict_delivers_what_evaluate_reports(model, data):
    test, result = data.part("test"), novelpair.evaluate(model, data, world="open")
    truth, predictions = test.vocabulary.decode(test.labels), model.predict(test.paths.tolist())
    right = [pair_of(row) == pair for row, pair in zip(predictions, truth, strict=True) if pair not in model.seen_pairs]
    assert 100 * np.mean(right) == pytest.approx(result.calibrated.unseen) and result.calibrated.unseen > 0
    assert all(row.tags[0].seen == (pair_of(row) in model.seen_pairs) for row in predictions)


def test_inputs_of_every_kind_keep_their_order(model, data, tmp_path):
    (tmp_path / "broken.jpg").write_text("no")
    table = write_csv(tmp_path / "t.csv", [["file"], [data.paths[50]], ["gone.jpg"]])
    result = model.predict([data.paths[0], tmp_path / "broken.jpg", Image.open(data.paths[0]).copy(), table], top_k=99)
    assert [row.path for row in result] == [data.paths[0], "image 2", data.paths[50]]
    assert [entry.path for entry in result.skipped] == [str(tmp_path / "broken.jpg"), "gone.jpg"]
    assert len(result[0].tags) == 12 and result[0].tags[0].confidence == pytest.approx(result[1].tags[0].confidence)


def test_what_the_user_knows(model, data, notes):
    path, best = data.paths[0], pair_of(model.predict(data.paths[0])[0])
    assert best == ("red", "bar")
    assert best not in [(tag.attribute, tag.object) for tag in model.predict(path, 99, forbidden=[best])[0].tags]
    only = model.predict(path, 5, allowed=[("GREEN", "disc"), ("green", "hat")])[0].tags
    assert [(tag.attribute, tag.object, tag.confidence) for tag in only] == [("green", "disc", pytest.approx(1))]
    assert 'Unknown object "hat"' in notes.text
    known = model.predict([path] * 3, 99, known=[{"object": "Ring"}, None, {}])
    assert [{tag.object for tag in row.tags} for row in known] == [{"ring"}, *[{"bar", "disc", "ring"}] * 2]
    assert known[0].fields["object"].confidence == 1
    with pytest.raises(NovelpairError, match='Did you mean "ring"'):
        model.predict(path, known={"object": "rng"})
    with pytest.raises(NovelpairError, match="no candidate"):
        model.predict(path, allowed=[best], forbidden=[best])


def test_search(model, data):
    labels = dict(zip(data.paths, data.vocabulary.decode(data.labels), strict=True))
    index, unseen = model.index(data.paths.tolist()), sorted(set(labels.values()) - set(model.seen_pairs))
    for attribute, object_ in unseen:
        found = index.search(attribute=attribute, object=object_, top_k=5)
        assert [labels[match.path] for match in found] == [(attribute, object_)] * 5 and not found.seen
        confidences = {(tag.attribute, tag.object): tag.confidence for tag in model.predict(found[0].path, 12)[0].tags}
        floored = model.head.calibration.pair.floored(found[0].score, 12)  # A search leaves the floor out.
        assert floored == pytest.approx(confidences[attribute, object_], abs=1e-4)
    assert (
        index.search("Navy-Blue  disc")
        == index.search(attribute="navy blue", object="disc")
        == index.search("disc navy blue")
    )
    assert {labels[match.path][1] for match in index.search("ring")} == {"ring"}
    assert {labels[match.path][0] for match in index.search(attribute=HOSTILE)} == {HOSTILE}
    for phrase, hint in ("navy blu disc", "navy blue"), ("red rign", "ring"), ("gren", "green"):
        with pytest.raises(NovelpairError, match=f'Did you mean "{hint}"'):
            index.search(phrase)


def test_a_label_that_was_never_trained_counts_as_wrong(vectors, notes):
    data = replace(vectors, splits=np.where(vectors.labels[:, 0] == 0, "test", vectors.splits))
    model = novelpair.train(data, settings={"blend": 0.1, "ridge": 0.01})  # Nearly flawless on exact sums.
    result, test = novelpair.evaluate(model, data, world="open"), data.part("test")
    unseen = [pair for pair in test.vocabulary.decode(test.labels) if pair not in model.seen_pairs]
    assert "a0" not in model.attributes and result.candidates == 25 and "never trained" in notes.text
    assert result.best_unseen == pytest.approx(100 * np.mean([pair[0] != "a0" for pair in unseen]), abs=3)
    json.dumps(result.to_dict(), allow_nan=False)


def test_evaluating_training_images_draws_a_warning(model, data, notes):
    novelpair.evaluate(model, data)
    assert "flatters" not in notes.text
    assert novelpair.evaluate(model, replace(data, splits=None)).images == 120
    assert f"{len(data.part('train'))} of these 120 images were also trained on" in notes.text


def test_pida_needs_separate_representations(vectors):
    apart, joint = (
        novelpair.evaluate(novelpair.train(vectors, method=name, settings=QUICK), vectors)
        for name in ("ivr", "compcos")
    )
    assert 0 < apart.pida.attribute < 1 and joint.pida is None and "pida" in joint.undefined


def test_an_int8_model_carries_its_arithmetic(photos, tiny, data, tmp_path, monkeypatch):
    model = novelpair.train(photos, backbone=tiny, precision="int8", settings={"blend": 0.1})
    expected = model.predict(data.paths[0], top_k=12)
    model.save(tmp_path / "model")
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path / "empty"))
    loaded = novelpair.load(tmp_path / "model")
    assert loaded.predict(data.paths[0], top_k=12)[0].tags[0].confidence == pytest.approx(
        expected[0].tags[0].confidence
    )
    loaded.export(tmp_path / "m.onnx")
    pixels = loaded.engine.stored.backbone.spec.pixels(Image.open(data.paths[0]))[None]
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"pixels": pixels})
    assert np.sort(exported[0])[::-1] == pytest.approx([tag.confidence for tag in expected[0].tags], abs=1e-4)
