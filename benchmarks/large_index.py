"""A stored index of a million entries: building, a cold start, searches, the server's memory, and recall.

With --against, another checkout builds and searches the same vectors with the same model, which it has trained, and
the two take turns. The vectors are synthetic: a colour's vector plus a type's, plus noise. --titles indexes a synthetic
table of titles too, with this checkout alone. Times are CPU seconds, user and system. A million vectors need 8 GB of
disk for each checkout.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import novelpair

COLOURS = [f"colour{number}" for number in range(30)]
TYPES = [f"type{number}" for number in range(40)]
QUERIES_OF_EACH_KIND = 10
ROUNDS = 3
ROWS = 2000
HERE = Path(__file__).resolve().parents[1]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--vectors", type=int, default=1_000_000)
parser.add_argument("--size", type=int, default=512, help="Of a vector.")
parser.add_argument("--titles", type=int, default=0, help="Rows of the table of titles.")
parser.add_argument("--against", type=Path, help="Another checkout, such as that of the last release.")
parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
arguments = parser.parse_args()


def cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def synthetic(count, seed):
    """Vectors, with their colours and types."""
    by_colour, by_type = np.random.default_rng(0).standard_normal((2, len(TYPES), arguments.size), np.float32)
    random = np.random.default_rng(seed)
    colours = random.integers(len(COLOURS), size=count)
    types = random.integers(len(TYPES), size=count)
    noise = 3 * random.standard_normal((count, arguments.size), np.float32)
    return by_colour[colours] + by_type[types] + noise, colours, types


def searches(kinds):
    """By kind, and the same in every process."""
    random = np.random.default_rng(0)
    draws = [
        {"colour": random.choice(COLOURS), "type": random.choice(TYPES), "row": int(random.integers(ROWS))}
        for _ in range(QUERIES_OF_EACH_KIND)
    ]
    by_kind = {}
    for kind, (phrase, has_example) in kinds.items():
        by_kind[kind] = [
            ({"query": phrase.format(**draw)} if phrase else {}) | ({"like": draw["row"]} if has_example else {})
            for draw in draws
        ]
    return by_kind


OF_VECTORS = {
    "A pair": ("{colour} {type}", False),
    "A negation": ("{type} not {colour}", False),
    "Like": ("", True),
    "Like, but": ("{colour}", True),
}
OF_TITLES = {
    "A pair": ("{colour} {type}", False),
    "An id": ("sku-{row}", False),
    "A rare word and a label": ("line{row} {type}", False),
    "A word of every row, and a label": ("cotton {type}", False),
    "Like, but": ("{colour}", True),
}


def times_of(index, kinds):
    """The mean milliseconds of each kind."""
    return {
        f"{kind}, ms": 1000 * np.mean([cpu_seconds(lambda search=search: index.search(**search)) for search in own])
        for kind, own in searches(kinds).items()
    }


# Each step runs in a process of its own, with one checkout, and returns its figures by name.
def train(folder, out):
    vectors, colours, types = synthetic(ROWS, seed=1)
    data = novelpair.from_arrays(vectors, np.array(COLOURS)[colours], np.array(TYPES)[types])
    novelpair.train(data, settings={"epochs": 10}).save(out)
    return {}


def build(folder, out):
    model = novelpair.load(folder / "model")
    vectors = np.load(folder / "vectors.npy", mmap_mode="r")
    seconds = cpu_seconds(lambda: model.index(vectors, out=out))
    return {"Building, s": seconds, "Size, MB": sum(file.stat().st_size for file in out.iterdir()) / 1e6}


def search(folder, out):
    index = novelpair.load(folder / "model").index(out)
    index.search(like=0)
    return {"From the start of Python to a first result, s": time.process_time()} | times_of(index, OF_VECTORS)


def serve(folder, out):
    # The command would first embed a picture, which a model of vectors cannot.
    from fastapi.testclient import TestClient

    from novelpair.server.app import create_app

    model = novelpair.load(folder / "model")
    every_search = [search for own in searches(OF_VECTORS).values() for search in own]
    client = TestClient(create_app(model, model.index(out)), "http://localhost")
    seconds = cpu_seconds(lambda: [client.get("/api/search", params=one).raise_for_status() for one in every_search])
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    return {"A search through the API, ms": 1000 * seconds / len(every_search), "The API's peak memory, MB": peak}


def recall(folder, out):
    """Against the exact score of every entry, for two searches of each kind."""
    from novelpair.search import matching

    index = novelpair.load(folder / "model").index(out)
    asked = [search for own in searches(OF_VECTORS).values() for search in own[:2]]
    found = [{match.id for match in index.search(**search)} for search in asked]
    matching.SHORTLIST = len(index)
    matching._ENTRIES_AT_ONCE = ROWS
    hits = [len(own & {match.id for match in index.search(**search)}) for own, search in zip(found, asked, strict=True)]
    return {"Recall at 10": np.mean(hits) / 10}


def titles(folder, out):
    def write_table(path, count, is_labelled):
        random = np.random.default_rng(count)
        columns = random.choice(COLOURS, count), random.choice(TYPES, count)
        with open(path, "w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["sku", "title", "attribute", "object"])
            for row, (colour, type_) in enumerate(zip(*columns, strict=True)):
                labels = [colour, type_] if is_labelled else ["", ""]
                writer.writerow([f"sku-{row}", f"line{row % ROWS} {colour} cotton {type_}", *labels])
        return path

    model = novelpair.train(write_table(folder / "labelled.csv", ROWS, True))
    table = write_table(folder / "titles.csv", arguments.titles, False)
    seconds = cpu_seconds(lambda: model.index(table, out=out))
    return {"Building, s": seconds} | times_of(model.index(out), OF_TITLES)


def run(step, checkout, folder, out):
    options = ["--size", arguments.size, "--titles", arguments.titles, "--step", step.__name__, folder, folder / out]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src"), "OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, __file__, *map(str, options)], env=environment, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout)


def show(*by_checkout):
    for name in by_checkout[0]:
        figures = [own[name] for own in by_checkout]
        ratio = f"{figures[0] / figures[1]:9.2f}x" if len(figures) > 1 else ""
        print(f"{name:48}{''.join(f'{figure:10.2f}' for figure in figures)}{ratio}", flush=True)


def main(folder):
    checkouts = {"this": HERE} | ({"other": arguments.against} if arguments.against else {})
    run(train, arguments.against or HERE, folder, "model")
    vectors = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float32, (arguments.vectors, arguments.size))
    for start in range(0, len(vectors), ROWS):
        vectors[start : start + ROWS] = synthetic(min(ROWS, len(vectors) - start), seed=2 + start)[0]
    vectors.flush()

    heading = f"{len(vectors):,} vectors of {arguments.size}"
    print(f"{heading:48}{''.join(f'{name:>10}' for name in checkouts)}", flush=True)
    with ThreadPoolExecutor() as pool:
        show(*pool.map(lambda name: run(build, checkouts[name], folder, name), checkouts))
    for step in search, serve:
        rounds = [[run(step, checkout, folder, name) for name, checkout in checkouts.items()] for _ in range(ROUNDS)]
        show(*({name: min(one[name] for one in own) for name in own[0]} for own in zip(*rounds, strict=True)))
    show(run(recall, HERE, folder, "this"))
    if arguments.titles:
        print(f"{arguments.titles:,} titles")
        show(run(titles, HERE, folder, "titles"))


if arguments.step:
    name, *folders = arguments.step
    steps = {step.__name__: step for step in (train, build, search, serve, recall, titles)}
    print(json.dumps(steps[name](*map(Path, folders))))
else:
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
