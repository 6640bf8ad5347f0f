import re
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from playwright.sync_api import expect
from samples import encoded, serving

import novelpair
from novelpair.server.app import create_app

pytest_plugins = ["shop_fixtures", "titled"]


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
    assert actual["fields"]["type"]["confidence"] == pytest.approx(expected.fields["type"].confidence)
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
        ("known", "disc"),
        ("known", ["type=disc", "type=bar"]),
    ],
)
def test_errors_name_the_parameter(client, photo, name, value):
    response = client.post("/api/predict", files={"files": photo.read_bytes()}, params={name: value})
    assert response.status_code == 422
    assert response.json()["detail"].startswith(name)


def test_predict_takes_the_fields_that_are_known(client, shop_model, photo):
    known = ["Type=RING", "marks=round", "marks=straight"]
    (actual,) = client.post("/api/predict", files={"files": photo.read_bytes()}, params={"known": known}).json()[
        "predictions"
    ]
    assert (actual["fields"]["type"]["value"], actual["fields"]["type"]["confidence"]) == ("ring", 1)
    assert actual["fields"]["marks"]["value"] == ["round", "straight"]
    assert actual["tags"][0]["object"] == "ring"
    each = shop_model.predict([photo] * 3, known=[{"type": "bar", "tone": None}, None, {"marks": "straight;filled"}])
    assert [prediction.fields["type"].value for prediction in each][:2] == ["bar", "disc"]
    assert each[2].fields["marks"].value == ["filled", "straight"]
    for known, message in ({"typ": "bar"}, 'mean "type"'), ({"type": "bart"}, 'mean "bar"'), ([{}, {}], "one entry"):
        with pytest.raises(novelpair.NovelpairError, match=message):
            shop_model.predict(photo, known=known)


def test_unknown_parameters_are_named_and_not_refused(client, photo):
    upload = {"files": photo.read_bytes()}
    replies = [
        client.get("/api/labels?topk=1"),
        client.get("/api/search?query=red&top_k=2&where=type=bar&offset=1&topk=1&topk=2"),
        client.post("/api/predict?top_k=2&topk=1", files=upload),
        client.get("/api/search?topk=1"),
        client.get("/api/search?query=red&top_k=0&topk=1"),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 422, 422]
    assert [reply.json()["unknown_parameters"] for reply in replies] == [["topk"]] * 5
    assert client.post("/api/predict", files=upload).json()["unknown_parameters"] == []


def test_search_by_an_id_or_an_upload_gives_what_python_does(client, shop_model, photos):
    photo = photos.parent / "images/012.png"
    expected = shop_model.search(photos.parent / "images", like=photo, where={"colour": "green"}, top_k=3, offset=2)
    parameters = {"where": "colour=green", "top_k": 3, "offset": 2}
    (itself,) = client.post("/api/search?top_k=1", files={"like": photo.read_bytes()}).json()["results"]
    by_id = client.get("/api/search", params=parameters | {"like": itself["id"]})
    by_upload = client.post("/api/search", params=parameters, files={"like": photo.read_bytes()})
    for reply in by_id, by_upload:
        assert [hit["path"] for hit in reply.json()["results"]] == [Path(match.path).name for match in expected]
        assert reply.json()["understood"] == list(map(vars, expected.understood))
    for like in 120, 10**30:
        assert "has this id" in client.get("/api/search", params={"like": like}).json()["detail"]
    assert client.post("/api/search", files={"like": b"no"}).status_code == 422


def test_the_page_finds_similar_photos(page, address, photos):
    page.goto(address)
    page.fill("#query", "red discs")
    page.press("#query", "Enter")
    expect(page.locator("#search-status")).to_contain_text("colour: red; type: disc")
    expect(page.locator("#results img").first).to_be_in_viewport()
    page.press("#more", "Enter")
    expect(page.locator("figcaption b").last).to_have_text("#32")
    expect(page.locator("#results .similar").nth(16)).to_be_focused()
    page.get_by_role("button", name="Similar to 012.png").click()
    expect(page.locator("figcaption").first).to_contain_text("012.png")
    page.keyboard.type("green\n")
    expect(page.locator("#search-status")).to_contain_text("colour: green; type: disc (as in the photo)")
    expect(page.locator("figcaption").first).to_contain_text(re.compile(r"07\d.png"))

    page.set_input_files("#files", photos.parent / "images/031.png")
    page.locator("article .similar").click()
    expect(page.locator("figcaption").first).to_contain_text("031.png")
    page.click("#unlike")
    expect(page.locator("#results figure")).to_have_count(0)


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

    page.select_option("select[name=tone]", label="very dark")
    expect(page.locator("#search-status")).to_have_text("Best matches for tone: very dark")
    expect(page.locator("#results figure")).to_have_count(16)


def test_ids_outlast_a_restart_with_another_photo(shop_model, photos):
    paths = sorted((photos.parent / "images").iterdir())[:20]
    before, after = (
        TestClient(create_app(shop_model, shop_model.index(own)), "http://localhost") for own in (paths[1:], paths)
    )
    hit = before.get("/api/search?query=disc").json()["results"][0]
    assert after.get("/api/search", params={"like": hit["id"]}).json()["results"][0]["path"] == hit["path"]


def test_back_a_reload_a_hint_and_a_search_that_nothing_fits(desktop, address):
    page = desktop
    status = page.locator("#search-status")
    page.goto(address)
    page.fill("#query", "gren discs")
    page.press("#query", "Enter")
    expect(status).not_to_contain_text("backbone")
    page.get_by_role("button", name="Search for “green discs”").click()
    expect(status).to_contain_text("colour: green; type: disc")
    page.locator("#results .similar").first.click()
    page.select_option("select[name=colour]", label="red")
    expect(status).to_contain_text("colour: red; type: disc (as in the photo)")
    page.reload()
    expect(status).to_contain_text("colour: red; type: disc (as in the photo)")
    page.go_back()
    page.go_back()
    expect(status).to_contain_text("colour: green; type: disc")
    page.fill("#query", "straight filled round rings, very dark, red")
    page.press("#query", "Enter")
    expect(status).to_contain_text("Nothing fits")


def test_a_title_is_tagged_and_its_words_are_marked(page, titled_folder):
    with serving(titled_folder / "model") as (address, _):
        page.goto(address)
        page.fill("#title", "新款 Zeta navy blue watch")
        page.press("#title", "Enter")
        expect(page.locator("dd b")).to_have_text(["Watches", "Navy Blue", "Accessories"])
        expect(page.locator("dd").last).to_have_text("does not apply")
        expect(page.locator("mark")).to_have_text(["navy", "blue", "watch"])
