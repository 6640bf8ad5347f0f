"""Installs this checkout as a user would."""

import shutil
import subprocess
import sys

from samples import ROOT

OFFLINE = "--no-deps", "--no-build-isolation", "--no-index"


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def new_environment(folder, package):
    """With the package and its dependencies, and nothing else."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip("--python", folder / "bin/python", "install", package)
    return folder


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def install(source, folder):
    """From a "wheel" or from "git", without the dependencies. Returns the folder that holds the package."""
    project = folder / "project"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        pip("wheel", *OFFLINE, "--wheel-dir", folder, project)
        (package,) = folder.glob("*.whl")
    else:
        git = "git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@localhost"
        for command in ["init"], ["add", "."], ["commit", "-qm", "Test"]:
            subprocess.run([*git, *command], check=True)
        package = f"git+{project.as_uri()}"
    pip("install", *OFFLINE, "--no-compile", "--target", folder / "site", package)
    return folder / "site"
