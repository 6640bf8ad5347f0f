"""Which processor torch uses, and how many cores there are."""

import os
import shutil
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

from novelpair.errors import NovelpairError, check_choice

if TYPE_CHECKING:
    import torch


def cores() -> int:
    """Those this process may use, within a container's quota, or fewer if OMP_NUM_THREADS says so."""
    import joblib

    available: int = joblib.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(limit)) if limit.isdigit() and int(limit) else available


def limit_torch_threads() -> None:
    """By itself, torch counts the host's cores even in a container."""
    import torch

    available = cores()
    if torch.get_num_threads() > available:
        torch.set_num_threads(available)


def has_fast_bfloat16(device: "torch.device") -> bool:
    """Without hardware for it, bfloat16 is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def reserves_gpu(name: str) -> bool | None:
    """Whether a Ray task that trains on this device needs a GPU. None means if the cluster has any."""
    if name != "auto":
        return name == "cuda"
    if os.environ.get("RAY_ADDRESS"):
        return None
    return choose_device(name) == "cuda"


def device_for_methods(name: str) -> str:
    """Methods are too small to gain from MPS, so "auto" leaves that to the backbone. Readies torch's threads too."""
    device = choose_device(name)
    limit_torch_threads()
    return "cpu" if (name, device) == ("auto", "mps") else device


def check_device(name: str) -> None:
    kind, _, number = name.partition(":")
    check_choice("device", kind if kind == "cuda" and number.isdigit() else name, ("auto", "cpu", "cuda", "mps"))


def _may_have_gpu() -> bool:
    """Asking torch takes seconds and 500 MB, unless it is loaded already. A GPU's driver leaves signs that are free."""
    has_driver = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg"))) or shutil.which("nvidia-smi")
    return bool("torch" in sys.modules or sys.platform == "darwin" or has_driver)


def choose_device(name: str) -> str:
    """The choice "auto" is CUDA where there is one, then Apple's MPS, then the CPU."""
    check_device(name)
    if name == "cpu" or (name == "auto" and not (find_spec("torch") and _may_have_gpu())):
        return "cpu"
    import torch

    # device_count() also counts cards that this torch cannot use, as with a driver that is too old.
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    counts = {"cuda": cards, "mps": int(torch.backends.mps.is_available())}
    if name == "auto":
        return next((kind for kind, count in counts.items() if count), "cpu")
    kind, _, number = name.partition(":")
    if int(number or 0) >= counts[kind]:
        raise NovelpairError(f"torch finds no {name} device on this machine. Use --device cpu.")
    return name
