"""Several tables, and `train --from`."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import catalogue, records, rows_of, touch_images, with_labels, write_csv

import novelpair
from novelpair import NovelpairError
from novelpair.data.merging import merge_datasets
from novelpair.labels.schema import cell_values
from novelpair.queue.session import open_queue
from novelpair.workflows import train as train_module

pytest_plugins = ["shop_fixtures"]

SMALL = {"hidden_size": 64, "heads_size": 64, "epochs": 40}
COLUMNS = {"object_column": "type", "attribute_column": ["colour", "marks"], "multi_valued": "marks"}


def test_a_later_table_overrides_cell_by_cell(tmp_path):
    touch_images(tmp_path / "photos", "a.png", "b.png", "c.png")
    header = ["path", "type", "colour", "marks", "split"]
    old = [header, ["a.png", "Shirt", "Red", "x;y", "train"], ["b.png", "Dress", "", "", "test"]]
    # From another folder, without the type, and with its own spelling of a known value.
    answers = [["Marks", "path", "Colour"], ["z", "photos/a.png", ""], ["", "photos/b.png", "teal"]]
    answers += [["", "photos/c.png", "blue"], ["", "photos/c.png", "RED"], ["", "photos/c.png", "RED"]]
    tables = [write_csv(tmp_path / "photos/old.csv", old), write_csv(tmp_path / "answers.csv", answers)]

    data = novelpair.read_dataset(tables, images_root=tmp_path / "photos", **COLUMNS)

    assert rows_of(data) == [
        ("a.png", "Red", "Shirt", "train"),
        ("b.png", "teal", "Dress", "test"),
        ("c.png", "Red", "", "train"),
    ]
    assert cell_values(data.schema.others[0], data.codes["marks"]) == [["z"], [], []]


def test_a_later_table_keeps_every_photo_of_a_row_and_every_variant_of_a_photo(tmp_path):
    touch_images(tmp_path, "a.png", "b.png", "c.png", "d.png")
    header = ["path", "title", "type", "colour"]
    old = [header, ["a.png", "Tee one", "Shirt", "Red"], ["a.png", "Tee two", "Shirt", "Blue"]]
    new = [header, ["a.png", "Tee two", "Shirt", "Navy"], ["b.png;c.png", "Gown", "Dress", "Red"]]
    new += [["d.png", "Cap one", "Cap", "Red"], ["d.png", "Cap two", "Cap", "Blue"]]
    tables = [write_csv(tmp_path / "old.csv", old), write_csv(tmp_path / "new.csv", new)]

    data = novelpair.read_dataset(tables, object_column="type", attribute_column="colour")

    found = [f"{name[0]} {colour}" for name, colour, *_ in rows_of(data)]
    assert found == ["a Red", "a Navy", "b Red", "c Red", "d Red", "d Blue"]


def test_a_later_table_needs_some_label_column(tmp_path):
    touch_images(tmp_path, "a.png")
    old = write_csv(tmp_path / "old.csv", [["path", "type", "colour", "marks"], ["a.png", "shirt", "red", "x"]])
    other = write_csv(tmp_path / "prices.csv", [["path", "price"], ["a.png", "3"]])
    with pytest.raises(NovelpairError, match=r"prices\.csv"):
        novelpair.read_dataset([old, other], **COLUMNS)


ROWS = st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["", "p", "q"]), st.sampled_from("xy")), min_size=1)


@given(ROWS.map(lambda rows: list({row[0]: row for row in rows}.values())), ROWS)
def test_merging_keeps_each_cells_last_value(first, second):
    parts = [
        novelpair.from_arrays([[row[0]] for row in rows], *list(zip(*rows, strict=True))[1:])
        for rows in (first, second)
    ]
    expected = {}
    for photo, attribute, object_ in first + second:
        expected[photo] = (attribute or expected.get(photo, [""])[0], object_)
    merged = merge_datasets(parts)
    assert dict(zip(merged.features[:, 0], merged.vocabulary.decode(merged.labels), strict=True)) == expected


@pytest.fixture(scope="module")
def week():
    """A catalogue, and a model that was trained before one of its objects arrived."""
    data = catalogue()
    arrived = data.labels[:, 1] == data.vocabulary.objects.index("o5")
    return data, arrived, novelpair.train(data.take(~arrived), settings=SMALL)


def test_an_update_learns_a_new_value_and_reports_the_tests_own_figures(week, tmp_path):
    data, arrived, earlier = week
    earlier.save(tmp_path / "model")
    model = novelpair.train(data, previous=tmp_path / "model")

    assert model.head.settings["hidden_size"] == 64
    tagged = model.predict(data.features[arrived & (data.splits == "test")])
    assert np.mean([prediction.fields["object"].value == "o5" for prediction in tagged]) > 0.6
    change = model.summary.change.fields["object"]
    assert model.summary.change.source == "test"
    assert change.before == pytest.approx(novelpair.evaluate(earlier, data).fields["object"]["accuracy"])
    assert change.after == pytest.approx(novelpair.evaluate(model, data).fields["object"]["accuracy"])
    assert 0 < change.low < change.after - change.before < change.high


def test_without_a_split_the_compared_cells_are_hidden_from_both(week, monkeypatch):
    data, _, _ = week
    whole = replace(data.part("train"), splits=None, listed_pairs={})
    answered = np.arange(len(whole)) < 150
    labels = whole.labels.copy()
    labels[answered, 0] = -1
    earlier = novelpair.train(with_labels(whole, labels), settings=SMALL)
    known_attributes = []
    learn = train_module.learn

    def counting(request, train):
        known_attributes.append((train.data.labels[:, 0] != -1).sum())
        return learn(request, train)

    monkeypatch.setattr(train_module, "learn", counting)
    model = novelpair.train(whole, previous=earlier)

    change = model.summary.change
    assert (change.source, list(change.fields)) == ("new", ["attribute"])
    assert known_attributes[0] == (whole.labels[:, 0] != -1).sum()
    assert known_attributes[0] - known_attributes[1] == change.fields["attribute"].images
    assert novelpair.train(whole, previous=model).summary.change is None


def test_rows_that_the_earlier_model_had_are_missed(week, notes):
    data, _, earlier = week
    model = novelpair.train(data.take(np.arange(len(data)) % 3 == 0), previous=earlier)
    assert model.head.settings["hidden_size"] == 64
    assert "give the earlier table first" in notes.text


def test_the_command_takes_the_models_columns_and_backbone(cli, shop_table, shop_folder, shop_model, tmp_path):
    with open(shop_table) as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and not row["tone"]]
    answers = write_csv(tmp_path / "answers.csv", [["path", "tone"], *([row["path"], "pale"] for row in rows[:3])])

    out = cli("train", shop_table, answers, "--from", shop_folder, "--out", tmp_path / "new")

    model = novelpair.load(tmp_path / "new")
    assert "Before and after, on the val split" in out
    assert model.summary.images == shop_model.summary.images
    assert "pale" in model.fields[2].values
    assert model.engine.stored.backbone == shop_model.engine.stored.backbone
    cli("train", shop_table, answers, "--from", tmp_path / "new", "--out", tmp_path / "new")


def test_what_is_asked_for_beats_the_earlier_model(photos, tiny):
    earlier = novelpair.train(photos, backbone=tiny, method="visprod", precision="int8", settings={"epochs": 1})
    kept = novelpair.train(photos, previous=earlier)
    assert (kept.method, kept.engine.stored.backbone.spec.precision) == ("visprod", "int8")
    changed = novelpair.train(photos, previous=earlier, method="auto", precision="fp32", settings={"epochs": 1})
    assert (changed.method, changed.engine.stored.backbone.spec.precision) == ("auto", "fp32")


def test_the_images_root_is_remembered_and_answers_are_read_beside_a_column_of_ids(cli, photos, tiny, tmp_path):
    rows = [[Path(row["path"]).stem, row["object"], row["attribute"]] for row in records(photos)]
    rows[0][2] = ""
    table = write_csv(tmp_path / "shop.csv", [["sku", "type", "colour"], *rows])
    columns = "--path-column", "sku", "--object-column", "type", "--attribute-column", "colour"
    model = tmp_path / "model"
    cli(
        "train",
        table,
        *columns,
        "--images-root",
        photos.parent,
        "--backbone",
        tiny,
        "--set",
        "epochs=1",
        "--out",
        model,
    )
    novelpair.load(model).fill(table, tmp_path / "filled.csv", min_precision=0.9999, images_root=photos.parent)
    with open_queue(novelpair.load(model), tmp_path / "filled.csv", tmp_path / "answers.csv") as queue:
        queue.answer(queue.ask("ann").photo, "colour", ["teal"])
    trained = cli("train", table, tmp_path / "answers.csv", "--from", model, "--out", model, "--json")
    assert trained["images"] == len(rows) and "teal" in novelpair.load(model).attributes
