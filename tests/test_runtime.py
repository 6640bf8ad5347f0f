"""The distribution novelpair-runtime, installed with pip in an environment of its own."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import zipfile
from pathlib import Path

import httpx
import pytest
from installing import bytes_in, new_environment, pip

from novelpair.errors import FULL_INSTALLATION_ONLY, PHOTOS_EXTRA, needs_full_installation
from novelpair.tables.writing import write_table

ROOT = Path(__file__).parents[1]
ADVICE = "pip uninstall novelpair-runtime"


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def import_names(lines):
    return {re.match(r"[\w-]+", line)[0].replace("scikit-learn", "sklearn").replace("-", "_") for line in lines}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("runtime"), f"{ROOT / 'runtime'}[serve]")


@pytest.fixture
def environment(tmp_path):
    """A machine with empty caches."""
    return {"PATH": os.defpath, "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}


@pytest.fixture
def runtime(installed, environment, tmp_path):
    """Runs a program of the runtime's environment, and returns its output, or its errors if it should fail."""

    def call(program, *arguments, status=0):
        command = [installed / "bin" / program, *arguments]
        result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return call


@pytest.fixture(scope="module")
def bundle(once, model):
    return once("runtime-bundle", lambda folder: model.export(folder, bundle=True))


@pytest.fixture(scope="module")
def images(photos):
    return sorted(path for path in photos.parent.rglob("*") if path.suffix in (".jpg", ".png"))[::5]


def test_the_two_lists_of_dependencies_agree():
    full = project(ROOT)
    light = project(ROOT / "runtime")
    assert set(light["dependencies"]) <= set(full["dependencies"])
    assert import_names(full["optional-dependencies"]["photos"]) == PHOTOS_EXTRA
    left_out = set(full["dependencies"]) - set(light["dependencies"])
    assert import_names(left_out) == FULL_INSTALLATION_ONLY - PHOTOS_EXTRA
    assert light["optional-dependencies"] == {name: full["optional-dependencies"][name] for name in ("heic", "serve")}
    for key in "requires-python", "scripts", "license":
        assert light[key] == full[key]


def test_other_missing_modules_are_not_blamed_on_the_runtime():
    with pytest.raises(ModuleNotFoundError), needs_full_installation():
        import a_plugins_own_library  # noqa: F401


def test_it_is_small(installed):
    assert bytes_in(installed) <= 600e6
    (packages,) = installed.glob("lib/*/site-packages")
    assert not FULL_INSTALLATION_ONLY & {path.name for path in packages.iterdir()}


