"""Filling a table's blanks, and the commands on a model of many fields."""

import csv
import datetime

import numpy as np
import openpyxl
import polars
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from samples import write_csv

import novelpair
from novelpair.backbones.embedder import Embedder
from novelpair.cli.main import run
from novelpair.filling.writing.edits import STATUSES

FIELDS = ["shape", "colour", "mood", "tags"]
COLUMNS = ["--path-column", "shot", "--object-column", "shape", "--attribute-column", "colour"]
COLUMNS += ["--attribute-column", "mood", "--multi-valued", "tags", "--value-separator", "|"]


def rows_in(path, delimiter=","):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=delimiter))


def records(path):
    header, *rows = rows_in(path)
    return [dict(zip(header, row, strict=False)) for row in rows]


@pytest.fixture(scope="session")
def shop(once, photos, tiny):
    """A folder with shop.csv and a model of its four fields. Every mood looks like a formula."""

    def make(folder):
        folder.mkdir()
        rows = [["shot", *FIELDS, "split"]]
        for row in records(photos):
            mood = "=warm" if row["attribute"] == "red" else "=cool"
            tags = "tall" if row["object"] == "bar" else "round|wide"
            rows.append([photos.parent / row["path"], row["object"], row["attribute"], mood, tags, row["split"]])
        write_csv(folder / "shop.csv", rows)
        words = ["train", folder / "shop.csv", *COLUMNS, "--backbone", tiny, "--set", "epochs=8"]
        assert run([*map(str, words), "--out", str(folder / "model")]) == 0

    return once("shop", make)


@pytest.fixture(scope="session")
def many(shop):
    return novelpair.load(shop / "model")


@pytest.fixture(scope="session")
def shots(shop):
    return [row["shot"] for row in records(shop / "shop.csv") if row["split"] == "train"][::7]


@pytest.fixture
def fill(many, tmp_path):
    def call(rows, **options):
        options.setdefault("min_precision", 0.3)
        call.result = many.fill(write_csv(tmp_path / "in.csv", rows), tmp_path / "out.csv", **options)
        return records(tmp_path / "out.csv")

    return call


def test_blanks_get_what_predict_says_and_it_is_no_formula(fill, many, shots):
    rows = fill([["shot"], *([shot] for shot in shots)])
    assert list(rows[0])[:8] == ["shot", *FIELDS, "shape_status", "shape_suggestion", "shape_confidence"]
    for row, prediction in zip(rows, many.predict(shots), strict=True):
        assert row["shape"] == row["shape_suggestion"] == prediction.fields["shape"].value
        assert row["mood"] == "\t" + prediction.fields["mood"].value
        assert row["tags"] == "|".join(prediction.fields["tags"].value)
        assert float(row["colour_confidence"]) == pytest.approx(prediction.fields["colour"].confidence, abs=1e-3)


CELLS = st.text(" \t\n\r\"',;|=0é赤a", max_size=5) | st.sampled_from(["", "red", " RED ", "007"])


