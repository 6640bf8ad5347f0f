"""A workbook is read as it is shown, and filling it changes nothing that it need not."""

import datetime
import re
import subprocess
import zipfile

import openpyxl
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from samples import records
from writing_back import fill_blanks

from novelpair import NovelpairError
from novelpair.tables.reading import readings
from novelpair.tables.workbooks.values import escaped, unescaped

HEADER = ["title", "attribute", "object", "cost", "net [#1]"]
ROWS = [["a", "red", "hat", 1, 1], ["b", None, "hat", 2, 2], ["c", "red", "hat", 3, 3]]
"""Filling writes B3 alone."""
SHEET = "xl/worksheets/sheet1.xml"
OLD = 777
"""The stored result of every formula."""


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.xlsx"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.xlsx"


def add_stock(book, rows=ROWS, name="Stock"):
    sheet = book.add_worksheet(name)
    for number, row in enumerate([HEADER, *rows]):
        sheet.write_row(number, 0, row)
    return sheet


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def replace_in(path, *replacements):
    """In the text and the name of every part, as another program would have written them."""
    parts = parts_of(path)
    for old, new in replacements:
        changed = {re.sub(old, new, name): re.sub(old, new, text) for name, text in parts.items()}
        assert changed != parts, old
        parts = changed
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


def shown(path):
    return [cells for _, cells in next(readings(path))]


def results(path, sheet, area):
    return [cell.value for row in openpyxl.load_workbook(path, data_only=True)[sheet][area] for cell in row]


NAMES = {
    "VAT": "=Sums!$Z$1",
    "RATE": "=0.2",
    "Gross": "=VAT*Stock!$D$3",
    "Colours": "=Stock!$B$2:$B$4",
    "Reds": '=COUNTIF(Colours,"red")',
    "Everything": "=Stock!$A:$E",
    "OwnColour": "=Stock!$B1",
    "Costs": "=OFFSET(Stock!$D$2,0,0,COUNT(Stock!$D:$D),1)",
    "Loop": "=Loop+1",
    "Scoped": "=Stock!$B$3",
    "Sums!Scoped": "=Stock!$D$3",
    "Stock!Local": "=Stock!$B$3",
}
# Each stands in row 3 of the sheet "Sums".
KEPT = [
    "Stock!D3*VAT+RATE",
    "Gross",
    "Scoped",
    "Loop",
    "SUM(Costs)",
    "B3",
    "Stock!B2&Stock!B4",
    "SUM(Stock!D:E,Stock!2:2)",
    "SUM(Goods[cost])",
    "Goods[[#This Row],[cost]]*2",
    "SUM(Goods[[cost]:[net '['#1']]])",
    "SUM(Goods[net '['#1']])",
    "Goods[[#Headers],[attribute]]",
    '"Stock!B3 and ""Colours"" [x]"',
    "LOG10(1.5E+3)+IF(TRUE,#N/A,#REF!)",
    "[1]Stock!B3+'[1]Stock'!B3",
    "_xlfn.LET(_xlpm.x,Stock!D3,_xlpm.x*2)",
    'INDIRECT("Stock!D3")',
    "OFFSET(Stock!E3,0,-1)",
    "OFFSET(Stock!D2,Z1,0)",
    "SUM(Stock!D2:INDEX(Stock!D:D,4))&Stock!A3",
    "ROW(Stock!B3)",
    'VLOOKUP("b",Stock!A:E,4,0)+VLOOKUP("b",Goods,4,0)+VLOOKUP("b",Everything,4,0)',
    "SUM(Stock!D2:INDEX(Stock!D:D,4))",
]
DROPPED = [
    "Stock!B3",
    "stock!$b$3",
    "'Stock'!A1:C9",
    "COUNTA(Stock!B:B)",
    "COUNTA(Stock!3:3)",
    "COUNTA(Stock:Sums!B3)",
    "COUNTA(Stock!A2:Stock!C4)",
    "Reds",
    "OwnColour",
    "Stock!Local",
    "COUNTA(Goods)",
    "COUNTA(Goods[])",
    "COUNTA(Goods[#All])",
    "COUNTA(goods[Attribute])",
    "Goods[[#This Row],[attribute]]",
    "COUNTA(Goods[[title]:[object]])",
    "COUNTA(Goods[title]:Goods[object])",
    "COUNTA(Stock!A2:INDEX(Stock!C:C,4))",
    'INDIRECT("Stock!B3")',
    'INDIRECT("Stock!"&Z1)',
    "OFFSET(Stock!D2,1,-2)",
    "OFFSET(Stock!D2,Z1,Z1)",
    'VLOOKUP("b",Stock!A:E,2,0)',
    'VLOOKUP("new",Stock!B:E,3,0)',
    'VLOOKUP("b",Stock!A:E,Z1,0)',
    "'Bob''s list'!A1",
]


