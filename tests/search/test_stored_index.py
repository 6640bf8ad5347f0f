import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from samples import contents, with_stored

import novelpair
from novelpair import NovelpairError
from novelpair.io.records import read_record, write_record
from novelpair.search import indexing, score_store
from novelpair.server.app import create_app

pytest_plugins = ["shop_fixtures"]

STORED = Path(__file__).parents[1] / "stored"
VECTOR_MODEL = STORED / "version-1/models/auto"
VECTORS = np.array(json.loads((STORED / "version-1/arrays.json").read_text())["features"], np.float32)

STOPS_INSIDE_THE_THIRD_BATCH = """
import sys, numpy, novelpair
from novelpair.search import indexing, score_store
indexing._PHOTOS_AT_ONCE = 5
score = score_store.ScoreStore._score
def score_and_stop(self, ids, *rest):
    score(self, ids, *rest)
    if ids[0] == 10:
        print("writing", flush=True)
        input()
score_store.ScoreStore._score = score_and_stop
novelpair.load(sys.argv[1]).index(numpy.load(sys.argv[2]), out=sys.argv[3])
"""


@pytest.fixture
def folder(photos, tmp_path):
    """One photo of each pair: 000 is a red bar, 010 a red disc, and 070 a green disc."""
    (tmp_path / "photos").mkdir()
    for path in sorted((photos.parent / "images").iterdir())[::10]:
        shutil.copy(path, tmp_path / "photos")
    return tmp_path / "photos"


def assert_same(actual, expected):
    assert [match.path for match in actual] == [match.path for match in expected]
    assert [match.score for match in actual] == pytest.approx([match.score for match in expected], abs=1e-4)


def test_additions_changes_and_removals_keep_the_ids(cli, model, model_folder, folder, photos, monkeypatch):
    monkeypatch.setattr(score_store, "BLOCK", 5)
    monkeypatch.chdir(folder.parent)
    out = folder / "index"  # Among the photos, where it is passed over.

    def index(*options):
        counts = cli("index", model_folder, "photos", "--out", out, "--json", *options)
        return counts["images"], counts["added"], counts["changed"], counts["removed"], len(counts["skipped"])

    assert index() == (12, 12, 0, 0, 0)
    reader = model.index(out)
    ids = {path: reader.id_of(path) for path in reader.paths}
    assert index() == (12, 0, 0, 0, 0)

    shutil.copy(photos.parent / "images/071.png", folder / "000.png")
    shutil.copy(photos.parent / "images/011.png", folder / "0.png")
    (folder / "010.png").rename("away.png")
    (folder / "020.png").write_bytes(b"damaged")
    assert index() == (13, 1, 1, 0, 1)
    assert index("--prune") == (11, 0, 0, 2, 1)
    assert reader.path_of(ids[str(folder / "010.png")]) is None
    for search in {"query": "green disc"}, {"query": "red"}, {"like": "away.png"}:
        assert_same(reader.search(**search, top_k=20), model.search(folder, **search, top_k=20))

    Path("away.png").rename(folder / "010.png")
    assert index() == (12, 1, 0, 0, 1)
    del ids[str(folder / "020.png")]
    assert {path: reader.id_of(path) for path in ids} == ids
    assert cli("search", model_folder, out, "--query", "red bar", "--top-k", 99, "--json")["results"][11:] != []


def test_a_retrained_model_embeds_nothing(model, shop_model, folder, tmp_path, monkeypatch):
    model.index(folder, out=tmp_path / "index")
    expected = shop_model.search(folder, "very dark discs")
    monkeypatch.setattr("novelpair.backbones.embedder.Embedder.stream", None)
    assert shop_model.index(folder, out=tmp_path / "index").added == 0
    shutil.rmtree(folder)
    assert_same(shop_model.search(tmp_path / "index", "very dark discs"), expected)
    assert model.search(tmp_path / "index", "red bar")[0].path.endswith("000.png")


