import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side, and results must not depend on the machine.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # Tests compare models byte for byte, which a GPU does not repeat.

import gc
import json
import logging
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from installing import install
from samples import arrays, shapes

import novelpair
from novelpair.cli.main import run

pytest.register_assert_rewrite("titled")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spares the garbage collector from walking through torch and the other imports again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def common(tmp_path_factory):
    """A folder that all workers of one run share. It holds the cache."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    os.environ["NOVELPAIR_CACHE"] = str(folder / "cache")
    os.environ["NOVELPAIR_DATA"] = str(folder / "data")
    for name in "RAY_ADDRESS", "NOVELPAIR_PLUGINS", "NOVELPAIR_TOKEN":
        os.environ.pop(name, None)
    return folder


@pytest.fixture(autouse=True)
def own_guesses(common, monkeypatch):
    """Tests share tables, so each has its own record of filled cells. The folder is made when it is needed."""
    monkeypatch.setenv("NOVELPAIR_DATA", str(common / "guesses" / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def once(common):
    def build(name, make):
        with FileLock(common / f"{name}.lock"):
            if not (common / name).exists():
                make(common / name)
        return common / name

    return build


@pytest.fixture(scope="session")
def tiny(once):
    """A timm network with a few random weights, as a local folder."""

    def make(folder):
        import timm
        import torch
        from timm.models._hub import save_for_hf

        torch.manual_seed(0)
        save_for_hf(timm.create_model("test_resnet", zero_init_last=False), folder, safe_serialization=True)

    return str(once("tiny", make))


@pytest.fixture(scope="session")
def photos(once):
    """The table of 12 pairs of drawn shapes. One colour is called <script>."""
    return once("photos", shapes) / "labels.csv"


@pytest.fixture(scope="session")
def model_folder(once, photos, tiny):
    return once("model", lambda folder: novelpair.train(photos, backbone=tiny).save(folder))


@pytest.fixture(scope="session")
def model(model_folder):
    return novelpair.load(model_folder)


@pytest.fixture(scope="session")
def wheel_site(once):
    """A folder into which the package's wheel is installed."""
    return once("wheel", lambda folder: install("wheel", folder)) / "site"


@pytest.fixture(scope="session")
def demo(once, wheel_site):
    """What the installed `novelpair demo` writes, with the real ResNet-18. Its output is in ../printed.txt."""

    def make(folder):
        folder.mkdir()
        command = [sys.executable, wheel_site / "bin/novelpair", "demo"]
        environment = os.environ | {"PYTHONPATH": str(wheel_site)}
        with open(folder / "printed.txt", "w") as printed:
            subprocess.run(command, cwd=folder, env=environment, stdout=printed, check=True)

    return once("demo", make) / "novelpair-demo"


@pytest.fixture(scope="session")
def vectors():
    return arrays()


@pytest.fixture
def own_cache(tmp_path, monkeypatch, common, model_folder):
    """No vectors, but the networks that have been converted already."""
    shutil.copytree(
        common / "cache/v1/graphs",
        tmp_path / "cache/v1/graphs",
        ignore=shutil.ignore_patterns(".*", "*.lock"),
        copy_function=os.link,
    )
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def notes(caplog):
    caplog.set_level(logging.INFO, "novelpair")
    return caplog


@pytest.fixture
def cli(capsys):
    """Runs a command, checks its status, and returns its output: parsed with --json, the error text on failure."""

    def call(*arguments, status=0):
        capsys.readouterr()
        actual = run([str(argument) for argument in arguments])
        out, call.errors = capsys.readouterr()
        assert actual == status, call.errors
        return call.errors if status else json.loads(out) if "--json" in arguments else out

    return call


@pytest.fixture(scope="session")
def browser():
    """Chromium, or the Firefox that TEST_FIREFOX names."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        if firefox := os.environ.get("TEST_FIREFOX"):
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            yield playwright.chromium.launch(executable_path=program, args=quiet)


@contextmanager
def watched_page(browser, width):
    """Fails the test on a script error, a dialog, a request to another host, or a page wider than the window."""
    page = browser.new_page(viewport={"width": width, "height": 800})
    faults = []
    local = "file:", "data:", "blob:", "http://127.0.0.1:"
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == []
    page.close()


@pytest.fixture(params=[1280, 375], ids=["desktop", "phone"])
def page(browser, request):
    """Runs a test at both widths, for where the layout matters."""
    with watched_page(browser, request.param) as page:
        yield page


@pytest.fixture
def desktop(browser):
    """A page at one width, for tests of behaviour."""
    with watched_page(browser, 1280) as page:
        yield page
