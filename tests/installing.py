"""Installs this checkout as a user would, without its dependencies."""

import shutil
import subprocess
import sys

from samples import ROOT

PIP = sys.executable, "-m", "pip", "--quiet"
OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"


def install(source, folder):
    """From a "wheel" or from "git". Returns the folder that holds the package."""
    project = folder / "project"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, project], check=True)
        (package,) = folder.glob("*.whl")
    else:
        git = "git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@localhost"
        for command in ["init"], ["add", "."], ["commit", "-qm", "Test"]:
            subprocess.run([*git, *command], check=True)
        package = f"git+{project.as_uri()}"
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "--target", folder / "site", package], check=True)
    return folder / "site"
