"""How bulk predict and check grow with ten times the images."""

from pathlib import Path

import timm
from measuring import describe_machine, distinct_images, scratch, watch
from timm.models._hub import save_for_hf

import novelpair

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
    novelpair.train(Path(novelpair.__file__).parent / "demo/labels.csv", backbone=str(folder / "backbone")).save(
        folder / "model"
    )
    for count in 2_000, 20_000:
        images = distinct_images(folder / f"predict-{count}", count).parent / "images"
        peak = watch("-m", "novelpair", "predict", folder / "model", images, "--out", folder / "tags.csv")[1]
        print(f"predict, {count} images: peak {peak:.0f} MB")
    for count in 10_000, 100_000:
        print(f", peak {watch('-c', CHECK, distinct_images(folder / f'check-{count}', count), count)[1]:.0f} MB")
