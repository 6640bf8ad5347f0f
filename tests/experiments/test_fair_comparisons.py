import csv
import shutil
from pathlib import Path

import pytest

import novelpair
from novelpair import NovelpairError
from novelpair.experiments import benchmarking, tuning
from novelpair.experiments.plans import make_plan
from novelpair.io.records import read_record, write_record
from novelpair.methods import recipes, registry
from novelpair.methods.ivr import IVR
from novelpair.methods.visprod import VisProd

SMALL = {"epochs": 2, "hidden_size": 8}


def test_a_subclass_has_its_parents_recipe(monkeypatch):
    class Variant(IVR):
        name = "variant"

    monkeypatch.setitem(registry._METHODS, "variant", Variant)
    plan = make_plan(None, ["ivr", "variant"], [], {"recipe": "ut-zappos"})
    parent, variant = (plan.settings_of(row) for row in plan.rows)
    assert variant == parent != IVR.settings_type()


def test_a_row_may_have_defaults_or_a_file_beside_the_plan(tmp_path):
    (tmp_path / "best.toml").write_text('method = "ivr"\n[settings]\nepochs = 7')
    (tmp_path / "plan.toml").write_text(
        'recipe = "ut-zappos"\nrows = [{name="a", method="ivr", recipe="defaults"}, {method="ivr", recipe="best.toml"}]'
    )
    plan = make_plan(tmp_path / "plan.toml", [], [], {})
    assert plan.settings_of(plan.rows[0]) == IVR.settings_type()
    assert plan.settings_of(plan.rows[1]) == IVR.settings_type(epochs=7)


def test_a_recipe_file_goes_to_the_rows_that_it_suits(vectors, tmp_path, monkeypatch, notes):
    monkeypatch.chdir(tmp_path)
    Path("best.toml").write_text('method = "visprod"\n[settings]\nhidden_size = 5')
    options = {"recipe": "best.toml", "seeds": 1, "settings": {"epochs": 1}, "out": "out"}
    table = novelpair.benchmark(vectors, methods=["visprod", "compcos"], **options)
    assert [line.recipe for line in table.lines] == ["best.toml", "defaults"]
    assert "run with defaults: compcos" in notes.text
    assert "| compcos | defaults" in table.markdown()
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert {row["method"]: row["recipe"] for row in rows} == {"visprod": "best.toml", "compcos": "defaults"}
    with pytest.raises(NovelpairError, match=r"recipe for visprod.*--methods"):
        novelpair.benchmark(vectors, methods=["compcos"], **options)


def test_tuned_features_travel_with_the_recipe(photos, tiny, tmp_path):
    from novelpair.cli.experiments import _training_flags

    options = {"method": "visprod", "trials": 1, "settings": SMALL, "out": tmp_path / "my study"}
    tuned = novelpair.tune(photos, backbone=tiny, features="layers", **options)
    assert f"--recipe '{tuned.recipe}' --backbone {tiny} --features layers" in _training_flags("visprod", tuned.recipe)
    table = novelpair.benchmark(photos, methods=["visprod"], seeds=1, recipe=tuned.recipe, out=tmp_path / "out")
    assert table.lines[0].features == f"layers features of {tiny}"
    assert novelpair.tune(photos, recipe=tuned.recipe, **options | {"out": tmp_path / "again"}).figure == tuned.figure


def test_a_run_from_before_a_setting_was_added_is_found(vectors, tmp_path, monkeypatch):
    options = {"methods": ["visprod"], "seeds": 1, "out": tmp_path}
    first = novelpair.benchmark(vectors, settings=SMALL, **options)

    class LaterSettings(VisProd.settings_type):
        novelty: int = 1

    LaterSettings.before_added = VisProd.settings_type.before_added | {"novelty": 0}
    monkeypatch.setattr(VisProd, "settings_type", LaterSettings)
    monkeypatch.setattr(benchmarking, "tested", lambda shared, run: "trained again")
    assert novelpair.benchmark(vectors, settings=SMALL | {"novelty": 0}, **options) == first
    assert novelpair.benchmark(vectors, settings=SMALL, **options).lines[0].failures == ["trained again"]


def test_a_study_goes_on_with_the_settings_that_it_began_with(vectors, tmp_path, monkeypatch):
    def ship(**recipe):
        monkeypatch.setattr(recipes, "_shipped", lambda: {"visprod": {"paper": recipe, "other": recipe}})

    monkeypatch.setattr(tuning, "validation_figure", lambda shared, run: float(run.settings["epochs"]))
    options = {"method": "visprod", "recipe": "paper", "out": tmp_path / "study"}
    ship(settings={"epochs": 3})
    novelpair.tune(vectors, trials=1, **options)
    ship(settings={"epochs": 9})
    assert novelpair.tune(vectors, trials=2, **options).trials[1].figures == [3, 3, 3]
    for change in {"settings": {"epochs": 9}}, {"recipe": "other"}:
        with pytest.raises(NovelpairError, match="another study"):
            novelpair.tune(vectors, trials=2, **options | change)


def test_runs_without_outcomes_have_no_difference_and_say_why(vectors, tmp_path):
    options = {"methods": ["visprod", "compcos"], "seeds": 1, "settings": SMALL}
    novelpair.benchmark(vectors, out=tmp_path / "new", **options)
    old = shutil.copytree(tmp_path / "new", tmp_path / "old")
    for file in (old / "runs").iterdir():
        record = read_record(file, "novelpair-run", 1)
        for key in "outcomes", "history", "checkpoints", "cpu_seconds":
            del record[key]
        write_record(file, "novelpair-run", 1, record)
    table = novelpair.benchmark(vectors, out=old, **options)
    assert table.lines[1].difference is None
    assert "missing because an earlier release" in table.markdown()
