"""Photos given as web addresses, served by a loopback server of the test's own."""

import threading
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from samples import encoded, problem, write_csv

import novelpair
from novelpair import NovelpairError, read_dataset
from novelpair.cli.main import run
from novelpair.data.collection import collect
from novelpair.data.readers.options import Reading
from novelpair.io import downloads
from novelpair.labels.schema import Schema

PHOTO = encoded(Image.new("RGB", (4, 4), "red"))


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.strip("/")
        self.server.requests[name] += 1
        is_first = self.server.requests[name] == 1
        if name.startswith("together"):
            self.server.meeting.wait(10)
        if name == "silent":
            self.server.finished.wait(10)
            return
        if name == "endless-redirect":
            self.send_response(302)
            self.send_header("Location", "/a.jpg")
            self.end_headers()
            self.server.finished.wait(30)
            return
        statuses = {"gone": 404, "busy": 503 if is_first else 200, "moved": 302, "to-file": 302}
        body = {"page": b"<html>", "huge": PHOTO + bytes(2**21)}.get(name, PHOTO)
        self.send_response(statuses.get(name, 200))
        self.send_header("Location", self.server.file_address if name == "to-file" else "/a.jpg")
        self.send_header("Retry-After", formatdate(time.time() + self.server.pause, usegmt=True))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20] if name == "cut" and is_first else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(downloads, "_SECONDS_BEFORE_RETRIES", (0, 0))
    monkeypatch.setattr(downloads, "_MOST_BYTES", 2**20)
    (tmp_path / "private.png").write_bytes(PHOTO)
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.requests = Counter()
        server.pause = 0
        server.meeting = threading.Barrier(3)
        server.finished = threading.Event()
        server.file_address = (tmp_path / "private.png").as_uri()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def table_of(folder, server, *names):
    rows = [[f"http://127.0.0.1:{server.server_port}/{name}", "red", "dress"] for name in names]
    return write_csv(folder / "shop.csv", [["path", "attribute", "object"], *rows])


def test_nothing_is_fetched_unless_asked(tmp_path, shop):
    table = table_of(tmp_path, shop, "a.jpg")
    with pytest.raises(NovelpairError, match="--download"):
        read_dataset(table)
    assert "--download" in next(collect(table)).fault
    assert not shop.requests


def test_failures_are_named_by_row_and_a_rerun_fetches_only_those(tmp_path, shop):
    table = table_of(tmp_path, shop, "b.jpg?v=1", "gone", "busy", "page", "huge", "cut", "moved", "to-file")
    data = read_dataset(table, download=True)
    assert data.rows.tolist() == [2, 4, 7, 8]
    assert {Path(path).read_bytes() for path in data.paths} == {PHOTO}
    causes = {finding.row: finding.message for entry in data.problems for finding in entry.findings}
    for row, cause in (3, "404"), (5, "not an image"), (6, "limit of 1 MiB"), (9, "http or https"):
        assert cause in causes[row]

    shop.requests.clear()
    assert [item.path for item in collect(table, Reading(download=True)) if not item.fault] == data.paths.tolist()
    assert shop.requests == dict.fromkeys(["gone", "page", "huge", "to-file"], 1)


@pytest.mark.parametrize("command", [["predict", "model"], ["search", "model"], ["serve", "model", "--images"]])
def test_the_commands_that_take_images_download_too(tmp_path, shop, monkeypatch, command):
    received = []

    def receive(items, *arguments, **keywords):
        received.extend(items)
        raise NovelpairError("The model's own work is not tested here.")

    model = SimpleNamespace(schema=Schema(), predict=lambda image: [], stream=receive, search=receive, index=receive)
    monkeypatch.setattr(novelpair, "load", lambda *arguments, **keywords: model)
    table = table_of(tmp_path, shop, "a.jpg")
    port = ["--port", "0"] if command[0] == "serve" else []
    run([*command, str(table), "--download", "--encoding", "cp1252", *port])
    assert [Path(item.path).read_bytes() for item in received] == [PHOTO]


def test_photos_are_fetched_side_by_side(tmp_path, shop):
    table = table_of(tmp_path, shop, "together1", "together2", "together3")
    assert len(read_dataset(table, download=True)) == 3


def test_a_silent_server_is_given_up(tmp_path, shop, monkeypatch):
    read_dataset(table_of(tmp_path, shop, "a.jpg"), download=True)
    monkeypatch.setattr(downloads, "_SILENT_SECONDS", 0.1)
    data = read_dataset(table_of(tmp_path, shop, "a.jpg", "silent"), download=True)
    assert "did not answer in time" in problem(data, "missing_file")


def test_a_redirects_body_is_not_read(tmp_path, shop, monkeypatch):
    monkeypatch.setattr(downloads, "_SILENT_SECONDS", 2)
    assert len(read_dataset(table_of(tmp_path, shop, "endless-redirect"), download=True)) == 1


def test_a_date_in_retry_after_is_waited_for(tmp_path, shop, monkeypatch):
    waits = []
    shop.pause = 20
    monkeypatch.setattr(
        downloads, "time", SimpleNamespace(time=time.time, monotonic=time.monotonic, sleep=waits.append)
    )
    read_dataset(table_of(tmp_path, shop, "busy"), download=True)
    assert waits == [pytest.approx(20, abs=5)]


def test_a_socks_proxy_and_ipv6_exceptions_do_no_harm(tmp_path, shop, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{shop.server_port}")
    monkeypatch.setenv("no_proxy", "::1/128,[fe80::1],127.0.0.1")
    assert len(read_dataset(table_of(tmp_path, shop, "direct.jpg"), download=True)) == 1
