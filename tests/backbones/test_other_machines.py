"""Hub caches, checkpoints, cards and caches as they are on other people's machines."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from novelpair import NovelpairError
from novelpair.backbones import cache, embedder, runner
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.encoders import image, torch_runner
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.hub import weights_folder
from novelpair.backbones.preprocessing import feature_spec
from novelpair.backbones.spec import Backbone, FeatureSpec
from novelpair.io.items import Item

OLD = "a" * 40
NEW = "b" * 40


@pytest.mark.parametrize("fault", ["no layer3", "no running_var", "prefixed", "no fc"])
def test_a_timm_checkpoint_must_hold_all_but_its_classifier(tiny, tmp_path, fault):
    folder = shutil.copytree(tiny, tmp_path / "copy")
    weights = load_file(folder / "model.safetensors")
    if fault == "prefixed":
        weights = {f"model.{name}": value for name, value in weights.items()}
    else:
        weights = {name: value for name, value in weights.items() if fault.removeprefix("no ") not in name}
    save_file(weights, folder / "model.safetensors")
    spec = feature_spec(str(folder), "pooled")
    if fault == "no fc":
        assert torch.equal(ImageEncoder(spec, folder)(noise(spec)), ImageEncoder(spec, Path(tiny))(noise(spec)))
    else:
        with pytest.raises(NovelpairError, match="lacks some of its image network's weights"):
            ImageEncoder(spec, folder)


def noise(spec):
    return torch.from_numpy(torch_runner._noise(spec, 2))


class FakeHub:
    """One repository, in a cache with the hub's own layout. It serves the revisions in `served`."""

    def __init__(self, folder):
        self.folder = folder / "models--facebook--dinov2-small"
        self.served = {}
        self.main = OLD

    def put(self, revision, weights, processor=True):
        snapshot = self.folder / "snapshots" / revision
        snapshot.mkdir(parents=True, exist_ok=True)
        (snapshot / "config.json").write_text('{"model_type": "dinov2"}')
        (snapshot / "model.safetensors").write_text(weights)
        if processor:
            (snapshot / "preprocessor_config.json").write_text('{"size": 56}')
        (self.folder / "refs").mkdir(exist_ok=True)
        (self.folder / "refs/main").write_text(self.main)
        return snapshot

    def download(self, name, revision=None, **_):
        revision = revision or self.main
        return self.put(revision, self.served[revision])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = FakeHub(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.download)
    return hub


def test_the_recorded_revision_is_loaded_after_the_repository_changes(hub):
    original = hub.put(OLD, "first")
    spec = FeatureSpec.model_validate(feature_spec("dinov2-small", "pooled").model_dump())
    unrecorded = FeatureSpec.model_validate(spec.model_dump(exclude={"revision"}))
    assert spec.revision == OLD and spec.fingerprint == unrecorded.fingerprint
    assert weights_folder(unrecorded) == original
    hub.main = NEW
    hub.put(NEW, "second")
    assert weights_folder(spec) == original

    shutil.rmtree(original)
    hub.served = {NEW: "second"}
    with pytest.raises(NovelpairError, match=f"differ from .*{OLD}"):
        weights_folder(spec)
    hub.served[OLD] = "first"
    assert weights_folder(spec) == original


def test_another_revision_with_the_same_weights_will_do(hub):
    hub.put(OLD, "first")
    spec = feature_spec("dinov2-small", "pooled")
    shutil.rmtree(hub.folder)
    hub.main = NEW
    hub.served = {NEW: "first"}
    assert weights_folder(spec).name == NEW
    hub.served = {}
    assert weights_folder(spec).name == NEW


def test_a_hub_cache_with_only_configuration_and_weights_is_completed(hub):
    hub.put(OLD, "first", processor=False)
    with pytest.raises(NovelpairError, match="hf download facebook/dinov2-small"):
        feature_spec("dinov2-small", "pooled")
    hub.served = {OLD: "first"}
    assert feature_spec("dinov2-small", "pooled").size == 56


