"""The report, `review` and `compare`, for a table of titles."""

import re

import pytest
from playwright.sync_api import expect
from samples import records, write_csv
from titled import COLUMNS, HEADER, export

import novelpair

pytest_plugins = ["titled"]
NOT_ABOUT_ROWS = re.compile(r"\b(photos?|images?|paths?|pairs?|AUC|unseen)\b", re.IGNORECASE)
PADDING = "with a very long name that goes on and on " * 8


@pytest.fixture(scope="module")
def poor_folder(once):
    """Its colours were shuffled."""

    def make(folder):
        rows = [[*row[:3], other[3], *row[4:]] for row, other in zip(export(200), export(200, seed=1), strict=True)]
        novelpair.train(write_csv(folder.with_suffix(".csv"), [HEADER, *rows]), **COLUMNS).save(folder)

    return once("poor-titled", make)


def opened(page, path):
    page.goto(path.as_uri())
    assert not NOT_ABOUT_ROWS.search(page.locator("main").text_content().replace(str(path.parent), ""))
    assert page.locator(".absent").count() == 0
    return page


def cells_of(page, region):
    rows = page.get_by_role("region", name=region).locator("tbody tr").all()
    return {row.locator("th").inner_text(): row.locator("td").all_inner_texts() for row in rows}


def test_every_figure_of_the_report_is_its_commands(page, cli, titled, titled_folder, tmp_path):
    rows = export(150, seed=4, silent=0.3)
    for place, row in enumerate(rows[:90]):
        for column in [[2], [3], [3, 5], [2, 3, 4, 5]][place % 4]:
            row[column] = ""
    table = write_csv(tmp_path / "shop.csv", [HEADER, *rows])
    cli("report", titled_folder / "model", table, "--out", tmp_path / "r.html")
    opened(page, tmp_path / "r.html")
    expect(page.locator("h1")).to_have_text(f"Report on {titled_folder / 'model'}")
    expect(page.locator("h2").first).to_have_text("What fill would do to shop.csv")

    by_bar = cells_of(page, "Blanks by bar")
    assert len(by_bar) == 4
    for bar, shown in by_bar.items():
        filled = titled.fill(table, tmp_path / "f.csv", min_precision=float(bar))
        counts = {}
        for name, own in filled.fields.items():
            left = own["review"] + own["skipped"]
            right = round(filled.expected_right[name])
            counts[name] = [150 - own["given"], own["filled"], right, left, own["not_applicable"]]
        totals = [str(sum(column)) for column in zip(*counts.values(), strict=True)]
        assert shown == totals
        if bar == "0.9":
            assert cells_of(page, "Blanks by field") == {name: list(map(str, own)) for name, own in counts.items()}
            assert page.locator("#work b").all_inner_texts() == totals[1:4] and "0" not in totals

    evaluation = novelpair.evaluate(titled, table, world="open")
    for name, shown in cells_of(page, "Fields").items():
        own, expected = evaluation.fields[name], titled.summary.expected.fields[name]
        figures = len(titled.schema.field(name).values), own["images"], own["accuracy"], expected.accuracy
        assert [float(cell.rstrip("%")) for cell in shown[:4]] == pytest.approx(figures, abs=0.5)
    expect(page.locator("main")).to_contain_text(f"right in {evaluation.row_accuracy:.0f}% of the rows")


def test_a_table_with_no_labels_gets_the_forecast_alone(desktop, titled, tmp_path):
    table = write_csv(tmp_path / "new.csv", [row[:2] for row in [HEADER, *export(20, seed=4)]])
    novelpair.write_report(titled, table, tmp_path / "r.html")
    expect(opened(desktop, tmp_path / "r.html").locator("#work")).to_contain_text("of 80 blank cells")


def test_every_mistake_can_be_reached_and_one_in_400_shows(desktop, titled, tmp_path, monkeypatch):
    monkeypatch.setattr("novelpair.report.page.evaluation_of", None)  # It scores every pair, which takes minutes.
    rows = export(400, seed=6)
    wrong = [row for row in rows if row[3] == "Red"][:14]
    for row in wrong:
        row[3] = "Black"
    wrong[0][1] += f" {PADDING}"
    next(row for row in rows if row[2] == "Belts")[2] = "Watches"
    novelpair.write_report(titled, write_csv(tmp_path / "shop.csv", [HEADER, *rows]), tmp_path / "r.html")
    page = opened(desktop, tmp_path / "r.html")
    assert re.fullmatch(r"99\.[5-8]%", cells_of(page, "Fields")["type"][2])
    confusion = page.locator(".confusion", has_text="Black taken for Red")
    confusion.get_by_text("9 more rows").click()
    assert confusion.locator("li").all_inner_texts() == [f"Row {rows.index(row) + 2} {row[1].strip()}" for row in wrong]


