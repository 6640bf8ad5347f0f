import csv
import json
import shlex
import shutil
import subprocess
import sys

import pytest
from samples import HOSTILE, write_csv


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from novelpair.cli.main import run; run(['--help']); run(['train', '--help']); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "--recipe" in printed and not {"torch", "numpy", "PIL"} & set(printed)


def test_ordinary_commands_import_no_extra(model_folder, photos):
    command = ["evaluate", str(model_folder), str(photos)]
    code = f"import sys; from novelpair.cli.main import run; assert run({command}) == 0; print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ray", "optuna", "fastapi", "mitsuba", "pillow_heif"} & set(printed)


def test_json_keys(cli, model_folder, photos, tiny, tmp_path):
    assert (
        cli("check", photos, "--json").items()
        >= {"images": 120, "attributes": 4, "objects": 3, "pairs": 12, "problems": []}.items()
    )
    assert set(cli("embed", photos, "--backbone", tiny, "--json")) >= {"images", "computed", "cached", "seconds"}
    assert (
        cli("split", photos, "--out", tmp_path / "s.csv", "--overlapping", "--json")["splits"]["val"]["unseen_pairs"]
        == 4
    )
    result = cli("evaluate", model_folder, photos, "--world", "open", "--top-k", 2, "--split", "Validation", "--json")
    assert [result[key] for key in ("split", "world", "top_k", "candidates")] == ["val", "open", 2, 12]
    assert set(result) >= {
        "images",
        "auc",
        "best_hm",
        "best_seen",
        "best_unseen",
        "attribute_accuracy",
        "object_accuracy",
        "exact_auc",
    }
    assert set(result["calibrated"]) == {"bias", "seen", "unseen", "hm"}
    assert set(result["causal_protocol"]) == {"unseen", "seen", "harmonic", "closed", "ausuc"}
    tags = cli("predict", model_folder, photos.parent / "images", "--top-k", 2, "--json")["predictions"][0]["tags"]
    assert [set(tag) for tag in tags] == [{"attribute", "object", "confidence", "seen"}] * 2
    best = cli("search", model_folder, photos, "--object", "bar", "--json")["results"][0]
    assert set(best) == {"path", "score", "row_id", "row", "title"}
    assert cli("methods", "ivr", "--json")["methods"][0]["settings"]["lambda_grad"]["default"] == 10


def test_skipped_images_fail_only_under_strict(cli, model_folder, photos, tmp_path):
    folder = shutil.copytree(photos.parent, tmp_path / "photos")
    (folder / "images/005.png").write_bytes(b"")
    assert cli("predict", model_folder, folder / "images", "--json")["skipped"] == [
        {"path": str(folder / "images/005.png"), "reason": "the file is empty"}
    ]
    assert "005.png" in cli.errors
    cli("predict", model_folder, folder / "images", "--out", tmp_path / "tags.json")
    assert "005.png" in cli(
        "predict", model_folder, folder / "images", "--out", tmp_path / "tags.json", "--strict", status=1
    )
    assert len(json.loads((tmp_path / "tags.json").read_text())["predictions"]) == 119
    cli("check", folder, "--strict", status=1)


def test_tags_as_a_table_with_known_objects(cli, model_folder, photos, tmp_path):
    table = write_csv(tmp_path / "new.csv", [["id", "kind"], ["000", "disc"], ["000", ""]])
    reading = "--path-column", "id", "--images-root", photos.parent, "--object-column", "kind"
    cli("predict", model_folder, table, *reading, "--min-precision", 0.5, "--out", tmp_path / "tags.csv")
    assert [(row["object"], row["status"]) for row in csv.DictReader((tmp_path / "tags.csv").open())] == [
        ("disc", "pair"),
        ("bar", "pair"),
    ]


def test_labels_stay_text_in_the_terminal(cli, model_folder, photos, tmp_path):
    shutil.copy(photos.parent / "images/119.png", tmp_path / "[red]\x1b[2J.png")
    assert f"[red]\\x1b[2J.png\t{HOSTILE} " in cli("predict", model_folder, tmp_path)


def test_serious_problems_are_shown_before_any_time_is_spent(cli, photos, tmp_path):
    (tmp_path / "t.csv").write_text(photos.read_text() + "gone.png,red,bar,train\n")
    lines = cli(
        "train",
        tmp_path / "t.csv",
        "--images-root",
        photos.parent,
        "--backbone",
        "./none",
        "--out",
        tmp_path / "m",
        status=1,
    ).splitlines()
    assert lines[0].startswith("Warning") and "row 122" in lines[0] and "not a model folder" in lines[1]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--method", "casual"], 'Did you mean "causal"?'),
        (["--set", "learnig_rate=1"], 'Did you mean "learning_rate"?'),
        (["--set", "epochs=many"], "valid integer"),
        (["--set", "epochs"], "--set epochs=VALUE"),
        (["--method", "ivr", "--set", "distance=cosin"], 'Did you mean "cosine"?'),
        (["--method", "ivr", "--recipe", "zappos"], 'Did you mean "ut-zappos"?'),
        (["--method", "zero-shot", "--backbone", "TINY", "--features", "layers"], "text tower"),
        (["--backbone", "resnet81"], "Did you mean"),
        (["--features", "layer"], 'Did you mean "layers"?'),
        (["--backbone", "TINY", "--precision", "int4"], 'Did you mean "int8"?'),
        (["--device", "cuda:99"], "Use --device cpu"),
        (["--seed", "-1"], "whole number"),
    ],
)
def test_a_mistake_gets_one_line(cli, photos, tiny, tmp_path, arguments, hint):
    arguments = [tiny if argument == "TINY" else argument for argument in arguments]
    line = cli("train", photos, "--out", tmp_path / "m", *arguments, status=1).splitlines()[-1]
    assert line.startswith("Error: ") and hint in line and not (tmp_path / "m").exists()


def test_wrong_paths_and_flags(cli, photos, model_folder):
    assert 'Did you mean "labels.csv"?' in cli("check", photos.with_name("lables.csv"), status=1)
    assert "is not a model" in cli("predict", photos.parent, photos, status=1)
    assert "does not exist" in cli("predict", model_folder, "no-such.jpg", "--json", status=1)
    assert "--strict" in cli("check", photos, "--strikt", status=2)


@pytest.mark.parametrize("split", ["split", "unused"])
def test_the_command_that_train_suggests_runs(cli, photos, tiny, tmp_path, monkeypatch, split):
    monkeypatch.chdir(tmp_path)
    body = photos.read_text().partition("\n")[2]
    (tmp_path / "my stock.csv").write_text(f"SKU,Colour,Product Type,{split}\n{body}")
    assert "--images-root" in cli("check", "my stock.csv", status=1)
    columns = "--path-column", "SKU", "--attribute-column", "Colour", "--object-column", "Product Type"
    options = "--images-root", photos.parent, "--backbone", tiny, "--set", "epochs=1", "--out", "model"
    cli(*shlex.split(cli("train", "my stock.csv", *columns, *options).rpartition(": novelpair ")[2]))
    assert (tmp_path / ("report.html" if split == "split" else "filled.csv")).exists()
