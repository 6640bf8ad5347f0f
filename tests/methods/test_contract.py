"""What every registered method must do."""

import numpy as np
import onnxruntime
import pytest
from samples import DEMO, contents

import novelpair
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.backbones.encoders.text import text_vectors
from novelpair.io.images import read_file
from novelpair.methods.blocks import prompts
from novelpair.methods.recipes import named_recipes, settings_for
from novelpair.methods.registry import BUILT_IN, method_named
from novelpair.pairs import scoring
from novelpair.pairs.onnx_network import OnnxNetwork
from novelpair.training.export import write_single_graph
from novelpair.training.torch_network import TorchNetwork, scorer_for

SMALL = {"epochs": 25, "batch_size": 48, "hidden_size": 32, "embedding_size": 32, "modules": 6, "learning_rate": 3e-3}
NARROW = {"second_hidden_size": 32, "graph_size": 64}
OWN_SETTINGS = {
    "canet": {"learning_rate": 3e-4, "hidden_size": 64, "embedding_size": 64},
    # A random tower cannot carry over to new pairs, so validation would pick a checkpoint by luck.
    "csp": {"steps": 100, "learning_rate": 0.3, "dropout": 0, "select": "last"},
}
RECIPES = [(name, recipe) for name in BUILT_IN for recipe in named_recipes(method_named(name))]

# The synthetic vectors can be told apart without error, and a method that learns only one label gets about 20%.
# These are percentages in the open world. Three methods need longer than SMALL allows to reach the usual bar,
# and in so small a graph, cge blurs each label with its few partners.
LEAST_SEEN = 90
LEAST_UNSEEN = 80
LEAST_SEEN_BY_A_RANDOM_BACKBONE = 40
LEAST_UNSEEN_IF_SLOW = {"attrop": 35, "causal": 50, "cge": 35, "tmn": 65}


def taken_by(name, settings):
    fields = method_named(name).settings_type.model_fields
    return {key: value for key, value in settings.items() if key in fields}


@pytest.mark.parametrize("name", BUILT_IN)
def test_contract(name, vectors, tmp_path, monkeypatch, request):
    if name == "zero-shot":  # It needs a real text tower, and so real pictures.
        data = novelpair.read_dataset(DEMO).take(np.arange(0, 600, 5))
        options = {"features": "layers"}
        inputs = data.part("test").paths.tolist()[:8]
    elif name == "csp":  # It learns its words, so a random text tower will do.
        data = novelpair.read_dataset(request.getfixturevalue("photos"))
        options = {"backbone": request.getfixturevalue("siglip"), "settings": OWN_SETTINGS[name]}
        inputs = data.part("test").paths.tolist()[:8]
    else:
        data = vectors
        options = {"settings": taken_by(name, SMALL | NARROW) | OWN_SETTINGS.get(name, {})}
        clear = data.part("test").features
        inputs = np.concatenate([clear, (clear + clear[::-1]) / 2])  # Mixtures give doubtful tags too.
    model = novelpair.train(data, method=name, **options)
    check_accuracy(model, data)

    model.save(tmp_path / "first")
    novelpair.train(data, method=name, **options).save(tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second"), "repeats under a seed"

    predictions = model.predict(inputs, top_k=1000)
    assert novelpair.load(tmp_path / "first").predict(inputs, top_k=1000) == predictions, "survives save and load"
    assert all(sum(tag.confidence for tag in row.tags) == pytest.approx(1, abs=1e-4) for row in predictions)

    check_tiles(model, data.part("test"), monkeypatch)
    check_single_graph(model, inputs, predictions, tmp_path)

    model.export(tmp_path / "bundle", bundle=True)
    bundle = novelpair.load(tmp_path / "bundle")
    if name != "auto":  # NumPy runs `auto` in both, and check_single_graph has compared it with torch.
        assert isinstance(model.engine.predictor().photos.network, TorchNetwork)
        assert isinstance(bundle.engine.predictor().photos.network, OnnxNetwork)
    check_same_tags(bundle, model, inputs)
    check_same_search(bundle, model, inputs)


def check_accuracy(model, data):
    if model.method == "zero-shot":
        result = novelpair.evaluate(model, data)
        chance = 100 / (result.candidates - len(model.seen_pairs))
        assert result.best_unseen > 1.5 * chance
        return
    result = novelpair.evaluate(model, data, world="open")
    if model.method == "csp":
        assert result.best_seen >= LEAST_SEEN_BY_A_RANDOM_BACKBONE
        return
    assert result.best_seen >= LEAST_SEEN
    assert result.best_unseen >= LEAST_UNSEEN_IF_SLOW.get(model.method, LEAST_UNSEEN)


def check_tiles(model, test, monkeypatch):
    method = model.engine.torch_method()
    pairs = method.task.vocabulary.all_pairs()
    features = embed_dataset(test, model.engine.embedder()).vectors
    whole = scorer_for(method, features).matrix(pairs)
    some = np.random.default_rng(0).permutation(len(pairs))[:11]
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "PAIRS_AT_ONCE", 2)
        patch.setattr(scoring, "IMAGES_AT_ONCE", 7)
        patch.setattr(scoring, "TILE_VALUES", 13 * method.values_per_score)
        tiled = scorer_for(method, features).matrix(pairs[some])
    np.testing.assert_allclose(tiled, whole[:, some], atol=1e-5 * np.abs(whole).max(), err_msg="tiles and order")


