"""Plugins that see more of an image than one pooled vector."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import novelpair
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.preprocessing import feature_spec
from novelpair.labels.vocabulary import Vocabulary
from novelpair.methods import registry
from novelpair.methods.base import Task


class OverPatches(novelpair.Method):
    """Each label's logit is its highest over the patches."""

    name = "over-patches"
    default_features = "tokens"

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.head = nn.Sequential(nn.Linear(self.patch_size(), 32), nn.ReLU(), nn.Linear(32, 7))

    def patch_size(self):
        return self.task.token_shape[1]

    def patches(self, features):
        return self.task.tokens(features)[0]

    def encode_images(self, features):
        return (self.head(self.patches(features)).amax(dim=1),)

    def encode_pairs(self, pairs):
        return (torch.cat([F.one_hot(pairs[:, 0], 4), F.one_hot(pairs[:, 1], 3)], dim=1).float(),)

    def losses(self, batch):
        attributes, objects = self.encode_images(batch.features)[0].split([4, 3], dim=1)
        return {"labels": F.cross_entropy(attributes, batch.attributes) + F.cross_entropy(objects, batch.objects)}


class OverPixels(OverPatches):
    name = "over-pixels"
    default_features = "pixels"

    def patch_size(self):
        return 3 * 8 * 8

    def patches(self, features):
        return F.pixel_unshuffle(1 - self.task.pixels(features), 8).flatten(2).transpose(1, 2)


@pytest.fixture(autouse=True)
def plugins(monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    novelpair.register_method(OverPatches)
    novelpair.register_method(OverPixels)


def task_and_vectors(folder, kind, pixels):
    spec = feature_spec(folder, kind, 32)
    vectors = ImageEncoder(spec, Path(folder))(pixels)
    return Task(Vocabulary(("a",), ("o",)), torch.zeros(1, 2), vectors.shape[1], spec), vectors


def test_the_helpers_give_back_what_the_backbone_saw_and_made(clip, tiny):
    pixels = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    colours = pixels.permute(0, 3, 1, 2) / 255
    task, vectors = task_and_vectors(tiny, "pixels", pixels)
    torch.testing.assert_close(task.pixels(vectors), colours)

    task, vectors = task_and_vectors(clip, "tokens", pixels)
    mean, deviation = torch.tensor([task.features.mean, task.features.std])[:, :, None, None]
    network = transformers.AutoModel.from_pretrained(clip)
    output = network.vision_model((colours - mean) / deviation)
    expected = output.last_hidden_state[:, 1:], network.visual_projection(output.pooler_output)
    torch.testing.assert_close(task.tokens(vectors), expected, atol=1e-4, rtol=1e-4)

    task, vectors = task_and_vectors(tiny, "tokens", pixels)
    tokens, pooled = task.tokens(vectors)
    torch.testing.assert_close(tokens.mean(dim=1), pooled)


@pytest.mark.parametrize("name", ["over-patches", "over-pixels"])
def test_from_training_to_tags(name, photos, siglip, tmp_path):
    options = {"backbone": siglip, "input_size": 32, "settings": {"epochs": 80, "learning_rate": 0.01}}
    model = novelpair.train(photos, method=name, **options)
    assert novelpair.evaluate(model, photos).best_seen > 80

    model.save(tmp_path / "model")
    paths = novelpair.read_dataset(photos).part("test").paths.tolist()
    predictions = model.predict(paths)
    assert novelpair.load(tmp_path / "model").predict(paths) == predictions
    assert (
        novelpair.embed(photos, backbone=siglip, features=model.engine.stored.backbone.spec.kind, input_size=32).cached
        == 120
    )

    if name == "over-patches":
        model.export(tmp_path / "bundle", bundle=True)
        bundled = novelpair.load(tmp_path / "bundle").predict(paths)
        confidences = [[row.tags[0].confidence for row in rows] for rows in (bundled, predictions)]
        np.testing.assert_allclose(*confidences, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "remedy"), [("over-patches", "--features tokens"), ("over-pixels", "--features pixels")]
)
def test_other_features_are_refused(name, remedy, vectors):
    with pytest.raises(novelpair.NovelpairError, match=remedy):
        novelpair.train(vectors, method=name)
