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
from PIL import Image
from samples import DEMO, encoded, write_csv
from torchvision import transforms

import novelpair
from novelpair import NovelpairError
from novelpair.backbones import cache, runner
from novelpair.backbones.choosing import choose_backbone
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.encoders import torch_runner
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.encoders.pooling import colour_histogram
from novelpair.backbones.encoders.text import word_vectors
from novelpair.backbones.hub import weights_folder
from novelpair.backbones.preprocessing import feature_spec
from novelpair.backbones.spec import Backbone
from novelpair.errors import NotConvertible
from novelpair.io.items import Item

PATHS = [str(path) for path in sorted((DEMO / "images").glob("*_00.jpg"))]


def vectors_of(backbone, paths=PATHS):
    return np.stack([entry.vector for entry in Embedder(backbone, "cpu").stream(map(Item, paths))])


def cosines(first, second):
    return (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def test_pooled_features_are_the_papers(tmp_path):
    """Against torchvision and eager timm, with a large JPEG, which we decode at a reduced size."""
    Image.open(PATHS[0]).resize((4000, 3000)).save(tmp_path / "large.jpg")
    paths = [*PATHS[:3], str(tmp_path / "large.jpg")]
    steps = transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor()
    prepare = transforms.Compose([*steps, transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])
    backbone = choose_backbone("resnet18", "pooled", "fp32", [])
    network = timm.create_model(f"local-dir:{weights_folder(backbone.spec)}", pretrained=True, num_classes=0).eval()
    expected = network(torch.stack([prepare(Image.open(path)) for path in paths])).detach().numpy()
    assert cosines(vectors_of(backbone, paths), expected).min() >= 0.9999


@pytest.mark.parametrize("name", ["siglip-base", "dinov2-small"])
def test_a_transformers_pooled_vector_is_its_own_librarys(name, tmp_path):
    Image.open(PATHS[0]).resize((300, 180)).save(tmp_path / "wide.png")
    spec = feature_spec(name, "pooled")
    folder = weights_folder(spec)
    encoder = ImageEncoder(spec, folder).eval()
    network = transformers.AutoModel.from_pretrained(folder)
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(
        Image.open(tmp_path / "wide.png"), return_tensors="pt"
    )
    with torch.no_grad():
        expected = getattr(network, "vision_model", network)(**pixels).pooler_output
        found = encoder(torch.tensor(spec.pixels((tmp_path / "wide.png").read_bytes()))[None])
    assert cosines(found.numpy(), expected.numpy()).min() >= 0.995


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
    expected = ImageEncoder(exact.spec, weights_folder(exact.spec))(pixels).numpy()
    # The graph itself is run, because an embedder falls back to torch where ONNX fails or is slower.
    in_onnx = runner.onnx_runner(runner.fp32_graph(exact.spec))(pixels.numpy())
    np.testing.assert_allclose(in_onnx, expected, atol=1e-3 * np.abs(expected).max())
    assert cosines(in_onnx, expected).min() > 0.9999
    assert cosines(vectors_of(exact), expected).min() > 0.9999
    assert 0.99 < cosines(vectors_of(rough), expected).min() < 1
    assert not np.array_equal(vectors_of(rough), vectors_of(exact))
    alone = runner.runner(rough, "cpu")(pixels[:1].numpy())
    np.testing.assert_allclose(alone, vectors_of(rough)[:1], atol=1e-5)


@pytest.mark.parametrize("faithful", [True, False])
def test_onnx_is_used_only_if_it_gives_torchs_vectors(faithful, tiny, own_cache, monkeypatch, notes):
    spec = feature_spec(tiny, "layers")
    if not faithful:
        graph = runner.fp32_graph(spec)
        monkeypatch.setattr(runner, "fp32_graph", lambda _: graph)
        spec = spec.model_copy(update={"mean": (0, 0, 0)})
    (own_cache / f"v1/graphs/{spec.fingerprint}.choice").unlink(missing_ok=True)
    monkeypatch.setattr(torch_runner, "is_clearly_faster", lambda *_: False)
    runner._load.__wrapped__(Backbone(spec), "cpu")  # Past the runners that other tests have loaded.
    assert ("runs in torch" in notes.text) != faithful
    assert ("gives other vectors" in notes.text) != faithful


def test_a_network_that_does_not_convert_runs_in_torch(tiny, own_cache, monkeypatch, notes):
    def refuse(*_):
        raise NotConvertible("It has an odd layer.")

    monkeypatch.setattr(torch_runner, "to_onnx", refuse)
    spec = feature_spec(tiny, "pooled").model_copy(update={"size": 64})
    assert np.isfinite(vectors_of(Backbone(spec))).all()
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
    path, backbone = tmp_path / "a.bmp", choose_backbone(tiny, "layers", "fp32", [])
    Image.new("RGB", (300, 300), "red").save(path)
    before, status = vectors_of(backbone, [str(path)]), path.stat()
    time.sleep(0.05)
    Image.new("RGB", (300, 300), "blue").save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not np.allclose(vectors_of(backbone, [str(path)]), before)


def test_weights_and_preprocessing_are_in_the_key(tiny, tmp_path, model_folder):
    moved, spec = shutil.copytree(tiny, tmp_path / "moved"), feature_spec(tiny, "layers")
    assert feature_spec(str(moved), "layers").fingerprint == spec.fingerprint
    assert feature_spec(tiny, "pooled").fingerprint != spec.fingerprint
    assert spec.model_copy(update={"mean": (0, 0, 0)}).fingerprint != spec.fingerprint
    content = (moved / "model.safetensors").read_bytes()
    (moved / "model.safetensors").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert feature_spec(str(moved), "layers").fingerprint != spec.fingerprint
    with pytest.raises(NovelpairError, match="differ from those the model was trained on"):
        weights_folder(spec.model_copy(update={"backbone": str(moved)}))


def test_damage_to_the_cache_is_survived(photos, tiny, own_cache):
    novelpair.embed(photos, backbone=tiny)
    file = own_cache / "v1/features" / f"{feature_spec(tiny, 'layers').fingerprint}.sqlite"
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
    images = embed_dataset(novelpair.read_dataset(table), model.engine.embedder())
    assert [pair[0] for pair in images.data.vocabulary.decode(images.data.labels)] == ["a0", "a2", "a5"]
    np.testing.assert_array_equal(images.vectors, vectors_of(model.engine.stored.backbone, PATHS[:3]))
    assert sum(len(found.skipped) for found in images.data.problems) == 3


def test_without_a_network(monkeypatch):
    import huggingface_hub

    def offline(*_, **__):
        raise ConnectionError

    expected = feature_spec("resnet18", "pooled")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    assert feature_spec("resnet18", "pooled") == expected
    with pytest.raises(NovelpairError, match=r'run "hf download timm/resnet152\.a1_in1k"'):
        feature_spec("resnet152.a1_in1k", "pooled")


def test_word_vectors_from_a_file(tmp_path, caplog):
    (tmp_path / "glove.txt").write_text("4 2\nfaux 1 0\nfur 0 1\nboots 2 2\nother 9 9\n")
    with caplog.at_level(logging.WARNING):
        found = word_vectors(str(tmp_path / "glove.txt"), ["Faux.Fur", "Boots", "zzz"], 3)
    np.testing.assert_allclose(found[:2] @ found[:2].T, [[0.5, 2], [2, 8]], atol=1e-5)
    assert found[:2].all() and "zzz" in caplog.text


def test_word_vectors_from_an_encoder():
    red, crimson, boots = word_vectors("sentence-transformers/all-MiniLM-L6-v2", ["red", "crimson", "boots"], 300)
    assert red.shape == (300,) and red @ crimson > red @ boots
