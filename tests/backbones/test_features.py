import logging
import os
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
import timm
import torch
import transformers
from novelpair.features import cache, graphs, runtimes
from PIL import Image
from samples import DEMO, encoded, write_csv
from torchvision import transforms

import novelpair
from novelpair import NovelpairError
from novelpair.backbones.choosing import choose_backbone
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.encoders.pooling import colour_histogram
from novelpair.backbones.encoders.text import word_vectors
from novelpair.backbones.hub import weights_folder
from novelpair.io.items import Item
from novelpair.methods.recipes import describe

PATHS = [str(path) for path in sorted((DEMO / "images").glob("*_00.jpg"))]


def vectors_of(extractor, paths=PATHS):
    return np.stack([entry.vector for entry in Embedder(extractor, "cpu").stream(map(Item, paths))])


def cosines(first, second):
    return (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def test_pooled_features_are_the_papers(tmp_path):
    """Against torchvision and eager timm, with a large JPEG, which we decode at a reduced size."""
    Image.open(PATHS[0]).resize((4000, 3000)).save(tmp_path / "large.jpg")
    paths = [*PATHS[:3], str(tmp_path / "large.jpg")]
    steps = transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()
    prepare = transforms.Compose([*steps, transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])
    extractor = choose_backbone("resnet18", "pooled", "fp32", [])
    network = timm.create_model(f"local-dir:{weights_folder(extractor.spec)}", pretrained=True, num_classes=0).eval()
    expected = network(torch.stack([prepare(Image.open(path)) for path in paths])).detach().numpy()
    assert cosines(vectors_of(extractor, paths), expected).min() >= 0.9999


@pytest.fixture(scope="session")
def small_transformer(once):
    def make(folder):
        torch.manual_seed(0)
        config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56)
        transformers.Dinov2Model(config).save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text('{"size": {"shortest_edge": 56}}')

    return str(once("transformer", make))


@pytest.mark.parametrize("backbone", ["tiny", "small_transformer"])
def test_onnx_and_int8_follow_torch(backbone, request):
    exact, rough = (
        choose_backbone(request.getfixturevalue(backbone), "layers", precision, PATHS) for precision in ("fp32", "int8")
    )
    pixels = torch.from_numpy(np.stack([exact.spec.pixels(Image.open(path)) for path in PATHS]))
    expected = Backbone(exact.spec, weights_folder(exact.spec))(pixels).numpy()
    assert cosines(vectors_of(exact), expected).min() > 0.9999
    assert 0.99 < cosines(vectors_of(rough), expected).min() < 1
    assert not np.array_equal(vectors_of(rough), vectors_of(exact))
    alone = runtimes.runtime(rough, "cpu")(pixels[:1].numpy())
    np.testing.assert_allclose(alone, vectors_of(rough)[:1], atol=1e-5)


def test_a_network_that_does_not_convert_runs_in_torch(tiny, own_cache, monkeypatch, notes):
    def refuse(*_):
        raise graphs.NotConvertible("It has an odd layer.")

    monkeypatch.setattr(runtimes, "to_onnx", refuse)
    spec = describe(tiny, "pooled").model_copy(update={"size": 64})
    assert np.isfinite(vectors_of(runtimes.Backbone(spec))).all()
    assert "runs in torch. It has an odd layer." in notes.text


def test_the_histogram_shares_a_colour_between_its_neighbours():
    histogram = colour_histogram(torch.tensor([1.0, 0.0, 0.1])[None, :, None, None].expand(1, 3, 64, 64)).view(6, 6, 6)
    assert histogram[5, 0, :2].tolist() == pytest.approx([0.5, 0.5], abs=1e-5) and histogram.sum() == pytest.approx(
        1, abs=1e-5
    )


def test_the_cache_follows_content(photos, tiny, own_cache, tmp_path):
    copy = shutil.copytree(photos.parent, tmp_path / "copy")
    assert novelpair.embed(photos, backbone=tiny).computed == 120
    assert novelpair.embed(copy, backbone=tiny).cached == 120
    Image.new("RGB", (9, 9)).save(copy / "images/000.png")
    assert novelpair.embed(copy, backbone=tiny).computed == 1


