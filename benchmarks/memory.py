"""Peak memory of four demanding inputs, above that of the same work on an ordinary input. The aim is 1 GB at most.

Run `python benchmarks/memory.py` for all of them, or name some: search, labels, png, workbook.
"""

import os
import sys
from pathlib import Path

import numpy as np
import xlsxwriter
from measuring import scratch, watch
from PIL import Image

import novelpair

AIM_MB = 1000
THREADS = 4

SEARCH = """
import sys, numpy, novelpair
model = novelpair.load(sys.argv[1])
index = model.index(numpy.load(sys.argv[2], mmap_mode="r"))
index.search(attribute="a0", object="o0")
"""

LABELS = """
import sys, numpy, novelpair
objects = int(sys.argv[1])
random = numpy.random.default_rng(0)
rows = 3 * objects
data = novelpair.from_arrays(
    random.normal(size=(rows, 64)),
    [f"a{number}" for number in random.integers(14, size=rows)],
    [f"o{row % objects}" for row in range(rows)],
)
try:
    novelpair.train(data, settings={"epochs": 1})
except novelpair.NovelpairError as error:
    print(f"  Refused: {error}")
"""

DECODE = """
import sys, warnings
from concurrent.futures import ThreadPoolExecutor
from novelpair.backbones.spec import FeatureSpec
from novelpair.io.images import UnreadableImage, read_file
warnings.simplefilter("ignore")
spec = FeatureSpec(backbone="", weights="", kind="layers", size=160, resize=None, mean=(0, 0, 0), std=(1, 1, 1))
threads = int(sys.argv[2])
try:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(spec.pixels, [read_file(sys.argv[1])] * threads))
except UnreadableImage as error:
    print(f"  Refused: {error}")
"""

READ = """
import sys, novelpair
try:
    novelpair.read_dataset(sys.argv[1])
except novelpair.NovelpairError as error:
    print(f"  Refused: {error}")
"""


def compare(name, code, ordinary, demanding, input_mb=0.0):
    """`input_mb` is memory that holds the demanding input itself, which is not counted."""
    _, usual, _ = watch("-c", code, *ordinary)
    seconds, peak, _ = watch("-c", code, *demanding)
    above = peak - input_mb - usual
    verdict = "within" if above <= AIM_MB else "OVER"
    print(f"{name}: {above:.0f} MB above {usual:.0f} MB in {seconds:.1f} s, {verdict} {AIM_MB} MB", flush=True)


def search(folder):
    random = np.random.default_rng(0)
    width = 2000  # About that of auto's default features.
    rows = range(2000)
    data = novelpair.from_arrays(
        random.normal(size=(len(rows), width)), [f"a{row % 16}" for row in rows], [f"o{row % 13}" for row in rows]
    )
    novelpair.train(data, settings={"epochs": 1}).save(folder / "model")
    few = folder / "few.npy"
    many = folder / "many.npy"
    np.save(few, random.standard_normal((1000, width), np.float32))
    np.save(many, random.standard_normal((100_000, width), np.float32))
    model = folder / "model"
    compare("A search index of 100,000 vectors", SEARCH, [model, few], [model, many], os.path.getsize(many) / 1e6)


def labels(folder):
    compare("auto on 14 × 20,000 labels", LABELS, [100], [20_000])


def png(folder):
    ordinary = [folder / "ordinary.png", THREADS]
    Image.new("RGBA", (800, 800)).save(ordinary[0])
    # The other two are the largest that are read, with transparency and without.
    for mode, side in ("RGBA", 13_000), ("RGBA", 7_400), ("RGB", 10_480):
        file = folder / "large.png"
        Image.new(mode, (side, side)).save(file, compress_level=1)
        compare(f"An {mode} PNG of {side:,} × {side:,} in {THREADS} threads", DECODE, ordinary, [file, THREADS])


def workbook(folder):
    photo = str(next((Path(novelpair.__file__).parent / "demo/images").iterdir()))
    rows = 20_000
    for name in "ordinary", "wide":
        with xlsxwriter.Workbook(folder / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["path", "attribute", "object"])
            for row in range(1, rows):
                sheet.write_row(row, 0, [photo, f"a{row % 5}", f"o{row % 7}"])
            if name == "wide":
                sheet.write(f"XFD{rows}", "stray")
    compare("A workbook with a cell in column XFD", READ, [folder / "ordinary.xlsx"], [folder / "wide.xlsx"])


CASES = {"search": search, "labels": labels, "png": png, "workbook": workbook}

with scratch() as folder:
    for name in sys.argv[1:] or CASES:
        CASES[name](folder)
