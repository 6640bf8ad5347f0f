import csv
from itertools import product

import numpy as np
import pytest
from samples import arrays

import novelpair
from novelpair import NovelpairError
from novelpair.experiments import benchmarking, summarising
from novelpair.experiments.published import quoted

SMALL = {"epochs": 8, "hidden_size": 8, "learning_rate": 0.05}
LABELS = [f"{kind}{number}" for kind, number in product("ao", range(6))]
VECTORS = dict(zip(LABELS, np.random.default_rng(1).normal(size=(12, 4)).round(3), strict=True))


@pytest.fixture(scope="module")
def data():
    return arrays(6, 6, noise=2)


@pytest.fixture(scope="module")
def trained(data):
    return novelpair.train(data, method="visprod", settings=SMALL)


@pytest.fixture
def words(tmp_path):
    file = tmp_path / "words.txt"
    file.write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items()))
    return str(file)


def cosine(a, b):
    return VECTORS[a] @ VECTORS[b] / np.linalg.norm(VECTORS[a]) / np.linalg.norm(VECTORS[b])


def exported(model, data, split, folder):
    """The open world's scores, and each column's feasibility from its definition."""
    novelpair.write_scores(model, data, folder / "scores.npz", split=split, world="open")
    archive = dict(np.load(folder / "scores.npz"))
    seen = archive["train_pairs"].tolist()
    values = []
    for attribute, object_ in archive["columns"].tolist():
        by_object = max(cosine(object_, o) for a, o in seen if a == attribute)
        by_attribute = max(cosine(attribute, a) for a, o in seen if o == object_)
        values.append(np.inf if [attribute, object_] in seen else (by_object + by_attribute) / 2)
    return archive, np.array(values)


def naive_area(archive, kept, top_k=1):
    """Over every bias, by sorting each image's remaining candidates."""
    scores, truth = archive["scores"].astype(float), archive["truth"]
    unseen = np.array([pair not in archive["train_pairs"].tolist() for pair in archive["columns"].tolist()])
    gaps = np.unique([row[~unseen][:, None] - row[unseen] for row in scores])
    own = np.unique([abs(row - row[true]) for row, true in zip(scores, truth, strict=True)])
    turns = gaps[np.isin(abs(gaps), own)]
    points = []
    for bias in [turns[0] - 1, *(turns[1:] + turns[:-1]) / 2, turns[-1] + 1]:
        best = np.flatnonzero(kept)[np.argsort(-(scores + bias * unseen)[:, kept], axis=1)[:, :top_k]]
        right = (best == truth[:, None]).any(axis=1)
        points.append((right[~unseen[truth]].mean(), right[unseen[truth]].mean()))
    seen_accuracy, unseen_accuracy = np.array(points).T
    return 100 * (np.trapezoid(seen_accuracy, unseen_accuracy) + seen_accuracy[0] * unseen_accuracy[0])


@pytest.mark.parametrize(("share", "top_k"), [(0.3, 1), (0.7, 3), (1, 1)])
def test_the_mask_removes_the_pairs_that_its_definition_does(trained, data, words, tmp_path, share, top_k):
    archive, values = exported(trained, data, "test", tmp_path)
    threshold = np.quantile(values[np.isfinite(values)], share) + 1e-4
    options = {"world": "open", "top_k": top_k}
    result = novelpair.evaluate(trained, data, feasibility=words, feasibility_threshold=threshold, **options)
    plain = novelpair.evaluate(trained, data, **options)
    assert result.candidates == (values >= threshold).sum() < plain.candidates
    assert result.exact_auc == pytest.approx(naive_area(archive, values >= threshold, top_k))
    assert result.exact_auc != plain.exact_auc
    for name in "causal_protocol", "fields", "retrieval":
        assert getattr(result, name) == getattr(plain, name)


def test_the_threshold_is_the_best_on_validation(trained, data, words, tmp_path):
    _, values = exported(trained, data, "val", tmp_path)
    thresholds = np.linspace(values.min(), values[np.isfinite(values)].max(), 50)
    options = {"world": "open", "feasibility": words}
    areas = [
        novelpair.evaluate(trained, data, "val", feasibility_threshold=threshold - 1e-6, **options).auc
        for threshold in thresholds
    ]
    assert np.argmax(areas) > 0
    chosen = novelpair.evaluate(trained, data, **options).feasibility["threshold"]
    assert chosen == pytest.approx(thresholds[np.argmax(areas)], abs=1e-6)


def test_a_benchmark_masks_only_its_open_world(trained, data, words, tmp_path, monkeypatch):
    options = {"methods": ["visprod"], "seeds": 1, "settings": SMALL, "out": tmp_path / "out"}
    monkeypatch.setattr(summarising, "quoted", lambda *place: quoted("ut-zappos", "", "csp", place[-1]))
    table = novelpair.benchmark(data, world="both", feasibility=words, **options)
    masked = novelpair.evaluate(trained, data, world="open", feasibility=words)
    assert table.lines[0].figures["open.auc"].mean == pytest.approx(masked.auc)
    assert [table.lines[0].figures[name].quoted for name in ("auc", "open.auc")] == [33.0, 22.7]
    assert "feasibility by words.txt is below a threshold chosen on validation" in table.latex()
    (row,) = csv.DictReader((tmp_path / "out/settings.csv").read_text().splitlines())
    assert float(row["feasibility_threshold"]) == pytest.approx(masked.feasibility["threshold"])

    monkeypatch.setattr(benchmarking, "tested", lambda shared, run: "trained again")
    assert novelpair.benchmark(data, **options).lines[0].figures["auc"] == table.lines[0].figures["auc"]
    assert novelpair.benchmark(data, world="open", **options).lines[0].failures == ["trained again"]


def test_wrong_options_are_refused_before_training(trained, data, words, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmarking, "tested", None)
    without_val = data.take(data.splits != "val")
    for source, options, message in [
        (data, {"feasibility": words}, "--world open"),
        (data, {"world": "open", "feasibility_threshold": 0.5}, "needs word vectors"),
        (data, {"world": "open", "feasibility": words, "feasibility_threshold": 53}, "from -1 to 1"),
        (data, {"world": "open", "feasibility": str(tmp_path / "absent.txt")}, "absent.txt"),
        (without_val, {"world": "open", "feasibility": words}, "--feasibility-threshold"),
    ]:
        with pytest.raises(NovelpairError, match=message):
            novelpair.evaluate(trained, source, **options)
        with pytest.raises(NovelpairError, match=message):
            novelpair.benchmark(source, methods=["visprod"], out=tmp_path / "out", **options)
