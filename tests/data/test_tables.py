import csv
import gzip
import io
import json
import unicodedata

import polars
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from samples import problem, rows_of, touch_images, write_csv

import novelpair
from novelpair import NovelpairError, read_dataset
from novelpair.data.headers import Role, read_table
from novelpair.labels.vocabulary import fold
from novelpair.tables.writing import write_table

HEADER = ["path", "attribute", "object", "split"]
ROWS = [("a.jpg", "café", "shirt", "train"), ("b.jpg", "red", "dress", "val"), ("c.jpg", "red", "shirt", "test")]
CLEAN = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])


@pytest.fixture
def folder(tmp_path):
    touch_images(tmp_path, "a.jpg", "b.jpg", "c.jpg")
    return tmp_path


def read(folder, content, name="labels.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_dataset(folder / name, **options)


FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "semicolon": CLEAN.replace(",", ";"),
    "tab": CLEAN.replace(",", "\t"),
    "pipe": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Spring range, draft\nExported on Monday\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "other wording": CLEAN.replace("path,attribute,object,split", "Image,attr,OBJ,set"),
    "file_name": CLEAN.replace("path", "file_name"),
    "other order": "".join(",".join(row[::-1]) + "\n" for row in [HEADER, *ROWS]),
    "split spellings": CLEAN.replace("train", "Train").replace("val", "validation").replace("test", "TEST"),
    "valid": CLEAN.replace("val", "valid"),
    "dot slash": CLEAN.replace("a.jpg", "./a.jpg").replace("b.jpg", ".\\b.jpg"),
    "json array": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=2),
    "gzip": gzip.compress(CLEAN.encode()),
    "a delimiter after each row": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "a stray zero byte": CLEAN.replace("dress", "dress\0"),
    "json lines": "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in ROWS),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_read_as_clean(folder, form):
    data = read(folder, FORMS[form])
    assert (rows_of(data), data.problems) == (ROWS, ())


def test_parquet(folder):
    polars.DataFrame(ROWS, schema=HEADER, orient="row").write_parquet(folder / "t.parquet")
    assert rows_of(read_dataset(folder / "t.parquet")) == ROWS


def test_columns_can_be_named_and_the_error_lists_them(folder):
    text = CLEAN.replace("path,attribute,object,split", "sku,colour,kind,fold")
    with pytest.raises(NovelpairError, match=r"sku, colour, kind, fold.*--path-column"):
        read(folder, text)
    options = {"path_column": "sku", "attribute_column": "colour", "object_column": "kind", "split_column": "fold"}
    assert rows_of(read(folder, text, **options)) == ROWS


@pytest.mark.parametrize("cell", ["15970", "15970.0"])
def test_ids_find_their_images(tmp_path, cell):
    touch_images(tmp_path, "images/15970.jpg", "elsewhere/15970.png")
    text = f"id,attribute,object\n{cell},red,shirt\n"
    assert rows_of(read(tmp_path, text, path_column="id"))[0][0] == "15970.jpg"
    assert rows_of(read(tmp_path, text, path_column="id", images_root=tmp_path / "elsewhere"))[0][0] == "15970.png"


def test_workbook_with_a_cover_sheet_a_title_and_numbers(tmp_path):
    touch_images(tmp_path, "images/15970.jpg", "images/2.jpg")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        workbook.add_worksheet().write(0, 0, "Read me")
        sheet = workbook.add_worksheet()
        for number, row in enumerate(
            [["Range"], [], ["id", "attribute", "object"], [15970, "007", "NA"], [2, 38, "null"]]
        ):
            sheet.write_row(number, 0, row)
    data = read_dataset(tmp_path / "t.xlsx", path_column="id")
    assert rows_of(data) == [("15970.jpg", "007", "NA", None), ("2.jpg", "38", "null", None)]
    assert data.rows.tolist() == [4, 5]


def test_paths_are_relative_to_the_table(tmp_path, monkeypatch):
    composed, decomposed = (unicodedata.normalize(form, "été") for form in ("NFC", "NFD"))
    names = ["my photos/a b.jpg", f"{decomposed}/1.jpg", f"{composed}2.jpg", "x/y.jpg"]
    touch_images(tmp_path / "set", *names)
    cells = ["my photos\\a b.jpg", f"{composed}/1.jpg", f"{decomposed}2.jpg", str(tmp_path / "set/x/y.jpg")]
    write_csv(tmp_path / "set/t.csv", [HEADER[:3], *([cell, "red", "shirt"] for cell in cells)])
    monkeypatch.chdir(tmp_path)
    assert read_dataset("set/t.csv").paths.tolist() == [str(tmp_path / "set" / name) for name in names]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_labels_stay_text_through_writing_and_reading(folder, suffix):
    labels = [
        "NA",
        "None",
        "null",
        "007",
        "1.0",
        "Navy Blue",
        "Boots.Mid-Calf",
        "café",
        "赤",
        "=1+1",
        "[red]",
        "<script>",
    ]
    data = read_dataset(write_csv(folder / "in.csv", [HEADER[:3], *(["a.jpg", label, label] for label in labels)]))
    novelpair.write_dataset(data, folder / "sub" / f"out{suffix}")
    assert [row[1:3] for row in rows_of(read_dataset(folder / "sub" / f"out{suffix}"))] == [
        (label, label) for label in labels
    ]


