"""Entry points for labelled data: detect the layout, and hand over to its reader."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from novelpair.datasets.alignment import with_pair_of
from novelpair.datasets.dataset import SPLIT_WORDS, Dataset, Problem
from novelpair.datasets.merging import merge_datasets
from novelpair.datasets.readers.assembly import Assembly, Row
from novelpair.datasets.readers.benchmarks import read_benchmark
from novelpair.datasets.readers.folder_tables import find_tables, relative_names
from novelpair.datasets.readers.folders import is_label_name, read_folders
from novelpair.datasets.readers.headers import read_table
from novelpair.datasets.readers.label_table import ColumnChoice, TableFile, read_labels
from novelpair.datasets.readers.photo_cells import TableReading
from novelpair.errors import NovelpairError
from novelpair.io.cells import Nested
from novelpair.io.files import PathLike, existing_path
from novelpair.io.table_reading import TableOptions
from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import Pair

_SETS = list, tuple, set


def read_dataset(
    source: PathLike | Sequence[PathLike],
    *,
    path_column: str | None = None,
    attribute_column: str | Sequence[str] | None = None,
    object_column: str | None = None,
    split_column: str | None = None,
    images_root: PathLike | None = None,
    attributes: Sequence[str] = (),
    multi_valued: str | Sequence[str] = (),
    value_separator: str | None = None,
    schema: Schema | None = None,
    encoding: str | None = None,
    sheet_name: str | None = None,
    download: bool = False,
) -> Dataset:
    """Read a table, a folder tree or a public benchmark.

    An empty label cell is unknown, and the row's other labels are kept. Rows that cannot be used are left out, and
    named in the result's `problems`.

    Args:
        source: The file or folder, or a list of several. A later row about a photo overrides an earlier one, except
            in its blank cells. The options for columns, encoding and sheet describe the first, and the later ones may
            lack some of its label columns.
        path_column: A table's column of image paths or ids, if its header is not a usual one.
        attribute_column: A table's column of attributes, or a list of several.
        object_column: A table's column of objects. With two or more attribute columns it may be left out.
        split_column: A table's column of train, val and test.
        images_root: Where a table's paths start. By default, beside the table.
        attributes: The attributes in folder names that can be cut in more than one way, such as navy_blue_t_shirt.
        multi_valued: The attribute columns whose cells hold a set of values.
        value_separator: What stands between the values of such a cell. By default a semicolon.
        schema: A model's `schema`, to read the columns that it was trained on.
        encoding: The encoding of a table's text, such as cp1251. By default it is detected.
        sheet_name: The sheet of a workbook to read. By default the first visible one that has the columns.
        download: Fetch the photos that a table gives as web addresses, and keep them in the cache.

    Returns:
        A row for each usable photo.

    Example:
        >>> data = novelpair.read_dataset("shop.csv", object_column="type", attribute_column=["colour", "pattern"])
    """
    sources = [source] if isinstance(source, str | os.PathLike) else source
    paths = [existing_path(each) for each in sources]
    choice = ColumnChoice(
        path=path_column,
        split=split_column,
        object=object_column,
        attributes=_as_list(attribute_column),
        multi_valued=_as_list(multi_valued),
        separator=value_separator,
        remembered=schema,
    )
    reading = TableReading(TableOptions(encoding, sheet_name), images_root, download)
    parts = [_read_source(path, choice, reading, attributes) for path in paths[:1]]
    for path in paths[1:]:
        parts.append(_read_later(path, parts[0].schema, replace(reading, options=TableOptions()), attributes))
    return merge_datasets(parts)


def _read_later(path: Path, first: Schema, reading: TableReading, attributes: Sequence[str] = ()) -> Dataset:
    choice = ColumnChoice(remembered=first, partial=True)
    if path.is_dir():
        return _read_source(path, choice, reading, attributes)
    return read_labels(path, [TableFile(path, photo_folders=[path.parent])], choice, reading)


def _read_source(path: Path, choice: ColumnChoice, reading: TableReading, attributes: Sequence[str]) -> Dataset:
    benchmark = None if choice.is_given and path.is_dir() else read_benchmark(path)
    if benchmark is not None and choice.is_given:
        raise _no_columns(path)
    if benchmark is not None:
        return benchmark
    if path.is_dir():
        return _read_folder(path, choice, reading, attributes)
    return read_labels(path, [TableFile(path)], choice, reading)


def _no_columns(path: Path) -> NovelpairError:
    return NovelpairError(f"{path} has no table, so it has no columns. Give a table, or leave out the column options.")


def _read_folder(root: Path, choice: ColumnChoice, reading: TableReading, attributes: Sequence[str]) -> Dataset:
    """Its tables or else its folder names, with a note of whatever else could have been read."""
    tables = find_tables(root, choice, reading.options)
    chosen = [file.path for file in tables.chosen]
    passed_over = [table for table in tables.seen if table not in chosen]
    notes = []
    if chosen:
        source = chosen[0] if len(chosen) == 1 else root
        try:
            data = read_labels(source, tables.chosen, choice, reading)
        except NovelpairError as error:
            others = f" The folder's tables are {relative_names(root, tables.seen)}." if len(tables.seen) > 1 else ""
            raise NovelpairError(f"{error}{others}") from None
        unread = [relative_names(root, passed_over)] if passed_over else []
        if _has_label_folders(data, chosen[0].parent if len(chosen) == 1 else root):
            unread.append("the folder names")
        if unread:
            notes.append(f"Read {relative_names(root, chosen)}, and passed over {' and '.join(unread)}.")
    elif choice.is_given:
        raise _no_columns(root)
    else:
        unread_tables = (
            f"Passed over {relative_names(root, passed_over)}, as no column of paths with labels beside it was found. "
            "To read a table, give its file, or name its columns with --path-column and the like."
        )
        try:
            data = read_folders(root, attributes)
        except NovelpairError as error:
            raise NovelpairError(f"{error} {unread_tables}" if passed_over else str(error)) from None
        if passed_over:
            notes.append(f"Read the folder names. {unread_tables}")

    problems = [Problem("passed_over", note) for note in notes]
    if len(chosen) > 1:
        starts = [f"{relative_names(root, [Path(table)])} from {offset + 1}" for table, offset in data.tables.items()]
        problems.append(Problem("several_tables", f"Rows are numbered by table: {', '.join(starts)}."))
    return replace(data, problems=(*problems, *data.problems))


def _has_label_folders(data: Dataset, root: Path) -> bool:
    """Whether the photos lie in several folders whose names could have been labels."""
    base = os.path.abspath(root)
    names: set[str] = set()
    for folder in map(Path, {os.path.dirname(path) for path in data.paths}):
        if folder.is_relative_to(base):
            names.update(filter(is_label_name, folder.relative_to(base).parts))
    return len(names) > 1


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def as_dataset(data: Dataset | PathLike, schema: Schema | None = None) -> Dataset:
    """With a model's `schema`, the data's pair is the model's."""
    if not isinstance(data, Dataset):
        data = read_dataset(data, schema=schema)
    return data if schema is None else with_pair_of(schema, data)