def test_only_the_latest_models_keep_their_scores(tmp_path):
    models = [novelpair.load(VECTOR_MODEL, new_share=share) for share in (0.01, 0.1, 0.5, 0.9)]
    first = models[0].index(VECTORS, out=tmp_path)
    query = f"{models[0].attributes[0]} {models[0].objects[1]}"
    for model in models:
        assert_same(model.search(tmp_path, query), model.search(VECTORS, query))
    assert first.entries._rows("SELECT count(DISTINCT model) FROM codes") == [(3,)]
    assert_same(first.search(query), models[0].search(VECTORS, query))


def test_other_features_are_refused_with_the_remedy(model, folder, tmp_path):
    model.index(folder, out=tmp_path / "index")
    backbone = replace(
        model.engine.stored.backbone, spec=model.engine.stored.backbone.spec.model_copy(update={"weights": "retrained"})
    )
    for other in novelpair.load(VECTOR_MODEL), with_stored(model, backbone=backbone):
        with pytest.raises(NovelpairError, match="again into a new folder"):
            other.index(tmp_path / "index")
        with pytest.raises(NovelpairError, match="again into a new folder"):
            other.index(folder, out=tmp_path / "index")


def test_a_running_server_sees_what_is_added(model, shop_model, folder, tmp_path):
    model.index(folder / "000.png", out=tmp_path / "index")
    client = TestClient(create_app(model, model.index(tmp_path / "index")), "http://localhost")
    assert len(client.get("/api/search?like=0").json()["results"]) == 1
    shop_model.index(sorted(folder.iterdir())[1:], out=tmp_path / "index", prune=True)
    assert client.get("/api/labels").json()["images"] == 11
    hit = client.get("/api/search?query=green+disc").json()["results"][0]
    assert (hit["id"], hit["path"]) == (7, "070.png")
    assert [client.get(url).status_code for url in (hit["url"], "/api/images/0")] == [200, 404]


