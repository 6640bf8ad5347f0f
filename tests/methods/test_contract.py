"""What every registered method must do."""

import numpy as np
import onnxruntime
import pytest
from samples import DEMO, contents

import novelpair
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.backbones.encoders.text import text_vectors
from novelpair.methods import prompts
from novelpair.methods.recipes import settings_for
from novelpair.methods.registry import method_named, methods, recipes
from novelpair.model import exporting
from novelpair.training import scoring

BUILT_IN = list(methods())
SMALL = {"epochs": 25, "batch_size": 48, "hidden_size": 32, "embedding_size": 32, "modules": 6, "learning_rate": 3e-3}


@pytest.mark.parametrize("name", BUILT_IN)
def test_contract(name, vectors, tmp_path, monkeypatch):
    data, options = (
        vectors,
        {
            "settings": {
                key: value for key, value in SMALL.items() if key in method_named(name).settings_type.model_fields
            }
        },
    )
    if name == "zero-shot":  # It needs a real text tower, and so real pictures.
        data, options = novelpair.read_dataset(DEMO).take(np.arange(0, 600, 5)), {"features": "layers"}
    model = novelpair.train(data, method=name, **options)
    test = data.part("test")
    inputs = test.paths.tolist()[:8] if name == "zero-shot" else test.features

    result = novelpair.evaluate(model, data)
    assert result.best_unseen > 1.5 * 100 / (result.candidates - len(model.seen_pairs)), (
        "well above chance on unseen pairs"
    )

    model.save(tmp_path / "first")
    novelpair.train(data, method=name, **options).save(tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second"), "repeats under a seed"

    predictions = model.predict(inputs, top_k=1000)
    assert novelpair.load(tmp_path / "first").predict(inputs, top_k=1000) == predictions, "survives save and load"
    assert all(sum(tag.confidence for tag in row.tags) == pytest.approx(1, abs=1e-4) for row in predictions)

    method = model._head.method
    pairs, features = method.task.vocabulary.all_pairs(), embed_dataset(test, model._embedder()).vectors
    whole = scoring.Scorer.of(method, features).matrix(pairs)
    some = np.random.default_rng(0).permutation(len(pairs))[:11]
    with monkeypatch.context() as patch:
        for constant, value in (
            ("_PAIRS_AT_ONCE", 2),
            ("_IMAGES_AT_ONCE", 7),
            ("TILE_VALUES", 13 * method.values_per_score),
        ):
            patch.setattr(scoring, constant, value)
        tiled = scoring.Scorer.of(method, features).matrix(pairs[some])
    np.testing.assert_allclose(tiled, whole[:, some], atol=1e-5 * np.abs(whole).max(), err_msg="tiles and order")

    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    if name == "zero-shot":
        inputs = np.stack([method.task.features.pixels(novelpair.io.images.read_file(path)) for path in inputs])
    by_pair = [
        [tag.confidence for tag in sorted(row.tags, key=lambda tag: (tag.attribute, tag.object))] for row in predictions
    ]
    for count in 1, len(inputs):
        (exported,) = session.run(None, {session.get_inputs()[0].name: inputs[:count]})
        np.testing.assert_allclose(exported, by_pair[:count], atol=1e-4, err_msg="export")


@pytest.mark.parametrize(("name", "recipe"), [(name, recipe) for name in BUILT_IN for recipe in recipes(name)])
def test_every_recipe_trains(name, recipe, vectors):
    kind = method_named(name)
    shortened = {"epochs": 2, "attribute_epochs": 1, "width": 4, "modules": 3, "embedding_size": 16, "batch_size": 100}
    shortened = {key: value for key, value in shortened.items() if key in kind.settings_type.model_fields}
    model = novelpair.train(vectors, method=name, recipe=recipe, settings=shortened)
    assert len(model.summary.epochs) == (
        2 if getattr(settings_for(kind, recipe, {}), "schedule", "") == "alternating" else 1
    )
    assert np.isfinite(novelpair.evaluate(model, vectors).auc)


def test_auto_adds_a_text_towers_centred_similarity(tmp_path, monkeypatch):
    """On the images and prompts of zero-shot's contract, so that they are embedded once."""
    data = novelpair.read_dataset(DEMO).take(np.arange(0, 600, 5))
    model = novelpair.train(data, backbone="siglip-base", settings={"epochs": 5, "blend": 0.1, "text": 30})
    method, train = model._head.method, embed_dataset(data.part("train"), model._embedder()).vectors
    assert method.scoring_choices() == []
    pairs = method.task.vocabulary.all_pairs()[[3, 7]]
    texts = text_vectors("siglip-base", [f"a photo of {a} {o}." for a, o in method.task.vocabulary.decode(pairs)])
    cosines = train[:, -768:] @ texts.T / np.linalg.norm(train[:, -768:], axis=1, keepdims=True)
    scores = scoring.Scorer.of(method, train).matrix(pairs)

    model.save(tmp_path / "model")
    exporting.export(model._head, None, tmp_path / "head.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "head.onnx").run(None, {"features": train})
    monkeypatch.setattr(prompts, "weights_folder", None)
    predictions = novelpair.load(tmp_path / "model").predict(train)
    assert predictions == model.predict(train)
    np.testing.assert_allclose(exported.max(axis=1), [row.tags[0].confidence for row in predictions], atol=1e-4)

    method.settings = method.settings.model_copy(update={"text": 0})
    added = scores - scoring.Scorer.of(method, train).matrix(pairs)
    np.testing.assert_allclose(added, 30 * (cosines - cosines.mean(axis=0)), atol=1e-2)
