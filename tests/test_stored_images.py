"""Models, studies, benchmarks and caches that the first release made from images, and what they gave then.

The samples use a backbone with a few random weights, which is stored with them. They are never rewritten.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import novelpair

FIRST = Path(__file__).parent / "stored/version-1"
STORED = FIRST / "on-images"
BACKBONE = str(STORED / "backbone")
PRECISIONS = ["fp32", "int8"]
METHODS = ["auto", "visprod"]
VECTOR_METHODS = sorted(json.loads((FIRST / "expected.json").read_text())["models"])
QUICK = {"epochs": 2}


def stored_json(path):
    return json.loads(path.read_text())


def assert_same(actual, expected, place="result"):
    """Numbers may differ by rounding, and a later release may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            # The first release's search scores had a floor, and its bar was an average. The values are what stays.
            if key in ("score", "min_precision"):
                continue
            if key in ("best_attribute", "best_object"):
                guess = actual["fields"][key.removeprefix("best_")]
                actual[key] = {"label": guess["value"], "confidence": guess["confidence"]}
            assert_same(actual[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, value in enumerate(expected):
            assert_same(actual[index], value, f"{place}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-3), place
    else:
        assert actual == expected, place


def without_folders(result, key):
    entries = result.to_dict()[key]
    return [entry | {"path": Path(entry["path"]).name} for entry in entries]


def outputs_of(model, inputs):
    """Tags and search results under each of the options that change them."""
    attribute = model.attributes[0]
    object_ = model.objects[1]
    known_objects = [None if row % 2 else {"object": object_} for row in range(len(inputs))]
    predictions = {
        "top_k": model.predict(inputs, top_k=2),
        "known_objects": model.predict(inputs, known=known_objects),
    }
    searches = {
        "pair_search": model.search(inputs, f"{attribute} {object_}", top_k=2),
        "attribute_search": model.search(inputs, attribute=attribute, top_k=2),
        "object_search": model.search(inputs, object=object_, top_k=2),
    }
    outputs = {name: without_folders(result, "predictions") for name, result in predictions.items()}
    return outputs | {name: without_folders(result, "results") for name, result in searches.items()}


def some_images(table):
    return sorted((table.parent / "images").iterdir())[::25]


def some_vectors():
    features = np.array(stored_json(FIRST / "arrays.json")["features"], dtype=np.float32)
    return features[:: len(features) // 4][:4]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "shapes"
    shutil.unpack_archive(STORED / "shapes.zip", folder)
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def cache_without_vectors(tmp_path_factory):
    """It has the release's int8 networks, since calibration may round otherwise on another processor."""
    folder = tmp_path_factory.mktemp("cache")
    shutil.unpack_archive(STORED / "cache.zip", folder)
    shutil.rmtree(folder / "v1/features")
    return folder


@pytest.fixture
def released_cache(tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / "cache.zip", tmp_path / "cache")
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.unpack_archive(STORED / "models.zip", folder)
    return folder


@pytest.fixture
def cache(cache_without_vectors, monkeypatch):
    monkeypatch.setenv("NOVELPAIR_CACHE", str(cache_without_vectors))
    return cache_without_vectors


@pytest.fixture
def no_training(monkeypatch):
    def refuse(*arguments):
        pytest.fail("A stored run was trained again.")

    monkeypatch.setattr(novelpair.Method, "__init__", refuse)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("method", METHODS)
def test_a_model_gives_what_it_gave_under_the_same_cache_key(method, precision, table, models, cache):
    name = f"{method}-{precision}"
    expected = stored_json(STORED / "expected.json")["models"][name]
    model = novelpair.load(models / name, backbone=BACKBONE)
    assert_same(outputs_of(model, some_images(table)), expected["outputs"])
    assert_same(novelpair.evaluate(model, table).to_dict(), expected["evaluation"])
    assert (cache / "v1/features" / f"{expected['fingerprint']}.sqlite").is_file()


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_benchmark_resumes_without_training(precision, table, cache, no_training, tmp_path):
    folder = shutil.copytree(STORED / f"benchmark-{precision}", tmp_path / "benchmark")
    result = novelpair.benchmark(
        table, methods=["visprod"], seeds=1, settings=QUICK, backbone=BACKBONE, precision=precision, out=folder
    )
    assert result.lines[0].figures["auc"].mean == stored_json(STORED / "expected.json")["benchmarks"][precision]
    assert len(list((folder / "runs").glob("*.json"))) == 1


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_study_resumes_without_training(precision, table, cache, no_training, tmp_path):
    folder = shutil.copytree(STORED / f"study-{precision}", tmp_path / "study")
    result = novelpair.tune(
        table, method="visprod", trials=2, settings=QUICK, backbone=BACKBONE, precision=precision, out=folder
    )
    expected = stored_json(STORED / "expected.json")["studies"][precision]
    assert_same({"figure": result.figure, "settings": result.settings}, expected)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_releases_cache_is_used(precision, table, models, released_cache):
    result = novelpair.embed(table, method="visprod", backbone=BACKBONE, precision=precision)
    assert result.computed == 0
    assert result.cached == 144

    name = f"visprod-{precision}"
    model = novelpair.load(models / name, backbone=BACKBONE)
    expected = stored_json(STORED / "expected.json")["models"][name]["outputs"]
    assert_same(outputs_of(model, some_images(table)), expected)


def test_the_releases_cache_of_layer_features_is_used(table, released_cache):
    first_images = novelpair.read_dataset(table).take(np.arange(3))
    result = novelpair.embed(first_images, backbone=BACKBONE, features="layers")
    assert result.computed == 0
    assert result.cached == 3


@pytest.mark.parametrize("method", VECTOR_METHODS)
def test_a_model_of_vectors_tags_and_searches_as_it_did(method):
    model = novelpair.load(FIRST / "models" / method)
    assert_same(outputs_of(model, some_vectors()), stored_json(FIRST / "expected-uses.json")[method])


def test_a_model_with_an_adapted_backbone_tags_as_it_did_and_can_be_trained_from(table, tmp_path):
    shutil.unpack_archive(FIRST.parent / "version-2/adapted.zip", tmp_path)
    model = novelpair.load(tmp_path / "model")
    tags = [vars(row.tags[0]) for row in model.predict(some_images(table))]
    assert_same(tags, stored_json(tmp_path / "expected.json"))
    again = novelpair.train(table, previous=model)
    assert again.engine.stored.backbone.graph == model.engine.stored.backbone.graph and model.summary.adaptation["kept"]
