"""No command loses what the user has, or guesses between two values."""

import os
import shutil
import subprocess
import sys

import pytest
from samples import write_csv

import novelpair
from novelpair.io.files import replacing, write_whole


@pytest.fixture
def work(tmp_path, photos, model_folder, monkeypatch):
    shutil.copytree(photos.parent, tmp_path / "data")
    shutil.copytree(model_folder, tmp_path / "model")
    shutil.copytree(model_folder, tmp_path / "other")
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "pairs.csv", [["attribute", "object"], ["red", "disc"]])
    os.symlink("data", "linked")
    os.symlink("data/labels.csv", "soft.csv")
    os.link("data/labels.csv", "hard.csv")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "predict model data/labels.csv --out data/labels.csv",
        "predict model data/labels.csv --out linked/labels.csv",
        "predict model data/labels.csv --out new/../data/labels.csv",
        "predict model soft.csv --out data/labels.csv",
        "predict model data/labels.csv --out hard.csv",
        "predict model data/images --allowed pairs.csv --out pairs.csv",
        "predict model data/images --forbidden pairs.csv --out=pairs.csv",
        "predict model data/images --out model/model.json",
        "search model data/labels.csv --object bar --sheet data/labels.csv",
        "search model data/labels.csv --object bar --sheet data/images/100.png",
        "report model data --out data/labels.csv",
        "report model data --out data/images/000.png",
        "report model data --out model/model.json",
        "review data --out data/labels.csv",
        "review data --model model --sheet model/model.json",
        "review data --answers pairs.csv --out pairs.csv",
        "evaluate model data --scores model/model.json",
        "train data --out new --history data/labels.csv",
        "train data --out new --history data/images/000.png",
        "split data/labels.csv --out data/labels.csv",
        "split data --out data/labels.csv",
        "export model --out model/model.json",
        "compare model other data --out other/model.json",
    ],
)
def test_no_output_replaces_an_input(cli, work, command):
    before = contents(work)
    assert "would be lost" in cli(*command.split(), status=1)
    assert contents(work) == before


def test_a_bundle_may_take_its_models_folder(cli, work):
    before = cli("predict", "model", "data/images/000.png")
    cli("export", "model", "--bundle", "--out", "model")
    assert list(work.glob("model/backbone-*.onnx"))
    assert cli("predict", "model", "data/images/000.png") == before


def test_the_backbone_that_a_model_names_is_an_input(cli, work, tiny):
    os.link(os.path.join(tiny, "config.json"), "config.json")
    assert "would be lost" in cli("predict", "model", "data/images", "--out", "config.json", status=1)


def test_an_earlier_output_beside_the_inputs_is_replaced(cli, work):
    for out in "data/tags.csv", "model/tags.json":
        (work / out).write_text("earlier")
        cli("predict", "model", "data", "--out", out)
        assert "000.png" in (work / out).read_text()


@pytest.mark.parametrize("out", ["tags.csv", "tags.json", "tags.parquet", "tags.xlsx"])
def test_tagging_nothing_fails_and_keeps_the_output(cli, work, out):
    write_csv(work / "gone.csv", [["path"], ["gone.jpg"]])
    (work / out).write_text("earlier")
    assert "No image was tagged" in cli("predict", "model", "gone.csv", "--out", out, status=1)
    assert (work / out).read_text() == "earlier"
    assert "gone.jpg" in cli("predict", "model", "gone.csv", status=1)


@pytest.mark.parametrize(
    "command",
    ["predict m i --top-k=1 --top-k 2", "check d --object-column a --object-column b", "tune d --seed 1 --seed 2"],
)
def test_a_single_valued_option_given_twice(cli, command):
    assert f"{command.split()[-2]} is given 2 times" in cli(*command.split(), status=2)


def test_flags_and_lists_may_be_repeated(cli, photos):
    column = "--attribute-column", "attribute"
    assert cli("check", photos, *column, *column, "--json", "--json")["images"] == 120


WRITE_AND_WAIT = """
import sys
from novelpair.io.files import replacing
with replacing(sys.argv[1]) as temporary:
    temporary.write_text("half")
    print(flush=True)
    input()
"""


def test_the_next_write_removes_what_a_killed_writer_left(tmp_path):
    command = [sys.executable, "-c", WRITE_AND_WAIT, tmp_path / "a.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_whole(tmp_path / "b.csv", "b")
        assert len(list(tmp_path.glob(".*.partial.csv"))) == 1
        writer.kill()
    write_whole(tmp_path / "b.csv", "b")
    assert os.listdir(tmp_path) == ["b.csv"]


def test_a_slow_writer_and_the_users_own_files_are_left_alone(tmp_path):
    left_by_the_release = tmp_path / f".{'0' * 32}.partial.csv"
    with replacing(tmp_path / "a.csv") as temporary:
        for file in temporary, left_by_the_release, tmp_path / ".mine.partial.csv":
            file.write_text("a")
        for file in tmp_path.iterdir():
            os.utime(file, (0, 0))
        write_whole(tmp_path / "b.csv", "b")
    assert sorted(os.listdir(tmp_path)) == [".mine.partial.csv", "a.csv", "b.csv"]


@pytest.mark.parametrize(
    "command",
    [
        "report model data --out kept.csv",
        "review data --sheet kept.json",
        "review data --out kept.json",
        "search model data/images/000.png --object bar --sheet kept.csv",
        "compare model other data --out kept.csv",
        "predict model data --out kept.html",
        "fill model data/labels.csv --out kept.html",
        "fill model data/labels.csv --out new.csv --changes kept.html",
        "evaluate model data --scores kept.csv",
        "export model --out kept.csv",
        "split data --out kept.html",
        "check data --out kept.html",
        "duplicates data --out kept.html",
        "train data --out new --history kept.html",
        "train data --out new.csv",
        "export model --bundle --out new.onnx",
        "index model data --out new.json",
        "benchmark data --methods visprod --out new.csv",
        "tune data --method visprod --out new.json",
        "render --out new.zip",
        "demo --out new.html",
    ],
)
def test_a_suffix_that_does_not_fit_is_refused(cli, work, command):
    for suffix in "csv", "json", "html":
        (work / f"kept.{suffix}").write_text("mine")
    before = contents(work)
    assert f"Cannot write {command.split()[-1]}" in cli(*command.split(), status=1)
    assert contents(work) == before


def test_python_refuses_such_a_suffix_too(work):
    model = novelpair.load("model")
    data = novelpair.read_dataset("data")
    for write in (
        lambda out: novelpair.write_report(model, data, out),
        lambda out: novelpair.write_comparison(novelpair.compare(model, model, data), out),
        lambda out: novelpair.write_scores(model, data, out),
        lambda out: novelpair.write_dataset(data, out),
        lambda out: model.fill("data/labels.csv", out),
        model.export,
        model.save,
    ):
        with pytest.raises(novelpair.NovelpairError, match="Cannot write"):
            write("new.json")
    assert not (work / "new.json").exists()
