"""A product is one row, however many photos it has."""

import pytest
from samples import records, write_csv

import novelpair

COLUMNS = {"object_column": "type", "attribute_column": ["colour", "brand"]}


def shop(photos, file, count, further_rows=False):
    """Each of 40 products has a brand of its own, from which nothing can be seen to follow."""
    by_pair = {}
    for row in records(photos):
        by_pair.setdefault((row["object"], row["attribute"]), []).append(str(photos.parent / row["path"]))
    rows = []
    for number in range(40):
        (kind, colour), paths = list(by_pair.items())[number % len(by_pair)]
        own = [paths[(number // len(by_pair) + place) % len(paths)] for place in range(count)]
        labels = [f"item {number}", kind, colour, f"Brand {number}"]
        rows.append([f"p{number}", own[0] if further_rows else ",".join(own), *labels])
        rows += [[f"p{number}", path, "", "", "", ""] for path in own[1:] if further_rows]
    return write_csv(file, [["sku", "path", "title", "type", "colour", "brand"], *rows])


@pytest.mark.parametrize("further_rows", [False, True])
def test_a_product_with_several_photos_does_not_vouch_for_itself(photos, tiny, tmp_path, further_rows):
    table = shop(photos, tmp_path / "shop.csv", 3, further_rows)
    assert len(novelpair.read_dataset(table, **COLUMNS)) == 120
    assert novelpair.train(table, **COLUMNS, backbone=tiny, settings={"epochs": 1}).summary.rules == []
