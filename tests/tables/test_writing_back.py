"""A filled table is the user's own file, with some cells written."""

import csv
import datetime
import gzip
import io
import os
import resource
import subprocess
import sys
import zipfile

import openpyxl
import pandas
import pytest
import xlsxwriter
import xlwt
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from samples import encoded, records
from writing_back import fill_blanks

from novelpair import NovelpairError

HEADER = ["title", "note", "attribute", "object"]
NOTES = st.text(" ,;\t\"'é0-\n\ra", max_size=6) | st.sampled_from(["007", '15" wide', "a\r\nb", "=1+1"])


@given(
    rows=st.lists(st.tuples(NOTES, st.sampled_from(["", "red"]), st.sampled_from(["", "hat"])), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    above=st.sampled_from(["", "Stock list"]),
    ends_last_row=st.booleans(),
)
def test_every_other_byte_stays(tmp_path_factory, rows, delimiter, end, quoting, encoding, above, ends_last_row):
    def content(blank):
        lines = [above] if above else []
        for row in [HEADER, *([f"t{n}", note, a or blank, o or blank] for n, (note, a, o) in enumerate(rows))]:
            line = io.StringIO()
            csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(row)
            lines.append(line.getvalue().removesuffix("\r\n"))
        return (end.join(lines) + end * ends_last_row).encode(encoding)

    assume(any(not (a and o) for _, a, o in rows))
    folder = tmp_path_factory.mktemp("dialect")
    (folder / "in.csv").write_bytes(content(""))
    options = {"encoding": encoding} if encoding == "cp1252" else {}
    fill_blanks(folder / "in.csv", folder / "out.csv", **options)
    assert (folder / "out.csv").read_bytes() == content("new")
    again = fill_blanks(folder / "out.csv", folder / "again.csv", **options)
    assert [row.labels for row in again.rows] == [{"attribute": a or "new", "object": o or "new"} for _, a, o in rows]


def test_a_lone_return_an_unquoted_inch_mark_and_an_overlong_row_stay(tmp_path):
    text = 'title\tnote\tattribute\tobject\na\tone\rtwo\t{0}\that\nb\t15" wide\t{0}\that\nc\t\t\t\tx\ty\n'
    (tmp_path / "in.txt").write_bytes(text.format("").encode())
    fill_blanks(tmp_path / "in.txt", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_bytes() == text.format("new").encode()


def test_what_an_encoding_cannot_hold_is_named_by_row(tmp_path):
    (tmp_path / "in.csv").write_bytes("title,attribute,object\ncafé,,hat\n".encode("cp1252"))
    with pytest.raises(NovelpairError, match="row 2"):
        fill_blanks(tmp_path / "in.csv", tmp_path / "out.csv", "赤", encoding="cp1252")
    (tmp_path / "in.csv").write_bytes(("title,attribute,object\n" + "赤い帽子,,hat\n" * 9).encode() + b"caf\xe9,,hat\n")
    with pytest.raises(NovelpairError, match=r"(row|line) 11"):
        fill_blanks(tmp_path / "in.csv", tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_an_existing_output_keeps_its_permissions(tmp_path):
    (tmp_path / "in.csv").write_text("title,attribute,object\na,,hat\n")
    (tmp_path / "out.csv").touch(0o600)
    fill_blanks(tmp_path / "in.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet("Stock")
        book.add_worksheet("Lists").write_column("A1", ["red", "new"])
        rows = [["a", 4006381333931123, "red", "hat"], ["b", 2, None, "hat"]]
        sheet.add_table("A1:D3", {"columns": [{"header": name} for name in HEADER], "data": rows})
        sheet.write_rich_string("A2", "a ", book.add_format({"bold": True}), "bold")
        sheet.data_validation("C2:C3", {"validate": "list", "source": "=Lists!$A$1:$A$2"})
        picture = encoded(Image.new("RGB", (8, 8), "red"))
        extras = book.add_worksheet("Extras")
        extras.embed_image("A1", "a.png", {"image_data": io.BytesIO(picture)})
        sheet.insert_image("H9", "b.png", {"image_data": io.BytesIO(picture)})
        sheet.insert_textbox("H2", "A note")
        sheet.add_sparkline("B2", {"range": "Stock!B2:B3"})
        book.add_worksheet("Sums").write_formula("A1", '=COUNTIF(Stock!C:C,"new")', None, 0)
    return tmp_path / "in.xlsx"


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_only_the_parts_of_a_workbook_that_must_change_do(workbook, tmp_path):
    fill_blanks(workbook, tmp_path / "out.xlsx")
    before, after = parts_of(workbook), parts_of(tmp_path / "out.xlsx")
    assert list(before) == list(after)
    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"xl/worksheets/sheet1.xml", "xl/worksheets/sheet4.xml", "xl/workbook.xml"}
    sheet = after["xl/worksheets/sheet1.xml"]
    assert all(kept in sheet for kept in (b"4006381333931123", b"Lists!$A$1:$A$2", b"sparkline", b"<drawing"))


def test_libreoffice_opens_the_result_and_formulas_are_fresh(workbook, tmp_path):
    fill_blanks(workbook, tmp_path / "out.xlsx", notes=True)
    assert openpyxl.load_workbook(tmp_path / "out.xlsx")["Stock"].tables["Table1"].ref == "A1:J3"
    every_sheet = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", every_sheet, "out.xlsx"], cwd=tmp_path, check=True
    )
    row = records(tmp_path / "out-Stock.csv")[1]
    assert (row["attribute"], row["attribute_status"]) == ("new", "filled")
    assert (tmp_path / "out-Sums.csv").read_text().strip() == "1"


def test_macros_stay_and_an_emptied_link_is_blank(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append(["a", None, None, "hat"])
    book.active["B2"].hyperlink = "http://127.0.0.1/gone.jpg"
    book.active["B2"].value = None
    book.save(tmp_path / "in.xlsm")
    with zipfile.ZipFile(tmp_path / "in.xlsm", "a") as archive:
        archive.writestr("xl/vbaProject.bin", b"macros")
    fill_blanks(tmp_path / "in.xlsm", tmp_path / "out.xlsm")
    parts = parts_of(tmp_path / "out.xlsm")
    assert parts["xl/vbaProject.bin"] == b"macros" and b"gone.jpg" not in parts["xl/worksheets/sheet1.xml"]


def test_conversions_keep_numbers_and_dates(tmp_path):
    day = datetime.date(2024, 5, 6)
    book = xlwt.Workbook()
    sheet = book.add_sheet("Stock")
    for column, (name, cell) in enumerate(zip([*HEADER, "day"], ["a", 2.5, "", 12, day], strict=True)):
        sheet.write(0, column, name)
        sheet.write(1, column, cell, xlwt.easyxf(num_format_str="yyyy-mm-dd" if cell == day else "General"))
    book.save(tmp_path / "in.xls")
    fill_blanks(tmp_path / "in.xls", tmp_path / "out.xlsx")
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]]
    assert cells == ["a", 2.5, "new", 12, datetime.datetime(2024, 5, 6)]
    for source in "in.xls", "out.xlsx":
        fill_blanks(tmp_path / source, tmp_path / "out.csv")
        assert list(records(tmp_path / "out.csv")[0].values()) == ["a", "2.5", "new", "12", "2024-05-06"]


@pytest.mark.parametrize("notes", [False, True])
def test_parquet_keeps_its_types_and_metadata(tmp_path, notes):
    sizes = pandas.Categorical(["S", None], ["S", "M", "38"], ordered=True)
    frame = pandas.DataFrame({"title": ["a", "b"], "attribute": sizes, "object": [36, None]}, index=["x", "y"])
    frame["stock"] = pandas.array([1, None], "Int16")
    frame.attrs["owner"] = "shop"
    frame.to_parquet(tmp_path / "in.parquet")
    fill_blanks(tmp_path / "in.parquet", tmp_path / "out.parquet", "38", notes)
    frame.loc["y", ["attribute", "object"]] = "38", 38
    filled = pandas.read_parquet(tmp_path / "out.parquet")
    pandas.testing.assert_frame_equal(filled.iloc[:, :4], frame)
    assert filled.attrs == frame.attrs


def test_what_a_workbook_shows_in_a_blank_cell_stays(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write_column(1, 0, "abcde")
        sheet.autofilter("A1:D6")
        sheet.set_column("D:D", 20, book.add_format({"bold": True}))
        sheet.write_formula("C2", "=NA()", None, "#N/A")
        sheet.write_array_formula("C3:C4", '{=IF(A3:A4>0,"","")}', None, "")
        sheet.write_string("C4", "")
        sheet.embed_image("C5", "a.png", {"image_data": io.BytesIO(encoded(Image.new("RGB", (4, 4))))})
    fill_blanks(tmp_path / "in.xlsx", tmp_path / "out.xlsx", notes=True)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value == "new" for cell in sheet["C"][1:]] == [False] * 4 + [True]
    assert (sheet["D2"].value, sheet["D2"].font.bold, sheet.auto_filter.ref) == ("new", True, "A1:J6")


def test_an_output_that_is_a_link_stays_one(tmp_path):
    (tmp_path / "in.csv").write_text("title,attribute,object\na,2012.0,\nb,,\n")
    (tmp_path / "out.csv").symlink_to("target.csv")
    fill_blanks(tmp_path / "in.csv", tmp_path / "out.csv", "2013")
    assert (tmp_path / "target.csv").read_text().endswith("b,2013.0,2013\n")


def test_a_value_is_spelt_as_the_tables_own_cells_spell_it(tmp_path):
    book = openpyxl.Workbook()
    for row in HEADER, ["a", "", -4, -4], ["b"]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    fill_blanks(tmp_path / "in.xlsx", tmp_path / "out.xlsx", "-4")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["C3"].value == -4
    (tmp_path / "in.csv").write_text("title,attribute,object\na,-4,-4\nb,,\n")
    fill_blanks(tmp_path / "in.csv", tmp_path / "out.csv", "-4")
    assert (tmp_path / "out.csv").read_text().endswith("b,-4,-4\n")


def runaway_gzip(path):
    path.write_bytes(gzip.compress(b"title,attribute,object\n") + gzip.compress(b"a,b,c\n" * 2**20) * 120)


def runaway_merge(path):
    book = openpyxl.Workbook()
    for row in HEADER, ["a", "x", None, "hat"], ["b"]:
        book.active.append(row)
    book.active.merged_cells.add("B2:B1048576")
    book.save(path)


def runaway_sheet(path):
    runaway_merge(path)
    archive = zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("xl/sharedStrings2.xml", "w") as part:
        for _ in range(1100):
            part.write(b" " * 2**20)


@pytest.mark.parametrize(
    ("make", "name", "is_refused"),
    [(runaway_gzip, "in.csv.gz", True), (runaway_merge, "in.xlsx", False), (runaway_sheet, "in.xlsx", True)],
)
def test_runaway_tables_are_read_or_refused_within_a_gigabyte(tmp_path, make, name, is_refused):
    make(tmp_path / name)
    script = "import sys, pathlib, writing_back; writing_back.fill_blanks(*map(pathlib.Path, sys.argv[1:]))"
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path / name, tmp_path / "out.xlsx"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    assert ("NovelpairError" in result.stderr and "limit" in result.stderr) if is_refused else result.returncode == 0
