"""A product is one row however many photos it has, and every command takes one path from rows to decisions."""

import numpy as np
import pytest
from samples import COLOURS, records, shapes, write_csv

import novelpair

FIELDS = ["type", "colour", "brand"]
COLUMNS = {"object_column": "type", "attribute_column": FIELDS[1:], "settings": {"epochs": 2}}
PRODUCTS = 60


@pytest.fixture(scope="module")
def shop(once):
    """Writes a table of 60 products. Each has a brand of its own, from which nothing can be seen to follow."""
    folder = once("products", lambda folder: shapes(folder, per_pair=25))
    photos = records(folder / "labels.csv")
    photos.sort(key=lambda row: row["path"])

    def write(file, count, further_rows=False, hidden=()):
        rows = []
        for number in range(PRODUCTS):
            own = photos[5 * number : 5 * number + count]
            paths = [str(folder / row["path"]) for row in own]
            cells = {"type": own[0]["object"], "colour": own[0]["attribute"], "brand": f"Brand {number}"}
            labels = ["" if name in hidden else cells[name] for name in FIELDS]
            rows.append([f"p{number}", paths[0] if further_rows else ",".join(paths), f"item n{number}", *labels])
            rows += [[f"p{number}", path, "", "", "", ""] for path in paths[1:] if further_rows]
        return write_csv(file, [["sku", "path", "title", *FIELDS], *rows])

    return write


@pytest.mark.parametrize(("count", "further_rows"), [(1, False), (3, True), (5, False)])
def test_any_number_of_photos_gives_the_same_rules_and_counts(shop, tiny, tmp_path, count, further_rows):
    table = shop(tmp_path / "shop.csv", count, further_rows)
    assert len(novelpair.read_dataset(table, object_column="type")) == count * PRODUCTS
    model = novelpair.train(table, **COLUMNS, backbone=tiny)
    assert (model.summary.rules, model.summary.images) == ([], PRODUCTS)
    assert model.engine.stored.lineage.counts.tolist() == [5] * 3 * len(COLOURS)
    assert novelpair.evaluate(model, table).fields["colour"]["images"] == len(model.predict(table)) == PRODUCTS


def test_predict_fill_evaluate_and_the_report_agree(shop, tiny, tmp_path):
    whole = shop(tmp_path / "whole.csv", 3, further_rows=True)
    model = novelpair.train(shop(tmp_path / "shop.csv", 1), **COLUMNS, backbone=tiny)

    def filled(table):
        model.fill(table, tmp_path / "out.csv")
        return [row for row in records(tmp_path / "out.csv") if row["title"]]

    with_types = shop(tmp_path / "types.csv", 3, further_rows=True, hidden=FIELDS[1:])
    for row, prediction in zip(filled(with_types), model.predict(with_types), strict=True):
        guess = prediction.fields["colour"]
        assert (row["colour_suggestion"].strip(), row["colour_status"] == "filled") == (guess.value, guess.accepted)
        assert float(row["colour_confidence"]) == pytest.approx(guess.confidence, abs=1e-4)
        assert (prediction.fields["type"].value, prediction.fields["type"].confidence) == (row["type"], 1)

    blank = filled(shop(tmp_path / "blank.csv", 3, further_rows=True, hidden=FIELDS))
    truth = [row for row in records(whole) if row["title"]]
    right = 100 * np.mean(
        [row["colour_suggestion"].strip() == own["colour"] for row, own in zip(blank, truth, strict=True)]
    )
    assert novelpair.evaluate(model, whole).fields["colour"]["accuracy"] == pytest.approx(right)
    novelpair.write_report(model, whole, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"{PRODUCTS} rows" in page and f"{3 * PRODUCTS} rows" not in page


def test_predict_names_a_photo_that_it_tagged_a_product_without(shop, tiny, tmp_path, cli):
    novelpair.train(shop(tmp_path / "shop.csv", 1), **COLUMNS, backbone=tiny).save(tmp_path / "model")
    (tmp_path / "broken.jpg").write_text("no photo")
    table = write_csv(tmp_path / "new.csv", [["sku", "path", "title"], ["p1", "broken.jpg", "item n1"]])

    cli("predict", tmp_path / "model", table)
    assert "broken.jpg" in cli.errors
    assert "broken.jpg" in cli("predict", tmp_path / "model", table, "--strict", status=1)
