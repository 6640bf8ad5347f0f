from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from samples import HOSTILE, QUICK

import novelpair


def all_images_show(page):
    return page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 0)")


def test_the_report(page, cli, model, model_folder, photos, tmp_path):
    cli("report", model_folder, photos, "--out", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    result = novelpair.evaluate(model, photos, world="open")
    expect(page.locator(".tiles b").first).to_have_text(f"{result.calibrated.unseen:.0f}%")
    expect(page.locator(".map thead")).to_contain_text(HOSTILE)
    expect(page.locator(".map td.unseen")).to_have_count(2)
    expect(page.locator(".tiles")).not_to_contain_text("search")
    assert all_images_show(page) and page.locator("script, [role=note]").count() == 0
    for name in "Fields", "Accuracy":
        page.keyboard.press("Tab")
        expect(page.get_by_role("region", name=name)).to_be_focused()


def test_a_report_on_training_photos_says_so(model, photos, tmp_path):
    novelpair.write_report(model, replace(novelpair.read_dataset(photos), splits=None), tmp_path / "r.html")
    assert f"was trained on {model.summary.images} of these rows" in (tmp_path / "r.html").read_text()


@pytest.fixture(scope="module")
def large_report(once):
    def make(path):
        random = np.random.default_rng(0)
        labels = np.stack([np.arange(1800) % 400, random.permutation(1800) % 600], axis=1)
        labels = np.vstack([labels, labels[:40], labels[:40] // 2])
        names = (
            [f"{kind} number {i}" for i in column]
            for kind, column in zip(("attribute", "object"), labels.T, strict=True)
        )
        data = novelpair.from_arrays(random.normal(size=(1880, 8)), *names, ["train"] * 1800 + ["val"] * 80)
        novelpair.write_report(novelpair.train(data, method="visprod", settings=QUICK), data, path, split="val")

    return once("large.html", make)


def test_the_report_stays_small_at_400_by_600_labels(page, large_report):
    page.goto(large_report.as_uri())
    expect(page.get_by_alt_text("for every pair")).to_be_visible()
    assert page.locator(".map td").count() == 800 and large_report.stat().st_size < 2e6


def test_a_report_without_unseen_images_says_why(model, photos, tmp_path):
    novelpair.write_report(model, photos, tmp_path / "r.html", split="train")
    assert "n/a because no image is of an unseen pair" in (tmp_path / "r.html").read_text()


def test_the_contact_sheet(page, cli, model_folder, photos, tmp_path):
    cli("search", model_folder, photos, "--attribute", HOSTILE, "--top-k", 7, "--sheet", tmp_path / "s.html")
    page.goto((tmp_path / "s.html").as_uri())
    expect(page.locator("h1")).to_have_text(HOSTILE)
    assert all_images_show(page) and page.locator("figure").count() == 7


def test_the_rating_sheet_by_keyboard(page, cli, photos, tmp_path):
    cli("review", photos, "--sheet", tmp_path / "s.html")
    page.goto((tmp_path / "s.html").as_uri())
    expect(page.locator("form")).to_be_visible()
    assert all_images_show(page) and "images/" not in page.content()
    expect(page.locator("form")).to_contain_text(HOSTILE)
    for _ in range(page.locator("fieldset").count()):
        for key in "Tab", "ArrowDown", "Tab", "ArrowDown", "ArrowDown":
            page.keyboard.press(key)
    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    result = cli("review", photos, "--answers", download.value.path(), "--json")
    assert (result["answers"], result["top_1"], result["top_2"]) == (12, 25, 50)
