"""The rating sheet in a browser, and the scoring of what it saves."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from samples import write_csv

import novelpair
from novelpair.report.sheets import write_rating_sheet
from novelpair.reviewing.rating import questions, score_answers

STORED = Path(__file__).parent.parent / "stored"
SAMPLE = STORED / "version-2" / "rating"
ANSWERS = SAMPLE / "answers.json"
"""Its rater called all three boots red, with blue second, and the hat green."""
ROWS = [["0.png", "red", "boot"], ["1.png", "blue", "boot"], ["2.png", "black", "boot"], ["3.png", "green", "hat"]]
BUSY_BROWSER = """
const storageOf = Object.getOwnPropertyDescriptor(window, "localStorage").get;
const cutOff = { getItem: () => null, setItem: () => {} };
let caughtUp = false;
let storage;
const reply = new Promise(resolve => { window.catchUp = () => { caughtUp = true; resolve(); }; });
navigator.locks.query = () => reply;
Object.defineProperty(window, "localStorage", { get: () => storage ??= caughtUp ? storageOf.call(window) : cutOff });
const listen = addEventListener.bind(window);
window.addEventListener = (type, listener) => { if (type === "storage") localStorage; listen(type, listener); };
"""
"""Acts as Chromium does under load: a page that uses its storage too early, or listens to it, is cut off from it."""


def table(folder, rows):
    path = write_csv(folder / "labels.csv", [["path", "attribute", "object"], *rows])
    return novelpair.read_dataset(path, images_root=SAMPLE)


@pytest.fixture
def data(tmp_path):
    return table(tmp_path, ROWS)


def open_sheet(page, data, folder, seed=0):
    write_rating_sheet(data, questions(data, seed), folder / "sheet.html")
    page.goto((folder / "sheet.html").as_uri())


def choices(page, row):
    return page.locator(f"fieldset[data-item='{row}'] select")


def save(page, path):
    with page.expect_download() as download:
        page.get_by_text("Save answers").click()
    download.value.save_as(path)
    return path


def changed(path, **changes):
    path.write_text(json.dumps(json.loads(ANSWERS.read_text()) | changes))
    return path


def test_answers_survive_a_reload_and_the_rest_are_counted(page, data, tmp_path):
    open_sheet(page, data, tmp_path)
    choices(page, 2).first.select_option(label="red")
    choices(page, 2).last.select_option(label="blue")
    page.goto("about:blank")  # A browser may refill a form by itself on a plain reload.
    open_sheet(page, data, tmp_path)
    expect(choices(page, 2).first).to_have_value("=red")
    expect(choices(page, 2).last).to_have_value("=blue")
    expect(page.locator("#status")).to_have_text("1 of 5 answered. 4 not answered.")
    expect(page.locator("#status")).to_be_in_viewport()
    expect(page.locator("legend span:visible")).to_have_text(["not answered"] * 4)
    page.get_by_text("First unanswered").click()
    expect(page.locator("select:focus")).to_have_value("")
    open_sheet(page, data, tmp_path, seed=1)
    expect(page.locator("#status")).to_contain_text("0 of 5")


def test_a_busy_browser_keeps_the_answers(desktop, data, tmp_path):
    open_sheet(desktop, data, tmp_path)
    choices(desktop, 2).first.select_option(label="red")
    desktop.add_init_script(BUSY_BROWSER)
    desktop.reload()
    expect(choices(desktop, 2).first).to_be_hidden()  # An answer given now would replace the stored ones.
    desktop.evaluate("catchUp()")
    expect(choices(desktop, 2).first).to_be_visible()
    expect(choices(desktop, 2).first).to_have_value("=red")


def test_a_sheet_follows_another_tab(browser, data, tmp_path):
    with browser.new_context() as window:
        tab, other_tab = window.new_page(), window.new_page()
        open_sheet(tab, data, tmp_path)
        expect(choices(tab, 2).first).to_be_visible()
        open_sheet(other_tab, data, tmp_path)
        choices(other_tab, 2).first.select_option(label="red")
        expect(choices(tab, 2).first).to_have_value("=red")


def test_a_word_is_chosen_once(desktop, data, tmp_path):
    open_sheet(desktop, data, tmp_path)
    expect(desktop.locator("fieldset[data-item='5'] legend")).to_contain_text("hat: which attribute?")
    best, second = choices(desktop, 2).all()
    second.select_option(label="red")
    best.select_option(label="red")
    expect(second).to_have_value("")
    expect(second.locator("option:disabled")).to_have_text("red")
    second.select_option(label="blue")
    best.select_option(label="None of these")
    expect(second).to_have_value("")
    expect(second).to_be_disabled()


def test_raters_who_agree_are_two_and_one_who_saves_twice_is_one(desktop, data, tmp_path):
    open_sheet(desktop, data, tmp_path)
    choices(desktop, 2).first.select_option(label="red")
    early = save(desktop, tmp_path / "early.json")
    desktop.reload()
    choices(desktop, 5).first.select_option(label="green")
    late = save(desktop, tmp_path / "late.json")
    desktop.get_by_text("New rater").click()
    expect(desktop.locator("#status")).to_contain_text("0 of 5")
    choices(desktop, 2).first.select_option(label="red")
    choices(desktop, 5).first.select_option(label="green")
    other = save(desktop, tmp_path / "other.json")
    result = score_answers(data, [early, late, other])
    assert (result.raters, result.answers, result.top_1) == (2, 4, 100)
    assert result.passed_over == [f"{early} is passed over: the same rater saved {late} later."]


def test_the_sheet_works_where_storage_is_forbidden(desktop, data, tmp_path):
    desktop.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error(); } })")
    desktop.add_init_script("navigator.locks.query = () => Promise.reject(new Error())")
    open_sheet(desktop, data, tmp_path)
    choices(desktop, 2).first.select_option(label="red")
    assert not desktop.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    assert score_answers(data, [save(desktop, tmp_path / "a.json")]).top_1 == 100


def test_stored_answers_and_their_copies_are_one_rater(data, tmp_path, notes):
    copy = tmp_path / "copy.json"
    copy.write_text(json.dumps(json.loads(ANSWERS.read_text()), indent=2), encoding="utf-8-sig")
    result = score_answers(data, [ANSWERS, ANSWERS, copy])
    assert (result.raters, result.answers, result.top_1, result.top_2) == (1, 4, 50, 75)
    assert f"{copy} is passed over: it repeats" in notes.text


def test_a_copy_of_version_1_answers_is_one_rater(tmp_path):
    first = STORED / "version-1"
    data = novelpair.from_arrays(**json.loads((first / "arrays.json").read_text()))
    result = score_answers(data, [first / "answers.json", shutil.copy(first / "answers.json", tmp_path)])
    assert (result.raters, result.answers, result.top_1) == (1, 1, 100)


def test_answers_follow_their_photos_to_corrected_labels(tmp_path):
    renamed = shutil.copy(SAMPLE / "2.png", tmp_path / "renamed.png")
    result = score_answers(table(tmp_path, [ROWS[3], [renamed, "red", "boot"], ROWS[1], ROWS[0]]), [ANSWERS])
    assert (result.answers, result.top_2, result.passed_over) == (4, 100, [])
    assert result.top_1 == pytest.approx(200 / 3)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([], "the photo is no longer in the data: formerly row 5"),
        ([["3.png", "green", "cap"]], "the object has changed: row 5"),
        ([["3.png", "teal", "hat"]], "the attribute was not among the choices: row 5"),
    ],
)
def test_what_cannot_be_judged_is_named(tmp_path, rows, reason):
    result = score_answers(table(tmp_path, ROWS[:3] + rows), [ANSWERS])
    assert result.answers == 3
    assert result.passed_over == [f"{ANSWERS}: 1 answer(s) passed over, {reason}."]


def test_unusable_files_are_refused(data, tmp_path):
    answers = json.loads(ANSWERS.read_text())["answers"]
    with pytest.raises(novelpair.NovelpairError, match="more than once"):
        score_answers(data, [changed(tmp_path / "a.json", answers=answers * 2)])
    with pytest.raises(novelpair.NovelpairError, match="upgrade"):
        score_answers(data, [changed(tmp_path / "a.json", version=3)])
    strangers = [answer | {"photo": "1-00"} for answer in answers]
    with pytest.raises(novelpair.NovelpairError, match="the table that the sheet was made from"):
        score_answers(data, [changed(tmp_path / "a.json", answers=strangers)])
