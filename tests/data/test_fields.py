"""Tables with several label columns, sets and blanks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import touch_images, write_csv

import novelpair
from novelpair import NovelpairError
from novelpair.data.dataset import labels_by_field
from novelpair.data.reading import as_dataset
from novelpair.labels.schema import cell_values

ROWS = [
    ["photo id", "Type", "Colour", "Pattern", "Closure"],
    ["0.png", "dress", "red", "", "zip; Lace"],
    ["1.png", "shirt", "", "striped", "lace;lace"],
    ["2.png", "", "blue", "plain", "lace;"],
    ["3.png", "", "", "", ""],
]
COLUMNS = {"path_column": "photo id", "object_column": "type", "attribute_column": ["colour", "pattern", "closure"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    touch_images(folder, *(f"{number}.png" for number in range(12)))
    write_csv(folder / "shop.csv", ROWS)
    return folder


def cells(data):
    return {field.name: cell_values(field, labels) for field, labels in labels_by_field(data).items()}


def test_a_blank_is_unknown_and_a_set_is_split(folder):
    data = novelpair.read_dataset(folder / "shop.csv", **COLUMNS, multi_valued="closure")
    assert cells(data) == {
        "Type": [["dress"], ["shirt"], []],
        "Colour": [["red"], [], ["blue"]],
        "Pattern": [[], ["striped"], ["plain"]],
        "Closure": [["lace", "zip"], ["lace"], ["lace"]],
    }
    assert [problem.skipped for problem in data.problems if problem.skipped] == [("row 5",)]
    assert cells(as_dataset(folder / "shop.csv", data.schema)) == cells(data), "a model's schema needs no flags"


@pytest.mark.parametrize(
    ("columns", "pair", "others"),
    [
        ({"attribute_column": ["colour", "pattern"]}, ("Colour", "Pattern"), []),
        ({"attribute_column": ["closure", "colour"], "multi_valued": "closure"}, ("Colour", None), ["Closure"]),
        ({"object_column": "type", "multi_valued": "closure"}, (None, "Type"), ["Closure"]),
    ],
)
def test_which_columns_form_the_pair(folder, columns, pair, others):
    schema = novelpair.read_dataset(folder / "shop.csv", path_column="photo id", **columns).schema
    assert ((schema.attribute, schema.object), [field.name for field in schema.others]) == (pair, others)


def test_columns_given_in_another_order_are_matched_by_name(folder):
    data = novelpair.read_dataset(folder / "shop.csv", **COLUMNS)
    other = novelpair.read_dataset(
        folder / "shop.csv", **COLUMNS | {"attribute_column": ["pattern", "closure", "colour"]}
    )
    aligned = as_dataset(other, data.schema)
    assert cells(aligned) == cells(data) and aligned.vocabulary == data.vocabulary


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"multi_valued": "type"}, "cannot be multi-valued"),
        ({"attribute_column": ["colour", "type"]}, "two roles"),
        ({"attribute_column": ["colour", "patern"]}, 'Did you mean "Pattern"'),
    ],
)
def test_wrong_columns_are_refused(folder, columns, message):
    with pytest.raises(NovelpairError, match=message):
        novelpair.read_dataset(folder / "shop.csv", **COLUMNS | columns)


VALUES = st.sampled_from(["", "red", "NA", "007", "navy blue", "=x"])


@given(st.lists(st.tuples(VALUES, VALUES, VALUES, st.lists(VALUES, max_size=3).map(";".join)), max_size=11))
def test_a_written_table_reads_back(folder, rows):
    rows = [("dress", "red", "plain", "zip"), *rows]
    table = write_csv(folder / "given.csv", [ROWS[0], *([f"{number}.png", *row] for number, row in enumerate(rows))])
    data = novelpair.read_dataset(table, **COLUMNS, multi_valued="closure")
    novelpair.write_dataset(data, folder / "written.csv")
    again = as_dataset(folder / "written.csv", data.schema)
    labelled = [any(row) for row in zip(*cells(data).values(), strict=True)]
    assert all(labelled) and cells(again) == cells(data)
