import csv
import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from samples import DEMO, arrays

import novelpair
from novelpair import NovelpairError
from novelpair.experiments import benchmarking, tuning
from novelpair.experiments.plans import make_plan, shipped
from novelpair.experiments.published import _published, quoted, recognise
from novelpair.labels.schema import Field, Schema
from novelpair.methods import registry

SMALL = {"epochs": 2, "hidden_size": 8}


def test_a_benchmark_reports_means_and_resumes(tmp_path, monkeypatch):
    data, options = arrays(noise=2), {"out": tmp_path, "methods": ["visprod", "compcos"], "settings": SMALL}
    table = novelpair.benchmark(data, seeds=2, **options)
    aucs = [
        novelpair.evaluate(novelpair.train(data, method="visprod", settings=SMALL, seed=seed), data).auc
        for seed in (0, 1)
    ]
    figure = table.lines[0].figures["auc"]
    assert (figure.mean, figure.standard_error, figure.quoted) == pytest.approx(
        (np.mean(aucs), abs(aucs[0] - aucs[1]) / 2, None)
    )
    assert str(figure) in (tmp_path / "results.md").read_text() and "HM & AUC" in (tmp_path / "results.tex").read_text()
    assert float(list(csv.DictReader((tmp_path / "results.csv").open()))[3]["mean"]) == figure.mean
    run = json.loads(next((tmp_path / "runs").iterdir()).read_text())
    assert {"backbone", "split_fingerprint", "settings", "versions"} <= set(run) and (tmp_path / "curves.png").exists()
    seeds, tested = [], benchmarking.tested
    monkeypatch.setattr(benchmarking, "tested", lambda shared, run: seeds.append(run.seed) or tested(shared, run))
    novelpair.benchmark(data, seeds=3, **options)
    assert seeds == [2, 2]


def test_results_of_a_method_that_was_edited_are_not_reused(vectors, tmp_path, monkeypatch, notes):
    plugin = tmp_path / "edited.py"
    plugin.write_text(
        "import novelpair\nfrom novelpair.methods.visprod import VisProd\n"
        "@novelpair.register_method\nclass Edited(VisProd):\n    name = 'edited'\n"
    )
    monkeypatch.setenv("NOVELPAIR_PLUGINS", str(plugin))
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    options = {"methods": ["visprod", "edited"], "seeds": 1, "settings": SMALL, "out": tmp_path / "results"}
    study = {"method": "edited", "trials": 1, "settings": SMALL, "out": tmp_path / "study"}
    novelpair.benchmark(vectors, **options)
    novelpair.tune(vectors, **study)
    plugin.write_text(plugin.read_text() + "    values_per_score = 5\n")
    notes.clear()
    novelpair.benchmark(vectors, **options)
    assert "2 run(s) were in" in notes.text, "the code that runs is still the old one"
    registry._import_plugin.cache_clear()
    notes.clear()
    novelpair.benchmark(vectors, **options)
    assert "edited, seed 0" in notes.text and "visprod, seed 0" not in notes.text and "1 run(s) were in" in notes.text
    with pytest.raises(NovelpairError, match="file has changed"):
        novelpair.tune(vectors, **study)


def test_a_table_says_when_the_features_differ(photos, tiny, tmp_path):
    options = {"methods": ["auto", "visprod"], "seeds": 1, "settings": SMALL, "backbone": tiny, "out": tmp_path}
    assert (
        f"auto had layers features of {tiny}; visprod had pooled" in novelpair.benchmark(photos, **options).markdown()
    )
    assert "features differ" not in novelpair.benchmark(photos, features="layers", **options).markdown()


def test_a_tables_flags_still_work_for_a_row_that_they_do_not_concern():
    plan = make_plan("causal-table-s2", ["auto"], ["5:5"], {"recipe": "small", "settings": {"patience": 100}})
    assert [plan.settings_of(row).noise for row in plan.rows] == [1]


def test_a_row_that_is_not_picked_needs_no_plugin(tmp_path):
    (tmp_path / "plan.toml").write_text('rows = [{method="visprod"}, {method="absent"}]')
    assert [row.name for row in make_plan(tmp_path / "plan.toml", ["visprod"], [], {}).rows] == ["visprod"]
    with pytest.raises(NovelpairError, match='Unknown method "absent"'):
        make_plan(tmp_path / "plan.toml", [], [], {})


