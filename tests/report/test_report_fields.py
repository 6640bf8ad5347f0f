import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import novelpair
from novelpair.report.sheets import write_contact_sheet

pytest_plugins = ["shop_fixtures"]


def test_the_report_leads_with_every_field(page, shop_model, shop_table, tmp_path):
    novelpair.write_report(shop_model, shop_table, tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("table").first.locator("tbody th")).to_have_text(["type", "colour", "tone", "marks (F1)"])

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
    objects = tuple(name + "x" * 300 for name in data.vocabulary.objects)
    novelpair.write_report(
        model, replace(data, vocabulary=replace(data.vocabulary, objects=objects)), tmp_path / "r.html"
    )
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator("main")).to_contain_text("never trained on")
    expect(page.locator("main")).not_to_contain_text("No photo")
    expect(page.locator("h3").first).to_contain_text("tagged as")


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
    assert (comparison.images, comparison.auc.a) == (result.images, pytest.approx(result.auc))
    novelpair.write_scores(shop_model, shop_table, tmp_path / "s.npz")
    with np.load(tmp_path / "s.npz") as archive:
        assert len(archive["paths"]) == len(archive["scores"]) == len(archive["truth"]) == result.images


def test_models_of_different_pairs_do_not_compare(shop_model, shop_table, tiny):
    data = novelpair.read_dataset(shop_table, object_column="type", attribute_column="tone")
    other = novelpair.train(data, backbone=tiny, settings={"epochs": 2})
    with pytest.raises(novelpair.NovelpairError, match="colour with type, but B pairs tone with type"):
        novelpair.compare(shop_model, other, shop_table)