@settings(max_examples=25)
@given(
    body=st.lists(st.tuples(st.integers(0, 2), st.lists(CELLS, max_size=6)), max_size=4),
    delimiter=st.sampled_from(",;\t|"),
)
def test_no_given_cell_is_changed_or_lost(many, shots, tmp_path_factory, body, delimiter):
    folder = tmp_path_factory.mktemp("property")
    rows = [["shot", "note", "", "note", "colour"], [shots[0], "", "", "", ""]]
    rows += [[[shots[1], "gone.png", ""][kind], *cells] for kind, cells in body]
    with open(folder / "0.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    many.fill(folder / "0.csv", folder / "1.csv")
    many.fill(folder / "1.csv", folder / "2.csv")
    filled = rows_in(folder / "1.csv", delimiter)
    assert rows_in(folder / "2.csv", delimiter) == filled
    for before, after in zip(rows, filled, strict=True):
        if len(after) >= len(filled[0]):
            after = after[:5] + after[len(filled[0]) :]
        for index, cell in enumerate(before):
            assert after[index] == cell or (index == 4 and not cell.strip())


def test_odd_rows_are_kept_and_named(fill, shots, tmp_path):
    (tmp_path / "cut.png").write_bytes(b"no image")
    body = [[shots[0], " teal "], [], ["gone.png", "red"], ["", "red"], ["cut.png", ""], [shots[0], "a", ""]]
    rows = fill([["shot", "colour"], *body])
    assert [row.get("shape_status") for row in rows] == ["filled", None, *["skipped"] * 4]
    assert [row.get("colour_status") for row in rows] == ["given", None, "given", "given", "skipped", "skipped"]
    assert rows[0]["colour"] == " teal "
    assert [entry.row for entry in fill.result.skipped] == [4, 5, 6, 7]
    assert fill.result.fields["colour"] == dict.fromkeys(STATUSES, 0) | {"given": 3, "skipped": 2}


def test_a_last_column_without_a_header_stays_in_its_place(fill, shots, tmp_path):
    (row,) = fill([["shot", "colour", ""], [shots[0], "", "a note"]])
    assert row["colour_status"] == "filled"
    assert rows_in(tmp_path / "out.csv")[1][:3] == [shots[0], row["colour_suggestion"], "a note"]


def test_each_field_is_accepted_by_itself(fill, shots):
    for row in fill([["shot"], *([shot] for shot in shots)], min_precision={"*": 0.3, "colour": 0.9999}):
        assert (row["shape_status"], row["colour_status"], row["colour"]) == ("filled", "review", "")
        assert row["colour_suggestion"]


def test_an_unfamiliar_photo_is_left_for_review(fill, tmp_path):
    noise = np.random.default_rng(0).integers(0, 2, (16, 16, 3), dtype=np.uint8) * 255
    Image.fromarray(noise).save(tmp_path / "noise.png")
    (row,) = fill([["shot"], ["noise.png"]])
    assert {row[f"{name}_status"] for name in FIELDS} == {"review"}
    assert {row[name] for name in FIELDS} == {""}
    assert fill.result.unfamiliar == [2]


def test_a_group_shares_its_photos_and_the_cells_that_agree(fill, shots):
    body = [[shots[0], "a", "ring", "red"], [shots[1], "", "", ""], [shots[2], "a", "", "green"], ["", "a", "", ""]]
    rows = fill([["shot", "sku", "shape", "colour"], *body, ["", "", "", ""], ["gone.png", "", "", ""]], group="SKU")
    assert (rows[2]["shape"], rows[3]["shape"], rows[3]["shape_confidence"]) == ("ring", "ring", "1.0")
    assert rows[3]["colour_status"] == "review", "the group differs in it"
    assert rows[3]["mood_suggestion"] and rows[3]["tags_suggestion"], "it has no photo of its own"
    assert [entry.row for entry in fill.result.skipped] == [7]


def test_only_needed_photos_are_embedded(fill, shots, monkeypatch):
    embedded = []
    stream = Embedder.stream

    def watched(self, items):
        items = list(items)
        embedded.extend(item.path for item in items)
        return stream(self, items)

    monkeypatch.setattr(Embedder, "stream", watched)
    whole = ["bar", "red", "=warm", "tall"]
    body = [[shots[0], "a", *whole], [shots[1], "b", *whole], [shots[2], "b", "BAR", "green", "", ""]]
    fill([["shot", "sku", *FIELDS], *body], group="sku")
    assert embedded == shots[1:3]


def test_a_workbook_keeps_its_types_formulas_and_other_sheets(many, shots, tmp_path):
    day = datetime.datetime(2024, 5, 6)
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as workbook:
        workbook.add_worksheet("Notes").write("A1", "keep")
        sheet = workbook.add_worksheet("Stock")
        sheet.write("B1", "Arrivals")
        sheet.write_row("B3", ["shot", "price", "double", "day", "code", "colour"], workbook.add_format({"bold": 1}))
        sheet.write_row("B4", [shots[0], 2.5])
        sheet.write_formula("D4", "=C4*2", None, 5)
        sheet.write_datetime("E4", day, workbook.add_format({"num_format": "dd/mm/yy"}))
        sheet.write_string("F4", "007")
        sheet.write_formula("G4", '=""', None, "")
    many.fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "out.xlsx")
    sheet = workbook["Stock"]
    assert [cell.value for cell in sheet[4]][1:7] == [shots[0], 2.5, "=C4*2", day, "007", '=""']
    assert (workbook["Notes"]["A1"].value, sheet["B1"].value, sheet["B3"].font.b) == ("keep", "Arrivals", True)
    assert (sheet["I3"].value, sheet["I4"].value[0], sheet["I4"].data_type) == ("mood", "=", "s")
    many.fill(tmp_path / "out.xlsx", tmp_path / "out.parquet")
    frame = polars.read_parquet(tmp_path / "out.parquet")
    assert frame.select("price", "double", "day", "code").row(0) == (2.5, 5, day.date(), "007")