def confidences_of(prediction):
    return {(tag.attribute, tag.object, tag.seen): tag.confidence for tag in prediction.tags}


def check_same_tags(bundle, model, inputs):
    for options in {}, {"top_k": 1000}, {"min_precision": 0.8}:
        rows = zip(bundle.predict(inputs, **options), model.predict(inputs, **options), strict=True)
        for actual, expected in rows:
            assert actual.status == expected.status
            assert confidences_of(actual) == pytest.approx(confidences_of(expected), abs=1e-3)
            for name, guess in actual.fields.items():
                own = expected.fields[name]
                assert (guess.value, guess.confidence) == (own.value, pytest.approx(own.confidence, abs=1e-3))


def check_same_search(bundle, model, inputs):
    attribute = {"attribute": model.attributes[1]}
    object_ = {"object": model.objects[2]}
    for query in attribute, object_, attribute | object_:
        actual = bundle.search(inputs, top_k=len(inputs), **query)
        expected = {match.path: match.score for match in model.search(inputs, top_k=len(inputs), **query)}
        assert {match.path: match.score for match in actual} == pytest.approx(expected, abs=1e-3)
        in_the_bundles_order = [expected[match.path] for match in actual]
        assert np.diff(in_the_bundles_order).max() < 1e-4, "only ties may change places"


def check_single_graph(model, inputs, predictions, tmp_path):
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    if model.engine.stored.backbone:
        inputs = np.stack([model.engine.stored.backbone.spec.pixels(read_file(path)) for path in inputs])
    by_pair = [
        [tag.confidence for tag in sorted(row.tags, key=lambda tag: (tag.attribute, tag.object))] for row in predictions
    ]
    for count in 1, len(inputs):
        (exported,) = session.run(None, {session.get_inputs()[0].name: inputs[:count]})
        np.testing.assert_allclose(exported, by_pair[:count], atol=1e-4, err_msg="export")


@pytest.mark.parametrize(("name", "recipe"), RECIPES)
def test_every_recipe_trains(name, recipe, vectors, request):
    kind = method_named(name)
    data = request.getfixturevalue("photos") if name == "csp" else vectors
    backbone = request.getfixturevalue("siglip") if name == "csp" else None
    shortened = {"epochs": 2, "attribute_epochs": 1, "width": 4, "modules": 3, "embedding_size": 16, "batch_size": 100}
    settings = taken_by(name, shortened | NARROW)
    model = novelpair.train(data, method=name, backbone=backbone, recipe=recipe, settings=settings)
    assert len(model.summary.epochs) == (
        2 if getattr(settings_for(kind, recipe, {}), "schedule", "") == "alternating" else 1
    )
    assert np.isfinite(novelpair.evaluate(model, data).auc)


def test_auto_adds_a_text_towers_centred_similarity(tmp_path, monkeypatch):
    """On the images and prompts of zero-shot's contract, so that they are embedded once."""
    data = novelpair.read_dataset(DEMO).take(np.arange(0, 600, 5))
    model = novelpair.train(data, backbone="siglip-base", settings={"epochs": 5, "blend": 0.1, "text": 30})
    method, train = model.engine.torch_method(), embed_dataset(data.part("train"), model.engine.embedder()).vectors
    assert method.scoring_choices() == []
    pairs = method.task.vocabulary.all_pairs()[[3, 7]]
    texts = text_vectors("siglip-base", [f"a photo of {a} {o}." for a, o in method.task.vocabulary.decode(pairs)])
    cosines = train[:, -768:] @ texts.T / np.linalg.norm(train[:, -768:], axis=1, keepdims=True)
    scores = scorer_for(method, train).matrix(pairs)

    model.save(tmp_path / "model")
    write_single_graph(model.head, method, None, tmp_path / "head.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "head.onnx").run(None, {"features": train})
    monkeypatch.setattr(prompts, "weights_folder", None)
    predictions = novelpair.load(tmp_path / "model").predict(train)
    assert predictions == model.predict(train)
    np.testing.assert_allclose(exported.max(axis=1), [row.tags[0].confidence for row in predictions], atol=1e-4)

    method.settings = method.settings.model_copy(update={"text": 0})
    added = scores - scorer_for(method, train).matrix(pairs)
    np.testing.assert_allclose(added, 30 * (cosines - cosines.mean(axis=0)), atol=1e-2)
