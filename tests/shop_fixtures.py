"""A shop's table of the drawn shapes, with four label columns and blanks, and a model of it."""

import csv

import pytest
from samples import write_csv

import novelpair


@pytest.fixture(scope="session")
def shop_table(once, photos):
    """The drawn shapes under a shop's headers, with blanks and two more columns, of which one holds sets."""

    def make(folder):
        folder.mkdir()
        rows = [["path", "type", "colour", "tone", "marks", "split"]]
        with open(photos, encoding="utf-8-sig") as file:
            for number, row in enumerate(csv.DictReader(file)):
                tone = "very dark" if row["attribute"] == "navy blue" else "bright"
                marks = {"bar": "straight", "disc": "round;filled", "ring": "round"}[row["object"]]
                cells = [row["object"], row["attribute"], tone, marks]
                if number % 11 < 4:
                    cells[number % 11] = ""
                rows.append([photos.parent / row["path"], *cells, row["split"]])
        write_csv(folder / "shop.csv", rows)

    return once("shop-table", make) / "shop.csv"


@pytest.fixture(scope="session")
def shop_folder(once, shop_table, tiny):
    def make(folder):
        columns = ["colour", "tone", "marks"]
        data = novelpair.read_dataset(shop_table, object_column="type", attribute_column=columns, multi_valued="marks")
        novelpair.train(data, backbone=tiny).save(folder)

    return once("shop-model", make)


@pytest.fixture(scope="session")
def shop_model(shop_folder):
    return novelpair.load(shop_folder)
