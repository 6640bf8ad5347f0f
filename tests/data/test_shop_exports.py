"""Rows and folders as shops and data set sites write them."""

import csv
import gzip
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import polars
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from samples import problem, rows_of, touch_images, write_csv

from novelpair import NovelpairError, check, read_dataset, split_dataset, write_dataset
from novelpair.audit.label_problems import label_problems
from novelpair.cli.main import run
from novelpair.data.collection import collect
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.data.warnings import Warnings
from novelpair.io.records import mark_folder
from novelpair.labels.schema import cell_values
from novelpair.training.folds import photo_groups

HEADER = ["path", "attribute", "object"]
PAIRS = [(colour, kind) for colour in ("red", "blue", "green") for kind in ("dress", "shirt", "hat")]


def table_of(folder, cells, name="shop.csv"):
    return write_csv(folder / name, [HEADER, *([cell, "red", "dress"] for cell in cells)])


def found(folder, cells, **options):
    data = read_dataset(table_of(folder, cells), **options)
    return [Path(path).relative_to(folder).as_posix() for path in data.paths]


def kinds(data):
    return [entry.kind for entry in data.problems]


@pytest.mark.parametrize("name", ["labels.csv", "metadata.csv", "export.csv", "unpacked/Export.CSV"])
def test_a_table_beats_folder_names(tmp_path, name):
    folder = (tmp_path / name).parent
    touch_images(folder, "men/summer/1.jpg", "women/winter/2.jpg")
    table_of(tmp_path, ["men/summer/1.jpg", "women/winter/2.jpg"], name)
    write_csv(folder / "prices.csv", [["sku", "price"], ["1", "9"]])
    data = read_dataset(tmp_path)
    assert data.vocabulary.attributes == ("red",)
    assert "prices.csv and the folder names" in problem(data, "passed_over")


@pytest.mark.parametrize(
    "rows",
    [
        [["sku", "price"], ["1", "9"]],
        [[*HEADER, "rank", "confidence", "seen"], ["red_dress/1.jpg", "blue", "hat", 1, 0.4, True]],
    ],
)
def test_a_table_without_labels_leaves_the_folder_names(tmp_path, rows):
    touch_images(tmp_path, "red_dress/1.jpg")
    write_csv(tmp_path / "other.csv", rows)
    data = read_dataset(tmp_path)
    assert rows_of(data) == [("1.jpg", "red", "dress", None)]
    assert "other.csv" in problem(data, "passed_over")


@pytest.mark.parametrize("kind", ["render", "demo"])
def test_the_marker_of_our_own_folder_is_no_table(tmp_path, kind):
    mark_folder(tmp_path, f"{kind}.json", f"novelpair-{kind}", 1)
    touch_images(tmp_path, "a.jpg")
    table_of(tmp_path, ["a.jpg"], "labels.csv")
    assert "passed_over" not in kinds(read_dataset(tmp_path))

    (tmp_path / f"{kind}.json").write_text(json.dumps([{"sku": 1, "price": 9}]))
    assert f"{kind}.json" in problem(read_dataset(tmp_path), "passed_over")


def test_json_and_gzipped_tables_are_tables_everywhere(tmp_path):
    touch_images(tmp_path, "a.jpg")
    text = json.dumps([{"path": "a.jpg", "attribute": "red", "object": "hat"}])
    (tmp_path / "shop.json.gz").write_bytes(gzip.compress(text.encode()))
    assert rows_of(read_dataset(tmp_path)) == [("a.jpg", "red", "hat", None)]
    assert [item.path for item in collect(tmp_path / "shop.json.gz")] == [str(tmp_path / "a.jpg")]


def test_an_archive_of_photos_is_named(tmp_path):
    touch_images(tmp_path / "photos", "a.jpg")
    archive = shutil.make_archive(tmp_path / "photos", "zip", tmp_path / "photos")
    with pytest.raises(NovelpairError, match="zip archive"):
        list(collect(archive))
    with pytest.raises(NovelpairError, match="unpack"):
        read_dataset(table_of(tmp_path, ["a.jpg"]), images_root=archive)