def test_formulas_are_inert_in_output(folder):
    import zipfile

    data = read(folder, "path,attribute,object\na.jpg,=1+1,shirt\n")
    novelpair.write_dataset(data, folder / "out.csv")
    novelpair.write_dataset(data, folder / "out.xlsx")
    assert ",\t=1+1," in (folder / "out.csv").read_text()
    sheet = zipfile.ZipFile(folder / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<t>=1+1</t>" in sheet and b"<f>" not in sheet


def test_spellings_merge_into_the_most_frequent(folder):
    data = read(
        folder, "path,attribute,object\n" + "".join(f"a.jpg,{red},shirt\n" for red in ("red", "Red", " RED ", "Red"))
    )
    assert data.vocabulary.attributes == ("Red",)
    assert '"Red"/"RED"/"red"' in problem(data, "merged_spellings")


def test_invisible_characters_do_not_make_a_new_label(folder):
    assert read(folder, CLEAN + "a.jpg,red\u200b,shirt,train\n").vocabulary.attributes == ("café", "red")


def test_unusable_rows_are_skipped_and_named(folder):
    data = read(folder, CLEAN + "a.jpg,,,train\na.jpg,red,shirt,train,extra\ngone.jpg,red,shirt,train\n")
    assert rows_of(data) == ROWS
    for kind, row in ("empty_cell", 5), ("malformed_row", 6), ("missing_file", 7):
        assert problem(data, kind).startswith("1 skipped") and f"row {row}" in problem(data, kind)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("val", "trian"), 'row 3: split is "trian". Use train, val or test'),
        (CLEAN + "a.jpg,café,shirt,test\n", "rows 2 and 5.*both train and test"),
        (CLEAN.replace("red,dress,val", '"red,dress'), "row 3: a quotation mark"),
        ("", "is empty"),
        ('[{"path": "a.jpg"},\n{"path"', "line 2: not valid JSON"),
        ("path,attribute,object\n", "no usable images"),
        (CLEAN.replace("path,", "image,file,"), "could be in image or file"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
    ],
)
def test_ambiguity_is_refused_with_its_cause(folder, content, message):
    with pytest.raises(NovelpairError, match=message):
        read(folder, content)


def test_too_many_pairs_are_refused(folder):
    with pytest.raises(NovelpairError, match="limit of 10,000,000 pairs"):
        read(folder, "path,attribute,object\n" + "".join(f"a.jpg,a{i},o{i}\n" for i in range(3200)))


labels = st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]) | st.sampled_from('",;| '), min_size=1, max_size=8)
labels = labels.map(lambda text: unicodedata.normalize("NFC", text).strip()).filter(bool)


@given(
    st.lists(labels, min_size=2, max_size=6, unique_by=fold),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations(range(3)),
)
def test_any_labels_survive_any_dialect(folder, names, delimiter, encoding, quoting, order):
    rows, text = [("a.jpg", *pair) for pair in zip(names, names[::-1], strict=True)], io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([row[i] for i in order] for row in [HEADER, *rows])
    assert [row[:3] for row in rows_of(read(folder, text.getvalue().encode(encoding)))] == rows


@given(st.binary(max_size=30), st.integers(0, len(CLEAN)), st.sampled_from([b"", b"PAR1", b"{"]))
def test_damage_gives_a_data_set_or_a_clear_error(folder, junk, place, start):
    try:
        data = read(folder, start + CLEAN.encode()[:place] + junk + CLEAN.encode()[place:])
    except NovelpairError as error:
        assert "labels.csv" in str(error)
    else:
        assert {row[0] for row in rows_of(data)} <= {"a.jpg", "b.jpg", "c.jpg"}


def test_parquet_bytes_are_text_and_a_list_is_no_label(folder):
    columns = {"path": ["a.jpg"], "attribute": ["café".encode()], "object": ["hat"], "tags": [["new"]]}
    polars.DataFrame(columns).write_parquet(folder / "a.parquet")
    assert read_dataset(folder / "a.parquet").vocabulary.attributes == ("café",)
    polars.DataFrame(columns | {"object": [["hat", "cap"]]}).write_parquet(folder / "a.parquet")
    (folder / "a.jsonl").write_text('{"path": "a.jpg", "attribute": "red", "object": {"name": "hat"}}')
    for name in "a.parquet", "a.jsonl":
        with pytest.raises(NovelpairError, match="row 1: the object is a list or a record"):
            read_dataset(folder / name)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_file_name_that_is_not_utf8_is_written(folder, suffix):
    write_table(folder / f"out{suffix}", ["path"], [["caf\udce9.jpg"]])
    assert read_table(folder / f"out{suffix}", {"path": Role()}).rows[0][1] == ["caf\\udce9.jpg"]


def test_a_workbook_does_not_cut_a_long_cell(folder):
    with pytest.raises(NovelpairError, match="Row 2 does not fit a workbook"):
        write_table(folder / "out.xlsx", ["note", "label"], [["x" * 40_000, "red"]])