def as_one_dataset(data: Dataset | PathLike | Sequence[Dataset | PathLike], schema: Schema | None = None) -> Dataset:
    """Like `as_dataset`, and it joins a list."""
    if isinstance(data, Dataset | str | os.PathLike):
        return as_dataset(data, schema)
    parts = [as_dataset(first, schema) for first in data[:1]]
    for later in data[1:]:
        if not isinstance(later, Dataset):
            later = _read_later(existing_path(later), parts[0].schema, TableReading())
        parts.append(later)
    return merge_datasets(parts)


def from_arrays(
    features: ArrayLike,
    attributes: Sequence[str | None],
    objects: Sequence[str | None],
    splits: Sequence[str] | None = None,
    *,
    fields: Mapping[str, Sequence[str | Sequence[str] | None]] | None = None,
) -> Dataset:
    """Make a data set from vectors that you already have. None, or an empty string, is an unknown label.

    Args:
        features: [N, D] a vector for each image.
        attributes: Each image's attribute.
        objects: Each image's object.
        splits: Each image's split: train, val or test.
        fields: Further label columns by name. One whose cells are lists is multi-valued.
    """
    vectors = as_vectors(features)
    fields = fields or {}
    for name, values in ("attributes", attributes), ("objects", objects), ("splits", splits), *fields.items():
        if values is not None and len(values) != len(vectors):
            raise NovelpairError(f"There are {len(vectors)} rows of features but {len(values)} {name}.")
    if {"attribute", "object"} & fields.keys():
        raise NovelpairError('The names "attribute" and "object" are those of the pair. Give the field another.')
    others = [Field(name, (), any(isinstance(cell, _SETS) for cell in cells)) for name, cells in fields.items()]
    assembly = Assembly("arrays", Schema(others=tuple(others)))
    for row, cells in enumerate(zip(attributes, objects, *fields.values(), strict=True)):
        split = None if splits is None else SPLIT_WORDS.get(str(splits[row]).lower())
        if splits is not None and split is None:
            raise NovelpairError(f'Row {row}: split is "{splits[row]}". Use train, val or test.')
        attribute, object_, *other_labels = (_cell_text(cell, assembly.schema.separator) for cell in cells)
        assembly.rows.append(Row(row, str(row), attribute, object_, split, other_labels=other_labels))
    return replace(assembly.dataset(), features=vectors)


def _cell_text(cell: object, separator: str) -> str:
    if isinstance(cell, _SETS):
        return separator.join(map(str, cell))
    is_nan = isinstance(cell, float) and np.isnan(cell)  # How pandas spells an empty cell.
    return "" if cell is None or is_nan else str(cell)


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
    for number, pair in pairs.items():
        if any(isinstance(cell, Nested) for cell in pair):
            raise NovelpairError(f"{path}, row {number}: a label is a list or a record. Give one plain value.")
    if bad := table.overlong + [number for number, pair in pairs.items() if not all(pair)]:
        raise NovelpairError(f"{path}, row {bad[0]}: give exactly one attribute and one object.")
    return list(pairs.values())
