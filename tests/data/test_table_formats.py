"""From a file to rows of cells: quotation marks, encodings, workbooks, nested formats and failed writes."""

import csv
import gc
import gzip
import io
import json
import random
import re
import resource
import tarfile
import tracemalloc
import zipfile

import openpyxl
import polars
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from samples import touch_images
from writing_back import fill_blanks

from novelpair import NovelpairError
from novelpair.data.headers import Role, read_table
from novelpair.tables.reading import readings
from novelpair.tables.writing import write_table

HEADER = ["path", "attribute", "object"]


def table_in(path, **options):
    return read_table(path, dict.fromkeys(HEADER, Role(required=True)), readings(path, **options))


@pytest.fixture
def read(tmp_path):
    def call(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return table_in(tmp_path / "table", **options)

    return call


def cells_of(table):
    return [cells for _, cells in table.rows]


def unquoted(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\r\n" for row in rows)


def quoted(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def products(titles, place, suffix=".jpg"):
    """A header and a row for each title, with the titles in column `place`."""
    rows = [list(HEADER)]
    rows += [[f"{number}{suffix}", f"colour{number}", "dress"] for number in range(len(titles))]
    for row, title in zip(rows, ["title", *titles], strict=True):
        row.insert(place, title)
    return rows


TITLES = ['"Luna dress', 'chest 40"', '"Luna" dress', '12" x 8" rug', '"', "plain", ""]


@given(
    st.lists(st.sampled_from(TITLES), min_size=1, max_size=6),
    st.integers(0, 3),
    st.sampled_from(",;\t|"),
    st.sampled_from([".jpg", ""]),
)
def test_a_feed_that_quotes_nothing_is_read_as_typed(read, titles, place, delimiter, suffix):
    rows = products(titles, place, suffix)
    text = unquoted(rows, delimiter)
    # Where its marks pair up, the feed is valid CSV too. Only photos can then tell, and only between tabs or bars.
    is_valid = re.fullmatch(r'(("([^"]|"")*"|[^",;\t|\r]*)([,;\t|]|\r\n))*', text) and '"' in text
    assume(not is_valid or (suffix and delimiter in "\t|"))
    table = read(text)
    assert (cells_of(table), table.overlong, table.notes) == (rows[1:], [], [])


def test_a_valid_cell_whose_lines_look_like_rows_is_named(read):
    table = read(unquoted(products(['"Luna dress', 'chest 40"'], 0)))
    assert len(table.rows) == 1 and table.notes[0].startswith("Row 2: a cell in quotation marks")


@given(
    st.lists(st.lists(st.sampled_from([*'"\n,;\t| x', "\r\n", "40"]), max_size=6).map("".join), min_size=1, max_size=4),
    st.integers(0, 3),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_quoted_cells_survive_with_their_line_breaks(read, titles, place, delimiter, quoting):
    rows = products(titles, place)
    table = read(quoted(rows, delimiter=delimiter, quoting=quoting))
    assert cells_of(table) == [[cell.strip() for cell in row] for row in rows[1:]]


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    "title", ["Sizes:\nS,M,L,XL", "Soft, warm\nRed, green, blue, pink", "see\nb.jpg", "x" * 200_000]
)
def test_a_description_is_one_cell(read, title, place):
    rows = products([title, "plain"], place)
    assert cells_of(read(quoted(rows))) == rows[1:]


def test_quotation_marks_do_not_join_the_cells_of_a_row(read):
    rows = [["title", "size", *HEADER], ['"Luna', '40"', "a.jpg", "red", "dress"]]
    rows += [["plain", "", f"{number}.jpg", "blue", "hat"] for number in range(3)]
    assert cells_of(read(unquoted(rows, "\t"))) == rows[1:]


def test_a_feed_that_leaves_out_its_last_blanks_loses_no_row(read):
    rows = [["title", *HEADER, "sale"], ['"Luna', "a.jpg", "red", "dress"], ['40"', "b.jpg", "blue", "hat"]]
    assert cells_of(read(unquoted(rows, "\t"))) == [[*row, ""] for row in rows[1:]]


def test_a_label_with_an_unclosed_quotation_mark_is_noted(read):
    table = read(unquoted([HEADER, ["a.jpg", '"red', "dress"], ["b.jpg", "blue", "hat"]]))
    assert len(table.rows) == 2
    assert "Row(s) 2" in table.notes[0]


@pytest.mark.parametrize("end", ["", ","])
def test_an_empty_extra_cell_makes_a_row_overlong(read, end):
    table = read(f"path,attribute,object\na.jpg,red,hat{end}\nb.jpg,red,dark,{end}\nc.jpg,red,hat{end}\nTotal\n")
    assert table.overlong == [3]


@pytest.mark.parametrize(
    ("encoding", "labels", "noted"),
    [
        ("cp1252", ["crème", "robe à pois"], "Windows-1252"),
        ("cp1252", ["marrón", "añil"], "Windows-1252"),
        ("cp1252", ["men’s", "Größe"], "Windows-1252"),
        ("cp1251", ["красный", "платье"], "Windows-1251"),
        ("cp932", ["赤", "ワンピース"], "Shift-JIS"),
        ("gbk", ["红色", "连衣裙"], "GB18030"),
        ("utf-16", ["красный", "赤"], None),
        ("utf-16-le", ["красный", "café"], None),
        ("utf-16-be", ["red", "赤"], None),
        ("utf-32", ["red", "赤"], None),
    ],
)
def test_the_encoding_is_found_and_named(read, encoding, labels, noted):
    rows = [[f"{number}.jpg", *labels] for number in range(4)]
    table = read(unquoted([HEADER, *rows]).encode(encoding))
    assert cells_of(table) == rows
    assert [noted in note for note in table.notes] == ([True] if noted else [])


def test_a_named_encoding_is_used_or_refused(read):
    content = unquoted([HEADER, ["a.jpg", "żółty", "płaszcz"]]).encode("cp1250")
    table = read(content, encoding="windows-1250")
    assert (cells_of(table), table.notes) == ([["a.jpg", "żółty", "płaszcz"]], [])
    for name, message in ("polish", "Unknown encoding"), ("hex", "Unknown encoding"), ("utf-8", "not utf-8 text"):
        with pytest.raises(NovelpairError, match=message):
            read(content, encoding=name)


def test_what_a_spreadsheet_put_in_a_csv_is_taken_out(read):
    rows = [['="007"', "#N/A", "NA"], ["'007", "#REF!", "None"], ["'7", "#ff0000", "'90"], ["8", "#NV", "null"]]
    expected = [["007", "", "NA"], ["007", "", "None"], ["7", "#ff0000", "'90"], ["8", "", "null"]]
    assert cells_of(read(quoted([HEADER, *rows]))) == expected
    assert cells_of(read(unquoted([HEADER, *rows]))) == expected
    assert read(quoted([HEADER, *rows])).notes == ["Row(s) 2, 3, 5: an error value such as #N/A was read as a blank."]


def add_sheet(workbook, name, rows):
    sheet = workbook.add_worksheet(name)
    for number, row in enumerate(rows):
        sheet.write_row(number, 0, row)
    return sheet


@pytest.fixture
def two_sheets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "two.xlsx") as workbook:
        old = add_sheet(workbook, "Old", [HEADER, ["a.jpg", "pink", None]])
        add_sheet(workbook, "New", [HEADER, ["a.jpg", "red", None]]).activate()
        add_sheet(workbook, "Unused", [])
        old.hide()
    return tmp_path / "two.xlsx"


def test_a_visible_sheet_beats_a_hidden_one(two_sheets):
    table = table_in(two_sheets)
    assert cells_of(table) == [["a.jpg", "red", ""]]
    assert 'Read the sheet "New", and passed over "Old" (hidden).' in table.notes[0]


def test_a_sheet_can_be_named(two_sheets, read):
    table = table_in(two_sheets, sheet_name="old")
    assert (cells_of(table), table.notes) == ([["a.jpg", "pink", ""]], [])
    with pytest.raises(NovelpairError, match=r'no sheet "Nev"\. Did you mean "New"'):
        table_in(two_sheets, sheet_name="Nev")
    with pytest.raises(NovelpairError, match="not a workbook"):
        read(unquoted([HEADER]), sheet_name="Old")


def test_a_hidden_sheet_does_not_stand_in_for_one_that_lacks_a_column(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        add_sheet(workbook, "New", [["path", "colour", "object"]])
        add_sheet(workbook, "Old", [HEADER, ["a.jpg", "pink", "hat"]]).hide()
    with pytest.raises(NovelpairError, match=r'no attribute column.*"Old" \(hidden\)'):
        table_in(tmp_path / "t.xlsx")


@pytest.fixture
def busy_sheet(tmp_path):
    """With a merged title, merged labels, an error value, a padded id and stray cells."""
    with xlsxwriter.Workbook(tmp_path / "busy.xlsx") as workbook:
        sheet = add_sheet(workbook, "Stock", [[], HEADER, ["a.jpg", 38.0], ["b.jpg"], [None, True, 2.5]])
        sheet.merge_range("A1:C1", "Photo")
        sheet.merge_range("C3:C4", "dress")
        sheet.write_formula("B4", "=NA()", None, "#N/A")
        sheet.write_number("A5", 7, workbook.add_format({"num_format": "000"}))
        sheet.write("XFD3", "x")
        sheet.write("XFD1048576", "x")
    return tmp_path / "busy.xlsx"


def test_a_sheet_is_read_as_it_is_shown(busy_sheet):
    table = table_in(busy_sheet)
    assert table.rows == [(3, ["a.jpg", "38", "dress"]), (4, ["b.jpg", "", "dress"]), (5, ["007", "true", "2.5"])]
    assert "XFD3, XFD1048576" in table.notes[0]


def test_stray_cells_cost_no_memory(tmp_path):
    rows = [[f"{number}.jpg", "red", "hat"] for number in range(300)]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = add_sheet(workbook, "Stock", [HEADER, *rows])
        sheet.write("XFD1", "x")
        sheet.write("B1048576", " ")
    table_in(tmp_path / "t.xlsx")  # Imports are not measured.
    tracemalloc.start()
    table = table_in(tmp_path / "t.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cells_of(table) == rows
    assert peak < 5_000_000


def test_links_keep_their_targets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = add_sheet(workbook, "Stock", [HEADER, *[[None, "red", "hat"]] * 3])
        sheet.write_url("A2", "https://shop.example/a.jpg", string="View")
        sheet.write_formula("A3", '=HYPERLINK("photos/b.jpg","View")', None, "View")
        sheet.write_formula("A4", '=HYPERLINK("photos/" & $B4 & ".jpg","View")', None, "View")
    paths = [cells[0] for cells in cells_of(table_in(tmp_path / "t.xlsx"))]
    assert paths == ["View"] * 3
    assert [path.link for path in paths] == ["https://shop.example/a.jpg", "photos/b.jpg", "photos/red.jpg"]


RECORDS = [
    {
        "path": "a.jpg",
        "attribute": ["red", "dark"],
        "object": "hat",
        "size": [{"unit": "cm"}],
        "by": [{"id": "1"}, {"id": "2"}],
    }
]


def parquet(records):
    content = io.BytesIO()
    polars.DataFrame(records).write_parquet(content)
    return content.getvalue()


NESTED_FORMS = {
    "array": json.dumps(RECORDS),
    "wrapped": json.dumps({"count": 1, "products": RECORDS}, indent=1),
    "gzipped lines": gzip.compress(json.dumps(RECORDS[0]).encode()),
    "parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("form", NESTED_FORMS)
def test_lists_keep_their_items_and_inner_keys_are_columns(read, form):
    table = read(NESTED_FORMS[form])
    row = dict(zip(table.header, cells_of(table)[0], strict=True))
    assert (row["attribute"].items, row["size.unit"], row["by.id"].items) == (["red", "dark"], "cm", ["1", "2"])
    assert not row["size"].items


def test_photos_inside_parquet_keep_their_bytes(read):
    file = io.BytesIO()
    Image.new("RGB", (2, 2)).save(file, "PNG")
    photo = file.getvalue()

    def path_cell(value):
        return cells_of(read(parquet([{"path": value, "attribute": "red", "object": "hat"}])))[0][0]

    assert (path_cell(photo), path_cell(photo).content) == ("path-1", photo)
    named = path_cell({"bytes": photo, "path": "x/a.png"})
    assert (named, named.content) == ("a.png", photo)
    assert path_cell({"bytes": None, "path": "x/a.png"}) == "x/a.png"
    assert [item.content for item in path_cell([photo, photo]).items] == [photo, photo]


def zipped():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("labels.csv", "path")
    return content.getvalue()


OTHER_FORMATS = {
    "zip archive. Unpack": zipped(),
    "tar archive. Unpack": gzip.compress(tarfile.TarInfo("labels.csv").tobuf()),
    "XML, which is not read. Save": '<?xml version="1.0"?>\n<rss><item/></rss>',
    "HTML page.*save it as xlsx": "<table><tr><td>path</td></tr></table>".encode("utf-16"),
    "damaged gzip": gzip.compress(b"path,attribute,object")[:-9],
}


@pytest.mark.parametrize("message", OTHER_FORMATS)
def test_another_format_is_named(read, message):
    with pytest.raises(NovelpairError, match=message):
        read(OTHER_FORMATS[message])


WORDS = st.text(st.sampled_from(list('ab0 ",;|\n<&é赤')), min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    st.lists(st.lists(WORDS, min_size=2, max_size=2), min_size=1, max_size=3),
    st.sampled_from([".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"]),
    st.booleans(),
)
def test_what_is_written_is_read(read, tmp_path, labels, suffix, is_gzipped):
    rows = [["a.jpg", *pair] for pair in labels]
    write_table(tmp_path / f"out{suffix}", HEADER, rows)
    content = (tmp_path / f"out{suffix}").read_bytes()
    assert cells_of(read(gzip.compress(content) if is_gzipped else content)) == rows


def fill(path, out, **options):
    """Every blank becomes "new". Returns what the rows gave."""
    touch_images(path.parent, "a.jpg", "b.jpg")
    return [row.labels for row in fill_blanks(path, out, notes=True, **options).rows]


def test_fill_takes_the_named_sheet(two_sheets, tmp_path):
    assert fill(two_sheets, tmp_path / "out.xlsx") == [{"attribute": "red"}]
    assert fill(two_sheets, tmp_path / "out.xlsx", sheet_name="Old") == [{"attribute": "pink"}]
    workbook = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (workbook["Old"]["C2"].value, workbook["New"]["C2"].value) == ("new", None)


def test_fill_reads_a_sheet_as_it_is_shown(busy_sheet, tmp_path):
    busy = openpyxl.load_workbook(busy_sheet, data_only=True)
    busy.active["A1"] = "Stock"
    busy.save(busy_sheet)
    assert fill(busy_sheet, tmp_path / "out.xlsx")[1] == {"object": "dress"}
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [sheet[place].value for place in ("B4", "D2", "XFD3")] == ["new", "object_status", "x"]


def test_fill_reads_a_feed_in_a_named_encoding_and_keeps_its_cells(tmp_path):
    rows = [[*HEADER, "title"], ["a.jpg", "żółty", "#N/A", '"Luna'], ["b.jpg", '="007"', "hat", '40"']]
    (tmp_path / "in.tsv.gz").write_bytes(gzip.compress(unquoted(rows, "\t").encode("cp1250")))
    labels = fill(tmp_path / "in.tsv.gz", tmp_path / "out.csv", encoding="cp1250")
    assert labels == [{"attribute": "żółty"}, {"attribute": "007", "object": "hat"}]
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as file:
        copy = [row[:4] for row in csv.reader(file)]
    assert copy == [rows[0], ["a.jpg", "żółty", "new", '"Luna'], rows[2]]


def test_fill_keeps_the_nested_columns_of_parquet(tmp_path):
    frame = polars.DataFrame([RECORDS[0] | {"object": None}])
    frame.write_parquet(tmp_path / "in.parquet")
    assert fill(tmp_path / "in.parquet", tmp_path / "out.parquet") == [{"attribute": '["red", "dark"]'}]
    copy = polars.read_parquet(tmp_path / "out.parquet")
    assert copy.drop("object")[:, :4].equals(frame.drop("object"))
    assert (copy.width, copy["object"][0], copy["object_status"][0]) == (frame.width + 6, "new", "filled")


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
@pytest.mark.parametrize("row_count", [1, 500])
def test_a_full_disk_is_an_error_that_keeps_the_old_file(tmp_path, suffix, row_count):
    out = tmp_path / f"out{suffix}"
    write_table(out, HEADER, [["a.jpg", "red", "hat"]])
    before = out.read_bytes()
    rows = [[random.Random(number).randbytes(50).hex()] * 3 for number in range(row_count)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(NovelpairError, match="Could not write"):
            write_table(out, HEADER, rows)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    gc.collect()  # An archive that was left open would print a traceback here.
    assert out.read_bytes() == before
    assert list(tmp_path.iterdir()) == [out]
