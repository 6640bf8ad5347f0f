"""Entry points for labelled data: detect the layout, and hand over to its reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from novelpair.datasets.dataset import SPLIT_WORDS, Dataset
from novelpair.datasets.readers.assembly import Assembly, Row
from novelpair.datasets.readers.benchmarks import read_benchmark
from novelpair.datasets.readers.folders import read_folders
from novelpair.datasets.readers.headers import read_table
from novelpair.datasets.readers.label_table import read_labels
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.io.table_reading import SUFFIXES
from novelpair.labels.vocabulary import Pair


def read_dataset(
    source: PathLike,
    *,
    path_column: str | None = None,
    attribute_column: str | None = None,
    object_column: str | None = None,
    split_column: str | None = None,
    images_root: PathLike | None = None,
    attributes: Sequence[str] = (),
) -> Dataset:
    """Read a table, a folder tree or a public benchmark.

    The `*_column` arguments and `images_root` concern tables. `attributes` settles folder names that can be cut in
    more than one way. Rows that cannot be used are left out and named in the result's `problems`.
    """
    path = existing_path(source)
    if (benchmark := read_benchmark(path)) is not None:
        return benchmark
    if path.is_dir():
        tables = [table for table in sorted(path.glob("labels.*")) if table.suffix in SUFFIXES]
        if not tables:
            return read_folders(path, attributes)
        path = tables[0]
    columns = {"path": path_column, "attribute": attribute_column, "object": object_column, "split": split_column}
    return read_labels(path, columns, existing_path(images_root) if images_root else None)


def as_dataset(data: Dataset | PathLike) -> Dataset:
    return data if isinstance(data, Dataset) else read_dataset(data)


def from_arrays(
    features: ArrayLike, attributes: Sequence[str], objects: Sequence[str], splits: Sequence[str] | None = None
) -> Dataset:
    """A data set from vectors [N, D] that you already have, with a label and perhaps a split for each."""
    vectors = as_vectors(features)
    for name, values in ("attributes", attributes), ("objects", objects), ("splits", splits):
        if values is not None and len(values) != len(vectors):
            raise NovelpairError(f"There are {len(vectors)} rows of features but {len(values)} {name}.")
    assembly = Assembly("arrays")
    words = [None] * len(vectors) if splits is None else [str(word) for word in splits]
    for row, (attribute, object_, word) in enumerate(zip(attributes, objects, words, strict=True)):
        if word is not None and word.lower() not in SPLIT_WORDS:
            raise NovelpairError(f'Row {row}: split is "{word}". Use train, val or test.')
        assembly.rows.append(Row(row, str(row), str(attribute), str(object_), word and SPLIT_WORDS[word.lower()]))
    return replace(assembly.dataset(), features=vectors)


def as_vectors(features: ArrayLike) -> NDArray[np.float32]:
    vectors = np.asarray(features, dtype=np.float32)
    if vectors.ndim != 2:
        raise NovelpairError(f"Features must have one row for each image, but their shape is {vectors.shape}.")
    if (bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))).size:
        raise NovelpairError(f"Row {bad[0]} of the features has a value that is NaN or infinite.")
    return vectors


def read_pairs(source: PathLike) -> list[Pair]:
    """A table with an attribute and an object column."""
    path = Path(existing_path(source))
    table = read_table(path, ("attribute", "object"))
    pairs = {number: (cells[table.roles["attribute"]], cells[table.roles["object"]]) for number, cells in table.rows}
    if bad := table.overlong + [number for number, pair in pairs.items() if not all(pair)]:
        raise NovelpairError(f"{path}, row {bad[0]}: give exactly one attribute and one object.")
    return list(pairs.values())