@pytest.mark.parametrize("has_seen_the_rows", [False, True])
def test_review_lists_unknown_values_first(cli, titled_folder, tmp_path, has_seen_the_rows):
    rows = export(150, seed=0, silent=0.2) if has_seen_the_rows else export(150, seed=3)
    black = [row for row in rows if " black " in row[1]]
    black[0][3], black[1][3], black[2][3] = "Red", "Blakc", "Ebony"
    black[3][1], black[3][3] = "Acme belt", "Gren"
    black[4][1], black[4][3] = black[4][1].replace("black", "turquoise"), "Turquoise"
    table = write_csv(tmp_path / "shop.csv", [HEADER, *rows])
    printed = cli("review", table, "--model", titled_folder / "model")
    assert black[1][1] in printed and not NOT_ABOUT_ROWS.search((printed + cli.errors).replace(str(tmp_path), ""))
    found = [line.split()[2:4] for line in printed.splitlines()[1:] if line.split()[1] == "colour"]
    assert sorted(found[:3]) == [["Blakc", "Black"], ["Ebony", "Black"], ["Gren", "Green"]]
    assert ["Red", "Black"] in found[3:] and "text has too: Turquoise" in cli.errors


def test_the_marked_words_of_a_long_title_show(page, cli, titled_folder, tmp_path):
    rows = export(60, seed=3)
    rows[0][1:] = f"Acme {PADDING}tailored red belt", "Belts", "Redd", "Accessories", ""
    table = write_csv(tmp_path / "shop.csv", [HEADER, *rows])
    cli("review", table, "--model", titled_folder / "model", "--out", tmp_path / "s.html")
    card = opened(page, tmp_path / "s.html").locator("figure").first
    expect(card.locator("mark")).to_have_text(["red"])
    assert card.evaluate("card => [...card.querySelectorAll('div')].every(e => e.scrollHeight <= e.clientHeight)")


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_rows_get_no_verdict(titled, poor_folder, tmp_path, count):
    poor = novelpair.load(poor_folder)
    rows = export(60, seed=2)
    wins = novelpair.compare(titled, poor, write_csv(tmp_path / "all.csv", [HEADER, *rows])).disagreements
    few = [rows[cell.row - 2] for cell in wins if (cell.winner, cell.field) == ("a", "colour")][:count]
    result = novelpair.compare(titled, poor, write_csv(tmp_path / "few.csv", [HEADER, *few]))
    assert result.rows.difference == 100 and not result.rows.excludes_zero and "too few" in result.verdict()


def test_a_comparison_names_the_rows_that_each_model_wins(page, cli, titled_folder, poor_folder, tmp_path):
    table = write_csv(tmp_path / "checked.csv", [HEADER, *export(60, seed=2)])
    printed = cli("compare", titled_folder / "model", poor_folder, table, "--out", tmp_path / "c.html")
    assert "A is better" in printed and not NOT_ABOUT_ROWS.search((printed + cli.errors).replace(str(tmp_path), ""))
    win = opened(page, tmp_path / "c.html").locator("section", has_text="colour").locator("li").first.inner_text()
    row = records(table)[int(win.split()[1]) - 2]
    assert f"{row['title']} {row['colour']}, not " in win


def test_a_shops_models_compare_whichever_pair_each_has(titled, tmp_path):
    table = write_csv(tmp_path / "other.csv", [HEADER, *export(120, seed=8)])
    other = novelpair.train(table, object_column="type", attribute_column=["category", "colour"])
    checked = write_csv(tmp_path / "checked.csv", [HEADER, *export(60, seed=2, silent=0.3)])
    result = novelpair.compare(titled, other, checked)
    assert {name: figures.b for name, figures in result.fields.items()} == pytest.approx(
        {name: figures["accuracy"] for name, figures in novelpair.evaluate(other, checked).fields.items()}
    )
