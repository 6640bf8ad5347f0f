"""Entry points for labelled data: detect the layout, and hand over to its reader."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from novelpair.data.alignment import with_pair_of
from novelpair.data.answers.matching import AnswersToLearn
from novelpair.data.answers.store import answers_path, holds_answers
from novelpair.data.benchmarks.layouts import read_benchmark
from novelpair.data.dataset import SPLIT_WORDS, Dataset, Problem, without_photos, without_text
from novelpair.data.headers import named, plain_header, read_table
from novelpair.data.merging import merge_datasets
from novelpair.data.readers.assembly import Assembly
from novelpair.data.readers.folder_tables import find_tables, relative_names
from novelpair.data.readers.folders import is_label_name, read_folders
from novelpair.data.readers.label_table import TableFile, read_labels
from novelpair.data.readers.options import Reading, as_list
from novelpair.data.readers.rows import TableSource
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import fold
from novelpair.tables.grids import grid_of
from novelpair.tables.nested_tables import frame_grid, is_frame

Values = PathLike | Mapping[str, Sequence[str]]

_SETS = list, tuple, set


def read_dataset(
    source: TableSource | Sequence[TableSource],
    *,
    field: str | Sequence[str] | None = None,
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
    text_column: str | Sequence[str] | None = None,
    no_text: bool = False,
    no_photos: bool = False,
    values: Values | None = None,
    blank_word: str | Sequence[str] | None = None,
) -> Dataset:
    """Read a table, a DataFrame, a folder tree or a public benchmark.

    An empty label cell is unknown, and the row's other labels are kept. Rows that cannot be used are left out, and
    named in the result's `problems`.

    Args:
        source: The file, folder or pandas or polars DataFrame, or a list of several. A later row about a product
            overrides an earlier one, except in its blank cells. The options for columns, encoding and sheet describe
            the first, and the later ones may lack some of its label columns.
        field: A table's label columns, in any order. Which of them says what a product is, is found from the cells.
        path_column: A table's column of image paths or ids, if its header is not a usual one.
        attribute_column: A table's column of attributes, or a list of several.
        object_column: A table's column of objects. With two or more attribute columns it may be left out.
        split_column: A table's column of train, val and test.
        images_root: Where a table's paths start. By default, beside the table, or for a DataFrame here.
        attributes: The attributes in folder names that can be cut in more than one way, such as navy_blue_t_shirt.
        multi_valued: The attribute columns whose cells hold a set of values.
        value_separator: What stands between the values of such a cell. By default a semicolon.
        schema: A model's `schema`, to read the columns that it was trained on.
        encoding: The encoding of a table's text, such as cp1251. By default it is detected.
        sheet_name: The sheet of a workbook to read. By default the first visible one that has the columns.
        download: Fetch the photos that a table gives as web addresses, and keep them in the cache.
        text_column: The columns of titles and descriptions. By default, those with a usual header.
        no_text: Read no text.
        no_photos: Read no photos. A model that is trained so remembers it.
        values: The values that each listed field may take: a dict, or a table with the columns `field` and `value`.
            It may name values, and whole fields, that no row has yet.
        blank_word: Words that count as a blank in a label cell.

    Returns:
        A row for each usable photo, and for each text that has none.

    Example:
        >>> data = novelpair.read_dataset("shop.csv", object_column="type", attribute_column=["colour", "pattern"])
    """
    reading = Reading(
        field=field,
        path_column=path_column,
        attribute_column=attribute_column,
        object_column=object_column,
        split_column=split_column,
        multi_valued=multi_valued,
        value_separator=value_separator,
        text_column=text_column,
        no_text=no_text,
        no_photos=no_photos,
        blank_word=blank_word,
        values=read_values(values),
        images_root=images_root,
        encoding=encoding,
        sheet_name=sheet_name,
        download=download,
        attributes=attributes,
        schema=schema,
    )
    sources = list(source) if isinstance(source, list | tuple) else [source]
    answers_files = []
    tables = []
    for each in sources:
        if isinstance(each, str | os.PathLike) and holds_answers(path := answers_path(each)):
            answers_files.append(path)
        else:
            tables.append(each)
    answers = AnswersToLearn(answers_files)
    later = Reading(needs_labels=False, images_root=images_root, download=download, attributes=attributes)
    parts: list[Dataset] = []
    for each in tables:
        own = replace(later, schema=parts[0].schema) if parts else reading
        parts.append(each if isinstance(each, Dataset) else _read_source(each, replace(own, amend=answers.amend)))
    for path in answers.paths:
        own = replace(later, schema=parts[0].schema) if parts else reading
        lines = answers.about_other_rows(path, own.schema)
        if len(lines) > 1 or not parts:
            file = TableFile(path, photo_folders=[path.parent], grid=grid_of(enumerate(lines, 1)))
            parts.append(read_labels([file], own))
    return merge_datasets([without_photos(part) for part in parts] if no_photos else parts)


def _read_source(source: TableSource, reading: Reading) -> Dataset:
    if not isinstance(source, str | os.PathLike):
        return read_labels([TableFile(source)], reading)
    path = existing_path(source)
    benchmark = None if reading.names_columns and path.is_dir() else read_benchmark(path)
    if benchmark is not None and reading.names_columns:
        raise _no_columns(path)
    if benchmark is not None:
        return benchmark
    if path.is_dir():
        return _read_folder(path, reading)
    return read_labels([TableFile(path, photo_folders=[] if reading.needs_labels else [path.parent])], reading)


def _no_columns(path: Path) -> NovelpairError:
    return NovelpairError(f"{path} has no table, so it has no columns. Give a table, or leave out the column options.")


def _read_folder(root: Path, reading: Reading) -> Dataset:
    """Its tables or else its folder names, with a note of whatever else could have been read."""
    tables = find_tables(root, reading)
    chosen = [Path(file.path) for file in tables.chosen]
    passed_over = [table for table in tables.seen if table not in chosen]
    notes = []
    if chosen:
        try:
            data = read_labels(tables.chosen, reading, root if len(chosen) > 1 else None)
        except NovelpairError as error:
            others = f" The folder's tables are {relative_names(root, tables.seen)}." if len(tables.seen) > 1 else ""
            raise NovelpairError(f"{error}{others}") from None
        unread = [relative_names(root, passed_over)] if passed_over else []
        if _has_label_folders(data, chosen[0].parent if len(chosen) == 1 else root):
            unread.append("the folder names")
        if unread:
            notes.append(f"Read {relative_names(root, chosen)}, and passed over {' and '.join(unread)}.")
    elif reading.names_columns:
        raise _no_columns(root)
    else:
        unread_tables = (
            f"Passed over {relative_names(root, passed_over)}, as no column of paths with labels beside it was found. "
            "To read a table, give its file, or name its columns with --path-column and the like."
        )
        try:
            data = read_folders(root, reading.attributes)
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


def as_dataset(data: Dataset | TableSource, schema: Schema | None = None) -> Dataset:
    """With a model's `schema`, the data's pair is the model's, and it has text only if the model reads text."""
    if not isinstance(data, Dataset):
        data = read_dataset(data, schema=schema)
    return data if schema is None else with_pair_of(schema, data)


