"""The page and its connections when things go wrong. The server is real, and the browser's API calls are mocked."""

import mimetypes
import select
import socket
import threading
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect
from samples import encoded

from novelpair import NovelpairError
from novelpair.cli import options
from novelpair.server import connections
from novelpair.server.app import create_app
from novelpair.server.running import http_server

PICTURE = Image.new("RGB", (8, 8), "red")
PHOTO = {"name": "a.png", "mimeType": "image/png", "buffer": encoded(PICTURE)}
COLOUR = {"name": "colour", "values": ["blue", "red"], "multi_valued": False}
LABELS = {"attributes": ["blue", "red"], "objects": ["boot"], "images": 3, "fields": [COLOUR], "queue": False}
LABELS["inputs"] = {"photo": True, "text": []}
TAG = {"attribute": "red", "object": "boot", "confidence": 0.9, "seen": True}
TAGGED = {"predictions": [{"tags": [TAG], "suggestions": [], "fields": {}}]}


@pytest.fixture(scope="module")
def port():
    server = http_server(create_app(SimpleNamespace(), None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        thread.join()


def open_page(page, port):
    page.route("**/api/labels", lambda route: route.fulfill(json=LABELS))
    page.route("**/api/images/*", lambda route: route.fulfill(body=PHOTO["buffer"]))
    page.route("**/api/predict?*", lambda route: route.fulfill(json=TAGGED))
    page.route("**/api/search?*", lambda route: route.fulfill(json=found("red", {"red.jpg": 0.9})))
    page.goto(f"http://127.0.0.1:{port}")
    expect(page.locator("#search")).to_be_visible()
    return page


@pytest.fixture
def served(desktop, port):
    return open_page(desktop, port)


def found(attribute, scores):
    results = [{"id": 0, "path": path, "score": score, "url": "api/images/0"} for path, score in scores.items()]
    return {"attribute": attribute, "object": None, "seen": True, "results": results, "understood": []}


def search(page, attribute):
    with page.expect_request("**/api/search?*"):
        page.select_option("#filters select", label=attribute)


def hold(page, pattern):
    """The requests that match wait in the list until the test answers them."""
    waiting = []
    page.route(pattern, lambda route: waiting.append(route))
    return waiting


def take(page, waiting):
    for _ in range(1000):
        if waiting:
            break
        page.wait_for_timeout(10)
    return waiting.pop(0)


def test_a_stopped_server_is_named_and_leaves_no_stale_results(served):
    search(served, "red")
    expect(served.locator("figure")).to_have_count(1)
    served.route("**/api/**", lambda route: route.abort())
    search(served, "blue")
    expect(served.locator("figure")).to_have_count(0)
    expect(served.locator("#search-status")).to_contain_text("The server does not answer")
    served.set_input_files("#files", [PHOTO] * 3)
    expect(served.locator("#tag-status")).to_contain_text("The server does not answer")
    expect(served.locator("article")).to_have_count(0)
    served.unroute("**/api/**")
    served.click("#retry")
    expect(served.locator("#tag-status")).to_have_text("Tagged 3 photos.")
    served.click("#clear")
    expect(served.locator("article")).to_have_count(0)


def test_a_server_that_hangs_is_given_up(served):
    served.evaluate(
        "const timeout = AbortSignal.timeout; AbortSignal.timeout = () => timeout.call(AbortSignal, 50); null"
    )
    hold(served, "**/api/predict?*")
    served.set_input_files("#files", PHOTO)
    expect(served.locator("#retry")).to_be_visible()


def test_another_bar_judges_the_cards_again(served):
    def judged(route):
        evidence = {"words": [], "photo": True, "cells": []}
        guess = {"value": "blue", "confidence": 0.92, "applies": True, "evidence": evidence}
        fields = {"colour": guess | {"accepted": "0.95" not in route.request.url}}
        route.fulfill(json={"predictions": [{"tags": [TAG], "suggestions": [], "fields": fields}]})

    served.route("**/api/predict?*", judged)
    served.set_input_files("#files", PHOTO)
    expect(served.locator(".accepted")).to_be_visible()
    expect(served.locator("article")).not_to_contain_text("red")  # The best pair, which its field contradicts.
    served.select_option("#precision", "0.95")
    expect(served.locator("article .review")).to_be_visible()


def test_a_folder_is_dropped_and_a_renamed_file_still_finds_its_like(served, tmp_path):
    (tmp_path / "inner").mkdir()
    for name in "a.png", "inner/b.png", ".DS_Store":
        (tmp_path / name).write_bytes(PHOTO["buffer"])
    box = served.locator("#drop").bounding_box()
    drag = {
        "x": box["x"] + 5,
        "y": box["y"] + 5,
        "data": {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1},
    }
    session = served.context.new_cdp_session(served)
    for kind in "dragEnter", "dragOver", "drop":
        session.send("Input.dispatchDragEvent", drag | {"type": kind})
    expect(served.locator("#tag-status")).to_have_text("Tagged 2 photos.")
    (tmp_path / "a.png").rename(tmp_path / "c.png")
    served.get_by_role("button", name="Similar to a.png").click()
    expect(served.locator("#like img")).to_have_js_property("naturalWidth", 8)


def test_the_list_of_results_ends(served):
    served.route(
        "**/api/search?*", lambda route: route.fulfill(json=found("red", dict.fromkeys(map(str, range(1008)), 0.5)))
    )
    search(served, "red")
    served.click("#more")
    expect(served.locator("#end")).to_be_visible(timeout=30_000)
    expect(served.locator("#more")).to_be_hidden()


def test_failures_are_counted_apart_even_when_more_photos_follow(served):
    waiting = hold(served, "**/api/predict?*")
    served.set_input_files("#files", PHOTO)
    served.set_input_files("#files", PHOTO)
    take(served, waiting).fulfill(status=502, body="A proxy's page")
    take(served, waiting).fulfill(json=TAGGED)
    expect(served.locator("#tag-status")).to_have_text("Tagged 1 photo. 1 failed.")
    expect(served.locator(".failed")).to_contain_text("error 502")


def test_the_queue_is_linked_only_where_one_is_served(served):
    expect(served.get_by_text("Review queue")).to_be_hidden()
    served.route("**/api/labels", lambda route: route.fulfill(json=LABELS | {"queue": True}))
    served.reload()
    expect(served.get_by_role("link", name="Review queue")).to_have_attribute("href", "queue.html")


def test_a_slow_search_does_not_replace_a_later_one(served):
    waiting = hold(served, "**/api/search?*")
    search(served, "blue")
    slow = take(served, waiting)
    search(served, "red")
    take(served, waiting).fulfill(json=found("red", {"red.jpg": 0.9}))
    expect(served.locator("figure")).to_contain_text("red.jpg")
    with served.expect_request_finished(lambda request: "blue" in request.url):
        slow.fulfill(json=found("blue", {"blue.jpg": 0.9}))
    served.evaluate("fetch('health').then(response => response.json())")  # By now the page has read the slow reply.
    assert "red.jpg" in served.locator("figure").inner_text()


def test_a_changed_token_is_asked_for_again(served):
    def demand_token(route):
        if route.request.headers.get("authorization") == "Bearer new":
            route.fallback()
        else:
            route.fulfill(status=401, json={"detail": "Send the token."})

    served.route("**/api/**", demand_token)
    search(served, "red")
    expect(served.locator("#token")).to_be_focused()
    served.keyboard.type(" new \n")
    expect(served.locator("#login")).to_be_hidden()
    expect(served.locator("#filters option")).to_have_text(["any", "blue", "red"])
    expect(served.locator("figure")).to_contain_text("red.jpg")


def test_photos_that_the_browser_cannot_draw_leave_no_broken_icon(served):
    tiff = {"name": "a.tif", "mimeType": "image/tiff", "buffer": encoded(PICTURE, "TIFF")}
    heic = {"name": "a.heic", "mimeType": "image/heic", "buffer": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"}
    served.set_input_files("#files", [tiff, heic, PHOTO])
    expect(served.get_by_text("No preview")).to_have_count(2)
    expect(served.locator("article img")).to_have_js_property("naturalWidth", 8)


def test_results_show_their_rank_and_whole_name(page, port):
    name = "autumn-2026/womens-footwear/IMG_20260914_153012_ankle_boot_front.jpg"
    open_page(page, port)
    scores = {name: 0.99999, "b.jpg": 0.634, "c.jpg": 1e-5}
    page.route("**/api/search?*", lambda route: route.fulfill(json=found("red", scores)))
    search(page, "red")
    caption = page.locator("figcaption").first
    expect(caption).to_contain_text(name)
    assert caption.evaluate("box => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight")
    expect(page.locator("figcaption div")).to_have_text(["#1 over 99%", "#2 63%", "#3 under 1%"])


@pytest.mark.parametrize(("name", "kind"), [("page.js", "javascript"), ("style.css", "css"), ("", "html")])
def test_files_keep_their_types_whatever_the_registry_says(monkeypatch, name, kind):
    mimetypes.init()
    for suffix in ".js", ".css", ".html":
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("page.js")[0] == "text/plain"
    client = TestClient(create_app(SimpleNamespace(), None), "http://localhost")
    assert client.get(f"/{name}").headers["content-type"] == f"text/{kind}; charset=utf-8"


@pytest.fixture
def connection(port, monkeypatch):
    monkeypatch.setattr(connections, "SECONDS_FOR_HEADERS", 0.5)
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    connection.connect()
    yield connection
    connection.close()


def test_a_silent_connection_is_closed(connection):
    assert connection.sock.recv(1) == b""


@pytest.mark.parametrize("after_a_reply", [False, True])
def test_headers_that_never_end_are_cut_off(connection, after_a_reply):
    if after_a_reply:
        connection.request("GET", "/health")
        assert connection.getresponse().read() == b'{"status":"ok"}'
    connection.sock.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nSlow: ")
    with pytest.raises(ConnectionError):
        for _ in range(200):
            select.select([connection.sock], [], [], 0.05)
            connection.sock.sendall(b"a")


def test_a_slow_upload_outlasts_the_limit_on_headers(connection, port):
    connection.putrequest("POST", "/api/predict")
    connection.putheader("Content-Type", "application/x-www-form-urlencoded")
    connection.putheader("Content-Length", "3")
    connection.endheaders()
    with socket.create_connection(("127.0.0.1", port), timeout=10) as later:
        assert later.recv(1) == b""  # The limit has now passed for both.
    connection.send(b"a=b")
    assert connection.getresponse().status == 422


def test_the_command_line_refuses_a_repeated_precision_as_the_api_does():
    assert options.parse_precisions(["0.9", "colour=0.8"]) == {"*": 0.9, "colour": 0.8}
    with pytest.raises(NovelpairError, match=r'--min-precision "Colour=0\.9" repeats'):
        options.parse_precisions(["colour=0.8", "Colour=0.9"])
    client = TestClient(create_app(SimpleNamespace(), None), "http://localhost")
    response = client.post("/api/predict", files={"files": b"x"}, params={"min_precision": ["0.8", "0.9"]})
    assert response.json()["detail"].startswith('min_precision "0.9" repeats')
