"""Training with less than a photo and two labels for every row."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from samples import with_labels

import novelpair
from novelpair.backbones import embedder
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.backbones.encoders.text import text_vectors
from novelpair.methods.zero_shot import ZeroShot
from novelpair.training.torch_network import scorer_for


def test_kgsp_learns_a_label_that_only_stands_beside_a_blank(vectors):
    labels = vectors.labels.copy()
    in_training = vectors.splits == "train"
    labels[in_training & (labels[:, 0] == 0), 1] = -1
    labels[in_training & (labels[:, 0] > 0) & (np.arange(len(labels)) % 2 == 0), 0] = -1
    settings = {"epochs": 25, "batch_size": 48, "hidden_size": 32, "second_hidden_size": 32, "learning_rate": 3e-3}
    model = novelpair.train(with_labels(vectors, labels), method="kgsp", settings=settings, strict=True)
    assert model.summary.images == in_training.sum()
    test = vectors.part("test")
    predictions = model.predict(test.features[test.labels[:, 0] == 0])
    assert np.mean([row.fields["attribute"].value == "a0" for row in predictions]) > 0.7


@pytest.fixture
def embedded(monkeypatch):
    """The paths of the photos that were asked for, whether or not the cache had them."""
    paths = set()
    stream = embedder.Embedder.stream

    def watched(self, items, total=None):
        for image in stream(self, items, total):
            paths.add(image.item.path)
            yield image

    monkeypatch.setattr(embedder.Embedder, "stream", watched)
    return paths


@pytest.mark.parametrize("has_splits", [True, False])
def test_zero_shot_embeds_only_the_held_out_photos(has_splits, photos, siglip, embedded, monkeypatch):
    data = novelpair.read_dataset(photos)
    validation = set(data.part("val").paths)
    data = data if has_splits else replace(data, splits=None)
    model = novelpair.train(data, method="zero-shot", backbone=siglip)
    assert embedded == validation if has_splits else 0 < len(embedded) < 0.6 * len(data)

    monkeypatch.setattr(ZeroShot, "learns_from_photos", True)
    from_every_photo = novelpair.train(data, method="zero-shot", backbone=siglip)
    assert model.summary == from_every_photo.summary and model.seen_pairs == from_every_photo.seen_pairs
    assert model.head.calibration == from_every_photo.head.calibration
    assert np.mean([row.unfamiliar for row in model.predict(data.paths.tolist())]) < 0.2
    assert model.predict(np.full((1, 32), 50.0))[0].unfamiliar


def test_zero_shot_skips_unreadable_photos(photos, siglip, tmp_path, notes):
    data = novelpair.read_dataset(shutil.copytree(photos.parent, tmp_path / "photos"))
    (tmp_path / data.part("train").paths[0]).unlink()
    (tmp_path / data.part("val").paths[0]).write_bytes(b"no image")
    model = novelpair.train(data, method="zero-shot", backbone=siglip)
    assert notes.text.count("not readable as images") == 2 and model.summary.images == len(data.part("train")) - 1


def test_zero_shot_scores_a_label_by_its_name(cli, photos, siglip, tmp_path):
    named = ["--set", "new_attributes=Teal; RED", "--set", "new_objects=a star"]
    cli("train", photos, "--method", "zero-shot", "--backbone", siglip, *named, "--out", tmp_path / "model")
    model = novelpair.load(tmp_path / "model")
    data = novelpair.read_dataset(photos)
    assert set(model.attributes) == {*data.vocabulary.attributes, "Teal"} and model.objects[0] == "a star"
    assert model.seen_pairs == data.vocabulary.decode(data.pairs("train"))

    vector = text_vectors(siglip, ["a photo of teal a star."])
    scores = scorer_for(model.engine.torch_method(), vector).matrix(
        model.schema.vocabulary.encode([("Teal", "a star")])
    )
    assert scores[0, 0] == pytest.approx(1, abs=1e-5)
    assert len(model.predict(vector, top_k=99)[0].tags) == 5 * 4
    assert novelpair.train(photos, previous=model).objects == model.objects


def test_csp_leaves_a_label_without_photos_at_its_name(photos, siglip):
    model = novelpair.train(photos, method="csp", backbone=siglip, settings={"steps": 3, "new_objects": ["star"]})
    assert model.objects[-1] == "star"
    moved = np.abs(model.head.weights["changes"]).max(axis=1) > 0
    assert moved.tolist() == [True] * 7 + [False]
    vectors = embed_dataset(novelpair.read_dataset(photos).part("test"), model.engine.embedder()).vectors
    assert ("red", "star") in [(tag.attribute, tag.object) for tag in model.predict(vectors, top_k=99)[0].tags]


def test_pixels_have_no_backbone_to_change(photos, tiny):
    with pytest.raises(novelpair.NovelpairError, match="pixels uses no backbone"):
        novelpair.train(photos, backbone=tiny, features="pixels", precision="int8")
