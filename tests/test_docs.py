"""Runs every example of the guides, in order, and the demo as an installed package."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import torch
from installing import install
from samples import DEMO, ROOT, arrays, contents, records, serving, write_csv

import novelpair
from novelpair.methods import registry
from novelpair.tables.writing import write_table
from novelpair.training import folds

SHOPIFY_COLOUR = "Color (product.metafields.shopify.color-pattern)"
WOO_ATTRIBUTE = "Attribute 1 name", "Attribute 1 value(s)", "Attribute 1 visible", "Attribute 1 global"


def write_shop_exports(products):
    """Shopify gives a product without variants an option called Title. WooCommerce leaves a whole attribute blank."""
    shopify = [
        ["Handle", "Title", "Product Category", "Type", "Option1 Name", "Option1 Value", "Image Src", SHOPIFY_COLOUR]
    ]
    woo = [["ID", "Type", "Name", "Categories", "Images", "Parent", *WOO_ATTRIBUTE]]
    for sku, title, kind, colour, photo in products:
        shopify.append([f"p{sku}", title, "Toys & Games > Toys", kind, "Title", "Default Title", photo, colour])
        woo.append([sku, "simple", title, kind, photo, "", *(["Color", colour, 1, 1] if colour else [""] * 4)])
    write_csv("shopify.csv", shopify)
    write_csv("woo.csv", woo)


def written_columns(shop):
    """The headers of the cells that differ, for each row that a recipe changed."""
    pairs = zip(records(f"{shop}.csv"), records(f"{shop}-import.csv"), strict=True)
    return {tuple(name for name in after if before[name] != after[name]) for before, after in pairs} - {()}


def follow(guide, cli, monkeypatch):
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / guide).read_text(), re.DOTALL):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        for words in map(shlex.split, code.replace("\\\n", "").splitlines()) if language == "bash" else ():
            if words[0] == "python":  # The benchmarks need data that is not here.
                break
            if words[0] == "export":
                monkeypatch.setenv(*words[1].split("="))
            elif words[0] == "python3":  # .ci/run runs the line of the tests, and the demo has its own test.
                continue
            elif words[1] == "serve" and (not words[2:] or words[2].startswith("--")):
                with serving(*words[2:]) as (address, _):
                    assert httpx.get(f"{address}/api/table", trust_env=False).json()["work"] is None
            elif words[1] == "serve":
                with serving(*words[2:]) as (address, _):
                    served = httpx.get(f"{address}/api/labels", trust_env=False).json()
                    assert served["queue"] if "--queue" in words else served["images"] > 0
            else:
                cli(*words[1:])
    return names


def test_the_catalogue_guide(cli, tmp_path, monkeypatch, demo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folds, "_ENOUGH_ROWS", 30)  # The guides train many times.
    monkeypatch.setattr(folds, "_ENOUGH_CELLS", 30)
    shutil.copytree(DEMO / "images", "photos", ignore=shutil.ignore_patterns("*_[12]?.jpg", "[bg]r*", "[cp]*"))
    header = ["path", "sku", "type", "colour", "material", "title"]
    rows = []
    for number, path in enumerate(sorted(Path("photos").iterdir())):
        colour, shape, _ = path.name.split("_")
        rows.append([str(path), str(number), shape, colour, "metal" if colour in ("red", "blue") else "rubber"])
        rows[-1].append(f"Studio {colour * (number % 3 > 0)} {shape}")
    write_csv("checked.csv", [header, *rows[::4]])
    write_csv("values.csv", [["field", "value"], *(["material", value] for value in ("metal", "rubber", "wood"))])
    for row in rows[::7]:
        row[3] = ""
    write_table("shop.xlsx", header, rows)
    write_csv("arrivals.csv", [header, *rows[::7]])
    cells = [(sku, title, shape, colour, f"https://shop.example/{path}") for path, sku, shape, colour, _, title in rows]
    write_shop_exports(cells)
    os.mkdir("new-photos")
    shutil.copy(DEMO / "images/red_cube_20.jpg", "new-photos/first.jpg")
    write_csv("products.csv", [["path", "type"], ["new-photos/first.jpg", "cube"]])
    write_csv("never.csv", [["attribute", "object"], ["blue", "cube"]])
    write_csv("answers.csv", [["path", "colour", "answered_fields"], [rows[0][0], "blue", "colour"]])
    names = follow("catalogue.md", cli, monkeypatch)
    names |= follow("onnx.md", cli, monkeypatch)
    assert "red,cube" in Path("tags.csv").read_text()
    with open("filled.csv", encoding="utf-8-sig") as file:
        guessed = [row for row in csv.DictReader(file) if row["colour_status"] != "given"]
    assert len(guessed) == len(rows[::7])
    assert np.mean([row["colour_suggestion"] in row["path"] for row in guessed]) > 0.85
    assert (names["about"]["attributes"][names["attribute"]], names["frame"]["colour_suggestion"][0]) == ("red", "red")
    assert "wood" in novelpair.load("new-model").schema.field("material").values
    assert written_columns("shopify") == {(SHOPIFY_COLOUR,)}
    assert written_columns("woo") == {WOO_ATTRIBUTE}
    follow("queue.md", cli, monkeypatch)
    assert list(records("import.csv")[0]) == header
    assert "red_cube" in follow("search.md", cli, monkeypatch)["best"].path


def test_the_readme(cli, tmp_path, monkeypatch, demo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folds, "_MOST_REDRAWS", 0)
    shutil.copytree(DEMO / "images", "images")
    shutil.copy(DEMO / "shop.csv", ".")
    follow("../README.md", cli, monkeypatch)
    truth = {row["id"]: row for row in records(DEMO / "checked.csv")}
    filled = [row for row in records("filled.csv") if row["id"] in truth]
    assert np.mean([truth[row["id"]].items() <= row.items() for row in filled]) > 0.6


def test_the_research_guide(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    # The guide trains its plugin a dozen times, on data so small that an epoch is one step.
    monkeypatch.setattr(novelpair.TrainedSettings.model_fields["max_steps"], "default", 100)
    data, lists = arrays(per_pair=10), Path("ut-zappos/compositional-split-natural")
    lists.mkdir(parents=True)
    for split in "train", "val", "test":
        (lists / f"{split}_pairs.txt").write_text("\n".join(map(" ".join, data.vocabulary.decode(data.pairs(split)))))
    rows = zip(data.paths, data.vocabulary.decode(data.labels), data.splits.tolist(), strict=True)
    torch.save(
        [{"image": path, "attr": a, "obj": o, "set": split} for path, (a, o), split in rows],
        f"ut-zappos/metadata_{lists.name}.t7",
    )
    torch.save({"features": torch.tensor(data.features), "files": data.paths.tolist()}, "ut-zappos/features.t7")
    follow("research.md", cli, monkeypatch)
    assert re.search(r"\| 5:5 +\| tuned +\| study/best.toml +\| 2 ", Path("results/results.md").read_text())
    assert novelpair.evaluate(novelpair.load("bilinear"), "ut-zappos").auc > 50


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            assert not anchor or re.search(
                rf"^#+ {anchor.replace('-', '.')}$", file.read_text(), re.MULTILINE | re.IGNORECASE
            ), anchor


def test_the_demo_runs_from_an_installed_wheel(wheel_site, demo):
    command = [sys.executable, "-c", "import novelpair; print(novelpair.__file__)"]
    imported = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(wheel_site)}, text=True)
    assert imported.startswith(str(wheel_site))
    assert "with its blanks filled" in (demo.parent / "printed.txt").read_text()
    assert (wheel_site / "novelpair/server/static/page.js").exists()


def test_a_git_url_installs_the_same_files_as_the_wheel(wheel_site, tmp_path):
    git_site = install("git", tmp_path)
    for folder in "novelpair", "bin":
        from_wheel = contents(wheel_site / folder)
        assert contents(git_site / folder) == {name: from_wheel[name] for name in from_wheel if ".pyc" not in name}
