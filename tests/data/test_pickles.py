"""The reader of `.t7` and `.pkl` files, against what torch wrote."""

import os
import pickle

import numpy as np
import pytest
import torch

from novelpair import NovelpairError
from novelpair.data.benchmarks.pickles import load_plain

WRITERS = {
    "zip.t7": torch.save,
    "legacy.t7": lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
    "plain.pkl": lambda content, path: path.write_bytes(pickle.dumps(content)),
}
TYPES = ["float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"]


@pytest.fixture(params=WRITERS)
def written(request, tmp_path):
    def write(content):
        path = tmp_path / request.param
        WRITERS[request.param](content, path)
        return path

    return write


def test_tensors_of_every_type_and_layout(written):
    table = 9 * torch.rand(4, 6, generator=torch.Generator().manual_seed(0))
    tensors = {name: table.to(getattr(torch, name)) for name in TYPES}
    tensors["transposed"] = table.T
    tensors["slice"] = table[1:3, 1::2]
    tensors["scalar"] = table[2, 3]
    tensors["empty"] = torch.zeros(0, 3)
    tensors["parameter"] = torch.nn.Parameter(table)
    loaded = load_plain(written(tensors))
    for name, tensor in tensors.items():
        assert isinstance(loaded[name], np.ndarray)
        assert loaded[name].shape == tensor.shape
        assert loaded[name].tolist() == tensor.tolist(), name


def test_text_and_arrays(written):
    loaded = load_plain(written({"files": ["赤/é.jpg", np.str_("b.jpg")], "features": np.eye(2)}))
    assert loaded["files"] == ["赤/é.jpg", "b.jpg"]
    assert loaded["features"].tolist() == [[1, 0], [0, 1]]


def test_a_file_that_is_cut_anywhere_is_refused(written):
    path = written({"features": torch.ones(5, 3)})
    content = path.read_bytes()
    for length in range(0, len(content), 4):
        path.write_bytes(content[:length])
        with pytest.raises(NovelpairError, match="is damaged"):
            load_plain(path)


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_code_is_refused_and_not_run(written, tmp_path):
    with pytest.raises(NovelpairError, match="more than plain data"):
        load_plain(written([Call(os.mkdir, str(tmp_path / "ran"))]))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("stored", "offset", "stride"), [(4, 1, 1), (4, 0, 2), (4, -1, 1), (4, 0, -1), (0, 0, 1)])
def test_a_tensor_that_reaches_outside_its_storage_is_refused(written, stored, offset, stride):
    rebuild, (storage, *_) = torch.ones(stored).__reduce_ex__(2)
    path = written(Call(rebuild, storage, offset, (4,), (stride,), False, {}))
    with pytest.raises(NovelpairError, match="is damaged"):
        load_plain(path)