def test_a_few_images_use_onnx_even_if_torch_won_the_race(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path))
    spec = feature_spec(tiny, "pooled").model_copy(update={"size": 8, "resize": None})
    cache.kept(f"{spec.fingerprint}.choice", lambda: b"That measured faster here than ONNX Runtime.")
    cache.kept(f"{spec.fingerprint}.fp32", lambda: b"graph")
    monkeypatch.setattr(runner, "onnx_runner", lambda _: lambda pixels: np.zeros((len(pixels), 1)))
    monkeypatch.setattr(torch_runner, "torch_runner", lambda *_: lambda pixels: np.ones((len(pixels), 1)))
    item = Item("photo", Image.new("RGB", (8, 8)))
    for count, expected in (3, 0), (100, 1):
        assert {found.vector[0] for found in Embedder(Backbone(spec), "cpu").stream([item] * count)} == {expected}


def test_mixed_precision_pools_in_fp32(tiny, monkeypatch):
    spec = feature_spec(tiny, "layers").model_copy(update={"size": 32})
    encoder = ImageEncoder(spec, Path(tiny))
    seen = {}

    def network(images, _):
        seen["network in fp16"] = torch.is_autocast_enabled("cpu")
        return images.half().mean((2, 3)), [images.half()]

    def pool(images, maps, pooled):
        seen["pooling in fp16"] = torch.is_autocast_enabled("cpu")
        seen["types"] = {images.dtype, maps[0].dtype, pooled.dtype}

    monkeypatch.setattr(encoder.network, "forward", network)
    monkeypatch.setattr(image, "pool_layers", pool)
    encoder.mixed_precision = True
    encoder(noise(spec))
    assert seen == {"network in fp16": True, "pooling in fp16": False, "types": {torch.float32}}


def test_vectors_that_were_pooled_in_fp16_are_not_reused(tiny, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path))
    spec = feature_spec(tiny, "layers")
    photo = photos.parent / "images/000.png"
    cache.VectorCache(f"{spec.fingerprint}-mixed").put({embedder.digest(photo.read_bytes()): np.zeros(1)})
    monkeypatch.setattr(embedder, "choose_device", lambda _: "cuda")
    monkeypatch.setattr(embedder, "embed_pictures", lambda *_: [np.ones(1)])
    (found,) = Embedder(Backbone(spec), "cuda").stream([Item(str(photo))])
    assert found.vector[0] == 1


def test_converting_moves_no_backbone_that_is_in_use(tiny, monkeypatch):
    spec = feature_spec(tiny, "pooled").model_copy(update={"size": 40})
    in_use = torch_runner._encoder(spec, "meta")
    monkeypatch.setattr(torch_runner, "to_onnx", lambda module, *_: module.mean.device.type)
    assert torch_runner.convert(spec) == "cpu" and in_use.mean.is_meta


def test_exporting_moves_no_method_that_is_in_use(model, tmp_path, monkeypatch):
    from novelpair.training import export

    class Converted(Exception):
        pass

    def convert(_, method):
        raise Converted(method)

    monkeypatch.setattr(export, "_probability_graph", convert)
    with pytest.raises(Converted) as stopped:
        model.export(tmp_path / "model.onnx")
    assert stopped.value.args[0] is not model.engine.torch_method()


READ_AS_A_GUEST = """
import os
import numpy
from novelpair.backbones.cache import VectorCache, kept
if os.getuid() == 0:  # Root may write anywhere.
    os.setuid(65534)
cache = VectorCache("kind")
cache.put({b"new": numpy.ones(1)})
print(*cache.get([b"old", b"new"]), kept("graph", lambda: b"made again"))
"""


def test_a_read_only_cache_is_read(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users.
        monkeypatch.setenv("NOVELPAIR_CACHE", folder)
        vectors = cache.VectorCache("kind")
        vectors.put({b"old": np.ones(1)})
        vectors.close()
        cache.kept("graph", lambda: b"stored")
        for path in [folder, *Path(folder).rglob("*")]:
            os.chmod(path, 0o555)
        done = subprocess.run([sys.executable, "-c", READ_AS_A_GUEST], capture_output=True, text=True)
    assert done.stdout.split() == ["b'old'", "b'stored'"], done.stderr
    assert "can be read but not written" in done.stderr
