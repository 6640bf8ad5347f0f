"""`serve` with no model, through its routes."""

import time
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from samples import write_csv
from titled import HEADER, export

import novelpair
from novelpair import NovelpairError
from novelpair.data.readers.options import Reading
from novelpair.data.readers.photo_cells import photos_of_cells
from novelpair.io.locating import only_within
from novelpair.queue.workspace import open_workspace
from novelpair.server.guard import MAX_REQUEST_BYTES
from novelpair.server.table_routes import table_app
from novelpair.tables.cells import embedded

STORED_WORK = """{"version": 1, "name": "shop.csv", "uses": {"title": "text", "colour": "field"}, "summary": null,
"proposed": {"text": ["title"], "photos": null, "passed_over": {"sku": "ids"}, "unread_photos": [],
"value_separator": null, "fields": [{"name": "colour", "blanks": 9, "values": 5,
"multi_valued": false, "accuracy": 80.0, "commonest": 20.0}]}}"""


@contextmanager
def served(folder, token=None, **reading):
    with open_workspace(folder / "work", reading) as workspace:
        yield TestClient(table_app(workspace, token), base_url="http://127.0.0.1")


def finished(client):
    while (status := client.get("/api/table").json())["step"]:
        time.sleep(0.02)
    return status


def upload(client, file, name=None):
    assert client.post("/api/table", params={"name": name or file.name}, content=file.read_bytes()).status_code == 202
    return finished(client)


@pytest.fixture
def table(tmp_path):
    rows = export(120)
    for row in rows[:10]:
        row[3] = ""
    return write_csv(tmp_path / "shop.csv", [HEADER, *rows])


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", b""), ("a.csv", b"sku,title\n"), ("a.xlsx", b"PK\x03\x04 cut")]
)
def test_a_bad_file_gets_the_commands_message_and_loses_nothing(tmp_path, table, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    with served(tmp_path) as client:
        earlier = upload(client, table)["work"]
        status = upload(client, tmp_path / name)
    with pytest.raises(NovelpairError) as refusal:
        novelpair.fill(name, "out.csv")
    assert status["error"] == str(refusal.value)
    assert status["work"] == earlier
    assert not (tmp_path / "work/2").exists()


def test_a_name_is_no_path(tmp_path, table):
    with served(tmp_path) as client:
        assert upload(client, table, "../../x\\..\\up.csv")["work"]["name"] == "up.csv"
    assert list(tmp_path.rglob("up.csv")) == [tmp_path / "work/1/upload/up.csv"]


def test_the_token_the_origin_and_the_size_guard_every_route(tmp_path):
    with served(tmp_path, "secret") as client:
        paths = client.get("/openapi.json").json()["paths"]
        routes = [(method, path) for path, methods in paths.items() for method in methods if path != "/health"]
        assert ("post", "/api/table/fill") in routes
        assert {client.request(*route).status_code for route in routes} == {401}
        client.headers["Authorization"] = "Bearer secret"
        assert {client.request(*route, headers={"Sec-Fetch-Site": "cross-site"}).status_code for route in routes} == {
            403
        }
        assert client.post("/api/table?name=a.csv", content=bytes(MAX_REQUEST_BYTES + 1)).status_code == 413
        assert client.post("/api/table/fill", json={"uses": {}}).json()["detail"] == "Upload a table first."
        assert client.post("/api/queue/next", json={"person": "Ada"}).status_code == 422


@pytest.fixture
def outside(tmp_path):
    """Ways to name a photo that lies beside the folder `root`."""
    (tmp_path / "root").mkdir()
    for name in "root/own.png", "secret.png":
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "root/link.png").symlink_to(tmp_path / "secret.png")
    secret = tmp_path / "secret.png"
    return [str(secret), "../secret.png", "..\\SECRET", secret.as_uri(), "link.png", "C:/elsewhere/link.png"]


def test_no_spelling_finds_a_photo_outside_the_root(tmp_path, outside):
    def faults(cells):
        found = photos_of_cells(tmp_path / "t.csv", cells, Reading(images_root=tmp_path / "root"))
        return [photo.fault for (photo,) in found]

    assert not any(fault for cell in outside for fault in faults([cell]))
    with only_within([tmp_path / "root"]):
        assert faults(outside) == faults(["missing.png"]) * len(outside)
        assert faults(["own.png", embedded("in.png", (tmp_path / "secret.png").read_bytes())]) == [None, None]


@pytest.mark.parametrize("has_root", [True, False])
def test_an_upload_gets_no_photo_from_outside(tmp_path, outside, has_root):
    rows = [[*row, outside[place % len(outside)]] for place, row in enumerate(export(40))]
    with served(tmp_path, **{"images_root": tmp_path / "root"} if has_root else {}) as client:
        columns = upload(client, write_csv(tmp_path / "t.csv", [[*HEADER, "image"], *rows]))["work"]["proposed"]
    assert (columns["photos"], columns["unread_photos"]) == (None, ["image"])
    assert "not here" in columns["passed_over"]["image"]


def test_what_cannot_work_is_refused_at_the_start(tmp_path, cli):
    assert "fetches nothing" in cli("serve", "--download", "--work", tmp_path, status=1)
    assert "need a model" in cli("serve", "--queue", "filled.csv", status=1)
    with served(tmp_path), pytest.raises(NovelpairError, match="Another server"), served(tmp_path):
        pass


def test_stored_work_opens(tmp_path):
    (tmp_path / "work/1").mkdir(parents=True)
    (tmp_path / "work/1/work.json").write_text(STORED_WORK)
    with served(tmp_path) as client:
        assert finished(client)["work"]["uses"] == {"title": "text", "colour": "field"}
        assert "colour" in client.post("/api/table/fill", json={"uses": {"color": "field"}}).json()["detail"]