def test_two_tables_that_could_be_meant_are_named(tmp_path):
    touch_images(tmp_path, "red_dress/1.jpg")
    for name in "new.csv", "old.csv":
        table_of(tmp_path, ["red_dress/1.jpg"], name)
    with pytest.raises(NovelpairError, match=r"new\.csv, old\.csv"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("option", ["path_column", "attribute_column", "object_column", "split_column", "multi_valued"])
def test_column_options_are_never_ignored(tmp_path, option):
    touch_images(tmp_path, "red_dress/1.jpg")
    with pytest.raises(NovelpairError, match="no table"):
        read_dataset(tmp_path, **{option: "colour"})


@pytest.mark.parametrize("layout", ["{}.csv", "shop_{}_labels.csv", "{}/metadata.csv", "{}-00000-of-00001.csv"])
def test_tables_for_each_split_are_one_data_set(tmp_path, layout):
    for word in "train", "valid", "test":
        touch_images(tmp_path / word, "1.jpg")
        table_of(tmp_path, ["1.jpg", "gone.jpg"], layout.format(word))
    data = read_dataset(tmp_path)
    assert data.splits.tolist() == ["train", "val", "test"]
    assert [Path(path).parent.name for path in data.paths] == ["train", "valid", "test"]
    assert data.rows.tolist() == [2, 1002, 2002]
    assert f"{layout.format('valid')} row 3" in problem(data, "missing_file")


@pytest.mark.parametrize(
    "layout",
    [
        "images/{s}/{a}_{o}",
        "shop/{s}/{a}/{o}",
        "{a}_{o}/{s}",
        "{a}/{o}/{s}",
        "{s}/images/{a} {o}",
        "x/y/{s}/{a}_{o}/photos",
    ],
)
def test_splits_and_wrappers_are_not_labels(tmp_path, layout):
    expected = [("1.jpg", "blue", "hat", "test"), ("1.jpg", "red", "dress", "train")]
    touch_images(tmp_path, *(f"{layout.format(a=a, o=o, s=s)}/1.jpg" for _, a, o, s in expected))
    assert sorted(rows_of(read_dataset(tmp_path))) == expected


def test_every_file_is_used_or_counted(tmp_path):
    touch_images(tmp_path / "red_dress", "a.jpg", "b", "c.jpg_large", "d.jpg?v=1")
    (tmp_path / "red_dress/clip.mov").write_bytes(b"a film")
    data = read_dataset(tmp_path)
    assert len(data) == 4
    assert [entry.skipped for entry in data.problems] == [("red_dress/clip.mov",)]
    assert [bool(item.fault) for item in collect(tmp_path)] == [False, False, False, True, False]


@pytest.mark.parametrize(
    "cell", ["a.jpg, b.jpg", "a.jpg;b.jpg", "a.jpg|b.jpg", "a.jpg\nb.jpg", "a.jpg b.jpg", "['a.jpg', 'b.jpg']", "a,b"]
)
def test_several_photos_in_a_cell(tmp_path, cell):
    touch_images(tmp_path, "a.jpg", "b.jpg")
    assert found(tmp_path, [cell]) == ["a.jpg", "b.jpg"]
    assert [Path(item.path).name for item in collect(tmp_path / "shop.csv")] == ["a.jpg", "b.jpg"]


def test_a_name_with_a_comma_is_one_photo(tmp_path):
    touch_images(tmp_path, "red, long.jpg", "long.jpg")
    assert found(tmp_path, ["red, long.jpg", "blue, long.jpg"]) == ["red, long.jpg"]


def shopify(folder, id_header="Handle"):
    rows = [[id_header, "Title", *HEADER, "Image Position"]]
    for number, pair in enumerate(PAIRS * 4):
        rows.append([f"p{number}", "Nice", f"{number}-front.jpg", *pair, 1])
        rows.append([f"p{number}", "", f"{number}-back.jpg", "", "", 2])
    touch_images(folder, *(row[2] for row in rows[1:]))
    return write_csv(folder / "shop.csv", rows)


@pytest.mark.parametrize("id_header", ["Handle", "Artikelnummer"])
def test_further_rows_take_their_labels_and_stay_in_one_split(tmp_path, id_header):
    data = read_dataset(shopify(tmp_path, id_header))
    assert [row[1:3] for row in rows_of(data)][1::2] == PAIRS * 4
    write_dataset(data, tmp_path / "copy.csv")
    for source in data, tmp_path / "copy.csv":
        splits = split_dataset(source).splits.tolist()
        assert splits[::2] == splits[1::2]
        assert set(splits) == {"train", "val", "test"}


def test_training_holds_out_whole_products(tmp_path):
    data = read_dataset(shopify(tmp_path))
    images = SimpleNamespace(
        data=data, digests=[row.to_bytes(8) for row in range(len(data))], vectors=data.labels[:, :0]
    )
    assert photo_groups(images, None).tolist() == [row // 2 for row in range(len(data))]


def test_a_blank_row_that_is_no_further_row_is_skipped(tmp_path):
    touch_images(tmp_path, *"abcdef")
    rows = [
        ["sku", "brand", *HEADER],
        ["1", "Acme", "a", "red", "dress"],
        ["1", "Acme", "b", "blue", "dress"],
        ["1", "", "c", "", ""],
        ["2", "", "d", "", ""],
        ["", "Acme", "e", "", ""],
        ["1", "Other", "f", "", ""],
    ]
    data = read_dataset(write_csv(tmp_path / "shop.csv", rows))
    assert data.problems[0].skipped == ("row 5", "row 6", "row 7")
    assert data.labels[2].tolist() == [-1, 0]  # The variants differ in colour, so that of the third photo is unknown.


@pytest.mark.parametrize(
    "cell",
    [
        "/p/1/a b.jpg",
        "/a b.jpg",
        "C:\\Users\\me\\p\\1\\a b.jpg",
        "file:///D:/p/1/a%20b.jpg",
        "http://127.0.0.1:9/w_300,h_200/a%20b.jpg?v=17",
        '=HYPERLINK("p/1/a%20b.jpg","View")',
    ],
)
def test_paths_as_platforms_write_them(tmp_path, cell):
    touch_images(tmp_path, "media/catalog/p/1/a b.jpg")
    assert found(tmp_path, [cell], images_root=tmp_path / "media") == ["media/catalog/p/1/a b.jpg"]


def test_a_name_that_fits_twice_is_not_guessed(tmp_path):
    touch_images(tmp_path, "x/2.jpg", "y/2.jpg", "1.jpg", "red/3.jpg")
    cells = ["/2.jpg", "/red/1.jpg", "/blue/1.jpg", "/blue/3.jpg", "/red/3.jpg"]
    assert found(tmp_path, cells, images_root=tmp_path) == ["red/3.jpg"]


def test_ids_as_excel_leaves_them(tmp_path):
    touch_images(tmp_path, "00012.jpg", "07.jpg", "007.jpg", "5.jpg")
    assert found(tmp_path, ["12", "7", "005", "4,00638E+12"]) == ["00012.jpg"]
    messages = " ".join(entry.message for entry in read_dataset(tmp_path / "shop.csv").problems)
    assert "could be 007.jpg or 07.jpg" in messages
    assert "rounded" in messages


@given(st.sets(st.integers(1, 999), min_size=1, max_size=5), st.sampled_from(["{}", "{}.0", "/x/{:04}.jpg", "{:04}"]))
def test_every_row_keeps_its_own_photo(tmp_path_factory, numbers, spelling):
    folder = tmp_path_factory.mktemp("ids")
    names = [f"{number:04}.jpg" for number in numbers]
    touch_images(folder, *names)
    assert found(folder, [spelling.format(number) for number in numbers]) == names


def test_photos_inside_parquet(tmp_path):
    touch_images(tmp_path / "source", "a.jpg", "b.jpg")
    contents = [(tmp_path / "source" / name).read_bytes() for name in ("a.jpg", "b.jpg")]
    rows = [{"image": {"bytes": content, "path": "0.jpg"}, "attribute": "red", "object": "hat"} for content in contents]
    polars.DataFrame(rows).write_parquet(tmp_path / "shop.parquet")
    assert [Path(path).read_bytes() for path in read_dataset(tmp_path / "shop.parquet").paths] == contents


def test_fill_finds_photos_as_the_other_commands_do(tmp_path):
    touch_images(tmp_path / "media", "a.jpg", "b.jpg")
    table = write_csv(tmp_path / "shop.csv", [HEADER, ["/gone.jpg, /a.jpg, /b.jpg", "", "hat"]])
    (row,) = read_rows(table, Reading(images_root=tmp_path / "media")).rows
    assert [Path(photo.path).name for photo in row.photos] == ["a.jpg", "b.jpg", "gone.jpg"]


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("['red', 'blue']", '--multi-valued "attribute"'),
        ("red|blue", '--value-separator "|"'),
        ("color=red,size=S", '--value-separator ","'),
        ("Default Title", "placeholders"),
        ("-", "placeholders"),
        ("N/A", "placeholders"),
        ("TBD", "placeholders"),
    ],
)
def test_cells_that_are_no_plain_label_are_reported(tmp_path, caplog, cell, advice):
    touch_images(tmp_path, "a.jpg")
    rows = [HEADER, ["a.jpg", "red", "hat"], ["a.jpg", cell, "dress"]]
    data = read_dataset(write_csv(tmp_path / "shop.csv", rows))
    assert any(advice in entry.message and entry.serious for entry in check(data).problems)
    Warnings(data.source).show(*label_problems(data))
    assert advice in caplog.text


