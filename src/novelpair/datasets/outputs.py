"""Checks the name of a file to write, before the work that fills it."""

import os
from collections.abc import Sequence
from pathlib import Path

from novelpair.datasets.dataset import Dataset
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, check_not_among


def check_suffix(file: PathLike, suffixes: Sequence[str]) -> None:
    if Path(file).suffix.lower() not in suffixes:
        raise NovelpairError(f"Cannot write {file}. Give a name that ends in {' or '.join(suffixes)}.")
    if os.path.isdir(os.path.expanduser(file)):
        raise NovelpairError(f"{file} is a folder. Give the name of a file to write.")


def check_output(file: PathLike, suffixes: Sequence[str], data: Dataset) -> None:
    """Refuses another suffix, a folder, and the table or an image of `data`."""
    check_suffix(file, suffixes)
    check_not_among(file, [data.source, *data.tables, *data.paths])
