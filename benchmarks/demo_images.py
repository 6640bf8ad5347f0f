"""Rebuilds the images that ship with the package, from a folder written by `novelpair render --seed 0`."""

import argparse
import csv
from pathlib import Path
from random import Random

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


# The same photos as a shop's export. A third of its titles name no colour, and the test split's cells are blank.
random = Random(0)
NOUNS = {
    "cube": ["cube", "block", "box"],
    "sphere": ["sphere", "ball", "orb"],
    "cylinder": ["cylinder", "drum", "pillar"],
}
header = ["id", "image", "title", "type", "colour"]
shop, checked = [header], [header]
with open(target / "labels.csv", encoding="utf-8-sig") as file:
    for number, row in enumerate(csv.DictReader(file), 1001):
        colour = row["attribute"] if random.random() < 2 / 3 else ""
        words = [
            random.choice(["Studio", "Nordic", "Classic", "Everyday"]),
            colour,
            random.choice(NOUNS[row["object"]]),
        ]
        words.append(random.choice(["paperweight", "ornament", "doorstop", "bookend"]))
        cells = [number, row["path"], " ".join(filter(None, words)), row["object"], row["attribute"]]
        shop.append([*cells[:3], "", ""] if row["split"] == "test" else cells)
        if row["split"] == "test":
            checked.append(cells)
for name, rows in ("shop.csv", shop), ("checked.csv", checked):
    with open(target / name, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
