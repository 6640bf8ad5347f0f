"""Data that the tests build for themselves."""

import csv
import io
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import novelpair
from novelpair.filling.engine import Engine

ROOT = Path(__file__).parent.parent
DEMO = Path(novelpair.__file__).parent / "demo"
HOSTILE = "<script>alert(1)</script>"
COLOURS = {"red": (220, 30, 30), "navy blue": (20, 30, 140), "green": (30, 170, 60), HOSTILE: (240, 210, 30)}
QUICK = {"epochs": 3}


def arrays(attributes=5, objects=5, per_pair=24, noise=0.5, seed=0, split=True):
    """Non-negative vectors that are an attribute's part plus an object's part plus noise."""
    random = np.random.default_rng(seed)
    parts = random.normal(size=(attributes, 24)), random.normal(size=(objects, 24))
    labels = np.repeat(list(product(range(attributes), range(objects))), per_pair, axis=0)
    features = 1 + parts[0][labels[:, 0]] + parts[1][labels[:, 1]] + noise * random.normal(size=(len(labels), 24))
    data = novelpair.from_arrays(features.clip(0), [f"a{a}" for a in labels[:, 0]], [f"o{o}" for o in labels[:, 1]])
    return novelpair.split_dataset(data, seed=seed) if split else data


def with_labels(data, labels):
    """With other attributes and objects [N, 2]."""
    return replace(data, codes=data.codes | {data.schema.attribute: labels[:, 0], data.schema.object: labels[:, 1]})


def with_stored(model, **changes):
    return novelpair.Model(Engine(replace(model.engine.stored, **changes)))


def records(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        csv.field_size_limit(2**31 - 1)
        return list(csv.DictReader(file))


def shapes(folder, per_pair=10):
    random = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    rows = [["path", "attribute", "object"]]
    for number, (colour, shape, _) in enumerate(product(COLOURS, ("bar", "disc", "ring"), range(per_pair))):
        image = Image.fromarray(random.integers(235, 256, (48, 64, 3), dtype=np.uint8))
        x, y, draw = *(random.integers(-3, 4, 2) + np.array([32, 24])).tolist(), ImageDraw.Draw(image)
        if shape == "bar":
            draw.rectangle((x - 3, y - 20, x + 3, y + 20), COLOURS[colour])
        else:
            draw.circle((x, y), 17, COLOURS[colour] if shape == "disc" else None, COLOURS[colour], 3)
        image.save(folder / f"images/{number:03d}.png")
        rows.append([f"images/{number:03d}.png", colour, shape])
    write_csv(folder / "labels.csv", rows)
    novelpair.write_dataset(novelpair.split_dataset(folder / "labels.csv"), folder / "labels.csv")


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def touch_images(folder, *names):
    """Small images that all differ."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(Image.new("RGB", (4, 4), (number % 256, number // 256, 7))))


def rows_of(data):
    splits = [None] * len(data) if data.splits is None else data.splits.tolist()
    return [
        (Path(path).name, *pair, split)
        for path, pair, split in zip(data.paths, data.vocabulary.decode(data.labels), splits, strict=True)
    ]


def problem(source, kind):
    return next(found.message for found in source.problems if found.kind == kind)


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in sorted(Path(folder).rglob("[!.]*"))
        if path.is_file()
    }


@contextmanager
def serving(*arguments):
    """A real server on a free loopback port. Yields its address and its process."""
    command = [sys.executable, "-m", "novelpair", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = []
            for line in process.stderr:
                lines.append(line)
                if found := re.search(r"http://127\.0\.0\.1:\d+", line):
                    break
            assert found, lines
            yield found[0], process
        finally:
            process.kill()


def catalogue(rows=2400, noise=1.6, seed=0):
    """Vectors with a long tail of pairs, a field that goes with the object, a multi-valued one, and blanks."""
    random = np.random.default_rng(seed)
    objects = random.zipf(1.4, rows) % 20
    attributes = random.zipf(1.4, rows) % 15
    genders = np.where(random.random(rows) < 0.95, objects % 2, 2)
    closures = random.random((rows, 4)) < 0.4
    features = noise * random.normal(size=(rows, 32)) + closures @ random.normal(size=(4, 32))
    for labels in objects, attributes:
        features += random.normal(size=(20, 32))[labels]

    def cells(prefix, labels, blanks):
        return [None if random.random() < blanks else f"{prefix}{label}" for label in labels]

    fields = {
        "gender": cells("g", genders, 0.5),
        "closure": [[f"c{i}" for i in np.flatnonzero(row)] for row in closures],
    }
    splits = ["train"] * (rows // 2) + ["test"] * (rows - rows // 2)
    return novelpair.from_arrays(features, cells("a", attributes, 0.1), cells("o", objects, 0.1), splits, fields=fields)
