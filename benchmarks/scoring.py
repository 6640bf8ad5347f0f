"""Open-world evaluation of 5,000 synthetic images over a benchmark's pair lists: time and peak memory."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import describe_machine, seconds, watch

import novelpair

IMAGES = 5000
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("lists", type=Path, help="a folder with train_pairs.txt, val_pairs.txt and test_pairs.txt")
parser.add_argument("--methods", default="compcos,auto,ivr,causal")
parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
arguments = parser.parse_args()
lists = {
    split: [tuple(line.split()) for line in (arguments.lists / f"{split}_pairs.txt").read_text().splitlines()]
    for split in ("train", "val", "test")
}
random = np.random.default_rng(0)
rows = [(*pair, "train") for pair in lists["train"]]
rows += [
    (*lists[split][i], split)
    for split, count in (("val", 100), ("test", IMAGES))
    for i in random.choice(len(lists[split]), count)
]
# One training image for each label that only the other lists name, so that every pair is scored.
listed = sorted({pair for pairs in lists.values() for pair in pairs})
attributes, objects = (sorted({pair[column] for pair in listed}) for column in (0, 1))
rows += [
    (attributes[i % len(attributes)], objects[i % len(objects)], "train")
    for i in range(max(len(attributes), len(objects)))
]
data = novelpair.from_arrays(random.random((len(rows), 512), np.float32), *zip(*rows, strict=True))
pairs = len(attributes) * len(objects)


def bare_product():
    import torch

    images, block = torch.randn(IMAGES, 300), torch.randn(2048, 300)
    out = torch.empty(IMAGES, 2048)
    return seconds(lambda: [torch.mm(images, block.T, out=out) for _ in range(-(-pairs // 2048))])


def child(kind, path):
    if kind == "matrix":
        columns = [(attribute, object_) for attribute in attributes for object_ in objects]
        truth = data.part("test").labels @ [len(objects), 1]
        options = {"columns": columns, "train_pairs": lists["train"], "eval_pairs": lists["test"], "world": "open"}
        novelpair.evaluate_scores(np.load(path, mmap_mode="r"), truth, **options)
    else:
        model = novelpair.load(path)
        model.engine.torch_method()  # Importing torch and building the network are no part of scoring.
        took = seconds(lambda: novelpair.evaluate(model, data, world="open"))
        print(
            f"{kind}: {took:.1f} s" + (f", {took / bare_product():.2f}x its bare product" if kind == "compcos" else ""),
            end="",
            flush=True,
        )


def main(folder):
    describe_machine()
    print(f"{IMAGES} images x {pairs:,} pairs: {IMAGES * pairs * 4 / 1e9:.1f} GB as one matrix")
    for method in arguments.methods.split(","):
        settings = {"epochs": 1} | ({"blend": 0.1} if method == "auto" else {})
        novelpair.train(data, method=method, settings=settings).save(folder / method)
        print(f", peak {watch(__file__, arguments.lists, '--child', method, folder / method)[1]:.0f} MB")
    matrix = np.lib.format.open_memmap(folder / "scores.npy", "w+", np.float32, (IMAGES, pairs))
    block = random.random((50, pairs), np.float32)
    for start in range(0, IMAGES, 50):
        matrix[start : start + 50] = block
    matrix.flush()
    took, _, private = watch(__file__, arguments.lists, "--child", "matrix", folder / "scores.npy")
    print(f"evaluate_scores on that matrix, memory-mapped: {took:.0f} s, peak {private:.0f} MB private")


if arguments.child:
    child(*arguments.child)
else:
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
