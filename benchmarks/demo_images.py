"""Rebuilds the images that ship with the package, from a folder written by `novelpair render --seed 0`."""

import argparse
import csv
from pathlib import Path

from PIL import Image

import novelpair

PER_PAIR = 25
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rendered", type=Path)
source = parser.parse_args().rendered
target = Path(novelpair.__file__).parent / "demo"
(target / "images").mkdir(parents=True, exist_ok=True)
with open(target / "labels.csv", "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["path", "attribute", "object"])
    for path in sorted((source / "images").glob("*.png")):
        colour, shape, number = path.stem.split("_")
        if int(number) < PER_PAIR:
            name = f"images/{colour}_{shape}_{int(number):02d}.jpg"
            Image.open(path).save(target / name, quality=88, optimize=True)
            writer.writerow([name, colour, shape])
novelpair.write_dataset(novelpair.split_dataset(target / "labels.csv"), target / "labels.csv")
