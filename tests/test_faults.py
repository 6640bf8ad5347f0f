"""Kills commands at seeded random moments. What was there before still opens, and a rerun equals an unbroken run."""

import json
import multiprocessing.forkserver
import os
import random
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from killable import run_command
from samples import contents

import novelpair

KILLS = 6
processes = multiprocessing.get_context("forkserver")


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.path.dirname(__file__), prepend=os.pathsep)
        processes.set_forkserver_preload(["killable", "pytest"])
        multiprocessing.forkserver.ensure_running()


def start(arguments, cache):
    began = processes.Event()
    process = processes.Process(target=run_command, args=([str(argument) for argument in arguments], str(cache), began))
    process.start()
    assert began.wait(120)
    return process


def finish(arguments, cache):
    process, began = start(arguments, cache), time.monotonic()
    process.join(300)
    assert process.exitcode == 0
    return time.monotonic() - began


def cached_vectors(cache):
    (file,) = (path for path in (cache / "v1/features").glob("*.sqlite") if path.stem != "digests")
    with closing(sqlite3.connect(file)) as database:
        return dict(database.execute("SELECT key, value FROM entries"))


def without_timing(content):
    """A benchmark's run records how long it took, and its checksum covers that."""
    if b'"cpu_seconds"' not in content:
        return content
    return {key: value for key, value in json.loads(content).items() if key not in ("cpu_seconds", "checksum")}


@pytest.mark.parametrize("verb", ["embed", "train", "benchmark"])
def test_kills(verb, photos, tiny, own_cache, tmp_path):
    out, pristine = tmp_path / "out", tmp_path / "pristine"
    common = [verb, photos, "--backbone", tiny, "--features", "layers"]
    trained = [*common, "--out", out, "--set", "epochs=25", "--set", "hidden_size=16"]
    earlier, command = {
        "embed": (None, common),
        "train": ([*trained, "--method", "visprod"], [*trained, "--method", "ivr", "--set", "embedding_size=16"]),
        "benchmark": (
            [*trained, "--methods", "visprod", "--seeds", 1],
            [*trained, "--methods", "visprod", "--seeds", 3],
        ),
    }[verb]
    out.mkdir()
    if earlier:
        finish(earlier, own_cache)
    shutil.copytree(out, pristine)

    def outcome():
        if verb == "embed":
            return cached_vectors(own_cache)
        return {name: without_timing(content) for name, content in contents(out).items()}

    def reset():
        shutil.rmtree(out)
        shutil.copytree(pristine, out)
        if verb == "embed":
            shutil.rmtree(own_cache / "v1/features")

    seconds, expected = finish(command, own_cache), outcome()
    moments, killed = random.Random(0), 0
    while killed < KILLS:
        reset()
        process = start(command, own_cache)
        process.join(moments.uniform(0.05, 1) * seconds)
        process.kill()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            seconds *= 0.8
            continue
        killed += 1
        if verb == "train":
            assert novelpair.load(out).method in ("visprod", "ivr")
        if verb == "benchmark":
            assert all(json.loads(path.read_text())["checksum"] for path in out.rglob("[!.]*.json"))
            assert contents(pristine / "runs").items() <= contents(out / "runs").items()
            assert (out / "results.md").read_bytes() in (expected["results.md"], (pristine / "results.md").read_bytes())
        finish(command, own_cache)
        assert outcome() == expected


def test_two_processes_share_a_cache(photos, tiny, own_cache):
    both = [start(["embed", photos, "--backbone", tiny], own_cache) for _ in range(2)]
    for process in both:
        process.join(120)
    assert [process.exitcode for process in both] == [0, 0] and len(cached_vectors(own_cache)) == 120


def test_ctrl_c_exits_cleanly(photos, tiny, own_cache, tmp_path):
    command = ["train", photos, "--backbone", tiny, "--set", "epochs=1000000", "--out", tmp_path / "model"]
    process = start(command, own_cache)
    time.sleep(2)
    os.kill(process.pid, signal.SIGINT)
    process.join(60)
    assert process.exitcode == 130 and not (tmp_path / "model").exists()
    assert (own_cache / "errors.txt").read_text().endswith("Interrupted. Run the same command again to resume.\n")
