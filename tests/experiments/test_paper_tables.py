import csv
import json

import numpy as np
import pytest
from samples import arrays

import novelpair
from novelpair.evaluation.results import flatten
from novelpair.experiments import benchmarking
from novelpair.experiments.tables import Figure, Line, Table

SMALL = {"epochs": 2, "hidden_size": 8}


def test_each_figure_comes_from_its_checkpoint_in_both_worlds(tmp_path, monkeypatch):
    data = arrays(noise=2)
    settings = {"epochs": 12, "hidden_size": 8, "learning_rate": 0.05, "select": "harmonic"}
    plan = 'seeds = 2\nrows = [{method="visprod"}]\nfigures = ["auc", "causal_protocol.seen"]\n'
    (tmp_path / "plain.toml").write_text(plan)
    (tmp_path / "plan.toml").write_text(plan + 'checkpoints = { "causal_protocol.seen" = "closed" }')
    options = {"settings": settings, "out": tmp_path / "out"}
    trained = []
    tested = benchmarking.tested
    monkeypatch.setattr(benchmarking, "tested", lambda shared, run: trained.append(run.seed) or tested(shared, run))
    table = novelpair.benchmark(data, config=tmp_path / "plan.toml", world="both", **options)
    plain = novelpair.benchmark(data, config=tmp_path / "plain.toml", **options).lines[0].figures
    assert trained == [0, 1]

    figures = table.lines[0].figures
    for name, select in ("auc", "harmonic"), ("causal_protocol.seen", "closed"):
        chosen = settings | {"select": select}
        models = [novelpair.train(data, method="visprod", settings=chosen, seed=seed) for seed in (0, 1)]
        for prefix, world in ("", "closed"), ("open.", "open"):
            results = [novelpair.evaluate(model, data, world=world) for model in models]
            values = [result.auc if name == "auc" else result.causal_protocol.seen for result in results]
            assert figures[prefix + name].mean == pytest.approx(sum(values) / 2)
    assert plain["auc"] == figures["auc"]
    assert plain["causal_protocol.seen"] != figures["causal_protocol.seen"]
    assert "| open auc" in table.markdown()
    assert "seen is from the checkpoint with the best validation closed" in table.markdown()


def test_differences_histories_and_pictures(tmp_path, monkeypatch):
    data = arrays(noise=2)
    options = {"settings": SMALL, "out": tmp_path}
    table = novelpair.benchmark(data, methods=["visprod", "compcos"], seeds=2, baseline="compcos", **options)
    visprod, compcos = table.lines
    assert compcos.difference is None
    assert visprod.difference.mean == pytest.approx(visprod.figures["auc"].mean - compcos.figures["auc"].mean)
    assert visprod.difference.low < visprod.difference.mean < visprod.difference.high
    assert str(visprod.difference) in table.markdown()

    history = list(csv.DictReader((tmp_path / "history.csv").read_text().splitlines()))
    assert [row["epoch"] for row in history] == ["1", "2"] * 4
    for name in "curves.pdf", "history.pdf":
        assert b"/FontFile2" in (tmp_path / name).read_bytes()
    run = json.loads(next((tmp_path / "runs").iterdir()).read_text())
    assert run["evaluation"]["split_fingerprint"] == run["split_fingerprint"]
    assert "cpu_seconds" in run

    monkeypatch.setattr(benchmarking, "tested", None)
    assert novelpair.benchmark(data, methods=["compcos"], seeds=1, **options).lines[0].runs == 1


def test_latex_has_the_best_of_each_split_in_bold():
    def line(split, name, auc, disagreement):
        figures = {"auc": Figure(auc, 0.5, 31.0), "pida.object": Figure(disagreement, None, None)}
        return Line("d", split, name, 2, [], figures)

    lines = [line("x", "a", 10, 1), line("x", "b", 20, 2), line("y", "a", 5, 4), line("y", "b", None, 3)]
    latex = Table("T", lines, []).latex()
    assert r"Method & AUC & Object PIDA \\" in latex and r"\label{tab:t-d}" in latex and "defaults" not in latex
    assert r"a & 10.0 $\pm$ 0.5 {\scriptsize (31.0)} & \textbf{1.0} \\" in latex
    for best in "20.0", "5.0", "3.0":
        assert rf"\textbf{{{best}}}" in latex
    assert latex.count(r"\textbf") == 4
    assert [latex.count(rule) for rule in (r"\toprule", r"\midrule", r"\bottomrule")] == [1, 2, 1]


def test_kept_models_give_the_tables_figures(vectors, tmp_path):
    options = {"methods": ["visprod"], "seeds": 1, "settings": SMALL, "out": tmp_path}
    novelpair.benchmark(vectors, **options)
    assert not (tmp_path / "models").exists()
    table = novelpair.benchmark(vectors, keep_models=True, **options)
    (folder,) = (tmp_path / "models").iterdir()
    assert novelpair.evaluate(novelpair.load(folder), vectors).auc == pytest.approx(table.lines[0].figures["auc"].mean)
    assert "| chance" in table.markdown() and "Chance &" in table.latex()
    assert "The AUC means little" in table.markdown()


@pytest.mark.parametrize("world", ["closed", "open"])
def test_chance_is_what_random_scores_give(world):
    pairs = [(attribute, object_) for attribute in "abc" for object_ in "xyz"]
    random = np.random.default_rng(0)
    scores, truth = random.random((200_000, 9)), random.integers(7, size=200_000)
    result = novelpair.evaluate_scores(
        scores, truth, columns=pairs, train_pairs=pairs[:4], eval_pairs=pairs[:7], world=world
    )
    figures = flatten(result.to_dict())
    assert result.notes == []
    for name, chance in result.chance.items():
        if name != "attribute_accuracy" or world == "open":  # In this closed world, one attribute has most pairs.
            assert figures[name] == pytest.approx(chance, rel=0.06), name