def test_a_git_url_gives_the_whole_source_without_the_demo(tmp_path):
    repository = tmp_path / "repository"
    for name in "src", "runtime":
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", repository)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]:
        subprocess.run([*git, *command], check=True)

    url = f"novelpair-runtime[serve] @ git+file://localhost{repository}#subdirectory=runtime"
    pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, url)
    (wheel,) = tmp_path.glob("novelpair_runtime-*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    source = repository / "src"
    names = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    assert packed == {name for name in names if not name.startswith("novelpair/demo/")}


def test_it_tags_as_the_full_installation_does(runtime, bundle, model, images):
    output = runtime("novelpair", "predict", bundle, *images, "--min-precision", "0.8", "--json")
    light = json.loads(output)["predictions"]
    full = model.predict(images, min_precision=0.8).predictions
    assert len(light) == len(images) > 10
    assert any(prediction.tags for prediction in full)
    for actual, expected in zip(light, full, strict=True):
        assert actual["status"] == expected.status
        tags = actual["tags"] + actual["suggestions"]
        for tag, expected_tag in zip(tags, [*expected.tags, *expected.suggestions], strict=True):
            assert tag["attribute"] == expected_tag.attribute
            assert tag["object"] == expected_tag.object
            assert tag["confidence"] == pytest.approx(expected_tag.confidence, abs=0.001)


def test_it_reads_and_writes_every_table_format(runtime, bundle, images, tmp_path):
    """Each table of tags is the next command's input."""
    write_table(tmp_path / "in.csv", ["path"], [[str(images[0])]])
    code = """
import sys
from novelpair.cli.main import run
source = "in.csv"
for out in "a.csv", "a.tsv", "a.xlsx", "a.parquet", "a.jsonl", "a.json":
    assert run(["predict", sys.argv[1], source, "--strict", "--out", out]) == 0
    source = out
"""
    runtime("python", "-c", code, bundle)
    (prediction,) = json.loads((tmp_path / "a.json").read_text())["predictions"]
    assert prediction["path"] == str(images[0])


def test_it_fills_every_table_format(runtime, bundle, model, images, tmp_path):
    """Each filled table is the next command's input."""
    write_table(tmp_path / "in.csv", ["path", "code"], [[str(images[0]), "007"]])
    source = "in.csv"
    for out in "a.xlsx", "b.xlsx", "a.parquet", "b.parquet", "a.tsv":
        runtime("novelpair", "fill", bundle, source, "--out", out)
        source = out
    cells = (tmp_path / "a.tsv").read_text().splitlines()[1].split("\t")
    assert cells[:3] == [str(images[0]), "007", model.predict(images[0])[0].fields["object"].value]


def test_it_searches(runtime, bundle, model, images, tmp_path):
    name = model.objects[0]
    output = runtime("novelpair", "search", bundle, *images, "--object", name, "--sheet", "sheet.html", "--json")
    scores = [match["score"] for match in json.loads(output)["results"]]
    assert scores == pytest.approx([match.score for match in model.search(images, object=name)], abs=0.001)
    assert (tmp_path / "sheet.html").read_text().count("data:image/jpeg") == len(scores) == 10


def test_it_serves(installed, environment, bundle, model, images):
    command = [installed / "bin/novelpair", "serve", bundle, "--port", "0"]
    environment["NOVELPAIR_TOKEN"] = "secret"
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            first_line = server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", first_line)
            assert address, first_line
            with httpx.Client(base_url=address[0], trust_env=False, timeout=60) as client:
                assert client.get("/health").status_code == 200
                assert "<html" in client.get("/").text
                assert client.get("/api/labels").status_code == 401
                client.headers["Authorization"] = "Bearer secret"
                reply = client.post("/api/predict", files={"files": images[0].read_bytes()}).json()
        finally:
            server.terminate()
    assert reply["predictions"][0]["tags"][0]["object"] == model.predict(images[0])[0].tags[0].object


def test_help_and_version(runtime):
    assert "predict" in runtime("novelpair", "--help")
    assert runtime("novelpair", "--version").startswith("novelpair ")


def test_commands_that_need_more_say_what_to_install(runtime, photos, bundle, model_folder, images, tmp_path):
    for command in (
        ["train", photos, "--out", "out"],
        ["export", bundle, "--out", "out"],
        ["demo", "--out", "out"],
        ["predict", model_folder, images[0]],
    ):
        errors = runtime("novelpair", *command, status=1)
        assert ADVICE in errors.splitlines()[-1]
        assert "Traceback" not in errors
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("call", ["train(photos)", "load(model).predict(image)", "load(model).export('out.onnx')"])
def test_python_says_what_to_install(runtime, photos, model_folder, images, call):
    code = f"import sys, novelpair; photos, model, image = sys.argv[1:]; novelpair.{call}"
    last_line = runtime("python", "-c", code, photos, model_folder, images[0], status=1).splitlines()[-1]
    assert last_line.startswith("novelpair.errors.NovelpairError")
    assert ADVICE in last_line


def test_a_model_can_become_a_bundle_in_its_own_folder(cli, model_folder, bundle, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    before = json.loads((folder / "model.json").read_text())
    cli("export", folder, "--bundle", "--out", folder)
    after = json.loads((folder / "model.json").read_text())
    assert (folder / after["backbone"]["file"]).is_file()
    del before["checksum"]
    assert {key: after[key] for key in before} == before
