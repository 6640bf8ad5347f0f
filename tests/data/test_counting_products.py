"""`check` and --no-photos count a product once, however many photos it has."""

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
def test_check_counts_products(photos, tmp_path, cli, further_rows):
    def checked(count):
        table = shop(photos, tmp_path / "shop.csv", count, further_rows)
        # Without the titles the thin pairs are named, and here every pair is thin.
        audit = cli("check", table, "--no-text", "--object-column", "type", "--attribute-column", "brand", "--json")
        thin = [finding["row"] for finding in audit["findings"] if finding["kind"] == "few_images"]
        return audit["images"], audit["fields"], len(thin)

    one = checked(1)
    assert (one[0], one[2]) == (40, 40)
    assert checked(3) == one


@pytest.mark.parametrize("further_rows", [False, True])
def test_no_photos_reads_each_product_once(photos, tmp_path, further_rows):
    table = shop(photos, tmp_path / "shop.csv", 3, further_rows)
    data = novelpair.read_dataset(table, **COLUMNS, no_photos=True)
    assert data.paths.tolist() == [""] * 40
    assert data.problems == ()


def test_a_model_remembers_no_photos_until_a_path_column_is_named(photos, tmp_path):
    table = shop(photos, tmp_path / "shop.csv", 3, further_rows=True)
    novelpair.train(novelpair.read_dataset(table, **COLUMNS), no_photos=True).save(tmp_path / "model")
    model = novelpair.load(tmp_path / "model")
    assert not model.reads_photos
    assert model.summary.images == len(model.predict(table)) == 40
    assert not novelpair.read_dataset(table, schema=model.schema).paths.any()
    assert novelpair.read_dataset(table, schema=model.schema, path_column="path").paths.all()


def test_no_photos_is_refused_where_it_leaves_nothing(photos, model_folder, tiny, tmp_path, cli):
    table = shop(photos, tmp_path / "shop.csv", 1)
    train = "train", table, "--object-column", "type", "--no-photos", "--out", tmp_path / "model"
    assert "nothing to read" in cli(*train, "--no-text", status=1)
    assert "A backbone reads photos" in cli(*train, "--backbone", tiny, status=1)
    assert "has no text" in cli("check", photos, "--no-photos", status=1)
    assert "has no text" in cli("predict", model_folder, photos.parent, "--no-photos", status=1)
