"""Other people's machines, as mocks."""

import subprocess
import sys
from unittest.mock import MagicMock

import joblib
import pytest
import torch

from novelpair import NovelpairError
from novelpair.compute import cluster
from novelpair.compute.devices import choose_device, cores, device_for_methods, reserves_gpu
from novelpair.compute.executors import run_tasks


def one_card(monkeypatch, usable):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: usable)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


def test_a_card_that_torch_cannot_use(monkeypatch):
    one_card(monkeypatch, usable=False)
    assert choose_device("auto") == "cpu"
    with pytest.raises(NovelpairError, match="Use --device cpu"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("device", "usable_here", "address", "in_cluster", "reserved"),
    [
        ("auto", True, "", 1, 1),
        ("auto", False, "", 1, 0),
        ("auto", False, "127.0.0.1:1", 1, 1),
        ("auto", True, "127.0.0.1:1", 0, 0),
        ("cuda", False, "127.0.0.1:1", 1, 1),
        ("cpu", True, "", 1, 0),
    ],
)
def test_ray_reserves_the_gpu_that_the_work_will_use(monkeypatch, device, usable_here, address, in_cluster, reserved):
    one_card(monkeypatch, usable_here)
    monkeypatch.setenv("RAY_ADDRESS", address)
    ray = MagicMock()
    ray.cluster_resources.return_value = {"CPU": 8, "GPU": in_cluster}
    monkeypatch.setattr(cluster, "_connect", lambda: ray)
    list(run_tasks(print, None, [], "ray", gpu=reserves_gpu(device)))
    assert ray.remote.call_args.kwargs["num_gpus"] == reserved


def test_threads_stay_within_a_containers_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    chosen = []
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    device_for_methods("cpu")
    assert cores() == 37 and chosen == [37]


def test_tagging_one_photo_does_not_wait_for_joblib(model_folder, photos):
    command = ["predict", str(model_folder), str(photos.parent / "images/000.png")]
    code = f"import sys; from novelpair.cli.main import run; assert run({command}) == 0; print(*sys.modules)"
    assert "joblib" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