def test_it_is_read_during_a_write_and_survives_a_kill(tmp_path):
    model = novelpair.load(VECTOR_MODEL)
    np.save(tmp_path / "vectors.npy", VECTORS)
    out = tmp_path / "index"
    command = [sys.executable, "-c", STOPS_INSIDE_THE_THIRD_BATCH, VECTOR_MODEL, tmp_path / "vectors.npy", out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        try:
            assert writer.stdout.readline() == "writing\n"
            assert len(model.search(out, like=0, top_k=99)) == 10
        finally:
            writer.kill()
    assert model.index(VECTORS, out=out).added == len(VECTORS) - 10
    assert_same(model.search(out, like=3), model.search(VECTORS, like=3))


def test_nothing_is_lost_to_a_wrong_command(cli, model, model_folder, folder, tmp_path):
    for out in folder, model_folder, folder / "000.png":
        before = contents(folder), contents(model_folder)
        cli("index", model_folder, folder, "--out", out, status=1)
        assert (contents(folder), contents(model_folder)) == before
    index = model.index(folder, out=tmp_path / "index")
    (tmp_path / "bad.png").write_bytes(b"")
    cli("index", model_folder, tmp_path / "bad.png", "--out", tmp_path / "index", "--prune", status=1)
    assert "lost" in cli(
        "search", model_folder, tmp_path / "index", "--query", "red", "--sheet", folder / "000.png", status=1
    )
    assert "lost" in cli(
        "search",
        model_folder,
        tmp_path / "index",
        "--query",
        "red",
        "--sheet",
        tmp_path / "index/index.sqlite",
        status=1,
    )
    assert "a stored index" in cli("predict", model_folder, tmp_path / "index", status=1)
    assert len(index) == 12


def test_an_index_stands_beside_other_images_and_holds_synonyms(model, folder, photos, tmp_path):
    model.index(folder, out=tmp_path / "index")
    assert len(model.index([tmp_path / "index", photos.parent / "images/001.png"])) == 13
    (tmp_path / "index/synonyms.csv").write_text("word,meaning\nhoop,ring\n")
    assert model.search(tmp_path / "index", "scarlet hoops", synonyms={"scarlet": "red"})[0].path.endswith("020.png")


def test_an_unchanged_file_is_not_read_again(model, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("novelpair.backbones.cache._SETTLED_SECONDS", -1)
    model.index(folder, out=tmp_path / "index")
    monkeypatch.setattr(indexing, "read_file", None)
    assert model.index(folder, out=tmp_path / "index", prune=True).removed == 0


@pytest.fixture
def sample(tmp_path):
    """Of the stored model's first eight vectors, of which the last two were pruned."""
    shutil.unpack_archive(STORED / "index/version-1.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("method", ["auto", "visprod"])
def test_the_stored_sample_opens(sample, method):
    model = novelpair.load(STORED / "version-1/models" / method)
    for search in {"like": 2}, {"attribute": model.attributes[0], "object": model.objects[0]}:
        assert_same(model.search(sample, **search), model.search(VECTORS[:6], **search))


def test_the_stored_sample_with_given_cells_opens(tmp_path):
    """Of the first eight vectors. The row of the last gave the first attribute."""
    shutil.unpack_archive(STORED / "index/version-2.zip", tmp_path)
    model = novelpair.load(VECTOR_MODEL)
    best = model.search(tmp_path, attribute=model.attributes[0])[0]
    assert (best.path, best.score) == ("7", pytest.approx(1))


def test_a_read_only_index_is_searched_and_left_alone(sample, monkeypatch):
    before = contents(sample)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != sample)
    index = novelpair.load(VECTOR_MODEL).index(sample)
    assert len(index.search(like=0)) == 6
    assert contents(sample) == before
    with pytest.raises(NovelpairError, match="cannot be written to"):
        novelpair.load(VECTOR_MODEL, new_share=0.3).index(sample)


def test_a_damaged_or_newer_index_is_refused(sample):
    model = novelpair.load(VECTOR_MODEL)
    (sample / "index.sqlite").write_bytes((sample / "index.sqlite").read_bytes()[:20_000])
    with pytest.raises(NovelpairError, match="damaged"):
        model.search(sample, like=0)
    record = read_record(sample / "index.json", "novelpair-index", 2)
    write_record(sample / "index.json", "novelpair-index", 4, record | {"version": 4})
    with pytest.raises(NovelpairError, match="Upgrade novelpair"):
        model.index(sample)


def test_an_empty_or_missing_database_is_an_error(sample):
    for damage in lambda file: file.write_bytes(b""), Path.unlink:
        damage(sample / "index.sqlite")
        with pytest.raises(NovelpairError, match=r"damaged|missing"):
            novelpair.load(VECTOR_MODEL).search(sample, like=0)


@pytest.mark.parametrize("is_read_only", [False, True])
def test_the_titles_of_a_version_2_index_can_be_searched(tmp_path, monkeypatch, is_read_only):
    shutil.unpack_archive(STORED / "index/version-2.zip", tmp_path)
    with closing(sqlite3.connect(tmp_path / "index.sqlite")) as connection, connection:
        connection.execute("REPLACE INTO about VALUES (3, ?)", [json.dumps(["Trail boot\nBy Kestrel", {}])])
    monkeypatch.setattr(os, "access", lambda path, mode: not (is_read_only and Path(path) == tmp_path))
    (found,) = novelpair.load(VECTOR_MODEL).search(tmp_path, "kestrel")
    assert (found.path, found.title, found.row) == ("3", "Trail boot", None)


def test_an_older_index_that_is_added_to_names_the_new_version(sample):
    assert novelpair.load(VECTOR_MODEL).index(VECTORS, out=sample).added == len(VECTORS) - 6
    assert read_record(sample / "index.json", "novelpair-index", 3)["version"] == 3
