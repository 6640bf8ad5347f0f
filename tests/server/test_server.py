import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from samples import HOSTILE, serving

from novelpair.server import app, guard, running

TOKEN = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def address(model_folder, photos):
    with serving(model_folder, "--images", photos.parent / "images", "--token", "secret") as (address, _):
        yield address


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, headers=TOKEN, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def paths(photos):
    return sorted((photos.parent / "images").iterdir())


def upload(client, *contents, **parameters):
    return client.post(
        "/api/predict",
        files=[("files", (f"{i}.png", content)) for i, content in enumerate(contents)],
        params=parameters,
    )


def test_sixteen_clients_get_the_tags_of_predict(client, model, paths):
    expected = model.predict(paths)

    def send(number):
        return upload(client, paths[number % 120].read_bytes()[: 60 if number % 10 == 0 else None])

    with ThreadPoolExecutor(16) as pool:
        for number, response in enumerate(pool.map(send, range(500))):
            if number % 10 == 0:
                assert response.status_code == 422 and "0.png: damaged" in response.json()["detail"]
            else:
                assert response.json()["predictions"][0]["tags"] == [
                    pytest.approx(vars(expected[number % 120].tags[0]), abs=1e-4)
                ]


def test_limits_and_bad_requests(client, paths):
    good = paths[0].read_bytes()
    assert upload(client, good, b"").json()["skipped"] == [{"path": "1.png", "reason": "the file is empty"}]
    assert upload(client, *[good] * 33).status_code == 413
    assert upload(client, good, top_k=0).status_code == client.post("/api/predict", content=b"x").status_code == 422
    assert 'Did you mean "red"' in client.get("/api/search", params={"attribute": "redd"}).json()["detail"]


def test_only_indexed_images_are_served_and_only_with_the_token(client):
    (hit,) = client.get("/api/search", params={"query": "red bar", "top_k": 1}).json()["results"]
    assert int(Path(hit["path"]).stem) < 10 and "/" not in hit["path"]
    assert client.get(hit["url"]).headers["content-type"] == "image/jpeg"
    assert {
        client.get(url).status_code for url in ("/api/images/120", "/api/images/-1", "/labels.csv", "/%2e%2e/app.py")
    } == {404}
    client.headers["Authorization"] = "Bearer wrong"
    assert [client.get(url).status_code for url in (hit["url"], "/api/labels", "/health")] == [401, 401, 200]
    assert "/api/predict" in client.get("/openapi.json").json()["paths"]


def test_size_limit_with_and_without_a_declared_length(model, monkeypatch):
    monkeypatch.setattr(guard, "MAX_REQUEST_BYTES", 100)
    client = TestClient(app.create_app(model, None), "http://localhost")
    assert upload(client, bytes(200)).status_code == 413
    chunked = client.post(
        "/api/predict",
        content=iter([b"--b\r\n", bytes(200)]),
        headers={"content-type": "multipart/form-data; boundary=b"},
    )
    assert chunked.status_code == 413
    assert client.get("/api/labels", headers={"host": "another.invalid"}).status_code == 403


def test_overload_is_refused_while_the_loop_stays_free(model, paths, monkeypatch):
    monkeypatch.setattr(guard, "MAX_UPLOADS_IN_FLIGHT", 1)
    working, release, predict = threading.Event(), threading.Event(), model.predict

    def slow(*arguments, **options):
        working.set()
        assert release.wait(30)
        return predict(*arguments, **options)

    monkeypatch.setattr(model, "predict", slow)
    with TestClient(app.create_app(model, None), "http://localhost") as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(upload, client, paths[0].read_bytes())
        assert working.wait(30)
        assert (client.get("/health").status_code, upload(client, b"x").status_code) == (200, 503)
        release.set()
        assert (first.result().status_code, upload(client, paths[0].read_bytes()).status_code) == (200, 200)


@pytest.mark.parametrize(("token", "warned"), [(None, True), ("secret", False)])
def test_exposure_without_a_token_draws_a_warning(model, monkeypatch, notes, token, warned):
    monkeypatch.setattr(guard, "is_loopback", lambda _: False)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    running.serve(model, None, "127.0.0.1", 0, token)
    assert ("Add --token" in notes.text) == warned


def test_the_page_by_keyboard(page, address, model, paths):
    new = next(row for row in model.predict(paths) if not row.tags[0].seen)
    page.on("filechooser", lambda _: None)  # Playwright starts to intercept in the background; a key could beat it.
    page.goto(address)
    expect(page.locator("#token")).to_be_focused()
    page.keyboard.type("secret\n")
    expect(page.locator("#drop")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.locator("#files")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    broken = {"name": "<img src=x onerror=alert(1)>.png", "mimeType": "image/png", "buffer": b"no"}
    chooser.value.set_files([broken, broken | {"buffer": Path(new.path).read_bytes()}])
    expect(page.locator("article").last).to_contain_text("<img src=x onerror=alert(1)>.png: not an image")
    expect(page.locator("article dd b")).to_have_text([new.tags[0].object, new.tags[0].attribute])
    expect(page.locator("article .new")).to_contain_text("never seen in training")
    for key in [*["Tab"] * 5, *"bars", *["Tab"] * 3, "ArrowDown", *["Shift+Tab"] * 2, "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#search-status")).to_contain_text(f"object: bar; attribute: {HOSTILE}")
    expect(page.locator("#results img").first).to_have_js_property("naturalWidth", 64)


def test_dropping_a_photo(desktop, address, paths):
    page = desktop
    page.goto(address)
    page.fill("#token", "secret")
    page.press("#token", "Enter")
    content = json.dumps(list(paths[0].read_bytes()))
    dropped = page.evaluate_handle(
        "() => { const t = new DataTransfer();"
        f" t.items.add(new File([new Uint8Array({content})], 'a.png')); return t; }}"
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    expect(page.locator("article dd b")).to_have_text(["bar", "red"])


BLAS_THREADS_OF_A_SERVER = """
from fastapi.testclient import TestClient
from threadpoolctl import threadpool_info
from novelpair.server.app import create_app
with TestClient(create_app(None, None), "http://localhost"):
    print(max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"))
"""


def test_numpy_keeps_to_one_thread_while_the_server_runs(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert subprocess.check_output([sys.executable, "-c", BLAS_THREADS_OF_A_SERVER], text=True).strip() == "1"