def test_ordinary_labels_are_not_reported(tmp_path):
    touch_images(tmp_path, "a.jpg")
    rows = [["a.jpg", label, "hat"] for label in ("NA", "None", "null", "1,5", "[red]", "Black/White")]
    audit = check(write_csv(tmp_path / "shop.csv", [HEADER, *rows]))
    assert not {"list_labels", "packed_labels", "placeholder_labels"} & set(kinds(audit))


def test_an_option_column_that_mixes_colours_and_sizes(tmp_path):
    touch_images(tmp_path, "a.jpg")
    options = [("Color", "red"), ("Colour", "blue"), ("Size", "Large")]
    rows = [["path", "object", "Option1 Name", "Option1 Value"], *(["a.jpg", "hat", *option] for option in options)]
    data = read_dataset(write_csv(tmp_path / "shop.csv", rows), attribute_column="Option1 Value")
    assert 'size, such as "Large" (row 4)' in problem(check(data), "mixed_column")


@pytest.mark.parametrize("tags", ["red;wool", "['red', 'wool']", "['red' 'wool']", '["red","wool"]', ["red", "wool"]])
def test_lists_in_a_multi_valued_column(tmp_path, tags):
    touch_images(tmp_path, "a.jpg", "b.jpg")
    record = {"path": ["a.jpg", "b.jpg"], "attribute": "new", "object": "hat", "tags": tags}
    (tmp_path / "shop.jsonl").write_text(json.dumps(record))
    data = read_dataset(tmp_path / "shop.jsonl", multi_valued="tags")
    values = cell_values(data.schema.others[0], data.codes["tags"])
    assert list(map(list, values)) == [["red", "wool"]] * 2


