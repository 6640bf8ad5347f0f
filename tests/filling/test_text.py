"""Titles, names and given cells as evidence, and DataFrames."""

import pandas
import polars
import pytest
from samples import records, write_csv
from titled import COLUMNS, HEADER, export

import novelpair
from novelpair import NovelpairError
from novelpair.data.reading import read_values

pytest_plugins = ["titled"]


def test_titles_are_read_by_default_and_a_silent_one_is_not_trusted(filled, titled):
    assert (titled.schema.text, titled.reads_photos) == (("title",), False)
    telling, silent = filled([["1", "Zeta navy blue belt"], ["2", "Acme belt"]])
    assert (telling["type"], telling["colour"], silent["type"]) == ("Belts", "Navy Blue", "Belts")
    assert (silent["colour"], silent["colour_status"]) == ("", "review")


def test_a_suggestion_names_its_evidence(titled):
    frame = polars.DataFrame({"title": ["Zeta Navy Blue frock"]})
    fields = titled.predict(frame, known={"category": "Apparel"})[0].fields
    assert {"Navy", "Blue"} <= set(fields["colour"].evidence.words) and "frock" in fields["type"].evidence.words
    assert not fields["colour"].evidence.photo


def test_html_and_chinese(tmp_path):
    kinds, colours = {"衬衫": "shirt", "手表": "watch", "腰带": "belt"}, {"红": "red", "蓝": "blue", "绿": "green"}
    rows = [
        [f"<p>新款<b>{colour}色</b>{kind}</p><style>p {{color: red}}</style>{number}", colours[colour], kinds[kind]]
        for number in range(15)
        for kind in kinds
        for colour in colours
    ]
    model = novelpair.train(write_csv(tmp_path / "t.csv", [["Body (HTML)", "attribute", "object"], *rows]))
    fields = model.predict(polars.DataFrame({"Body (HTML)": ["男士蓝色手表"]}))[0].fields
    assert (fields["attribute"].value, fields["object"].value) == ("blue", "watch")


def test_a_listed_value_needs_no_row_and_nothing_unlisted_is_suggested(filled, tmp_path):
    table = write_csv(tmp_path / "shop.csv", [HEADER, *export(200)])
    model = novelpair.train(table, **COLUMNS, values={"colour": ["Red", "Blue", "Navy Blue", "Black", "Teal"]})
    teal, green = filled([["1", "Acme teal belt"], ["2", "Acme green belt"]], model)
    assert teal["colour_suggestion"] == "Teal" and green["colour_suggestion"] != "Green" and not green["colour"]


def test_with_no_labelled_cell_values_are_suggested_until_answers_measure_them(filled, tmp_path):
    truth = export(150)
    table = write_csv(tmp_path / "shop.csv", [HEADER[:2], *(row[:2] for row in truth)])
    model = novelpair.train(table, values={"colour": ["Red", "Blue", "Navy Blue", "Green", "Black"]})
    rows = filled([row[:2] for row in truth], model, HEADER[:2])
    assert [row["colour_suggestion"] for row in rows] == [row[3] for row in truth]
    assert {row["colour_status"] for row in rows} == {"review"}

    answers = [["sku", "colour", "answered_fields"], *([row[0], row[3], "colour"] for row in truth[:80])]
    model = novelpair.train([table, write_csv(tmp_path / "answers.csv", answers)], previous=model)
    cells = [row["colour"] for row in filled([row[:2] for row in truth], model, HEADER[:2])]
    assert all(cell in ("", row[3]) for cell, row in zip(cells, truth, strict=True)) and cells.count("") < 30


def test_photos_and_titles_make_up_for_each_other(cli, photos, tiny, tmp_path):
    rows = [
        [
            photos.parent / row["path"] if number % 7 else "",
            f"a {row['object']}" if number % 7 != 1 else "",
            *row.values(),
        ]
        for number, row in enumerate(records(photos))
    ]
    table = write_csv(tmp_path / "shop.csv", [["path", "title", "file", "attribute", "object", "unused"], *rows])
    trained = cli("train", table, "--backbone", tiny, "--out", tmp_path / "model", "--json")
    assert (trained["inputs"], trained["images"]) == ({"photo": True, "text": ["title"]}, len(rows))
    arrivals = write_csv(
        tmp_path / "new.csv", [["path", "title"], [rows[2][0], ""], ["", "a ring"], [rows[2][0], "a bar"]]
    )
    by_photo, by_title, by_both = (row.fields for row in novelpair.load(tmp_path / "model").predict(arrivals))
    assert (by_photo["attribute"].value, by_title["object"].value, by_both["attribute"].value) == ("red", "ring", "red")
    assert not by_title["attribute"].accepted
    without_text = cli(
        "train", table, "--backbone", tiny, "--no-text", "--set", "epochs=1", "--out", tmp_path / "m", "--json"
    )
    assert without_text["inputs"]["text"] == []


def test_a_text_column_that_is_missing_empty_or_huge(filled, titled_folder, notes):
    with pytest.raises(NovelpairError, match="headline"):
        novelpair.train(titled_folder / "shop.csv", **COLUMNS, text_column="headline")
    with pytest.raises(NovelpairError, match="has text in title"):
        filled([["1", "", "Belts"]])
    assert '"title" is empty' in notes.text
    (row,) = filled([["1", "red belt " + "x" * 1_000_000]])
    assert row["colour_suggestion"] == "Red" and len(row["title"]) > 1_000_000


def test_a_pandas_frame_comes_back_with_its_index_and_types(titled):
    frame = pandas.DataFrame(
        {
            "title": ["Acme red belt", "Gala green watch"],
            "price": [1.5, 2],
            "colour": pandas.Categorical([None, "Black"]),
        },
        index=["x", "y"],
    )
    result = titled.fill(frame, no_notes=True)
    assert result["colour"].to_dict() == {"x": "Red", "y": "Black"} and result["colour"].dtype == "category"
    assert result["price"].equals(frame["price"]) and frame["colour"].isna()["x"]


def test_a_polars_frame_trains_and_comes_back():
    frame = polars.DataFrame(export(200), HEADER, orient="row")
    blank = frame.with_columns(colour=polars.lit(None, polars.String))
    assert novelpair.train(frame, **COLUMNS).fill(blank, no_notes=True).equals(frame)


def test_retyped_names_in_values_and_answers(filled, tmp_path):
    values = write_csv(tmp_path / "values.csv", [["Field", "Value"], ["colour", "Red"], ["Colour ", "Blue"]])
    assert read_values(values) == {"colour": ["Red", "Blue"]}
    answers = write_csv(tmp_path / "answers.csv", [["SKU", "COLOUR", "Answered_Fields"], ["1", "Teal", "colour"]])
    assert filled([["1", "Acme red belt"]], answers=answers)[0]["colour"] == "Teal"