def test_parquet_keeps_its_types(many, shots, tmp_path):
    columns = {"shot": shots[:2], "id": [2**60, None], "day": [datetime.date(2024, 5, 6)] * 2, "sizes": [[1], []]}
    frame = polars.DataFrame({**columns, "colour": ["red", None], "shape": [np.nan] * 2})
    frame = frame.cast({"colour": polars.Categorical, "id": polars.UInt64})
    frame.write_parquet(tmp_path / "in.parquet")
    many.fill(tmp_path / "in.parquet", tmp_path / "out.parquet")
    filled = polars.read_parquet(tmp_path / "out.parquet")
    assert filled.select(list(columns)).equals(frame.select(list(columns)))
    assert filled.dtypes[:6] == [*frame.dtypes[:5], polars.String]
    assert filled["colour"].to_list() == ["red", filled["colour_suggestion"][1]]
    many.fill(tmp_path / "out.parquet", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["B2"].value, sheet["C2"].value) == (str(2**60), datetime.datetime(2024, 5, 6))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_csv_as_excel_saves_it(many, shots, tmp_path, encoding):
    (tmp_path / "in.csv").write_text(f'sep=;\nStock\nShot;note\n{shots[0]}; "café; 007"\n', encoding)
    many.fill(tmp_path / "in.csv", tmp_path / "out.csv")
    rows = list(
        csv.reader((tmp_path / "out.csv").read_text(encoding).splitlines(), delimiter=";", skipinitialspace=True)
    )
    assert [row[:2] for row in rows] == [["sep=", ""], ["Stock"], ["Shot", "note"], [shots[0], "café; 007"]]


def test_a_model_of_one_pair_finds_the_usual_headers(model, shots, tmp_path):
    table = write_csv(tmp_path / "in.csv", [["Image", "attr", "Object"], [shots[0], "red", ""]])
    model.fill(table, tmp_path / "out.csv", min_precision=0, no_notes=True)
    assert rows_in(tmp_path / "out.csv") == [["Image", "attr", "Object"], [shots[0], "red", "bar"]]


def test_refusals_write_nothing(cli, shop, shots, tmp_path):
    table = write_csv(tmp_path / "in.csv", [["shot"], ["gone.png"]])
    own = write_csv(tmp_path / "own.csv", [["shot", "colour_status"], [shots[0], "approved"]])
    model = shop / "model"
    out = ["--out", tmp_path / "out.csv"]
    assert "would be lost" in cli("fill", model, table, "--out", table, status=1)
    assert ".parquet" in cli("fill", "no-model", table, "--out", tmp_path / "out.pdf", status=1)
    assert "No photo could be read" in cli("fill", model, table, *out, status=1)
    assert 'no column "sku"' in cli("fill", model, table, *out, "--group", "sku", status=1)
    assert "colour=0.9" in cli("fill", model, table, *out, "--min-precision", "colour", status=1)
    assert "Rename" in cli("fill", model, own, *out, status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "own.csv"]


def test_the_commands_follow_the_models_columns(cli, shop, shots, tmp_path):
    model = shop / "model"
    table = write_csv(tmp_path / "in.csv", [["shot"], [shots[0]]])
    precisions = ["--min-precision", "0.9999", "--min-precision", "mood=0.1", "--new-share", "0.1"]
    counts = cli("fill", model, table, "--out", tmp_path / "out.csv", *precisions, "--json")["fields"]
    assert (counts["shape"]["review"], counts["mood"]["filled"]) == (1, 1)
    assert "Wrote 1 rows" in cli("fill", model, table, "--out", tmp_path / "out.csv")
    assert all(f"\t{name}: " in cli("predict", model, table) for name in FIELDS)
    cli(
        "predict",
        model,
        table,
        "--min-precision",
        "mood=0.1",
        "--min-precision",
        "0.9999",
        "--out",
        tmp_path / "tags.csv",
    )
    (row,) = records(tmp_path / "tags.csv")
    assert list(row)[:7] == ["path", "rank", "attribute", "object", "confidence", "seen", "status"]
    assert (row["mood_accepted"], row["tags_accepted"], row["unfamiliar"]) == ("True", "False", "False")
    assert len(cli("search", model, table, "--object", "bar", "--json")["results"]) == 1
    printed = cli("evaluate", model, shop / "shop.csv", "--new-share", "balanced")
    assert "\nmood " in printed
    assert "every field is right" in printed
    assert cli("check", shop / "shop.csv", *COLUMNS, "--json")["fields"]["tags"]["values"] == 3
    assert "\nmood " in cli("split", shop / "shop.csv", *COLUMNS, "--out", tmp_path / "split.csv")


def test_a_model_without_a_pair_prints_only_its_fields(cli, shop, shots, tiny, tmp_path):
    columns = ["--path-column", "shot", "--object-column", "shape", "--multi-valued", "tags", "--value-separator", "|"]
    model = tmp_path / "model"
    printed = cli("train", shop / "shop.csv", *columns, "--backbone", tiny, "--set", "epochs=2", "--out", model)
    assert "commonest value" in printed
    printed += cli("evaluate", model, shop / "shop.csv") + cli("predict", model, shots[0], "--top-k", "2")
    assert printed.count("\ntags ") == 2
    for word in " pair", "None", "?":
        assert word not in printed
