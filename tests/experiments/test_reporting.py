import csv
from dataclasses import replace

import pytest
from samples import arrays

import novelpair
from novelpair.experiments import benchmarking, summarising
from novelpair.experiments.output.latex import usual_name
from novelpair.experiments.results import Cell, Column, Finished
from novelpair.experiments.tables import Figure, Interval, Line, Table
from novelpair.io.records import read_record, write_record
from novelpair.methods.registry import BUILT_IN

SMALL = {"epochs": 2, "hidden_size": 8}


def test_validation_and_top_k_are_runs_of_their_own_and_quote_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(summarising, "quoted", lambda *place: {"auc": (31.0, "A paper")})
    data = arrays(noise=2)
    model = novelpair.train(data, method="visprod", settings=SMALL)
    options = {"methods": ["visprod"], "seeds": 1, "settings": SMALL, "out": tmp_path}
    for split, top_k, words in ("test", 1, "Test split"), ("val", 1, "Validation split"), ("test", 2, "the top 2"):
        table = novelpair.benchmark(data, split=split, top_k=top_k, **options)
        figure = table.lines[0].figures["auc"]
        assert figure.mean == pytest.approx(novelpair.evaluate(model, data, split, top_k=top_k).auc)
        assert figure.quoted == (31.0 if words == "Test split" else None)
        assert words in table.markdown() and words in table.latex()
    monkeypatch.setattr(benchmarking, "tested", None)
    assert novelpair.benchmark(data, **options).lines[0].figures["auc"].quoted == 31.0
    assert novelpair.benchmark(data, split="Validation", **options).split == "val"


def test_seeds_that_give_the_same_run_have_no_error_bar(tmp_path, monkeypatch):
    tested = benchmarking.tested

    def visprod_ignores_its_seed(shared, run):
        return tested(shared, replace(run, seed=0) if run.method == "visprod" else run)

    monkeypatch.setattr(benchmarking, "tested", visprod_ignores_its_seed)
    table = novelpair.benchmark(arrays(noise=2), methods=["visprod", "compcos"], seeds=2, settings=SMALL, out=tmp_path)
    visprod, compcos = table.lines
    assert {figure.standard_error for figure in visprod.figures.values()} == {None}
    assert compcos.figures["auc"].standard_error > 0
    assert "2 (1 distinct)" in table.markdown()
    assert "Seeds of VisProd gave the same run" in table.latex()


def test_rounding_makes_no_other_run_but_other_losses_or_draws_do():
    def error(*runs):
        cell = Cell("data", None, "", "row", "", "")
        for seed, (draw, loss, auc) in enumerate(runs):
            record = {"settings": {"select": "auc"}, "history": [{"losses": {"a": loss}}], "evaluation": {"auc": auc}}
            cell.runs[draw, seed] = Finished("", {"closed": record})
        return cell.mean_and_error(Column("auc", "closed", "auc", None))[1]

    assert error((0, 1.0, 30.0), (0, 1.00001, 30.1)) is None
    assert error((0, 1.0, 30.0), (0, 1.1, 30.1)) == pytest.approx(0.05)
    assert error((0, 1.0, 30.0), (0, 1.0, 30.0), (1, 1.0, 34.0), (1, 1.0, 34.0)) == pytest.approx(2)


def test_latex_names_the_backbone_and_the_methods_and_can_carry_the_interval():
    def line(name, difference):
        figures = {"pida.object": Figure(0.1234, 0.01, None, decimals=3), "auc": Figure(30.0, None, None, 1.0)}
        return Line("d", "", name, 2, [], figures, "pooled features of my_net", difference=difference)

    lines = [line("kgsp", None), line("canet: wide", Interval(1.0, -0.5, 2.0))]
    table = Table("T", lines, [], baseline="kgsp", headline="auc")
    assert r"Every row had pooled features of my\_net." in table.latex()
    assert r"CANet: wide & \textbf{0.123} $\pm$ 0.010" in table.latex()
    assert "difference" not in table.latex().lower()
    latex = table.latex(intervals=True)
    assert "Differences are from KG-SP" in latex and "{lccc}" in latex
    assert r"& $+1.0 [-0.5, +2.0]$ \\" in latex and "Object PIDA & AUC & AUC difference" in latex
    assert {row.count("&") for row in latex.splitlines() if row.endswith(r"\\")} == {3}
    assert [name for name in BUILT_IN if usual_name(name) == name] == ["auto"]


def test_one_table_has_what_each_run_chose(tmp_path):
    options = {"methods": ["visprod", "compcos"], "seeds": 1, "settings": SMALL, "out": tmp_path}
    novelpair.benchmark(arrays(), **options)
    for file in (tmp_path / "runs").iterdir():
        run = read_record(file, "novelpair-run", 1)
        if run["method"] == "visprod":
            run["chosen_settings"]["hidden_size"] = 5
            run["training"]["epochs"] = [7]
            write_record(file, "novelpair-run", 1, run)
    novelpair.benchmark(arrays(), **options)
    visprod, compcos = csv.DictReader((tmp_path / "settings.csv").read_text().splitlines())
    assert (visprod["changed"], visprod["settings.hidden_size"], visprod["kept_epochs"]) == ("hidden_size", "5", "7")
    assert (visprod["settings.words"], compcos["settings.words"]) == ("", "random")