def test_a_large_file_rewritten_with_its_old_size_and_time_is_not_stale(tiny, own_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", 0)
    path, extractor = tmp_path / "a.bmp", choose_backbone(tiny, "layers", "fp32", [])
    Image.new("RGB", (300, 300), "red").save(path)
    before, status = vectors_of(extractor, [str(path)]), path.stat()
    time.sleep(0.05)
    Image.new("RGB", (300, 300), "blue").save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not np.allclose(vectors_of(extractor, [str(path)]), before)


def test_weights_and_preprocessing_are_in_the_key(tiny, tmp_path, model_folder):
    moved, spec = shutil.copytree(tiny, tmp_path / "moved"), describe(tiny, "layers")
    assert describe(str(moved), "layers").fingerprint == spec.fingerprint != describe(tiny, "pooled").fingerprint
    assert spec.model_copy(update={"mean": (0, 0, 0)}).fingerprint != spec.fingerprint
    content = (moved / "model.safetensors").read_bytes()
    (moved / "model.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert describe(str(moved), "layers").fingerprint != spec.fingerprint
    with pytest.raises(NovelpairError, match="differ from those the model was trained on"):
        weights_folder(spec.model_copy(update={"backbone": str(moved)}))


def test_damage_to_the_cache_is_survived(photos, tiny, own_cache):
    novelpair.embed(photos, backbone=tiny)
    file = own_cache / "v1/features" / f"{describe(tiny, 'layers').fingerprint}.sqlite"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE entries SET value = zeroblob(length(value)) WHERE rowid <= 3")
    assert novelpair.embed(photos, backbone=tiny).computed == 3
    file.write_bytes(b"junk" * 5000)
    assert [novelpair.embed(photos, backbone=tiny).computed for _ in range(2)] == [120, 0]


def test_a_full_or_unwritable_cache_is_survived(photos, tiny, own_cache, monkeypatch, notes):
    monkeypatch.setattr(cache, "_SCHEMA", cache._SCHEMA + "PRAGMA max_page_count = 4;")
    assert novelpair.embed(photos, backbone=tiny).images == 120
    assert "disk is full" in notes.text
    monkeypatch.setenv("NOVELPAIR_CACHE", str(photos))
    assert novelpair.embed(photos, backbone=tiny).computed == 120


def test_broken_images_leave_every_other_row_its_own_vector(model, tmp_path):
    from novelpair.backbones.embedded_dataset import embed_dataset

    (tmp_path / "empty.jpg").write_bytes(b"")
    (tmp_path / "cut.jpg").write_bytes(encoded(Image.open(PATHS[0]), "JPEG")[:700])
    paths = [PATHS[0], "empty.jpg", PATHS[1], "gone.jpg", "cut.jpg", PATHS[2]]
    table = write_csv(
        tmp_path / "t.csv", [["path", "attribute", "object"], *([path, f"a{i}", "o"] for i, path in enumerate(paths))]
    )
    images = embed_dataset(novelpair.read_dataset(table), model._embedder())
    assert [pair[0] for pair in images.data.vocabulary.decode(images.data.labels)] == ["a0", "a2", "a5"]
    np.testing.assert_array_equal(images.vectors, vectors_of(model._backbone, PATHS[:3]))
    assert sum(len(found.skipped) for found in images.data.problems) == 3


def test_without_a_network(monkeypatch):
    import huggingface_hub

    def offline(*_, **__):
        raise ConnectionError

    expected = describe("resnet18", "pooled")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert describe("resnet18", "pooled") == expected
    with pytest.raises(NovelpairError, match=r'run "hf download timm/resnet152\.a1_in1k"'):
        describe("resnet152.a1_in1k", "pooled")


def test_word_vectors_from_a_file(tmp_path, caplog):
    (tmp_path / "glove.txt").write_text("4 2\nfaux 1 0\nfur 0 1\nboots 2 2\nother 9 9\n")
    with caplog.at_level(logging.WARNING):
        found = word_vectors(str(tmp_path / "glove.txt"), ["Faux.Fur", "Boots", "zzz"], 3)
    assert found[:2].tolist() == [[0.5, 0.5, 0], [2, 2, 0]] and "zzz" in caplog.text


def test_word_vectors_from_an_encoder():
    red, crimson, boots = word_vectors("sentence-transformers/all-MiniLM-L6-v2", ["red", "crimson", "boots"], 300)
    assert red.shape == (300,) and red @ crimson > red @ boots
