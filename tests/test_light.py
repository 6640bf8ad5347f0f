"""`pip install .` without the extra "photos", in an environment of its own."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import httpx
import pytest
from installing import bytes_in, new_environment
from playwright.sync_api import expect
from samples import HOSTILE, ROOT, records, write_csv
from titled import HEADER, export

from novelpair.errors import PHOTOS_EXTRA

FIELDS = "--object-column", "type", "--attribute-column", "colour"
_IN_ONE_PROCESS = """
import contextlib, io, json, sys
from novelpair.cli.main import run

results = []
for command in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as errors:
        results.append([run(command), out.getvalue(), errors.getvalue()])
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("light"), f"{ROOT}[serve]")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, photos):
    """Holds titles.csv, in which the last ten colours are blank, and shop.csv, which has photos too."""
    folder = tmp_path_factory.mktemp("shop")
    rows = export(200, silent=0.3)
    for row in rows[-10:]:
        row[HEADER.index("colour")] = ""
    write_csv(folder / "titles.csv", [HEADER, *rows])
    paths = [photos.parent / row["path"] for row in records(photos)]
    with_photos = [[*row, str(paths[place % len(paths)])] for place, row in enumerate(rows)]
    write_csv(folder / "shop.csv", [[*HEADER, "image"], *with_photos])
    return folder


@pytest.fixture(scope="module")
def machine(folder):
    """For a process on a machine with empty caches."""
    return {"env": {"PATH": os.defpath, "HOME": str(folder), "OMP_NUM_THREADS": "1"}, "cwd": folder, "text": True}


@pytest.fixture(scope="module")
def light(installed, machine):
    """Runs commands, checks their status, and returns their outputs, or their errors if they should fail."""

    def call(*commands, status=0):
        program = [installed / "bin/python", "-c", _IN_ONE_PROCESS, json.dumps(commands, default=str)]
        process = subprocess.run(program, capture_output=True, **machine)
        assert process.returncode == 0, process.stderr
        results = json.loads(process.stdout)
        assert [actual for actual, _, _ in results] == [status] * len(commands), results
        return [errors if status else out for _, out, errors in results]

    return call


@pytest.fixture(scope="module")
def filled(light, folder):
    light(
        ["train", "titles.csv", *FIELDS, "--out", "model"],
        ["fill", "model", "titles.csv", "--out", "filled.csv"],
    )
    return records(folder / "filled.csv")


def test_it_is_small(installed):
    assert bytes_in(installed) < 900e6
    (packages,) = installed.glob("lib/*/site-packages")
    assert not PHOTOS_EXTRA & {path.name for path in packages.iterdir()}


def test_it_does_everything_with_text(light, filled, folder):
    written = [row for row in filled if row["colour_status"] == "filled"]
    assert written
    assert all(row["colour"].lower() in row["title"] for row in written)
    checked, predicted, evaluated, *_ = light(
        ["check", "titles.csv", *FIELDS, "--json"],
        ["predict", "model", "titles.csv", "--json"],
        ["evaluate", "model", "titles.csv", "--json"],
        ["report", "model", "titles.csv", "--out", "report.html"],
        ["review", "titles.csv", *FIELDS, "--out", "suspects.csv"],
        ["export", "model", "--bundle", "--out", "bundle"],
    )
    assert json.loads(checked)["images"] == len(json.loads(predicted)["predictions"]) == 200
    assert json.loads(evaluated)["fields"]["type"]["accuracy"] > 95
    assert f"<b>{len(written)}</b>of 10" in (folder / "report.html").read_text()
    assert (folder / "suspects.csv").is_file()


@contextmanager
def light_server(installed, machine, *arguments, port=0):
    """Yields its address, and ends by being killed."""
    command = [installed / "bin/novelpair", "serve", *arguments, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **machine) as server:
        try:
            first_line = server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", first_line)
            assert address, first_line
            yield address[0]
        finally:
            server.kill()


