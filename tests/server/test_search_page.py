"""Tagging and searching a table of titles, on a real server and in a browser."""

import re

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect
from samples import encoded, records, serving, write_csv

import novelpair

pytest_plugins = ["titled"]


@pytest.fixture(scope="module")
def address(titled_folder):
    with serving(titled_folder / "model", "--images", titled_folder / "shop.csv") as (address, _):
        yield address


@pytest.fixture(scope="module")
def address_with_photos(photos, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("titles-and-photos")
    rows = [["sku", "title", "path", "object", "attribute"]]
    for number, row in enumerate(records(photos)):
        path = photos.parent / row["path"] if number % 10 else ""
        rows.append([f"P{number}", f"{row['attribute']} {row['object']}", path, row["object"], row["attribute"]])
    novelpair.train(write_csv(folder / "shop.csv", rows), backbone=tiny).save(folder / "model")
    with serving(folder / "model", "--images", folder / "shop.csv") as (address, _):
        yield address


def search(page, phrase):
    page.fill("#query", phrase)
    page.press("#query", "Enter")


def test_the_api_names_the_row(address, titled_folder):
    (hit,) = httpx.get(f"{address}/api/search?query=m7", trust_env=False).json()["results"]
    row = records(titled_folder / "shop.csv")[7]
    assert (hit["row_id"], hit["row"], hit["title"], hit["path"], hit["url"]) == ("0-7", 9, row["title"], None, None)
    assert httpx.post(f"{address}/api/search?query=red", trust_env=False).status_code == 422


def test_rows_are_found_and_varied_with_no_word_of_photos(page, address, titled_folder):
    row = next(row for row in records(titled_folder / "shop.csv") if (row["type"], row["colour"]) == ("Shirts", "Blue"))
    page.goto(address)
    search(page, row["sku"])
    first = page.locator("#results figure").first
    expect(first).to_contain_text(row["title"])
    expect(first.locator(".origin")).to_contain_text(f"{row['sku']}, row ")
    first.get_by_role("button").click()
    search(page, "red")
    expect(page.locator("#search-status")).to_contain_text("Best matches for colour: Red; type: Shirts")
    expect(first).to_contain_text(re.compile(f"{row['sleeve'].lower()} shirt"))
    assert not re.search(r"photo|image|path|\bpair", page.inner_text("body"), re.IGNORECASE)


def test_similar_keeps_the_values_of_a_title(desktop, address):
    desktop.goto(address)
    desktop.fill("#title", "Zeta green watch")
    desktop.press("#title", "Enter")
    desktop.locator("article .similar").click()
    status = desktop.locator("#search-status")
    expect(status).to_contain_text(re.compile("type: Watches.*colour: Green"))
    expect(status).not_to_contain_text("sleeve")
    expect(desktop.locator("#results figure").first).to_contain_text("watch")
    expect(desktop.locator("article")).not_to_contain_text("photo")


def test_a_word_is_not_marked_for_a_field_that_does_not_apply(desktop, address):
    def with_evidence(route):
        reply = route.fetch().json()
        reply["predictions"][0]["fields"]["sleeve"] |= {"applies": False, "evidence": {"words": ["long"], "cells": []}}
        route.fulfill(json=reply)

    desktop.route("**/api/predict?*", with_evidence)
    desktop.goto(address)
    desktop.fill("#title", "Zeta long green watch")
    desktop.press("#title", "Enter")
    expect(desktop.locator("dd").last).to_have_text("does not apply")
    expect(desktop.locator("mark")).to_have_text(["green", "watch"])


def upload(name, content=None):
    return {"name": name, "mimeType": "image/png", "buffer": content or encoded(Image.new("RGB", (32, 32), "red"))}


def test_titles_beside_photos(desktop, address_with_photos, photos):
    page = desktop
    page.goto(address_with_photos)
    cards = page.locator("article")
    page.fill("#title", "green ring")
    page.set_input_files("#files", upload("broken.png", b"damaged"))
    expect(page.locator("#tag-status")).to_have_text("Tagged 1 product. 1 photo could not be read.")
    expect(cards.locator(".failed")).to_contain_text("broken.png: ")
    expect(cards.locator("dd b")).to_have_text(["ring", "green"])

    page.fill("#title", "green disc")
    page.set_input_files("#files", [upload("a.png", (photos.parent / "images/071.png").read_bytes()), upload("b.png")])
    expect(cards.filter(has_text="green disc")).to_have_count(2)
    page.set_input_files("#files", upload("c.png"))
    expect(cards.filter(has_text="c.png")).not_to_contain_text("green disc")

    with page.expect_request("**/api/search?*") as sent:
        cards.filter(has_text="a.png").locator(".similar").click()
    assert [term["field"] for term in sent.value.response().json()["understood"]] == ["object", "attribute"]
    expect(page.locator("#results figure").first).to_contain_text("green disc")
    page.click("#unlike")
    search(page, "red discs")
    expect(page.locator("#results figure").first).to_contain_text("P11, row 13")
    expect(page.locator("#results figure", has_text="P10, row 12")).to_contain_text("No photo")