def test_a_failed_run_does_not_stop_the_others(vectors, tmp_path):
    (tmp_path / "plan.toml").write_text(
        'seeds = 1\nrows = [{method="labelembed", settings={learning_rate=1e30, epochs=9}}, {method="visprod"}]'
    )
    first, second = novelpair.benchmark(
        vectors, config=tmp_path / "plan.toml", out=tmp_path / "out", settings=SMALL
    ).lines
    assert (first.runs, second.runs) == (0, 1) and "diverged" in first.failures[0]


def test_a_papers_table_quotes_the_paper(tmp_path):
    vocabulary, source = novelpair.read_dataset(DEMO).vocabulary, arrays(8, 3, 10, split=False)
    fields = Field("object", vocabulary.objects), Field("attribute", vocabulary.attributes)
    data = replace(source, schema=Schema(fields))
    options = {"config": "causal-table-s2", "methods": ["visprod"], "splits": ["2:8", "5:5"], "settings": SMALL}
    table = novelpair.benchmark(data, out=tmp_path, **options)
    assert [(line.split, line.runs) for line in table.lines] == [("2:8", 3), ("5:5", 3)]
    assert (
        "(quoted 30.3)" in table.markdown() and "table S.2" in table.markdown() and (tmp_path / "ratios.png").exists()
    )


def test_a_fixed_benchmark_is_recognised_only_under_its_own_split():
    pairs = list(product(["Faux.Leather", "Sheepskin", *"abcdefghijklmn"], "ABCDEFGHIJKL"))
    data = novelpair.from_arrays(np.eye(192), *zip(*pairs, strict=True), ["train"] * 83 + ["test"] * 109)
    assert (recognise(data, False), recognise(data, True), recognise(data.take(np.arange(1, 192)), False)) == (
        "ut-zappos",
        None,
        None,
    )
    assert quoted("ut-zappos", "", "ivr")["auc"] == (31.0, "Zhang et al. 2022, table 1")


def test_every_published_row_belongs_to_a_shipped_table():
    plans = [make_plan(name, (), (), {}) for name in shipped()]
    cells = {
        (split, row.name)
        for plan in plans
        for row in plan.rows
        for split in [split.name for split in plan.splits] or [""]
    }
    published = {(table.get("split", ""), row) for table in _published()["tables"] for row in table["rows"]}
    assert published - cells <= {("", "causal")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": "ivr-table3"}, 'Did you mean "ivr-table-3"'),
        ({"methods": ["ivr"], "settings": {"alpah": 1}}, 'Did you mean "alpha"'),
        ({"methods": ["ivr"], "recipe": "zappos"}, 'Did you mean "ut-zappos"'),
        ({"methods": ["ivr"], "seeds": 0}, "seeds: input should be greater than 0"),
        ({"methods": ["ivr"], "baseline": "irv"}, "baseline"),
        ({}, "Say what to compare"),
    ],
)
def test_a_wrong_plan_is_refused_at_once(vectors, tmp_path, options, message):
    with pytest.raises(NovelpairError, match=message):
        novelpair.benchmark(vectors, out=tmp_path, **options)


def test_tuning_resumes_and_ignores_the_test_split(tmp_path, monkeypatch):
    data, options = arrays(noise=2), {"method": "visprod", "trials": 8, "metric": "harmonic", "settings": {"epochs": 2}}
    whole = novelpair.tune(data, out=tmp_path / "whole", **options)
    assert [trial.phase for trial in whole.trials] == ["coarse"] * 4 + ["fine"] * 4
    finalists = [trial for trial in whole.trials if len(trial.figures) == 3]
    assert len(finalists) == 3 and whole.figure == pytest.approx(max(np.mean(trial.figures) for trial in finalists))
    calls, figure = [], tuning.validation_figure

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return figure(*arguments)

    monkeypatch.setattr(tuning, "validation_figure", interrupted)
    blind = replace(data, features=data.features * (data.splits != "test")[:, None])
    with pytest.raises(KeyboardInterrupt):
        novelpair.tune(blind, out=tmp_path / "resumed", **options)
    assert novelpair.tune(blind, out=tmp_path / "resumed", **options).trials == whole.trials and len(calls) == 8 + 6 + 1
    best = max(finalists, key=lambda trial: np.mean(trial.figures))
    assert novelpair.train(data, method="visprod", recipe=whole.recipe).summary.validation == best.figures[0]
    with pytest.raises(NovelpairError, match="another study"):
        novelpair.tune(data, out=tmp_path / "whole", **options | {"metric": "auc"})
