"""Opens a cache of a million vectors and reads them all, against a plain read of its file."""

import hashlib

import numpy as np
from measuring import describe_machine, scratch, seconds

from novelpair.backbones.cache import VectorCache
from novelpair.io.cache_folders import cache_folder

describe_machine()
with scratch():
    keys = [hashlib.sha256(b"%d" % i).digest()[:16] for i in range(1_000_000)]
    cache, vector = VectorCache("million"), np.ones(512, np.float32)
    for start in range(0, len(keys), 100_000):
        cache.put(dict.fromkeys(keys[start : start + 100_000], vector))
    cache.close()
    cache, found = VectorCache("million"), []
    took = seconds(
        lambda: found.extend(len(cache.get(keys[start : start + 1000])) for start in range(0, len(keys), 1000))
    )
    files = len(list(cache_folder("features").glob("million*")))
    print(f"cache: opened and read {sum(found):,} vectors of 512 in {took:.1f} s, from {files} files")
    with open(cache_folder("features") / "million.sqlite", "rb") as file:
        plain = seconds(lambda: sum(map(len, iter(lambda: file.read(2**20), b""))))
        print(f"reading its {file.tell() / 1e9:.1f} GB straight through: {plain:.1f} s")