def research_data(data: Dataset | TableSource) -> Dataset:
    """Methods are compared on photos, unless the text was named."""
    data = as_dataset(data)
    return data if data.text_was_named else without_text(data)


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
    schema = Schema((*Schema().fields, *others))
    assembly = Assembly("arrays", schema)
    for row, cells in enumerate(zip(objects, attributes, *fields.values(), strict=True)):
        split = None if splits is None else SPLIT_WORDS.get(str(splits[row]).lower())
        if splits is not None and split is None:
            raise NovelpairError(f'Row {row}: split is "{splits[row]}". Use train, val or test.')
        labels = {
            field.name: _cell_text(cell, schema.separator) for field, cell in zip(schema.fields, cells, strict=True)
        }
        assembly.add(row, str(row), labels, split)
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


def read_values(source: Values | Any) -> dict[str, list[str]]:
    """Each field's values, from a dict or from a table with the columns `field` and `value`."""
    if source is None or isinstance(source, Mapping):
        return {name: as_list(values) for name, values in (source or {}).items()}
    path = Path("values") if is_frame(source) else existing_path(source)
    grids = [frame_grid(source)] if is_frame(source) else None
    table = read_table(path, {"field": named("field"), "value": named("value")}, grids)
    entries = {number: (cells[table.roles["field"]], cells[table.roles["value"]]) for number, cells in table.rows}
    if bad := table.overlong + [number for number, entry in entries.items() if not all(entry)]:
        raise NovelpairError(f"{path}, row {bad[0]}: give exactly one field and one value.")
    values = defaultdict(list)
    spellings: dict[str, str] = {}
    for name, value in entries.values():
        values[spellings.setdefault(plain_header(fold(name)), str(name))].append(str(value))
    return dict(values)
