"""What earlier releases offered and stored. Samples in stored/ are never rewritten: a new version adds its own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import DEMO, catalogue, rows_of
from surface import shown_in_the_guides, surface

import novelpair
from novelpair.backbones.choosing import choose_backbone
from novelpair.backbones.runner import embed_pictures
from novelpair.data.answers.store import Answers
from novelpair.experiments import benchmarking, tuning
from novelpair.io.images import read_file
from novelpair.io.records import claim_folder, read_record, write_record
from novelpair.reviewing.rating import score_answers

STORED = Path(__file__).parent / "stored"
FIRST = STORED / "version-1"
EXPECTED = json.loads((FIRST / "expected.json").read_text())


@pytest.fixture
def data():
    return novelpair.from_arrays(**json.loads((FIRST / "arrays.json").read_text()))


def test_the_public_surface():
    pinned, now = set(json.loads((STORED / "surface.json").read_text())), set(surface())
    assert pinned - now == set(), "removing these breaks users"
    assert set(shown_in_the_guides(now)) - pinned == set(), "if these are meant to be public for good, see surface.py"


@pytest.mark.parametrize("method", EXPECTED["models"])
def test_models(method, data):
    tags = novelpair.load(FIRST / "models" / method).predict(data.features[:1], top_k=3)[0].tags
    assert [vars(tag) for tag in tags] == [pytest.approx(tag, abs=1e-4) for tag in EXPECTED["models"][method]]


def test_a_model_of_images_gets_the_features_that_it_was_trained_on():
    """Any change to decoding or pooling needs a new FeatureSpec version."""
    image = DEMO / "images/red_cube_00.jpg"
    tags = novelpair.load(FIRST / "models/images").predict(image, top_k=3)[0].tags
    assert [vars(tag) for tag in tags] == [pytest.approx(tag, abs=1e-3) for tag in EXPECTED["images"]]
    (vector,) = embed_pictures((choose_backbone("resnet18", "layers", "fp32", []), "cpu"), [read_file(image)])
    np.testing.assert_allclose(vector[::25], EXPECTED["layers"], atol=5e-3)


def test_a_benchmark_and_a_study_resume_without_training(data, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarking, "tested", None)
    monkeypatch.setattr(tuning, "validation_figure", None)
    copy, settings = shutil.copytree(FIRST, tmp_path / "copy"), {"epochs": 2}
    table = novelpair.benchmark(data, methods=["visprod"], seeds=1, settings=settings, out=copy / "benchmark")
    assert table.lines[0].figures["auc"].mean == EXPECTED["benchmark"]
    assert (
        novelpair.tune(data, method="visprod", trials=2, settings=settings, out=copy / "study").figure
        == EXPECTED["study"]
    )
    assert novelpair.train(data, method="visprod", recipe=str(FIRST / "study/best.toml")).summary.epochs[0] <= 2


def test_a_study_of_the_first_auto_goes_on_with_that_method(data, tmp_path):
    """Before noise, ridge and text were settings. The last figure is taken away, and must come back."""
    folder = shutil.copytree(FIRST / "auto-study", tmp_path / "study")
    record = read_record(folder / "study.json", "novelpair-study", 1)
    expected = [list(trial["figures"]) for trial in record["trials"]]
    record["trials"][0]["figures"].pop()
    write_record(folder / "study.json", "novelpair-study", 1, record)
    for _ in range(2):
        result = novelpair.tune(data, method="auto", trials=2, settings={"epochs": 2}, out=folder)
        assert [trial.figures for trial in result.trials] == [pytest.approx(row, abs=0.5) for row in expected]
    assert result.settings["noise"] == 0


def test_a_model_of_many_fields():
    """Format version 2: sets, blanks, the share of new pairs and unfamiliar photos."""
    folder = STORED / "version-2"
    expected = json.loads((folder / "expected.json").read_text())
    model = novelpair.load(folder / "model")
    for case in expected["cases"]:
        predictions = model.predict(np.array(expected["vectors"]), **case["options"])
        for prediction, stored in zip(predictions, case["predictions"], strict=True):
            assert prediction.unfamiliar == stored["unfamiliar"]
            for name, guess in prediction.fields.items():
                confidence = pytest.approx(stored["fields"][name]["confidence"], abs=1e-4)
                assert (guess.value, guess.confidence) == (stored["fields"][name]["value"], confidence)
                assert not guess.accepted or guess.confidence >= case["options"].get("min_precision", 0.9)
    assert novelpair.evaluate(model, catalogue(300)).row_accuracy == pytest.approx(expected["row_accuracy"], abs=1)


@pytest.mark.parametrize("method", ["auto", "ivr"])
def test_a_model_of_version_1_is_saved_in_todays_version_and_tags_as_it_did(method, data, tmp_path):
    old = novelpair.load(FIRST / "models" / method)
    old.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 4
    predictions = novelpair.load(tmp_path).predict(data.features, min_precision=0.8)
    assert predictions == old.predict(data.features, min_precision=0.8, new_share="balanced")
    assert not any(prediction.unfamiliar for prediction in predictions)


def test_a_model_of_text_and_rules():
    """Format version 3: words, given cells, combiners and rules."""
    folder = STORED / "version-3"
    predictions = novelpair.load(folder / "model").predict(folder / "rows.csv")
    actual = [{name: [guess.value, guess.confidence] for name, guess in row.fields.items()} for row in predictions]
    expected = json.loads((folder / "expected.json").read_text())
    for row, stored in zip(actual, expected, strict=True):
        assert row.keys() == stored.keys()
        for name, (value, confidence) in stored.items():
            does_not_apply = name == "sleeve" and confidence < 0.005  # Only such a cell is scored anew.
            assert row[name] == [value, pytest.approx(confidence, abs=0.005 if does_not_apply else 1e-4)]


def test_a_model_with_a_ranker():
    """Format version 4: copied values, nested columns and fields that do not apply."""
    folder = STORED / "version-4"
    predictions = novelpair.load(folder / "model").predict(folder / "rows.csv")
    expected = json.loads((folder / "expected.json").read_text())
    for row, stored in zip(predictions, expected, strict=True):
        assert {name: [guess.value, guess.confidence] for name, guess in row.fields.items()} == {
            name: [value, pytest.approx(confidence, abs=1e-3)] for name, (value, confidence) in stored.items()
        }


def test_a_head_in_version_3(data):
    """The stored visprod model, saved again."""
    tags = novelpair.load(STORED / "version-3/visprod").predict(data.features[:1], top_k=3)[0].tags
    assert [vars(tag) for tag in tags] == [pytest.approx(tag, abs=1e-4) for tag in EXPECTED["models"]["visprod"]]


def test_a_log_of_answers(tmp_path):
    shutil.copy(STORED / "version-3/answers.csv.log", tmp_path)
    assert Answers(tmp_path / "answers.csv").records[0].said == {"colour": "Teal", "sleeve": "(does not apply)"}


def test_a_bundle(data):
    """A method as ONNX graphs. It was exported from the stored visprod model."""
    tags = novelpair.load(STORED / "version-2/bundle").predict(data.features[:1], top_k=3)[0].tags
    assert [vars(tag) for tag in tags] == [pytest.approx(tag, abs=1e-4) for tag in EXPECTED["models"]["visprod"]]


def test_a_split_and_answers(data):
    split = novelpair.read_dataset(FIRST / "split.csv", images_root=DEMO)
    assert rows_of(split) == [
        ("red_cube_00.jpg", "red", "cube", "train"),
        ("blue_cube_00.jpg", "=blue", "cube", "test"),
    ]
    assert score_answers(data, [FIRST / "answers.json"]).top_1 == 100


def test_marked_folders_are_recognised():
    with pytest.raises(novelpair.NovelpairError, match="rendered with seed 3"):
        novelpair.render(FIRST / "render", per_pair=1)
    assert claim_folder(FIRST / "demo", "demo.json", "novelpair-demo") == FIRST / "demo"