def test_it_serves_the_queue(installed, machine, filled):
    with (
        light_server(installed, machine, "model", "--queue", "filled.csv", "--answers", "answers.csv") as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        reply = client.post("/api/queue/next", json={"person": "Ada"})
    assert reply.status_code == 200, reply.text
    assert reply.json()["question"]["field"] == "colour"


def test_its_page_takes_an_export_to_a_filled_one_through_a_reload_and_a_restart(installed, machine, page, tmp_path):
    rows = [[*row, f"{10 + number}.95"] for number, row in enumerate(export(200, silent=0.6))]
    for row in rows[-80:]:
        row[HEADER.index("colour")] = ""
    table = write_csv(tmp_path / "export.csv", [[*HEADER, HOSTILE], *rows])
    (tmp_path / "empty.csv").write_text("sku,title\n")
    options = "--work", tmp_path / "work", "--token", "secret"

    def press(key):
        expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.keyboard.press(key)

    def download(button):
        with page.expect_download() as started:
            page.click(button)
        return records(started.value.path())

    with light_server(installed, machine, *options) as address:
        page.goto(address)
        page.fill("#token", "secret")
        page.keyboard.press("Enter")
        expect(page.locator("#uploading")).to_contain_text("up to 64 MiB")
        page.set_input_files("#file", tmp_path / "empty.csv")
        expect(page.locator("#error")).to_contain_text("empty.csv has no rows", timeout=60_000)
        page.set_input_files("#file", table)
        expect(page.locator("[name=colour]")).to_have_value("field", timeout=60_000)
        expect(page.locator("#others")).to_contain_text(HOSTILE)
        page.select_option("[name=sleeve]", "")
        page.click("#fill")
        expect(page.locator("#running")).to_be_visible()
        page.reload()
        expect(page.locator("#summary th")).to_have_text(["colour"], timeout=120_000)
        blanks, filled, _, _, left = map(int, page.locator("#summary td").all_inner_texts())
        assert blanks == filled + left == 80

        page.click("#summary a")
        expect(page.locator("#field")).to_have_value("colour")
        suggestion = page.inner_text("#screen-prompt mark")
        boxes = page.locator("#rows input")
        count = boxes.count()
        boxes.first.click()
        boxes.last.hover()
        expect(page.locator("#accept")).to_contain_text(f"Accept {count - 1}")
        press("Enter")
        expect(page.locator("#status")).to_have_text(f"Saved colour: {suggestion} for {count - 1} row(s).")
        press("ArrowLeft")
        expect(boxes).to_have_count(count)
        expect(page.locator("#count")).to_contain_text(re.compile("^0 of"))
        boxes.nth(0).hover()
        page.mouse.down()
        boxes.nth(2).hover()
        page.mouse.up()
        boxes.nth(3).click()
        boxes.nth(4).click(modifiers=["Shift"])
        boxes.last.hover()
        expect(page.locator("#accept")).to_contain_text(f"Accept {count - 5}")
        press("-")
        expect(boxes).to_have_count(5)
        page.fill("#other", "Teal")
        press("Enter")
        expect(page.locator("#count")).to_contain_text(re.compile(f"^{count} of"))
        page.click("h1 a")

    with light_server(installed, machine, *options, port=httpx.URL(address).port):
        page.goto(address)
        expect(page.locator("#queue-text")).to_contain_text(f": {count} of", timeout=60_000)
        final, changes = download("#get-table"), download("#get-changes")
    assert list(final[0]) == [*HEADER, HOSTILE]
    assert sum(bool(row["colour"]) for row in final[-80:]) == len(changes) == filled + 5
    assert [change["after"] for change in changes if change["source"] == "person"] == ["Teal"] * 5


def test_work_with_photos_says_what_to_install(light, folder, photos, model_folder):
    for errors in light(
        ["train", "shop.csv", *FIELDS, "--out", "out"],
        ["train", "titles.csv", *FIELDS, "--method", "ivr", "--out", "out"],
        ["review", "shop.csv", *FIELDS, "--out", "out.csv"],
        ["predict", model_folder, photos],
        ["embed", photos],
        ["demo", "--out", "out"],
        status=1,
    ):
        assert re.fullmatch(r'Error: .*pip install "\.\[photos\]".*--no-photos\.', errors.splitlines()[-1])
    assert not [path for path in folder.glob("out*") if path.is_file() or any(path.iterdir())]


def test_no_photos_is_given_once(light, folder):
    *_, again, _ = light(
        ["train", "shop.csv", *FIELDS, "--no-photos", "--out", "text"],
        ["fill", "text", "shop.csv", "--out", "shop-filled.csv"],
        ["train", "shop.csv", "--from", "text", "--out", "text", "--json"],
        ["demo", "--no-photos", "--out", "demo"],
    )
    assert json.loads(again)["inputs"] == {"photo": False, "text": ["title"]}
    assert "filled" in {row["colour_status"] for row in records(folder / "shop-filled.csv")}
    assert (folder / "demo/import.csv").is_file()