@pytest.fixture(scope="module")
def formula_results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formulas")
    with xlsxwriter.Workbook(folder / "in.xlsx") as book:
        add_stock(book).add_table("A1:E4", {"name": "Goods", "columns": [{"header": name} for name in HEADER]})
        sums = book.add_worksheet("Sums")
        book.add_worksheet("Bob's list").write_formula("A1", "=Stock!B3", None, OLD)
        for name, formula in NAMES.items():
            book.define_name(name, formula)
        for column, formula in enumerate(KEPT + DROPPED, 30):
            sums.write_formula(2, column, formula, None, OLD)
    fill_blanks(folder / "in.xlsx", folder / "out.xlsx")
    return dict(zip(KEPT + DROPPED, results(folder / "out.xlsx", "Sums", "A3:ZZ3")[30:], strict=False))


@pytest.mark.parametrize("formula", KEPT + DROPPED)
def test_only_a_formula_that_reads_a_written_cell_loses_its_result(formula_results, formula):
    assert formula_results[formula] == (OLD if formula in KEPT else None)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("Goods[[#This Row],[cost]]*2", [OLD, OLD, OLD]),
        ("[@cost]*2", [OLD, OLD, OLD]),
        ("COUNTA(A3:Stock!C3)", [None, None, None]),
        ("[@attribute]", [OLD, None, OLD]),
        ("[@[title]:[object]]", [OLD, None, OLD]),
    ],
)
@pytest.mark.parametrize("notes", [False, True])
def test_a_tables_calculated_column_is_traced_row_by_row(source, out, formula, expected, notes):
    with xlsxwriter.Workbook(source) as book:
        sheet = add_stock(book)
        sheet.add_table("A1:F4", {"name": "Goods", "columns": [{"header": name} for name in [*HEADER, "price"]]})
        for row in 1, 2, 3:
            sheet.write_formula(row, 5, "=PLACEHOLDER", None, OLD)
    replace_in(source, ("PLACEHOLDER", formula))
    fill_blanks(source, out, notes=notes)
    assert results(out, "Stock", "F2:F4") == expected


def test_shared_formulas_and_long_chains_are_traced(source, out):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book)
        sums = book.add_worksheet("Sums")
        for row in 2, 3, 4:
            sums.write_formula(f"A{row}", "=FIRST" if row == 2 else "=LATER", None, OLD)
        for row in range(1, 2001):  # Each reads the one below it.
            sums.write_formula(f"C{row}", f"=C{row + 1}" if row < 2000 else "=A3", None, OLD)
    first = '<f t="shared" si="0" ref="A2:A4">Stock!B2&amp;Stock!$B$2</f>'
    replace_in(source, ("<f>FIRST</f>", first), ("<f>LATER</f>", '<f t="shared" si="0"/>'))
    fill_blanks(source, out)
    assert results(out, "Sums", "A2:A4") == [OLD, None, OLD]
    assert set(results(out, "Sums", "C1:C2000")) == {None}


def add_spills(book):
    sums = book.add_worksheet("Sums")
    sums.write_dynamic_array_formula("A1:A3", "=LEN(Stock!B2:B4)*2", None, OLD)
    sums.write_dynamic_array_formula("B1:B3", "=Stock!D2:D4*2", None, OLD)
    for place in "A2", "A3", "B2", "B3":
        sums.write(place, OLD)
    sums.write_formula("C1", "=A2+1", None, OLD)


def test_a_spill_loses_all_of_its_results_or_none(source, out, caplog):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book)
        add_spills(book)
    fill_blanks(source, out)
    assert results(out, "Sums", "A1:C3") == [None, OLD, None] * 3
    assert "4 formula cell(s)" in caplog.text


@pytest.mark.parametrize(
    ("area", "expected"),
    [("B2:B4", [None, None, None]), ("B2:C2", [None, "new", "new"]), ("B1:B2", [None, "new", "new"])],
)
def test_a_blank_merged_cell_is_untouched(source, out, area, expected):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book, ["a", "b", "c"]).merge_range(area, "attribute" if area == "B1:B2" else "")
    fill_blanks(source, out)
    assert results(out, "Stock", "B2:B4") == expected
    assert parts_of(out)[SHEET].count(">new<") == {"B2:B4": 3, "B2:C2": 4, "B1:B2": 5}[area]


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("hat_x005F_x1024_.jpg", "hat_x1024_.jpg"),
        ("_x005F_x005F_", "_x005F_"),
        ("box005F_1", "box005F_1"),
        ("_xD83D__xde00_", "😀"),
        ("_xD83D_ a_x000D_b", "_xD83D_ a\rb"),
    ],
)
def test_text_is_decoded_once(source, out, inline, stored, text):
    with xlsxwriter.Workbook(source, {"constant_memory": inline}) as book:
        add_stock(book, [["PLACEHOLDER", None, "hat"]])
    replace_in(source, ("PLACEHOLDER", stored))
    fill_blanks(source, out, text)
    assert shown(out)[1] == [text, text, "hat"]


