"""A stored index of a million vectors: building, opening, queries against one pass, recall, memory and additions.

The vectors are synthetic. Each is a real photo's vector, moved up to half of the way towards another photo of the same
object, plus noise of 0.3 of each feature's spread. Times are CPU seconds, user and system. It needs 20 GB of disk.
"""

import argparse
import re
import subprocess
import sys
import time
from dataclasses import replace

import httpx
import numpy as np
import psutil
from measuring import scratch

import novelpair
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.filling.engine import Engine
from novelpair.search.database import create_database
from novelpair.search.index import Index, Searcher
from novelpair.search.indexing import Indexer
from novelpair.search.matching import Matcher, Photos
from novelpair.search.photo_store import Photo

NOISE = 0.3
QUERIES_OF_EACH_KIND = 10
ROWS = 2000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("data")
parser.add_argument("--vectors", type=int, default=1_000_000)
parser.add_argument("--without-kernel", action="store_true", help="Drop auto's kernel, which is most of the building.")
arguments = parser.parse_args()
random = np.random.default_rng(0)


def cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


class Synthetic:
    def __init__(self, vectors, objects):
        order = np.argsort(objects, kind="stable")
        self.real = vectors[order]
        self.first = np.searchsorted(objects[order], objects[order])
        self.end = np.searchsorted(objects[order], objects[order], side="right")
        self.noise_width = np.float32(NOISE * np.sqrt(12)) * vectors.std(axis=0)
        self.made = 0
        self.seconds = 0.0

    def vectors(self, count):
        start = time.process_time()
        own = random.integers(len(self.real), size=count)
        other = random.integers(self.first[own], self.end[own])
        vectors = self.real[own]
        vectors += (self.real[other] - vectors) * random.uniform(0, 0.5, (count, 1)).astype(np.float32)
        vectors += (random.random(vectors.shape, np.float32) - 0.5) * self.noise_width
        self.seconds += time.process_time() - start
        return vectors

    def photos(self, count):
        for start in range(0, count, ROWS):
            for vector in self.vectors(min(ROWS, count - start)):
                self.made += 1
                yield Photo(f"/photos/{random.integers(2**32):08x}-{self.made}.jpg", b"synthetic", vector)


def add(index, count):
    """The seconds that it takes, without those of making the vectors."""
    before = synthetic.seconds
    seconds = cpu_seconds(lambda: Indexer(index.scores, None).add(synthetic.photos(count)))
    return seconds - (synthetic.seconds - before)


def searches(model, data, size):
    """By kind. The pairs are those of random photos, and random pairs, most of which no photo shows."""
    count = QUERIES_OF_EACH_KIND
    usual = data.vocabulary.decode(random.choice(data.labels[(data.labels >= 0).all(axis=1)], 2 * count))
    rare = zip(random.choice(model.attributes, count), random.choice(model.objects, count), strict=True)
    colour = model.schema.attribute
    return {
        "a usual pair": [{"query": f"{attribute} {object_}"} for attribute, object_ in usual[:count]],
        "any pair": [{"query": f"{attribute} {object_}"} for attribute, object_ in rare],
        "like": [{"like": int(id_)} for id_ in random.integers(size, size=count)],
        "like, but": [{"like": int(random.integers(size)), "where": {colour: name}} for name, _ in usual[count:]],
    }


def exact_best(index, searches):
    """Each search's best ten, by the exact score of every photo."""
    parts = [[] for _ in searches]
    requests = [index._understand(s.get("query"), None, None, s.get("where"), s.get("like"))[0] for s in searches]
    with index.photos.database.transaction():
        matchers = [Matcher(index.scores, request) for request in requests]
        for start in range(0, len(index), ROWS // 4):
            photos = Photos(index.scores, np.arange(start, min(start + ROWS // 4, len(index))))
            for matcher, scores in zip(matchers, parts, strict=True):
                scores.append(matcher.exact(photos))
    return [{index.path_of(int(id_)) for id_ in np.argsort(-np.concatenate(scores))[:10]} for scores in parts]


def one_pass(size):
    """A product of one vector with all, were they in memory. It is timed on 100,000, which no cache holds."""
    matrix = np.tile(synthetic.real[:1000], (100, 1))
    return min(cpu_seconds(lambda: matrix @ matrix[0]) for _ in range(5)) * size / len(matrix)


def server_megabytes(folder, searches):
    command = [
        sys.executable,
        "-m",
        "novelpair",
        "serve",
        folder / "model",
        "--images",
        folder / "index",
        "--port",
        "0",
    ]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found for line in server.stderr for found in re.findall(r"http://127\.0\.0\.1:\d+", line))
            for search in searches:
                where = [f"{name}={value}" for name, value in search.get("where", {}).items()]
                parameters = search | {"where": where}
                httpx.get(f"{address}/api/search", params=parameters, timeout=120, trust_env=False).raise_for_status()
            with open(f"/proc/{server.pid}/status") as status:
                return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024 / 1e6
        finally:
            server.kill()


model = novelpair.load(arguments.model)
embedded = embed_dataset(novelpair.read_dataset(arguments.data, schema=model.schema), model.engine.embedder())
synthetic = Synthetic(embedded.vectors, embedded.data.labels[:, 1])
if arguments.without_kernel:
    weights = {name: array for name, array in model.head.weights.items() if not name.startswith("heads.kernel.")}
    stored = model.engine.stored
    photos = replace(stored.fitted.photos, head=replace(model.head, weights=weights))
    fitted = replace(stored.fitted, sources=stored.fitted.sources | {photos.name: photos})
    model = novelpair.Model(Engine(replace(stored, fitted=fitted)))

with scratch() as folder:
    model.save(folder / "model")
    searcher = Searcher.of(model.engine)
    index = Index(searcher, create_database(folder / "index", searcher.spec, searcher.head.feature_size))
    building = 0.0
    additions = []
    for size in arguments.vectors // 10, arguments.vectors:
        building += add(index, size - len(index))
        additions.append(np.median([add(index, 1000) for _ in range(5)]))
        print(f"Adding 1,000 to {size:,}: {additions[-1]:.2f} s, {additions[-1] / additions[0]:.2f}x", flush=True)
    opening = cpu_seconds(lambda: novelpair.load(folder / "model").index(folder / "index").search(like=0))
    gigabytes = sum(file.stat().st_size for file in (folder / "index").iterdir()) / 1e9
    print(f"{len(index):,} vectors of {searcher.head.feature_size}, {gigabytes:.1f} GB, built in {building:.0f} s")
    print(f"Loading the model, opening and a first search: {opening:.2f} s, 1/{building / opening:.0f}", flush=True)

    by_kind = searches(model, embedded.data, len(index))
    every_search = [search for kind in by_kind.values() for search in kind]
    whole_pass = one_pass(len(index))
    print(f"One pass: {1000 * whole_pass:.0f} ms")
    for kind, of_kind in by_kind.items():
        times = [cpu_seconds(lambda search=search: index.search(**search)) for search in of_kind]
        print(f"{kind}: {1000 * np.mean(times):.0f} ms, {np.mean(times) / whole_pass:.2f} of a pass", flush=True)
    print(f"The server's peak: {server_megabytes(folder, every_search):.0f} MB", flush=True)
    exact = iter(exact_best(index, every_search))
    for kind, of_kind in by_kind.items():
        hits = [len(next(exact) & {match.path for match in index.search(**search)}) for search in of_kind]
        print(f"{kind}: recall at 10 is {np.mean(hits) / 10:.2f}")
