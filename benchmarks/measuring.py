"""What the benchmark scripts share: the machine's description, timers, memory meters and throwaway inputs."""

import io
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from PIL import Image


def seconds(function, repeats=1):
    """The fastest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def multiply_rate():
    """fp32 operations a second, sustained over ten products of 2048 × 2048 matrices."""
    import torch

    first, second = torch.randn(2048, 2048), torch.randn(2048, 2048)
    out = first @ second
    return 10 * 2 * 2048**3 / seconds(lambda: [torch.mm(first, second, out=out) for _ in range(10)])


def describe_machine():
    import torch

    from novelpair.compute.devices import cores

    rate = multiply_rate()
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = found[1] if (found := re.search(r"model name\s*: (.*)", info)) else platform.processor()
    print(f"{name}, {torch.backends.cpu.get_cpu_capability()}, {cores()} cores, {rate / 1e9:.0f} GFLOP/s")


def with_vectors(data, backbone="resnet18"):
    """The data set with auto's features in place of its images, so that each run need not read them again."""
    from novelpair.methods.auto import Auto
    from novelpair.training.feature_choice import FeatureChoice

    choice = FeatureChoice(backbone)
    images = choice.embed(data, choice.resolve(data, Auto))
    return replace(images.data, features=images.vectors)


def private_bytes(process):
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def watch(*arguments):
    """Runs Python with these arguments. Returns its seconds, its peak resident MB and its peak private MB."""
    start, peaks = time.perf_counter(), [0, 0]
    child = psutil.Popen([sys.executable, *map(str, arguments)])
    waiting = threading.Thread(target=child.wait)
    waiting.start()
    while waiting.is_alive():
        try:
            peaks = np.maximum(peaks, [child.memory_info().rss, private_bytes(child)])
        except psutil.Error:
            break
        time.sleep(0.01)
    if status := child.wait():
        raise subprocess.CalledProcessError(status, arguments)
    return time.perf_counter() - start, *(np.array(peaks) / 1e6)


def usage(*arguments, checkout=None):
    """Runs Python with these arguments, on another checkout if one is given. Returns its CPU seconds and peak MB."""
    # A child's peak starts at its parent's size, so a small process stands between.
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    environment = os.environ | ({"PYTHONPATH": str(Path(checkout) / "src")} if checkout else {})
    command = [sys.executable, "-c", between, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as record:  # One run's guesses must not take labels from the next.
        result = subprocess.run(command, env=environment | {"NOVELPAIR_DATA": record}, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    seconds, peak = map(float, result.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


@contextmanager
def scratch():
    """A temporary folder that also holds an empty feature cache and record of fills. Converted networks are kept."""
    from novelpair.io.cache_folders import cache_folder

    graphs, before = cache_folder("graphs"), cache_folder("").parent
    graphs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, NOVELPAIR_DATA=f"{name}/data"):
        os.environ["NOVELPAIR_CACHE"] = f"{name}/cache"
        cache_folder("").mkdir(parents=True)
        cache_folder("graphs").symlink_to(graphs)
        try:
            yield Path(name)
        finally:
            os.environ["NOVELPAIR_CACHE"] = str(before)


def distinct_images(folder, count, sources=()):
    """A table of `count` files that all differ: the sources, or a small square, with a number appended."""
    buffer = io.BytesIO()
    Image.new("RGB", (32, 32), "red").save(buffer, "JPEG")
    contents = [Path(path).read_bytes() for path in sources[:count]] or [buffer.getvalue()]
    (folder / "images").mkdir(parents=True)
    lines = ["path,attribute,object,split"]
    for i in range(count):
        (folder / f"images/{i}.jpg").write_bytes(contents[i % len(contents)] + f"{count} {i}".encode())
        lines.append(f"images/{i}.jpg,a{i % 19},o{i % 23},{('train', 'val', 'test')[i % 3]}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"
