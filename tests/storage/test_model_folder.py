import errno
import os
import shutil

import pytest
from samples import QUICK, contents

import novelpair
from novelpair import NovelpairError


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"version": 4', b'"version": 5', 1), "Upgrade novelpair"),
        ("model.json", lambda text: text.replace(b'"green"', b'"brown"'), "was altered"),
        ("model.json", lambda text: text[:200], "cut short"),
        ("*.safetensors", lambda content: content[:-9], "cut short or altered"),
        ("*.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "cut short or altered"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model_folder, tmp_path, file, change, message):
    (path,) = shutil.copytree(model_folder, tmp_path / "model").glob(file)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(NovelpairError, match=message):
        novelpair.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["notes.txt", "model.json"])
def test_a_foreign_folder_is_left_alone(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(NovelpairError, match="holds other files"):
        model.save(tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("writes_that_succeed", [0, 1])
def test_a_full_disk_leaves_the_previous_model(model, vectors, tmp_path, monkeypatch, writes_that_succeed):
    model.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    other, calls = novelpair.train(vectors, method="visprod", settings=QUICK), []

    def fsync(_):
        calls.append(1)
        if len(calls) > writes_that_succeed:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(NovelpairError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        other.save(tmp_path)
    assert novelpair.load(tmp_path).method == "auto"
    other.save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]