@given(st.lists(st.sampled_from(["_", "_x", "005F", "0041", "D83D", "x", "\x0b", "\uffff", "😀"])).map("".join))
def test_any_text_survives_its_escapes(text):
    assert unescaped(escaped(text)) == text


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize(
    ("given", "code", "text", "expected"),
    [
        (datetime.date(2024, 5, 6), "dd.mm.yyyy", "2024-05-06", datetime.datetime(2024, 5, 6)),
        (datetime.date(2024, 5, 6), "mmm yy", "2025-01-01", datetime.datetime(2025, 1, 1)),
        (datetime.datetime(2024, 5, 6, 7), "d/m/yy h:mm", "2024-05-06 07:00:00", datetime.datetime(2024, 5, 6, 7)),
        (datetime.time(7, 30), "hh:mm", "07:30:00", datetime.time(7, 30)),
        (123, "00000", "00123", 123),
        (123, "00000", "00045", 45),
    ],
)
def test_a_written_date_or_code_is_stored_as_its_column_is(source, out, from_1904, given, code, text, expected):
    with xlsxwriter.Workbook(source, {"date_1904": from_1904}) as book:
        sheet = add_stock(book, ROWS[:2])
        sheet.write("B2", given, book.add_format({"num_format": code}))
        sheet.write_blank("B3", None, book.add_format({"bold": True}))
    fill_blanks(source, out, text)
    cell = openpyxl.load_workbook(out).active["B3"]
    assert (cell.value, cell.number_format, cell.font.bold) == (expected, code, True)
    assert shown(out)[2][1] == text


@pytest.mark.parametrize(("text", "expected"), [("38", 38), ("soon", "soon")])
def test_a_cells_date_format_makes_no_date_of_another_value(source, out, text, expected):
    with xlsxwriter.Workbook(source) as book:
        sheet = add_stock(book, [["a", 38, "hat"], ["b", None, "hat"]])
        sheet.write_blank("B3", None, book.add_format({"num_format": "yyyy-mm-dd"}))
    fill_blanks(source, out, text)
    assert results(out, "Stock", "B3:B3") == [expected]


@pytest.mark.parametrize(
    ("stored", "code", "text"),
    [
        ("123.0", "00000", "00123"),
        ("1.23E2", "00000;@", "00123"),
        ("-12", "00000", "-12"),
        ("1.5", "00000", "1.5"),
        ("1E-12", "General", "0.000000000001"),
        ("0.30000000000000004", "General", "0.3"),
        ("4006381333931", "yyyy-mm-dd", "4006381333931"),
    ],
)
def test_a_number_is_read_as_it_is_shown(source, stored, code, text):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book).write("A2", OLD, book.add_format({"num_format": code}))
    replace_in(source, (f"<v>{OLD}</v>", f"<v>{stored}</v>"))
    assert shown(source)[1][0] == text


def test_a_date_gains_no_time_in_parquet_and_a_time_is_not_lost(source, tmp_path):
    day, moment = datetime.date(2024, 5, 6), datetime.datetime(2024, 5, 6, 7)
    with xlsxwriter.Workbook(source, {"default_date_format": "yyyy-mm-dd"}) as book:
        add_stock(book, [["a", "red", "hat", day, day], ["b", None, "hat", day, moment]])
    fill_blanks(source, tmp_path / "out.parquet")
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert table["cost"].to_pylist() == [day, day]
    assert table[4].to_pylist() == [datetime.datetime(2024, 5, 6), moment]


OTHER_WRITERS = {
    "strict": [
        ("schemas.openxmlformats.org/spreadsheetml/2006/main", "purl.oclc.org/ooxml/spreadsheetml/main"),
        ("schemas.openxmlformats.org/officeDocument/2006/rel", "purl.oclc.org/ooxml/officeDocument/rel"),
    ],
    "empty fill": [('<fill><patternFill patternType="none"/></fill>', "<fill/>")],
    "unknown attribute": [("<pageMargins ", '<pageMargins gutter="1" '), ("<workbookView ", '<workbookView odd="1" ')],
    "other names": [(r"workbook\.xml", "book.xml"), (r"styles\.xml", "looks.xml"), (r"sharedStrings\.xml", "s.xml")],
    "other folder": [("xl/", "book/")],
    "absolute targets": [('Target="worksheets/sheet', 'Target="/xl/Worksheets/Sheet')],
    "no places": [(r'<row r="\d+"', "<row"), (r'<c r="A\d+"', "<c")],
}


