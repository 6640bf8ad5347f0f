"""Checks the name of a file to write, before the work that fills it."""

import os
from collections.abc import Sequence

from novelpair.data.dataset import Dataset
from novelpair.io.files import PathLike, check_not_among, check_suffix


def check_output(file: PathLike, suffixes: Sequence[str], data: Dataset) -> None:
    """Refuses another suffix, a folder, and the table or an image of `data`."""
    check_not_among(file, [*data.tables, *data.paths, *filter(os.path.isfile, [data.source])])
    check_suffix(file, suffixes)
