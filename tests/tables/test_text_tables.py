"""A valid text table is read as its format says, and filling it changes nothing else."""

import csv
import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from writing_back import fill_blanks

from novelpair.data.headers import Role, read_table

HEADER = ["title", "attribute", "object", "note", "more"]


def write(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def read(path, **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, strict=True, **dialect))


@st.composite
def tables(draw):
    """Some cells have lines with as many separators as a row."""
    delimiter = draw(st.sampled_from(",;\t|"))
    line = st.lists(st.sampled_from(["S", "XL", "40", "", '"', "title", "a.jpg"]), max_size=6).map(delimiter.join)
    chart = st.lists(line, min_size=2, max_size=3).map("\n".join)
    scraps = st.lists(st.sampled_from([*',;\t|"\n x赤', "\r\n", "&amp;"]), max_size=8).map("".join)
    cell = chart | scraps | st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=5)
    body = st.tuples(st.sampled_from(["", "red"]), st.sampled_from(["", "hat"]), cell, cell)
    rows = [HEADER, *([f"t{number}", *row] for number, row in enumerate(draw(st.lists(body, min_size=1, max_size=5))))]
    order = draw(st.permutations(range(len(HEADER))))
    return delimiter, [[row[column] for column in order] for row in rows]


@settings(max_examples=80)
@given(tables(), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.sampled_from(["\n", "\r\n"]), st.booleans())
@example((",", [HEADER, ["t", "", "hat", "", "Sizes:\nS,M,L,XL,XXL"]]), csv.QUOTE_MINIMAL, "\r\n", True)
@example(("\t", [HEADER, ["t", "", "hat", "", "Sizes:\nS\tM\tL\tXL\tXXL"]]), csv.QUOTE_MINIMAL, "\n", True)
@example((";", [HEADER, ["t", "", "hat", "", "Soft\na&amp;b&lt;c&gt;d&nbsp;e"]]), csv.QUOTE_MINIMAL, "\r\n", True)
@example((",", [HEADER, ["t", "", "hat", "a.jpg", "See\nu,red,hat,b.jpg,too"]]), csv.QUOTE_MINIMAL, "\n", False)
@example((";", [HEADER, ["t", "", "hat", "a,title,b", ""]]), csv.QUOTE_MINIMAL, "\n", False)
def test_filling_any_valid_table_changes_only_its_blanks(tmp_path_factory, table, quoting, end, notes):
    delimiter, rows = table
    folder = tmp_path_factory.mktemp("valid")
    write(folder / "in.txt", rows, delimiter=delimiter, quoting=quoting, lineterminator=end)
    fill_blanks(folder / "in.txt", folder / "out.txt", 'new "one"', notes)
    labels = [name in ("attribute", "object") for name in rows[0]]
    expected = [[cell or 'new "one"' * is_label for cell, is_label in zip(row, labels, strict=True)] for row in rows]
    filled = read(folder / "out.txt", delimiter=delimiter)
    assert [row[: len(HEADER)] for row in filled] == expected
    assert {len(row) for row in filled} == {len(HEADER) + 6 * notes}


def test_a_stray_quotation_mark_elsewhere_splits_no_description(tmp_path):
    text = 'title,attribute,object,note,more\n15" bag,{0},hat,"a, b",\nt,{0},hat,,"Sizes:\nS,M,L,XL,XXL"\n'
    (tmp_path / "in.csv").write_text(text.format(""))
    fill_blanks(tmp_path / "in.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text.format("new")


def test_a_feed_without_photos_that_quotes_nothing_loses_no_row(tmp_path):
    titles = ["plain", '"Luna dress', "plain too", 'chest 40"']
    (tmp_path / "in.tsv").write_text("title\tattribute\tobject\n" + "".join(f"{title}\tred\that\n" for title in titles))
    assert [row.cells[0] for row in fill_blanks(tmp_path / "in.tsv", tmp_path / "out.tsv").rows] == titles


def test_english_with_a_few_signs_is_windows_1252(tmp_path):
    phrases = ["Men’s shirt", "Lycra® top", "Wash at 30°C", "£20 off", "“Luna”™", "Café – new", "GORE-TEX®™ boot"]
    for seed in range(60):
        chance = random.Random(seed)
        titles = chance.choices(phrases, k=chance.randint(1, 4)) + ["Plain cotton shirt"] * chance.randint(0, 40)
        write(tmp_path / "in.csv", [["title"], *([title] for title in titles)], "cp1252")
        table = read_table(tmp_path / "in.csv", {"title": Role("title", required=True)})
        assert [cells[0] for _, cells in table.rows] == titles


@pytest.mark.parametrize("out", ["out.csv", "out.tsv"])
@pytest.mark.parametrize(
    ("value", "guard"),
    [(value, "\t") for value in ("+cmd", "-2+3", "=A1", "@x", "-A1", "+1-1", "-1e3*2", "＝1")]
    + [(value, "") for value in ("-5", "+2.5", "-0,75", "-.5", "-10%", "A+", "Red (dark)")],
)
def test_a_new_value_is_no_formula_and_a_number_stays_one(tmp_path, out, value, guard):
    write(tmp_path / "in.csv", [HEADER[:3], ["a", "red", "hat"], ["b", "", "hat"]])
    fill_blanks(tmp_path / "in.csv", tmp_path / out, value, notes=True)
    row = read(tmp_path / out, delimiter="," if out == "out.csv" else "\t")[2]
    assert [cell for cell in row if value in cell] == [guard + value] * 2


def test_a_misnamed_text_table_is_written_as_its_output_is_named(tmp_path):
    write(tmp_path / "in.xlsx", [HEADER[:3], ["a", "", "hat"]])
    fill_blanks(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    assert (tmp_path / "out.xlsx").read_bytes().startswith(b"PK")