@pytest.mark.parametrize("writer", OTHER_WRITERS)
def test_a_workbook_from_another_writer_is_edited_like_any_other(source, out, tmp_path, writer):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book).write("D2", 7, book.add_format({"num_format": "000"}))
        add_spills(book)
    fill_blanks(source, tmp_path / "usual.xlsx", notes=True)
    replace_in(source, *OTHER_WRITERS[writer])
    fill_blanks(source, out, notes=True)
    assert shown(out) == shown(tmp_path / "usual.xlsx")
    parts = parts_of(out)
    assert list(parts) == list(parts_of(source))
    whole = "".join(parts.values())
    assert (whole.count("</f>"), whole.count(f"<v>{OLD}</v>")) == (3, 3)


@pytest.mark.parametrize("damage", [("</sheets>", ""), ("<f>A2", "<f><A2")])
def test_a_damaged_workbook_is_refused_with_the_cause(source, out, damage):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book)
        add_spills(book)
    replace_in(source, damage)
    with pytest.raises(NovelpairError, match=r"workbook.*line \d"):
        fill_blanks(source, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [("A1:E4", "A1:K4"), ("A1:C4", "A1:K4"), ("B1:G9", "B1:K9"), ("A1:E1", "A1:K1"), ("A1:Z4", "A1:Z4")],
)
def test_note_columns_are_inside_the_filter(source, out, before, after):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book, name="Bob's stock").autofilter(before)
        add_stock(book, name="Old").autofilter("A1:E4")
    fill_blanks(source, out, notes=True)
    assert [sheet.auto_filter.ref for sheet in openpyxl.load_workbook(out)] == [after, "A1:E4"]
    names = re.findall("!([^<]+)</definedName>", parts_of(out)["xl/workbook.xml"].replace("$", ""))
    assert names == [after, "A1:E4"]


@pytest.mark.parametrize(
    ("columns", "options", "still_hidden"),
    [("F:XFD", {"hidden": True}, [(12, 16384)]), ("D:G", {"hidden": True}, [(4, 5)]), ("H:H", {}, [])],
)
def test_note_columns_are_visible(source, out, columns, options, still_hidden):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book).set_column(columns, None if options else 0, None, options)
    fill_blanks(source, out, notes=True)
    spans = openpyxl.load_workbook(out).active.column_dimensions.values()
    assert [(span.min, span.max) for span in spans if span.hidden or not span.width] == still_hidden


def test_note_columns_are_visible_where_columns_have_no_width_by_default(source, out):
    with xlsxwriter.Workbook(source) as book:
        add_stock(book)
    replace_in(source, ("<sheetFormatPr ", '<sheetFormatPr defaultColWidth="0" '))
    fill_blanks(source, out, notes=True)
    assert list(openpyxl.load_workbook(out).active.column_dimensions) == list("FGHIJK")


def test_a_table_that_note_columns_cannot_join_is_named(source, out, caplog):
    with xlsxwriter.Workbook(source) as book:
        sheet = add_stock(book)
        sheet.add_table("A1:E4", {"name": "Goods", "columns": [{"header": name} for name in HEADER]})
        sheet.write_column("G1", ["VAT", 0.2])
    fill_blanks(source, out, notes=True)
    assert 'could not join the Table "Goods"' in caplog.text
    assert results(out, "Stock", "G1:H2") == ["VAT", "object_status", 0.2, "given"]


def test_libreoffice_shows_a_written_date_and_calculates_a_spill_in_strict_ooxml(source, out, tmp_path):
    with xlsxwriter.Workbook(source) as book:
        sheet = add_stock(book)
        sheet.write("B2", datetime.date(2024, 5, 6), book.add_format({"num_format": "dd.mm.yyyy"}))
        sheet.set_column("F:XFD", None, None, {"hidden": True})
        sheet.autofilter("A1:C4")
        add_spills(book)
    replace_in(source, *OTHER_WRITERS["strict"])
    fill_blanks(source, out, "2024-05-06", notes=True)
    every_sheet = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", every_sheet, out], cwd=tmp_path, check=True)
    row = records(tmp_path / "out-Stock.csv")[1]
    assert (row["attribute"], row["attribute_status"]) == ("06.05.2024", "filled")
    lines = (tmp_path / "out-Sums.csv").read_text().splitlines()
    assert [line.split(",")[0] for line in lines] == ["10", "10", "6"]
