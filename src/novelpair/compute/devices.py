"""Which processor torch uses, and how many cores there are."""

import os
from importlib.util import find_spec

from novelpair.errors import NovelpairError, check_choice


def cores() -> int:
    """Those this process may use, or fewer if OMP_NUM_THREADS says so."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(limit)) if limit.isdigit() and int(limit) else available


def device_for_methods(name: str) -> str:
    """Methods are too small to gain from MPS, so "auto" leaves that to the backbone."""
    device = choose_device(name)
    return "cpu" if (name, device) == ("auto", "mps") else device


def check_device(name: str) -> None:
    kind, _, number = name.partition(":")
    check_choice("device", kind if kind == "cuda" and number.isdigit() else name, ("auto", "cpu", "cuda", "mps"))


def choose_device(name: str) -> str:
    """The choice "auto" is CUDA where there is one, then Apple's MPS, then the CPU."""
    check_device(name)
    if name == "cpu" or (name == "auto" and not find_spec("torch")):
        return "cpu"
    import torch

    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if name == "auto":
        return next((kind for kind, count in counts.items() if count), "cpu")
    kind, _, number = name.partition(":")
    if int(number or 0) >= counts[kind]:
        raise NovelpairError(f"torch finds no {name} device on this machine. Use --device cpu.")
    return name
