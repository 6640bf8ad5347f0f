"""The review queue as people use it: a real server and a real browser."""

import csv
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from samples import HOSTILE, records, serving, write_csv
from titled import HEADER, export

import novelpair

pytest_plugins = ["shop_fixtures", "titled"]

TOKEN = {"Authorization": "Bearer secret"}
AS_THE_RUNTIME = """
import sys
from novelpair.errors import FULL_INSTALLATION_ONLY
sys.modules.update(dict.fromkeys(FULL_INSTALLATION_ONLY))
from novelpair.cli.main import main
main()
"""

LOSE_THE_NEXT_REPLY = """() => {
  const realFetch = window.fetch;
  window.fetch = async (url, request) => {
    const response = await realFetch(url, request);
    if (!url.endsWith("/answer") || window.replyWasLost) return response;
    window.replyWasLost = true;
    throw new TypeError("The connection was lost.");
  };
}"""


@contextmanager
def queue_server(bundle, folder, port=0):
    """Yields its address. It cannot import torch, and ends by being killed."""
    files = ["--queue", folder / "filled.xlsx", "--answers", folder / "answers.csv"]
    command = [sys.executable, "-c", AS_THE_RUNTIME, "serve", bundle, *files, "--token", "secret", "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if "Serving on" in line or "rror" in line)
            assert "Serving on" in line, line
            yield httpx.URL(line.partition("Serving on ")[2].partition(". ")[0])
        finally:
            process.kill()


def log_in(page, address):
    page.goto(f"{address}/queue.html")
    page.fill("#token", "secret")
    press(page, "Enter")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)


def shown(page):
    return page.get_attribute("#photo img", "alt")


