"""How bulk predict, check and the cache grow with ten times the images."""

import hashlib
from pathlib import Path

import numpy as np
import timm
from measuring import describe_machine, distinct_images, scratch, seconds, watch
from timm.models._hub import save_for_hf

import novelpair
from novelpair.features.cache import VectorCache, cache_folder

CHECK = """
import sys, time
from novelpair import check
start = time.perf_counter()
check(sys.argv[1])
print(f"check, {sys.argv[2]} rows: {time.perf_counter() - start:.1f} s", end="", flush=True)
"""

describe_machine()
with scratch() as folder:
    # A very small network keeps this quick, and hides no growth behind its own memory.
    save_for_hf(timm.create_model("test_resnet"), folder / "backbone", safe_serialization=True)
    novelpair.train(Path(novelpair.__file__).parent / "demo", backbone=str(folder / "backbone")).save(folder / "model")
    for count in 2_000, 20_000:
        images = distinct_images(folder / f"predict-{count}", count).parent / "images"
        peak = watch("-m", "novelpair", "predict", folder / "model", images, "--out", folder / "tags.csv")[1]
        print(f"predict, {count} images: peak {peak:.0f} MB")
    for count in 10_000, 100_000:
        print(f", peak {watch('-c', CHECK, distinct_images(folder / f'check-{count}', count), count)[1]:.0f} MB")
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
