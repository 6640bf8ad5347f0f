"""Embedding speed, decoding included, against a plain PyTorch loop that computes the same features."""

import argparse

import numpy as np
import timm
import torch
from measuring import describe_machine, distinct_images, scratch, seconds
from PIL import Image
from torchvision import transforms

import novelpair
from novelpair.backbones.choosing import choose_backbone
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.hub import weights_folder
from novelpair.io.items import Item

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument(
    "--cases",
    default="resnet18:pooled:256,resnet18:layers:384,dinov2-small:layers:256,siglip-base:layers:128",
    help="BACKBONE:FEATURES:IMAGES,...",
)
parser.add_argument("--rerun", type=int, default=10_000, help="images for the cached rerun; 0 leaves it out")
arguments = parser.parse_args()
data = novelpair.read_dataset(arguments.data)


def plain_loop(spec, paths):
    """Pillow, batches of 32, eager. `layers` has no form outside novelpair, so there the module is ours."""
    if spec.kind == "pooled" and spec.backbone.startswith("timm/"):
        network = timm.create_model(f"local-dir:{weights_folder(spec)}", pretrained=True, num_classes=0).eval()
        steps = transforms.Resize(spec.resize), transforms.CenterCrop(spec.size), transforms.ToTensor()
        prepare = transforms.Compose([*steps, transforms.Normalize(spec.mean, spec.std)])
    else:
        network = ImageEncoder(spec, weights_folder(spec))

        def prepare(image):
            return torch.tensor(spec.pixels(image))

    @torch.inference_mode()
    def run():
        batches = (paths[start : start + 32] for start in range(0, len(paths), 32))
        return torch.cat(
            [network(torch.stack([prepare(Image.open(path).convert("RGB")) for path in batch])) for batch in batches]
        ).numpy()

    return run


def ours(backbone, paths):
    def run():
        with scratch():
            return np.stack([entry.vector for entry in Embedder(backbone, "cpu").stream(map(Item, paths))])

    return run


def compare(backbone, kind, count):
    paths, samples = data.paths[:count].tolist(), (data if data.splits is None else data.part("train")).paths
    exact, rough = (choose_backbone(backbone, kind, precision, samples) for precision in ("fp32", "int8"))
    runs = {"plain": plain_loop(exact.spec, paths), "fp32": ours(exact, paths), "int8": ours(rough, paths)}
    vectors = {name: run() for name, run in runs.items()}  # Also the warm-up.
    # A shared machine's speed drifts, so the three take turns, and medians are taken.
    times = dict(zip(runs, np.median([[*map(seconds, runs.values())] for _ in range(3)], axis=0), strict=True))
    for name in runs:
        cosine = torch.cosine_similarity(torch.tensor(vectors[name]), torch.tensor(vectors["plain"])).min()
        print(
            f"{backbone} {kind} {name}: {count / times[name]:.0f} images/s, "
            f"{times['plain'] / times[name]:.2f}x, least cosine {cosine:.5f}"
        )


describe_machine()
for backbone, kind, count in (case.split(":") for case in arguments.cases.split(",") if case):
    compare(backbone, kind, int(count))
if arguments.rerun:
    with scratch() as folder:
        table = distinct_images(folder, arguments.rerun, data.paths)
        first, second = (novelpair.embed(table, backbone="resnet18", precision="int8").seconds for _ in range(2))
    print(f"{arguments.rerun} images in int8: first run {first:.1f} s, rerun {second:.2f} s, {first / second:.0f}x")
