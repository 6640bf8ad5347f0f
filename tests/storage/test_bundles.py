"""A bundle of a model of images, and the ordinary model's quick start. The methods' contract covers each method."""

import json
import shutil
import subprocess
import sys

import pytest

import novelpair
from novelpair import NovelpairError
from novelpair.backbones.cache import write_checked

TAG_ONE_PHOTO = """
import json, sys
import novelpair

tags = novelpair.load(sys.argv[1]).predict(sys.argv[2], top_k=3)[0].tags
slow = {"torch", "timm", "transformers", "sklearn", "scipy.linalg", "scipy.optimize", "scipy.special"}
heavy = sorted(slow & set(sys.modules))
print(json.dumps({"tags": [vars(tag) for tag in tags], "imported": heavy}))
"""


@pytest.fixture(scope="module")
def visprod_folder(once, photos, tiny):
    """Unlike `auto`, which NumPy runs, this method has a network to convert."""

    def make(folder):
        novelpair.train(photos, backbone=tiny, method="visprod", settings={"epochs": 3}).save(folder)

    return once("visprod", make)


@pytest.fixture(scope="module")
def visprod_bundle(once, visprod_folder):
    return once("bundle-of-visprod", lambda folder: novelpair.load(visprod_folder).export(folder, bundle=True))


@pytest.fixture(scope="module")
def bundle(once, model):
    return once("bundle-of-model", lambda folder: model.export(folder, bundle=True))


def in_a_fresh_process(folder, photo):
    return json.loads(subprocess.check_output([sys.executable, "-c", TAG_ONE_PHOTO, folder, photo]))


def tags_like(model, photo):
    return [pytest.approx(vars(tag), abs=1e-3) for tag in model.predict(photo, top_k=3)[0].tags]


def test_a_bundle_needs_neither_torch_nor_the_cache(bundle, model, photos, tmp_path, monkeypatch):
    photo = photos.parent / "images/000.png"
    expected = tags_like(model, photo)
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path / "empty"))
    assert in_a_fresh_process(bundle, photo) == {"tags": expected, "imported": []}


def test_an_ordinary_model_needs_torch_only_the_first_time(visprod_folder, photos, own_cache):
    model = novelpair.load(visprod_folder)
    for converted in own_cache.glob("v1/graphs/*.network"):
        converted.unlink()
    # Which of the two runs a backbone is decided by a race, and torch may win it on so small a network.
    write_checked(own_cache / f"v1/graphs/{model.engine.stored.backbone.spec.fingerprint}.choice", b"onnx")

    first = in_a_fresh_process(visprod_folder, photos.parent / "images/000.png")
    assert "torch" in first["imported"]
    new_photo = photos.parent / "images/050.png"
    second = in_a_fresh_process(visprod_folder, new_photo)
    assert second == {"tags": tags_like(model, new_photo), "imported": []}


@pytest.mark.parametrize("part", ["tensors", "network", "backbone"])
@pytest.mark.parametrize("damage", ["missing", "cut short", "altered"])
def test_a_damaged_part_is_refused(visprod_bundle, tmp_path, part, damage):
    (path,) = shutil.copytree(visprod_bundle, tmp_path / "bundle").glob(f"{part}-*")
    content = path.read_bytes()
    if damage == "missing":
        path.unlink()
    elif damage == "cut short":
        path.write_bytes(content[:-9])
    else:
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(NovelpairError, match=f"{path.name} is missing, cut short or altered"):
        novelpair.load(tmp_path / "bundle")