def test_a_real_list_in_another_column_names_the_option(tmp_path):
    (tmp_path / "shop.jsonl").write_text('{"path": "a.jpg", "attribute": ["red", "blue"], "object": "hat"}')
    with pytest.raises(NovelpairError, match=r'row 1.*--multi-valued "attribute"'):
        read_dataset(tmp_path / "shop.jsonl")


def test_check_gives_every_problem_a_row(tmp_path, capsys):
    touch_images(tmp_path, "a.jpg")
    broken = [f"{number}.jpg" for number in range(15)]
    for name in broken:
        (tmp_path / name).write_text("no photo")
    table = table_of(tmp_path, ["a.jpg", *broken, *(f"gone{number}.jpg" for number in range(25))], "labels.csv")
    assert run(["check", str(tmp_path), "--json", "--out", str(tmp_path / "problems.csv")]) == 0
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert [entry["row"] for entry in findings if entry["kind"] == "broken_file"] == list(range(3, 18))
    assert [entry["row"] for entry in findings if entry["kind"] == "missing_file"] == list(range(18, 43))
    written = list(csv.DictReader((tmp_path / "problems.csv").read_text().splitlines()))
    assert [row["message"] for row in written] == [entry["message"] for entry in findings]

    before = table.read_bytes()
    assert run(["check", str(tmp_path), "--out", str(table)]) == 1
    assert run(["split", str(tmp_path), "--out", str(table)]) == 1
    assert capsys.readouterr().err.count("would be lost") == 2
    assert table.read_bytes() == before


def test_encoding_and_sheet_can_be_named(tmp_path):
    touch_images(tmp_path, "a.jpg")
    (tmp_path / "shop.csv").write_text("path,attribute,object\na.jpg,żółty,hat\n", encoding="iso8859-2")
    assert read_dataset(tmp_path / "shop.csv", encoding="iso8859-2").vocabulary.attributes == ("żółty",)
    with xlsxwriter.Workbook(tmp_path / "shop.xlsx") as workbook:
        for colour in "red", "blue":
            sheet = workbook.add_worksheet(colour)
            sheet.write_row(0, 0, HEADER)
            sheet.write_row(1, 0, ["a.jpg", colour, "hat"])
    assert read_dataset(tmp_path / "shop.xlsx", sheet_name="blue").vocabulary.attributes == ("blue",)
    assert "blue" in problem(read_dataset(tmp_path / "shop.xlsx"), "reading")