def answers_in(folder):
    with open(folder / "answers.csv", encoding="utf-8-sig") as file:
        return {Path(row["path"]).name: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def bundle(once, shop_model):
    return once("queue-bundle", lambda folder: shop_model.export(folder, bundle=True))


@pytest.fixture
def old_table(shop_table, shop_model, tmp_path):
    """Fills six arrivals, which lack a colour or marks, and returns the table that the model was trained on."""
    photos = sorted(shop_table.parent.parent.glob("photos/images/*.png"))
    rows = [["path", "title", "type", "colour", "tone", "marks"]]
    for number in range(6):
        (tmp_path / f"{number}.png").write_bytes(photos[10 + number].read_bytes() + b"new")
        rows.append([f"{number}.png", HOSTILE, "disc", "", "bright", "round"])
    rows[6][3:] = ["red", "bright", ""]
    counts = shop_model.fill(
        write_csv(tmp_path / "new.csv", rows), tmp_path / "filled.xlsx", min_precision=0.999
    ).fields
    assert (counts["colour"]["review"], counts["marks"]["review"]) == (5, 1)
    return shop_table


def test_from_fill_through_a_reload_and_a_killed_server_to_a_new_model(
    desktop, cli, shop_folder, bundle, old_table, tmp_path
):
    page = desktop
    said = {}

    def pass_over_the_set():
        if shown(page) == "5.png":
            press(page, "ArrowRight")

    def choose(key, place):
        pass_over_the_set()
        said[shown(page)] = page.locator("#choices .value").nth(place).inner_text()
        press(page, key)

    with queue_server(bundle, tmp_path) as address:
        log_in(page, address)
        expect(page.locator("#details")).to_contain_text(HOSTILE)
        choose("Enter", 0)
        choose("3", 2)
        page.reload()
        expect(page.locator("#count")).to_have_text("2 of 6 answered")
        press(page, "Shift")
        press(page, "ArrowLeft")
        expect(page.locator("#count")).to_have_text("1 of 6 answered")
        choose("2", 1)

        pass_over_the_set()
        said[shown(page)] = "navy blue"
        page.keyboard.type("NAVY  Blue")
        expect(page.locator("#choices .value")).to_have_text(["navy blue"])

        page.evaluate(LOSE_THE_NEXT_REPLY)
        press(page, "Enter")
        expect(page.locator("#count")).to_have_text("3 of 6 answered")
        assert page.evaluate("window.replyWasLost")
        pass_over_the_set()

    said[shown(page)] = "=teal"
    page.keyboard.type("=teal\n")
    expect(page.locator("#status")).to_contain_text("not saved yet")
    assert len(answers_in(tmp_path)) == 3

    with queue_server(bundle, tmp_path, address.port):
        expect(page.locator("#count")).to_have_text("4 of 6 answered", timeout=30_000)
        press(page, "Shift")
        pass_over_the_set()
        said[shown(page)] = "=teal"
        page.keyboard.type("tea")
        page.keyboard.press("ArrowDown")
        press(page, "Enter")
        if page.is_visible("#again"):
            page.click("#again")
        expect(page.locator("#prompt")).to_contain_text("choose all")
        press(page, "Shift", "1")
        ticked = page.locator("[aria-pressed=true] .value").all_inner_texts()
        page.keyboard.type("wavy")
        press(page, "Enter", "Enter")
        expect(page.locator("#rest-title")).to_have_text("Every cell is answered")

    answers = answers_in(tmp_path)
    assert {name: row["colour"].strip() for name, row in answers.items() if row["colour"]} == said
    assert answers["5.png"]["marks"].split(";") == [*ticked, "wavy"]
    cli("train", old_table, tmp_path / "answers.csv", "--from", shop_folder, "--out", tmp_path / "new-model")
    values = {field.name: field.values for field in novelpair.load(tmp_path / "new-model").fields}
    assert "=teal" in values["colour"] and "wavy" in values["marks"]


@pytest.mark.parametrize("page", [375], indirect=True)
def test_a_phone_beside_other_clients(page, bundle, old_table, tmp_path):
    with queue_server(bundle, tmp_path) as address, httpx.Client(base_url=address, trust_env=False) as client:
        page.set_viewport_size({"width": 375, "height": 720})
        log_in(page, address)
        for part in "#photo img", "#cells button >> nth=-1", "#choices button >> nth=-1", "#accept":
            expect(page.locator(part)).to_be_in_viewport(ratio=1)

        def ask(headers):
            return client.post("/api/queue/next", json={"person": "bob"}, headers=headers)

        assert ask({}).status_code == 401
        for foreign in {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
            assert ask(TOKEN | foreign).status_code == 403
        assert ask(TOKEN | {"Origin": str(address)}).json()["question"]["name"] != shown(page)

        name = shown(page)
        page.click("[title='Change type']")
        expect(page.locator("#prompt")).to_contain_text("type “disc”")
        page.click("#choices >> text=ring")
        expect(page.locator("#status")).to_have_text("Saved type: ring.")
        assert answers_in(tmp_path)[name]["type"] == "ring"


def test_the_queue_needs_its_answers(cli):
    assert "go together" in cli("serve", "model", "--queue", "filled.csv", status=1)


@pytest.fixture
def titles(titled_folder, titled, tmp_path):
    """A served queue of four colours. The last row is filled, and so is never asked about."""
    rows = [[f"s{number}", f"Acme 腰带 belt m{number}", "Belts", "", "Accessories", ""] for number in range(4)]
    table = write_csv(tmp_path / "shop.csv", [HEADER, *rows, ["s4", "Acme red belt", "", "", "", ""]])
    titled.fill(table, tmp_path / "filled.csv")
    files = "--queue", tmp_path / "filled.csv", "--answers", tmp_path / "answers.csv"
    with serving(titled_folder / "model", *files) as (address, _):
        yield f"{address}/queue.html"


def open_queue_page(page, address):
    page.goto(address)
    press(page, "Shift")
    return page.inner_text("#text")


def test_from_a_table_with_blanks_to_the_downloaded_one(page, titles, tmp_path):
    said = {}

    def sku():
        return page.locator("#details dd").last.inner_text()

    open_queue_page(page, titles)
    said[sku()] = page.locator("#choices .value").first.inner_text()
    box = page.locator("#choices button").first.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + 20)
        page.wait_for_timeout(250)
    press(page, "Shift")
    expect(page.locator("#count")).to_have_text("1 of 4 answered")

    said[sku()] = ""
    page.keyboard.type("-Champagne")  # Does not apply, and at once a value for the next.
    expect(page.locator("#count")).to_have_text("2 of 4 answered")
    said[sku()] = "Champagne"
    press(page, "Enter")

    asked = sku()
    page.fill("#row", "s4")
    page.press("#row", "Enter")
    page.click("[title='Change colour']")
    expect(page.locator("#prompt")).to_contain_text("colour “Red”")
    expect(page.locator("mark")).to_have_text("red")
    expect(page.locator("#keep")).to_be_visible()
    expect(page.locator("#empty")).to_be_visible()
    press(page, "Escape")
    assert sku() == asked
    said[asked] = "Navy"
    page.keyboard.type("Navy")
    press(page, "Enter")

    page.fill("#row", "s4")
    page.press("#row", "Enter")
    page.click("[title='Change colour']")
    page.click("#choices >> text=Green")
    with page.expect_download() as table:
        page.click("#get-table")
    final = records(table.value.path())
    assert list(final[0]) == HEADER and {row["type"] for row in final} == {"Belts"}
    assert {row["sku"]: row["colour"] for row in final} == said | {"s4": "Green"}
    press(page, "Shift")
    with page.expect_download() as changes:
        page.click("#get-changes")
    assert sum(row["source"] == "person" for row in records(changes.value.path())) == 4


def test_the_download_holds_what_the_cards_showed(desktop, titled, titled_folder, tmp_path):
    page = desktop
    rows = [[*row[:2], "", "", "", ""] for row in export(12, seed=3, silent=0.3)]
    titled.fill(write_csv(tmp_path / "shop.csv", [HEADER, *rows]), tmp_path / "filled.csv")
    files = "--queue", tmp_path / "filled.csv", "--answers", tmp_path / "answers.csv"
    cards = {}

    def note_card():
        buttons = page.locator("#cells button").evaluate_all("all => all.map(own => [own.title, own.lastChild.data])")
        cells = cards.setdefault(page.locator("#details dd").last.inner_text(), {})
        cells |= {title.removeprefix("Change "): value for title, value in buttons}
        return cells

    with serving(titled_folder / "model", *files) as (address, _):
        page.set_viewport_size({"width": 390, "height": 800})
        open_queue_page(page, f"{address}/queue.html")
        typed = iter(["3D Print", "does not apply", "10 mm"])
        while page.is_visible("#question"):
            cells = note_card()
            (field,) = set(HEADER[2:]) - {
                title.removeprefix("Change ")
                for title in page.locator("#cells button").evaluate_all("all => all.map(own => own.title)")
            }
            lines = page.locator("#choices .value").first.evaluate("own => own.getBoundingClientRect().height / 22")
            assert lines < 1.5
            value = next(typed, "")
            page.keyboard.type(value, delay=20)
            cells[field] = value or page.locator("#choices .value").first.inner_text()
            press(page, "Enter")
        expect(page.locator("#rest-title")).to_have_text("Every cell is answered")
        assert next(typed, None) is None

        summary = page.inner_text("#holds")
        with page.expect_download() as table:
            page.click("#get-table")
        final = {row["sku"]: row for row in records(table.value.path())}

    blanks = "blank", "does not apply", "(does not apply)"
    for sku, cells in cards.items():
        expected = {name: "" if value in blanks else value for name, value in cells.items()}
        assert {name: final[sku][name].strip() for name in HEADER[2:]} == expected
    people, model = map(int, re.search(r"(\d+) from people and (\d+) from the model", summary).groups())
    assert people + model == sum(bool(row[name]) for row in final.values() for name in HEADER[2:])


def test_ticks_outlast_a_look_at_another_label_and_an_answer_can_be_emptied(desktop, bundle, old_table, tmp_path):
    page = desktop
    with queue_server(bundle, tmp_path) as address:
        log_in(page, address)
        page.fill("#row", "5.png")
        page.press("#row", "Enter")
        expect(page.locator("#prompt")).to_contain_text("choose all")
        page.click("#choices [aria-pressed=false] >> nth=0")
        ticked = page.locator("[aria-pressed=true] .value").all_inner_texts()
        page.click("[title='Change type']")
        expect(page.locator("#prompt")).to_contain_text("type “disc”")
        page.click("[title='Change marks']")
        expect(page.locator("[aria-pressed=true] .value")).to_have_text(ticked)
        page.click("#accept")
        expect(page.locator("#status")).to_contain_text("Saved marks")
        press(page, "Shift")

        page.press("#row", "Enter")
        expect(page.locator("#prompt")).to_contain_text("marks was answered")
        page.click("#empty")
        expect(page.locator("#status")).to_have_text("Saved marks: (empty).")


def test_each_tab_keeps_its_product_until_it_closes_and_an_undo_shows_its_own(desktop, browser, titles):
    first = open_queue_page(desktop, titles)
    with desktop.expect_popup() as popup:  # It gets a copy of the session's storage, as a duplicated tab does.
        desktop.evaluate("void window.open(location.href)")
    press(popup.value, "Shift")
    second = popup.value.inner_text("#text")
    assert second != first
    popup.value.goto("about:blank")
    press(desktop, "Enter")
    assert desktop.inner_text("#text") == second
    press(desktop, "ArrowRight")
    with browser.new_page() as other:
        assert open_queue_page(other, titles) == second
        press(desktop, "ArrowLeft")
        expect(desktop.locator("#status")).to_contain_text("Someone else has that product")
        assert desktop.inner_text("#text") != second
        press(desktop, "ArrowLeft")
        assert desktop.inner_text("#text") == first


def test_a_click_on_the_last_screen_counts_while_the_page_asks_for_news(desktop, titles):
    page = desktop
    open_queue_page(page, titles)
    while not page.is_visible("#again"):
        press(page, "ArrowRight")
    page.evaluate(
        """() => new Promise(asked => {
          const realFetch = window.fetch;
          window.fetch = () => new Promise(() => asked(void (window.fetch = realFetch)));
        })"""
    )
    page.click("#again")
    expect(page.locator("#question")).to_be_visible()


def test_a_screen_is_accepted_only_once_its_rows_were_in_view(desktop, titled_folder, tmp_path):
    page = desktop
    header = ["sku", "title", "colour", "colour_status", "colour_suggestion", "colour_confidence"]
    rows = [[f"s{number}", f"Acme shirt m{number}", "", "review", HOSTILE, 0.6] for number in range(60)]
    table = write_csv(tmp_path / "filled.csv", [header, *rows])
    with serving(titled_folder / "model", "--queue", table, "--answers", tmp_path / "answers.csv") as (address, _):
        open_queue_page(page, f"{address}/queue.html")
        page.click("#alike")
        expect(page.locator("#screen-prompt")).to_have_text(f"Is the colour {HOSTILE}? new, from the text")
        press(page, "Shift", "Enter")
        expect(page.locator("#count")).to_have_text("0 of 60 answered")
        page.locator("#rows input").last.click()
        expect(page.locator("#accept")).to_contain_text("Accept 59")
        press(page, "Enter")
        expect(page.locator("#prompt")).to_have_text("Which colour?")
        page.reload()
        press(page, "Shift", "ArrowLeft")
        expect(page.locator("#rows :checked")).to_have_count(60)
        expect(page.locator("#count")).to_have_text("0 of 60 answered")
