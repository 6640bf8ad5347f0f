"""Writes a data set as a table."""

import os
from pathlib import Path

from novelpair.datasets.dataset import Dataset, split_names
from novelpair.io.files import PathLike
from novelpair.io.table_writing import write_table


def write_dataset(data: Dataset, path: PathLike) -> None:
    """A table that `read_dataset` reads back, with paths relative to it."""
    folder = os.path.realpath(Path(path).parent)
    rows = (
        [_relative(file, folder), *pair, *rest]
        for file, pair, *rest in zip(
            data.paths, data.vocabulary.decode(data.labels), split_names(data), *data.columns.values(), strict=True
        )
    )
    # Another column with one of the four names would be taken for it.
    own = ["path", "attribute", "object", "split"]
    write_table(path, [*own, *(f"original {name}" if name in own else name for name in data.columns)], rows)


def _relative(file: str, folder: str) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # another drive
        return file
