"""Searching a table's rows, with a model of text alone and with models of photos."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import contents, write_csv
from titled import COLOURS, HEADER, KINDS, export

import novelpair
from novelpair import NovelpairError

pytest_plugins = ["titled", "shop_fixtures"]

STORED = Path(__file__).parents[1] / "stored"
ODD_ROWS = [
    ["TB-77", "Timberland red belt", "", "", "", "", "", "12.50"],
    ["RJ-1", "Borea storm coat", "Rain Jacket", "Blue", "", "", "", "12.50"],
    ["W-9", "Corvo watch with belt strap", "Watches", "Black", "", "", "Kestrel", "7777"],
    ["S-1", "Acme non iron shirt", "Shirts", "Dark Blue", "", "", "", ""],
    ["S-2", "Levi's Café 防水外套", "", "", "", "", "", ""],
    ["S-3", "", "Shirts", "Green", "", "", "", ""],
]
ROWS = [[*row, "", ""] for row in export(200, seed=1, silent=0.3)] + ODD_ROWS
BY_ID = {row[0]: dict(zip(HEADER, row, strict=False)) for row in ROWS}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("rows") / "shop.csv", [[*HEADER, "vendor", "price"], *ROWS])


@pytest.fixture(scope="module")
def index(titled, table):
    return titled.index(table)


def ids(found):
    return [match.row_id for match in found]


def test_every_row_is_found_with_its_id_number_and_title(index):
    assert (len(index), index.skipped) == (len(ROWS), [])
    for number, (sku, title, *_) in enumerate(ROWS, 2):
        best = index.search(sku)[0]
        assert (best.row_id, best.row, best.title, best.path) == (sku, number, title or None, None)


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("Timberland", "TB-77"),
        ("red timberland belts", "TB-77"),
        ("tb-77", "TB-77"),
        ("rain jackets", "RJ-1"),
        ("kestrel", "W-9"),
        ("watch with belt strap", "W-9"),  # As labels, it would be two types.
        ("non-iron shirts", "S-1"),
        ("levis cafe", "S-2"),
        ("外套", "S-2"),
        ('timberland" * ^', "TB-77"),
    ],
)
def test_words_that_name_no_label_find_the_rows_that_have_them(index, phrase, expected):
    found = index.search(phrase)
    assert (ids(found), found.nothing_fits) == ([expected], False)


def test_words_that_no_row_has_together_or_at_all(index):
    found = index.search("timberland kestrel")
    assert (set(ids(found)), found.nothing_fits) == ({"TB-77", "W-9"}, True)
    assert index.search("timberland", where={"type": "Jeans"}).nothing_fits
    for phrase in "zebra shirts", "shirts not zebra", "7777":
        with pytest.raises(NovelpairError, match="no row has it") as error:
            index.search(phrase)
        assert error.value.did_you_mean is None
    with pytest.raises(NovelpairError) as error:
        index.search("shirts -gren, blue")
    assert error.value.did_you_mean == "shirts -Green, blue"


def test_words_can_be_left_out(index):
    found = set(ids(index.search("shirts not dark blue or acme", top_k=999)))
    assert found and not any("Acme" in BY_ID[sku]["title"] or "Blue" in BY_ID[sku]["colour"] for sku in found)


FIELD_OF = dict.fromkeys(COLOURS, "colour") | dict.fromkeys(["Long", "Short"], "sleeve")


@given(
    kind=st.sampled_from(list(KINDS)),
    negation=st.sampled_from(["not", ", not in", "without", "but no", "except", "other than", "that aren't", "(not"]),
    items=st.lists(
        st.tuples(
            st.sampled_from([" or ", " and ", ", ", ", or ", " nor ", "/", " and not "]),
            st.sampled_from(["", "dark ", "very light ", "the "]),
            st.sampled_from(list(FIELD_OF)),
        ),
        min_size=1,
        max_size=4,
    ),
)
def test_no_result_has_an_excluded_value_as_a_given_cell(index, kind, negation, items):
    listed = "".join(joint + shade + value.lower() for joint, shade, value in items).removeprefix(items[0][0])
    found = ids(index.search(f"{kind} {negation} {listed}", top_k=999))
    excluded = {value for _, _, value in items}
    assert not any(BY_ID[sku][FIELD_OF[value]] == value for sku in found for value in excluded)
    excluded |= {"Navy Blue"} if "Blue" in excluded else set()
    fitting = {row[0] for row in ROWS[:200] if row[2] == kind and row[5] and excluded.isdisjoint(row)}
    assert fitting <= set(found)


def test_a_lightly_held_field_rules_nothing_out(titled, tmp_path):
    rows = [
        ["a", "Acme blue long shirt", "Shirts", "Blue", "Apparel", "Long"],
        ["b", "Acme red short shirt", "Shirts", "Red", "Accessories", "Short"],
        ["c", "Acme red long frock", "Dresses", "Red", "Apparel", "Long"],
        ["d", "Acme red short shirt", "Shirts", "Red", "Apparel", "Short"],
    ]
    index = titled.index(write_csv(tmp_path / "shop.csv", [HEADER, *rows]))
    found = index.search("red", like=index.search("blue")[0].id)
    assert (ids(found)[:2], found.nothing_fits) == (["d", "b"], False)
    assert found[1].score > 0.05


def test_a_stored_index_follows_its_table(titled, tmp_path):
    def indexed(rows, name="shop.csv", **options):
        index = titled.index(write_csv(tmp_path / name, [HEADER[:2], *rows]), out=tmp_path / "index", **options)
        return index, (len(index), index.added, index.changed, index.removed)

    rows = [["1", "Acme red shirt"], ["2", "Borea blue belt"], ["3", "Corvo watch"], ["3", "Corvo watch"]]
    index, counts = indexed(rows)
    assert counts == (4, 4, 0, 0)
    belt = index.search("borea")[0].id
    assert indexed(rows[::-1])[1] == (4, 0, 0, 0)
    assert index.search("acme")[0].row == 5

    rows[1][1] = "Zeta green belt"
    assert indexed(rows[1:], prune=True)[1] == (3, 0, 1, 1)
    assert index.search("zeta")[0].id == index.search("green belts")[0].id == belt
    for gone in "acme", "borea":
        with pytest.raises(NovelpairError, match="no row has it"):
            index.search(gone)
    assert indexed([["2", "Helio jeans"]], "another shop.csv")[1] == (4, 1, 0, 0)
    assert len(titled.index([tmp_path / "index", tmp_path / "another shop.csv"]).search("zeta")) == 1


def test_the_commands_speak_of_rows_and_need_no_torch(cli, titled_folder, table, tmp_path):
    model = titled_folder / "model"
    said = cli("index", model, table, "--out", tmp_path / "index") + cli.errors
    said += cli("search", model, tmp_path / "index", "--query", "timberland") + cli.errors
    assert re.search(r"row 202 +TB-77 +Timberland red belt\n", said)
    for phrase in "zebra", "red green shirts", "not", "the":
        said += cli("search", model, table, "--query", phrase, status=1)
    assert not re.search("image|photo|path|pair", said.replace(str(tmp_path), ""))
    (best,) = cli("search", model, table, "--query", "timberland", "--json")["results"]
    assert best == {"path": None, "score": 1, "row_id": "TB-77", "row": 202, "title": "Timberland red belt"}

    program = "import sys, novelpair; novelpair.load(sys.argv[1]).search(sys.argv[2], 'acme'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program, model, table], capture_output=True, text=True, check=True)
    assert "torch" not in modules.stdout.split()


def test_the_sheet_of_rows(page, cli, titled_folder, table, tmp_path):
    search = "search", titled_folder / "model", table, "--query", "shirts not red"
    best = cli(*search, "--sheet", tmp_path / "s.html", "--json")["results"][0]
    page.goto((tmp_path / "s.html").as_uri())
    assert page.inner_text("h1") == "Shirts, not red"
    assert f"{best['title']}\n{best['row_id']}, row {best['row']}" in page.locator("li").first.inner_text()
    assert "photo" not in page.inner_text("body")


@pytest.fixture
def mixed(photos, tmp_path):
    """Files 000 to 009 are the red bars, 010 to 019 the red discs, and 070 to 079 the green ones."""
    for name in "000", "010", "070", "071":
        shutil.copy(photos.parent / f"images/{name}.png", tmp_path)
    (tmp_path / "bad.png").write_bytes(b"damaged")
    rows = [
        ["sku", "title", "path", "type", "object"],
        ["A1", "Small plate", "010.png", "", ""],
        ["A2", "Large plate", "010.png", "", ""],
        ["B1", "Coaster", "070.png", "", ""],
        ["B1", "", "071.png", "", ""],
        ["C1", "Hoop", "", "ring", "ring"],
        ["D1", "Ruler", "bad.png", "", ""],
        ["E1", "Stick", "000.png", "", ""],
    ]
    return write_csv(tmp_path / "shop.csv", rows)


@pytest.mark.parametrize("which", ["model", "shop_model"])
def test_each_product_is_one_result_whatever_its_photos(request, which, mixed, tmp_path):
    model = request.getfixturevalue(which)
    index = model.index(mixed, out=tmp_path / "index")
    assert [Path(skipped.path).name for skipped in index.skipped] == ["bad.png"]
    found = index.search("red discs", top_k=99)
    assert ids(found)[:2] == ["A1", "A2"]
    photos = {match.row_id: match.path and Path(match.path).name for match in found}
    assert photos == {"A1": "010.png", "A2": "010.png", "B1": "070.png", "C1": None, "D1": None, "E1": "000.png"}
    assert len(found) == 6
    assert [index.search(phrase)[0].row_id for phrase in ("rings", "ruler", "large")] == ["C1", "D1", "A2"]
    alike = index.search(like=tmp_path / "071.png")[0]
    assert (alike.row_id, alike.row, alike.score) == ("B1", 4, pytest.approx(1, abs=1e-4))
    again = model.index(mixed, out=tmp_path / "index", prune=True)
    assert (len(again), again.added, again.changed, again.removed) == (6, 0, 0, 0)


def test_a_row_takes_the_place_of_its_photo(model, mixed, tmp_path):
    before = model.index(tmp_path / "000.png", out=tmp_path / "index").id_of(tmp_path / "000.png")
    index = model.index(mixed, out=tmp_path / "index")
    assert (len(index), index.search("stick")[0].id) == (6, before)
    mixed.write_text(mixed.read_text().replace("000.png", ""))
    assert model.index(mixed, out=tmp_path / "index").search("stick")[0].path is None


def test_the_sheet_names_the_rows_of_photos(page, cli, model_folder, mixed, tmp_path):
    cli("search", model_folder, mixed, "--query", "red discs", "--sheet", tmp_path / "s.html")
    page.goto((tmp_path / "s.html").as_uri())
    assert "Small plate\nA1, row 2" in page.locator("figcaption").first.inner_text()


@pytest.mark.parametrize("is_read_only", [False, True])
def test_the_stored_sample_of_rows_opens(tmp_path, monkeypatch, is_read_only):
    """Made with the first release's model of vectors: a row with two photos, one with one, and one with none."""
    shutil.unpack_archive(STORED / "index/version-3.zip", tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr("os.access", lambda path, mode: not (is_read_only and Path(path) == tmp_path))
    model = novelpair.load(STORED / "version-1/models/auto")
    index = model.index(tmp_path)
    found = [index.search(phrase)[0] for phrase in ("kestrel", "B-2", model.attributes[0])]
    assert [(match.row_id, match.row, match.title, match.path) for match in found] == [
        ("A-1", 2, "Trail boot", "/shop/0.jpg"),
        ("B-2", 4, "Town shoe", "/shop/2.jpg"),
        ("C-3", 5, "Gift card", None),
    ]
    assert index.search(like=found[1].id)[0].row_id == "B-2"
    assert not is_read_only or contents(tmp_path) == before
