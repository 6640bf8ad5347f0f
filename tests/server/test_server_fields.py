from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect
from samples import encoded, serving

import novelpair
from novelpair.server.app import create_app

pytest_plugins = ["shop_fixtures"]


@pytest.fixture(scope="module")
def client(shop_model, photos):
    app = create_app(shop_model, shop_model.index(photos.parent / "images"), "secret")
    return TestClient(app, "http://localhost", headers={"Authorization": "bearer secret"})


@pytest.fixture(scope="module")
def address(shop_folder, photos):
    with serving(shop_folder, "--images", photos.parent / "images") as (address, _):
        yield address


@pytest.fixture
def photo(photos):
    """A training photo of a disc."""
    train = novelpair.read_dataset(photos).part("train")
    return Path(train.paths[train.labels[:, 1] == train.vocabulary.index("object", "disc")][0])


def test_labels_has_the_fields(client):
    fields = client.get("/api/labels").json()["fields"]
    assert [field["name"] for field in fields] == ["type", "colour", "tone", "marks"]
    assert fields[3] == {"name": "marks", "values": ["filled", "round", "straight"], "multi_valued": True}
    assert client.head("/health").status_code == 200


def test_predict_takes_a_precision_for_each_field_and_a_new_share(client, shop_model, photo):
    parameters = {"min_precision": ["0.5", "tone=0.9999"], "new_share": "0.02"}
    response = client.post("/api/predict", files={"files": photo.read_bytes()}, params=parameters)
    (actual,) = response.json()["predictions"]
    (expected,) = shop_model.predict(photo, min_precision={"*": 0.5, "tone": 0.9999}, new_share=0.02)
    assert actual["unfamiliar"] is False
    assert actual["fields"]["type"] == pytest.approx(vars(expected.fields["type"]))
    assert actual["fields"]["type"]["accepted"]
    assert not actual["fields"]["tone"]["accepted"]
    assert actual["fields"]["marks"]["value"] == ["filled", "round"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_precision", "high"),
        ("min_precision", "90"),
        ("min_precision", "size=0.9"),
        ("min_precision", ["0.8", "0.9"]),
        ("new_share", "2"),
    ],
)
def test_errors_name_the_parameter(client, photo, name, value):
    response = client.post("/api/predict", files={"files": photo.read_bytes()}, params={name: value})
    assert response.status_code == 422
    assert response.json()["detail"].startswith(name)


def test_the_page_shows_every_field(page, address, photo):
    page.goto(address)
    page.select_option("#precision", "0.8")
    page.set_input_files("#files", photo)
    expect(page.locator("dt")).to_have_text(["type", "colour", "tone", "marks"])
    expect(page.locator("dd").last).to_contain_text("filled, round")
    expect(page.locator(".accepted").first).to_be_visible()
    expect(page.locator(".unfamiliar")).to_have_count(0)

    stranger = encoded(Image.effect_mandelbrot((64, 48), (-2, -1, 1, 1), 50), "TIFF")
    page.set_input_files("#files", {"name": "other.tif", "mimeType": "image/tiff", "buffer": stranger})
    expect(page.locator("article").first).to_contain_text("unlike the training photos")
    expect(page.locator("article").first).to_contain_text("No preview")
    expect(page.locator("article").first.locator(".review")).to_have_count(4)

    page.select_option("#attribute", label="very dark")
    page.click("#search button")
    expect(page.locator("#search-status")).to_have_text("Best matches for very dark")
    expect(page.locator("#results figure")).to_have_count(16)
