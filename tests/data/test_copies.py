import csv
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw
from samples import DEMO, problem, write_csv

import novelpair
from novelpair.audit.duplicates import duplicates
from novelpair.data.copies.candidates import candidate_pairs


def shirt(seed, colour=(190, 40, 40)):
    """Every shirt has the same outline on white, and a print of its own."""
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (480, 640), "white")
    draw = ImageDraw.Draw(image)
    draw.polygon([(40, 120), (440, 120), (440, 260), (370, 260), (370, 580), (110, 580), (110, 260), (40, 260)], colour)
    for x, y in random.integers((170, 200), (310, 400), (5, 2)).tolist():
        draw.circle((x, y), 14, "white")
    return image.resize((120, 160), Image.Resampling.LANCZOS)


def write_shirts(folder, count):
    paths = [str(folder / f"{number:02d}.png") for number in range(count)]
    for number, path in enumerate(paths):
        shirt(number).save(path)
    return paths


@pytest.mark.parametrize(
    ("name", "box", "size", "quality"),
    [
        ("same.bmp", (0, 0, 120, 160), (120, 160), 100),
        ("fine.jpg", (0, 0, 120, 160), (120, 160), 95),
        ("rough.jpg", (0, 0, 120, 160), (120, 160), 40),
        ("half.webp", (0, 0, 120, 160), (60, 80), 80),
        ("large.jpg", (0, 0, 120, 160), (1200, 1600), 80),
        ("square.png", (0, 0, 120, 160), (224, 224), 100),
        ("one-side.png", (10, 0, 120, 160), (110, 160), 100),
        ("everything.jpg", (6, 3, 116, 151), (77, 104), 70),
    ],
)
def test_a_copy_joins_its_original_and_no_other_shirt(tmp_path, name, box, size, quality):
    paths = write_shirts(tmp_path, 8)
    shirt(3).crop(box).resize(size).save(tmp_path / name, quality=quality)
    assert duplicates(tmp_path).groups == [[paths[3], str(tmp_path / name)]]


def test_another_colour_is_not_a_copy():
    red_and_equally_bright_green = [(190, 40, 40), (20, 125, 50)]
    dark = [(20, 20, 20), (20, 20, 45), (40, 25, 20), (35, 35, 35)]
    shirts = [shirt(0, colour) for colour in red_and_equally_bright_green + dark]
    shirts.append(shirts[0].convert("L"))
    for collar in "blue", "green":
        shirts.append(shirt(0))
        ImageDraw.Draw(shirts[-1]).rectangle((56, 32, 63, 37), collar)
    assert duplicates(shirts).groups == []


def test_scenes_that_are_alike_but_made_apart_are_not_copies(photos):
    assert duplicates([photos, *sorted(DEMO.glob("images/red_sphere*"))]).groups == []


def test_small_steps_do_not_chain_into_one_group():
    shades = [shirt(0, (100 + step, 100, 100)) for step in range(0, 60, 2)]
    steps = [[int(name.split()[1]) for name in group] for group in duplicates(shades).groups]
    assert len(steps) > 3
    assert max(max(group) - min(group) for group in steps) <= 6


def test_more_copies_than_a_photo_has_candidates_are_one_group():
    copies = [shirt(0).resize((side * 3, side * 4)) for side in range(30, 50)]
    assert [len(group) for group in duplicates([*copies, shirt(1)]).groups] == [20]


def test_candidates_are_found_across_the_leaves_of_the_trees():
    random = np.random.default_rng(0)
    originals = random.integers(20, 236, (700, 3, 6, 6)).repeat(4, axis=2).repeat(4, axis=3)
    sketches = np.concatenate([originals, originals + random.integers(-15, 16, originals.shape)]).astype(np.uint8)
    pairs = candidate_pairs(sketches, np.arange(1400))
    assert (pairs[:, 1] - pairs[:, 0] == 700).sum() == 700
    assert len(pairs) <= 10 * 1400


def test_odd_images_are_joined_only_where_they_are_the_same():
    tiny = [Image.new("RGB", (4, 4), (level, 0, 0)) for level in (7, 8, 7)]
    plain = [Image.new("RGB", (64, 64), colour) for colour in ("white", "black")]
    strips = [Image.new("RGB", (length, 16), "navy") for length in (4000, 3900)]
    assert duplicates(tiny + plain + strips).groups == [["image 0", "image 2"], ["image 5", "image 6"]]
    assert duplicates([]).groups == duplicates(plain[0]).groups == []


def test_the_command_writes_groups_and_names_what_it_skips(cli, tmp_path):
    paths = write_shirts(tmp_path, 3)
    shutil.copy(paths[0], tmp_path / "copy.png")
    (tmp_path / "link.png").symlink_to(paths[1])
    (tmp_path / "broken.png").write_text("no image")
    result = cli("duplicates", tmp_path, paths[2], "--out", tmp_path / "copies.csv", "--json")
    assert result["groups"] == [[paths[0], str(tmp_path / "copy.png")]]
    assert result["images"] == 4
    assert "broken.png" in cli.errors
    with open(tmp_path / "copies.csv", newline="") as file:
        assert list(csv.reader(file)) == [["group", "path"], *(["1", path] for path in result["groups"][0])]
    assert cli("duplicates", tmp_path / "copies.csv").split() == result["groups"][0]

    assert "broken.png" in cli("duplicates", tmp_path, "--strict", status=1)
    assert "No image could be read" in cli("duplicates", tmp_path / "broken.png", status=1)
    assert "ends in .csv" in cli("duplicates", tmp_path, "--out", paths[0], status=1)
    assert "would be lost" in cli("duplicates", tmp_path / "copies.csv", "--out", tmp_path / "copies.csv", status=1)


def test_check_names_near_copies_and_split_keeps_them_together(tmp_path):
    (tmp_path / "broken.png").write_text("no image")
    rows = [["broken.png", "a", "x", "train"]]
    labels = list(product("abc", "xyz")) * 2
    for number, path in enumerate(write_shirts(tmp_path, len(labels))):
        shirt(number).crop((3, 4, 118, 156)).save(tmp_path / f"{number:02d}.jpg")
        rows.append([path, *labels[number], "train"])
        rows.append([f"{number:02d}.jpg", *labels[number], "test" if number == 1 else "train"])
    table = write_csv(tmp_path / "labels.csv", [["path", "attribute", "object", "split"], *rows])

    audit = novelpair.check(table)
    assert "1 set(s) of near copies" in problem(audit, "near_duplicate_across_splits")
    assert "row 5 (01.png) = row 6 (01.jpg)" in problem(audit, "near_duplicate_across_splits")
    assert "17 set(s)" in problem(audit, "near_duplicate")
    assert [found.kind for found in audit.problems if found.serious and "dup" in found.kind] == [
        "near_duplicate_across_splits"
    ]
    splits = novelpair.split_dataset(table).splits[1:]
    assert splits[::2].tolist() == splits[1::2].tolist()


def test_a_split_without_near_copies_depends_only_on_which_files_are_identical(photos):
    data = novelpair.read_dataset(photos)
    paths = data.paths.copy()
    paths[[3, 5]] = paths[4]
    data = replace(data, paths=paths)
    _, file_of = np.unique(paths, return_inverse=True)
    without_photos = replace(data, features=file_of[:, None].astype(np.float32))
    assert novelpair.split_dataset(data).splits.tolist() == novelpair.split_dataset(without_photos).splits.tolist()
