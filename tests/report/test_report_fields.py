import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from samples import write_csv
from titled import COLUMNS, HEADER, export

import novelpair
from novelpair.report.sheets import write_contact_sheet

pytest_plugins = ["shop_fixtures", "titled"]


def test_the_report_has_every_field(page, shop_model, shop_table, tmp_path):
    novelpair.write_report(shop_model, shop_table, tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("main")).not_to_contain_text(re.compile("AUC|new pair|search", re.IGNORECASE))
    expect(page.locator(".fields tbody th")).to_have_text(["type", "colour", "tone", "marks (F1)"])

    test = novelpair.read_dataset(shop_table, schema=shop_model.schema).part("test")
    tones = Counter(test.codes["tone"].tolist())
    del tones[-1]
    figures = novelpair.evaluate(shop_model, shop_table).fields["tone"]
    shares = figures["accuracy"], shop_model.summary.expected.fields["tone"].accuracy
    shares += (100 * max(tones.values()) / tones.total(),)
    cells = page.locator(".fields tbody tr").nth(2).locator("td").all_inner_texts()
    assert cells[:5] == ["2", str(tones.total()), *(f"{share:.0f}%" for share in shares)]


def test_mistakes_follow_the_models_bias(model_folder, photos, tmp_path):
    shares = []
    for new_share in 0.01, 0.99:
        model = novelpair.load(model_folder, new_share=new_share)
        data = novelpair.read_dataset(photos).part("test")
        data = replace(data, paths=np.roll(data.paths, 7))  # So that there are mistakes.
        novelpair.write_report(model, data, tmp_path / "r.html")
        as_seen = []
        for truth, found in zip(data.vocabulary.decode(data.labels), model.predict(data.paths.tolist()), strict=True):
            if truth not in model.seen_pairs:
                as_seen.append(found.tags[0].seen)
        (share,) = re.findall(r"(\d+)% of all photos of new pairs", (tmp_path / "r.html").read_text())
        assert share == f"{100 * np.mean(as_seen):.0f}"
        shares.append(share)
    assert shares[0] != shares[1]


def test_a_long_label_that_the_model_lacks_is_a_mistake(page, model, photos, tmp_path):
    data = novelpair.read_dataset(photos)
    objects, attributes = data.schema.fields
    objects = replace(objects, values=tuple(name + "x" * 300 for name in objects.values))
    novelpair.write_report(
        model, replace(data, schema=replace(data.schema, fields=(objects, attributes))), tmp_path / "r.html"
    )
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("main")).to_contain_text("never trained on")
    expect(page.locator("main")).not_to_contain_text("No photo")
    expect(page.locator("h3").first).to_contain_text("taken for")


def test_a_long_caption_leaves_the_grid_alone(page, model, photos, tmp_path):
    long = shutil.copy(photos.parent / "images/000.png", tmp_path / f"{'w' * 200}.png")
    write_contact_sheet(model.search([long], "red"), tmp_path / "s.html")
    page.goto((tmp_path / "s.html").as_uri())
    assert page.locator("figcaption").bounding_box()["height"] < 80


def test_a_report_may_not_replace_its_table(shop_model, shop_table, tmp_path):
    table = shutil.copy(shop_table, tmp_path / "shop.csv")
    with pytest.raises(novelpair.NovelpairError, match="would be lost"):
        novelpair.write_report(shop_model, table, table)
    assert table.read_bytes() == shop_table.read_bytes()


def test_comparison_and_scores_are_of_complete_rows(shop_model, shop_table, model, tmp_path):
    result = novelpair.evaluate(shop_model, shop_table)
    assert result.images < len(novelpair.read_dataset(shop_table, schema=shop_model.schema).part("test"))
    comparison = novelpair.compare(shop_model, model, shop_table)
    assert comparison.auc.a == pytest.approx(result.auc)
    assert comparison.fields["colour"].a == pytest.approx(result.fields["colour"]["accuracy"])
    novelpair.write_scores(shop_model, shop_table, tmp_path / "s.npz")
    with np.load(tmp_path / "s.npz") as archive:
        assert len(archive["paths"]) == len(archive["scores"]) == len(archive["truth"]) == result.images


def test_benchmark_models_of_different_pairs_do_not_compare(model, photos, tiny):
    data = novelpair.read_dataset(photos, object_column=model.schema.attribute, attribute_column=model.schema.object)
    other = novelpair.train(data, backbone=tiny, settings={"epochs": 2})
    with pytest.raises(novelpair.NovelpairError, match="Compare models that have the same object column"):
        novelpair.compare(model, other, photos)


def test_the_pages_figures_are_those_of_evaluate_and_predict(page, titled, titled_folder, tmp_path):
    table = write_csv(tmp_path / "checked.csv", [HEADER, *export(120, seed=2, silent=0.4), ["x", "", "Belts"]])
    novelpair.write_report(titled, table, tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("[role=note]").last).to_contain_text("row 122")
    expect(page.locator("main")).not_to_contain_text("fewer than 3 training")
    accuracy = novelpair.evaluate(titled, table).fields["colour"]["accuracy"]
    expect(page.locator(".fields tbody b").nth(1)).to_have_text(f"{accuracy:.0f}%")
    titles = write_csv(tmp_path / "titles.csv", [row[:2] for row in [HEADER, *export(120, seed=2, silent=0.4)]])
    left = sum(not row.fields["colour"].accepted for row in titled.predict(titles))
    expect(page.get_by_role("region", name="Bars for colour").locator("tbody tr").nth(1)).to_contain_text(
        f"{100 * (120 - left) / 120:.0f}%"
    )
    expect(page.locator(".confusion li").first).to_contain_text(re.compile(r"Row \d+ [A-Z]"))

    mixed = [[*row[:3], other[3], *row[4:]] for row, other in zip(export(200), export(200, seed=1), strict=True)]
    poor = novelpair.train(write_csv(tmp_path / "poor.csv", [HEADER, *mixed]), **COLUMNS)
    result = novelpair.compare(titled, poor, table)
    assert result.fields["colour"].a == pytest.approx(accuracy) and result.fields["colour"].low > 0
    novelpair.write_comparison(result, tmp_path / "c.html")
    page.goto((tmp_path / "c.html").as_uri())
    for text in "A is better", "checked.csv", "category", "sleeve":
        expect(page.locator("main")).to_contain_text(text)


def test_review_lists_only_suspects_and_marks_the_words(page, cli, titled_folder, tmp_path):
    rows = export(200, seed=3)
    wrong = [row for row in rows if row[3] == "Red"][:5]
    for row in wrong:
        row[3] = "Black"
    table = write_csv(tmp_path / "shop.csv", [HEADER, *rows])
    cli("review", table, "--model", titled_folder / "model", "--out", tmp_path / "s.html")
    page.goto((tmp_path / "s.html").as_uri())
    expect(page.locator("mark")).to_have_text(["red"] * 5)
    assert "too few" in " ".join(novelpair.review(novelpair.read_dataset(table, **COLUMNS)).notes)
