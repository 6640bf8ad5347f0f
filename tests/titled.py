"""A shop's export of titles alone, which trains in a second, and the helpers to fill it."""

import numpy as np
import pytest
from samples import records, write_csv

import novelpair

KINDS = {
    "Shirts": "Apparel",
    "Dresses": "Apparel",
    "Jeans": "Apparel",
    "Watches": "Accessories",
    "Belts": "Accessories",
}
NOUNS = {"Shirts": "shirt", "Dresses": "frock", "Jeans": "jeans", "Watches": "watch", "Belts": "belt"}
COLOURS = ["Red", "Blue", "Navy Blue", "Green", "Black"]
BRANDS = ["Acme", "Borea", "Corvo", "Delta", "Elan", "Fjord", "Gala", "Helio"]
HEADER = ["sku", "title", "type", "colour", "category", "sleeve"]
COLUMNS = {"object_column": "type", "attribute_column": ["colour", "category", "sleeve"]}


def export(count, seed=0, silent=0.0):
    """Rows under HEADER. The category follows from the type, and only shirts and dresses have a sleeve."""
    random = np.random.default_rng(seed)
    rows = []
    for number in range(count):
        kind, colour, brand = (str(random.choice(list(names))) for names in (KINDS, COLOURS, BRANDS))
        sleeve = str(random.choice(["Long", "Short"])) if kind in ("Shirts", "Dresses") else ""
        words = [brand, "" if random.random() < silent else colour.lower(), sleeve.lower(), NOUNS[kind], f"m{number}"]
        rows.append([f"{seed}-{number}", " ".join(filter(None, words)), kind, colour, KINDS[kind], sleeve])
    return rows


@pytest.fixture(scope="session")
def titled_folder(once):
    def make(folder):
        folder.mkdir()
        table = write_csv(folder / "shop.csv", [HEADER, *export(600, silent=0.2)])
        novelpair.train(table, **COLUMNS).save(folder / "model")

    return once("titled", make)


@pytest.fixture(scope="session")
def titled(titled_folder):
    return novelpair.load(titled_folder / "model")


@pytest.fixture
def filled(titled, tmp_path):
    """Fills rows under HEADER, which may be short, and returns them as dicts."""

    def call(rows, model=titled, header=HEADER, **options):
        call.result = model.fill(write_csv(tmp_path / "in.csv", [header, *rows]), tmp_path / "out.csv", **options)
        return records(tmp_path / "out.csv")

    return call
