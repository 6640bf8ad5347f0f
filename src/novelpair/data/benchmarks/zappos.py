"""UT-Zappos50K as its authors publish it, divided by the field's pair lists."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from novelpair.data.dataset import Dataset
from novelpair.data.readers.assembly import Assembly
from novelpair.errors import NovelpairError, first_line
from novelpair.io.locating import walk_images
from novelpair.labels.vocabulary import Pair
from novelpair.tables.reading import readings

_IMAGE_FOLDERS = ("ut-zap50k-images", "ut-zap50k-images-square")
_COLUMNS = ("cid", "category", "subcategory", "material")
_UNDIVIDED_CATEGORIES = ("sandals", "slippers")
_HELD_OUT_PART = 5
"""A seen pair that is listed for validation or test gives it one in this many of its photos."""

_Table = list[list[str]]
"""A header, then the rows."""


def find_metadata(root: Path) -> Path | None:
    """UT-Zappos50K's table of labels, if it lies in `root`."""
    for folder in root / "ut-zap50k-data", root:
        for name in "meta-data.csv", "meta-data.mat":
            if (folder / name).is_file():
                return folder / name
    return None


def read_zappos(root: Path, metadata: Path, listed: dict[str, list[Pair]], source: str) -> Dataset:
    """Keep the photos that have exactly one material and show a listed pair, and divide them as the field does.

    Args:
        root: The folder that holds the folder of images.
        metadata: The table of labels.
        listed: The pairs of each split.
        source: The data set's name in messages.

    Returns:
        The photos in the metadata's order, with a `product` column.
    """
    pairs_by_key = {}
    for pairs in listed.values():
        for attribute, object_ in pairs:
            pairs_by_key[_key(attribute), _key(object_)] = (attribute, object_)

    records = _read_metadata(metadata)
    rows_by_pair = defaultdict(list)
    for row, record in enumerate(records):
        pair = pairs_by_key.get((_key(record["material"]), _object_key(record)))
        if pair and ";" not in record["material"].strip("; "):
            rows_by_pair[pair].append(row)
    if not rows_by_pair:
        raise NovelpairError(f"No row of {metadata} shows a listed pair. Use the pair lists of UT-Zappos.")

    # Rows get their split before files are looked for, so that a lost file moves no other photo.
    labels = {}
    for pair, rows in rows_by_pair.items():
        for row, split in zip(rows, _splits_of(pair, len(rows), listed), strict=True):
            labels[row] = (*pair, split)

    files = _index_images(root)
    assembly = Assembly(source)
    for row in sorted(labels):
        name = records[row]["cid"].replace("-", ".")
        if name in files:
            attribute, object_, split = labels[row]
            product = name.split(".")[0]
            assembly.add(row + 1, files[name], (attribute, object_), split, {"product": product})
        else:
            assembly.skip("missing_file", f"no image found (unpack them into {root / _IMAGE_FOLDERS[0]})", name)
    return assembly.dataset(listed)


def _key(text: str) -> str:
    """The same for "Full-grain leather" in the metadata and "Full.grain.leather" in a pair list."""
    return re.sub(r"[\W_]+", "", text).casefold()


def _object_key(record: dict[str, str]) -> str:
    category = _key(record["category"])
    if category in _UNDIVIDED_CATEGORIES:
        return category
    return category + _key(record["subcategory"])


def _splits_of(pair: Pair, count: int, listed: dict[str, list[Pair]]) -> list[str]:
    """The split of each of a pair's photos."""
    held_out = [split for split in ("val", "test") if pair in listed[split]]
    if not held_out:
        return ["train"] * count
    if len(held_out) > 1:
        raise NovelpairError(
            f'"{" ".join(pair)}" is in both val_pairs.txt and test_pairs.txt, so its photos cannot be divided. '
            "Use the lists of compositional-split-natural."
        )
    given = count // _HELD_OUT_PART if pair in listed["train"] else count
    return ["train"] * (count - given) + held_out * given


def _index_images(root: Path) -> dict[str, str]:
    """Paths by file name without the suffix. The brands' folders are spelt in many ways, and do not matter."""
    for name in _IMAGE_FOLDERS:
        if (root / name).is_dir():
            return {Path(path).stem: path for path in walk_images(os.fspath(root / name))}
    raise NovelpairError(f"{root / _IMAGE_FOLDERS[0]} is missing. Unpack UT-Zappos50K's images there.")


def _read_metadata(path: Path) -> list[dict[str, str]]:
    tables = _mat_tables(_load_mat(path)) if path.suffix == ".mat" else _text_tables(path)
    for table in tables:
        header = [_key(name) for name in table[0]]
        if set(_COLUMNS) <= set(header):
            return [_record(header, cells) for cells in table[1:]]
    raise NovelpairError(
        f"{path} has no table with the columns CID, Category, SubCategory and Material. "
        "Use meta-data.csv from UT-Zappos50K's ut-zap50k-data."
    )


def _record(header: list[str], cells: list[str]) -> dict[str, str]:
    record = dict.fromkeys(_COLUMNS, "")
    for name, cell in zip(header, cells, strict=False):
        record[name] = cell.strip()
    return record


def _text_tables(path: Path) -> Iterator[_Table]:
    for grid in readings(path):
        table = [list(cells) for _, cells in grid if any(cells)]
        if table:
            yield table


def _load_mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        content = loadmat(path, simplify_cells=True)
    except Exception as error:  # A damaged file fails in many ways.
        raise NovelpairError(f"Cannot read {path} ({first_line(error)}). Use meta-data.csv instead.") from None
    return {name: value for name, value in content.items() if not name.startswith("__")}


def _mat_tables(variables: Mapping[str, Any]) -> Iterator[_Table]:
    """Each way to see a table in MATLAB's variables, or in the fields of a struct."""
    vectors = {}
    matrices = []
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _mat_tables(value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):  # One struct for each photo.
            yield [list(value[0]), *(_texts(struct.values()) for struct in value)]
        elif isinstance(value, np.ndarray) and value.ndim == 1:
            vectors[name] = _texts(value)
        elif isinstance(value, np.ndarray) and value.ndim == 2 and value.size:
            matrices.append([_texts(cells) for cells in value])

    for matrix in matrices:
        yield matrix
        for header in vectors.values():
            if len(header) == len(matrix[0]):
                yield [header, *matrix]

    columns = {name: cells for name, cells in vectors.items() if _key(name) in _COLUMNS}
    if len({len(cells) for cells in columns.values()}) == 1:
        yield [list(columns), *(list(cells) for cells in zip(*columns.values(), strict=True))]


def _texts(cells: Iterable[Any]) -> list[str]:
    """Cells as the CSV file writes them, with a semicolon between several values."""
    return [";".join(map(str, np.ravel(cell))) for cell in cells]
