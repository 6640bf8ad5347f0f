"""`--adapt` and `--input-size`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import novelpair
from novelpair import NovelpairError
from novelpair.backbones.choosing import choose_backbone
from novelpair.backbones.encoders.adapters import TrainablePart
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.preprocessing import feature_spec
from novelpair.training import adapting, fine_tuning, snapshots

OPTIONS = {"input_size": 64, "adapt": True, "adapt_epochs": 2, "settings": {"epochs": 20}}


@pytest.fixture(scope="module")
def vit(once):
    def make(folder):
        from transformers import ViTConfig, ViTModel

        torch.manual_seed(0)
        config = ViTConfig(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128)
        ViTModel(config).save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text('{"size": 224}')

    return str(once("adaptable-vit", make))


def encoder_of(backbone):
    return ImageEncoder(feature_spec(backbone, "layers", 64), Path(backbone))


def train_with_scores(photos, tiny, frozen, adapted, **options):
    """The drawn shapes are too easy to gain on, so the comparison is given. Returns the photos that taught, too."""
    scores = iter([("auc", frozen), ("auc", adapted)])
    taught = []

    def fine_tune(spec, images, *rest):
        taught.extend(images.data.paths)
        return fine_tuning.fine_tune(spec, images, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapting, "_score", lambda _: next(scores))
        patch.setattr(adapting, "fine_tune", fine_tune)
        return novelpair.train(photos, backbone=tiny, **OPTIONS, **options), taught


@pytest.fixture(scope="module")
def adapted(photos, tiny):
    return train_with_scores(photos, tiny, 50, 60)


def test_an_adapted_backbone_travels_with_the_model(adapted, photos, tiny, tmp_path):
    model, taught = adapted
    data = novelpair.read_dataset(photos)
    assert sorted(taught) == sorted(data.part("train").paths)
    frozen = choose_backbone(tiny, "layers", "fp32", [], 64)
    assert model._backbone.spec.fingerprint != frozen.spec.fingerprint

    test = list(data.part("test").paths)
    model.save(tmp_path / "model")
    model.export(tmp_path / "bundle", bundle=True)
    for folder in "model", "bundle":
        assert novelpair.load(tmp_path / folder).predict(test) == model.predict(test)
    assert novelpair.evaluate(model, photos).row_accuracy > 60
    assert model.search(test, "red disc")


def test_an_update_keeps_the_adapted_backbone(adapted, photos):
    model, _ = adapted
    updated = novelpair.train(photos, previous=model)
    assert updated.summary.updated
    assert updated._backbone == model._backbone


def test_without_a_gain_the_model_is_the_frozen_one(photos, tiny):
    model, _ = train_with_scores(photos, tiny, 60, 60)
    plain = novelpair.train(photos, backbone=tiny, input_size=64, settings=OPTIONS["settings"])
    assert "the frozen backbone is kept" in model.summary.adaptation.sentence()
    assert (model._backbone, model._head.fingerprint()) == (plain._backbone, plain._head.fingerprint())


def test_int8_quantises_the_adapted_network(adapted, photos, tiny):
    model, _ = train_with_scores(photos, tiny, 50, 60, precision="int8")
    assert model._backbone.spec.precision == "int8"
    assert model._backbone.spec.adapted == adapted[0]._backbone.spec.adapted
    assert novelpair.evaluate(model, photos).row_accuracy > 60


def run(backbone, name):
    """Three steps on noise. Returns the encoder."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(8, 64, 64, 3), dtype=np.uint8)
    labels = [np.array([0, 1, -1, 2] * 2), random.random((8, 3)) < 0.5]
    encoder = encoder_of(backbone)
    torch.manual_seed(0)
    fine_tuning._train(encoder, pixels, labels, 3, 0, snapshots.Snapshots([backbone, name], []))
    return encoder


@pytest.mark.parametrize("backbone", ["tiny", "vit"])
def test_only_later_weights_change_and_a_stopped_run_ends_the_same(backbone, request, monkeypatch):
    backbone = request.getfixturevalue(backbone)
    unbroken = run(backbone, "unbroken").state_dict()
    original = encoder_of(backbone).state_dict()
    changed = [not torch.equal(unbroken[name], original[name]) for name in original if name.endswith("weight")]
    assert any(changed)
    assert not any(changed[: len(changed) // 3])

    save = snapshots.Snapshots.save

    def save_and_stop(self, state):
        save(self, state)
        if state["step"] == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(snapshots, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(snapshots.Snapshots, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        run(backbone, "stopped")
    torch.testing.assert_close(run(backbone, "stopped").state_dict(), unbroken, rtol=0, atol=0)


def test_merged_adapters_give_the_vectors_that_they_were_trained_to(vit):
    encoder = encoder_of(vit)
    pixels = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)
    frozen = encoder(pixels)
    part = TrainablePart(encoder)
    for adapter in part.adapters:
        torch.nn.init.normal_(adapter.up.weight, std=0.1)
    trained = encoder(pixels).detach()
    part.merge(1.0)
    assert not torch.allclose(trained, frozen, atol=1e-2)
    torch.testing.assert_close(encoder(pixels), trained, atol=1e-4, rtol=0)


@pytest.mark.parametrize("backbone", ["tiny", "vit"])
def test_the_weights_end_halfway_between_the_pretrained_and_the_trained(backbone, request, monkeypatch):
    backbone = request.getfixturevalue(backbone)
    pretrained = encoder_of(backbone).state_dict()
    kept = run(backbone, "half").state_dict()
    monkeypatch.setattr(fine_tuning, "_KEPT_SHARE", 1.0)
    trained = run(backbone, "whole").state_dict()
    for name, values in kept.items():
        if values.is_floating_point():
            torch.testing.assert_close(values, (pretrained[name] + trained[name]) / 2, atol=1e-6, rtol=1e-5)


def test_augmentation_moves_the_subject_and_keeps_its_colour_and_side():
    pixels = np.full((20, 64, 64, 3), 255, np.uint8)
    pixels[:, 20:40, 8:24] = 200, 10, 30
    moved = fine_tuning.shifted(pixels, np.random.default_rng(0))
    assert len({image.tobytes() for image in moved}) > 10
    assert ((moved[:, :, :32] == (200, 10, 30)).all(axis=3).sum(axis=(1, 2)) == 20 * 16).all()


def test_a_transformers_input_follows_the_photos(vit, tiny, tmp_path):
    def size(backbone, side, asked=None):
        Image.new("RGB", (side // 2, side)).save(tmp_path / "photo.jpg")
        return choose_backbone(backbone, "layers", "fp32", [str(tmp_path / "photo.jpg")], asked).spec.size

    assert [size(vit, side) for side in (80, 170, 3000)] == [144, 176, 224]
    assert [size(tiny, 3000), size(tiny, 80, 96), size(vit, 80, 320)] == [160, 96, 320]
    with pytest.raises(NovelpairError, match="--input-size 96"):
        size(vit, 80, 100)


def test_ready_made_vectors_cannot_be_adapted(vectors):
    with pytest.raises(NovelpairError, match="--adapt needs photos"):
        novelpair.train(vectors, adapt=True)
