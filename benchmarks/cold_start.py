"""CPU time and peak memory of tagging one new photo in a new process, as ratios to a baseline. Linux or macOS.

    git worktree add ../released 8d67cac
    python benchmarks/cold_start.py ../released

The baseline is a checkout, which runs on this Python's libraries, or the Python program of another installation.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass
class Contender:
    name: str
    python: Path | str
    checkout: Path | None
    model: Path
    cpu_seconds: list[float] = field(default_factory=list)
    peak_megabytes: list[float] = field(default_factory=list)

    def run(self, *arguments):
        """Runs a novelpair command, and returns the resources that it used."""
        environment = os.environ | {"PYTHONPATH": str(self.checkout / "src") if self.checkout else ""}
        command = [self.python, "-m", "novelpair", *arguments]
        with tempfile.TemporaryFile("w+") as output:
            child = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                output.seek(0)
                sys.exit(f"{self.name} failed:\n{output.read()}")
        return usage

    def tag_new_photo(self, folder):
        """The photo is random, so the feature cache cannot have it."""
        photo = folder / "photo.jpg"
        Image.frombytes("RGB", (64, 48), os.urandom(64 * 48 * 3)).resize((640, 480)).save(photo)
        return self.run("predict", self.model, photo, "--strict")


def report(baseline, contenders):
    print("| Tagging with | CPU seconds | Of the baseline | Peak MB | Of the baseline |\n|---|---|---|---|---|")
    for contender in contenders:
        seconds = statistics.median(contender.cpu_seconds)
        megabytes = statistics.median(contender.peak_megabytes)
        time_ratio = seconds / statistics.median(baseline.cpu_seconds)
        memory_ratio = megabytes / statistics.median(baseline.peak_megabytes)
        print(f"| {contender.name} | {seconds:.2f} | {time_ratio:.2f} | {megabytes:.0f} | {memory_ratio:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", type=Path, help="a checkout, or an installation's Python program")
    parser.add_argument("--model", type=Path, default=ROOT / "tests/stored/version-1/models/images")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()

    if (arguments.baseline / "src/novelpair").is_dir():
        baseline = Contender("The baseline", sys.executable, arguments.baseline, arguments.model)
    elif arguments.baseline.is_file():
        baseline = Contender("The baseline", arguments.baseline, None, arguments.model)
    else:
        parser.error(f"{arguments.baseline} is neither a checkout of novelpair nor a Python program.")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # pip compiles what it installs, so no contender should pay for compiling.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(folder / "bytecode"))
        ordinary = Contender("An ordinary model", sys.executable, ROOT, arguments.model)
        bundle = Contender("A bundle", sys.executable, ROOT, folder / "bundle")
        ordinary.run("export", ordinary.model, "--bundle", "--out", bundle.model)
        contenders = [baseline, ordinary, bundle]
        for contender in contenders:  # Untimed: it converts what is converted once, and warms the file cache.
            contender.tag_new_photo(folder)
        for _ in range(arguments.runs):
            for contender in contenders:
                usage = contender.tag_new_photo(folder)
                contender.cpu_seconds.append(usage.ru_utime + usage.ru_stime)
                contender.peak_megabytes.append(usage.ru_maxrss * MAXRSS_UNIT / 1e6)
    report(baseline, contenders)


if __name__ == "__main__":
    main()
