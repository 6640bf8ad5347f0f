"""Writes a data set as a table."""

import os
from pathlib import Path

from novelpair.data.dataset import Dataset, labels_by_field, split_names
from novelpair.io.files import PathLike, relative_path
from novelpair.labels.schema import cell_values
from novelpair.tables.writing import write_table


def write_dataset(data: Dataset, path: PathLike) -> None:
    """Write a table that `read_dataset` reads back, with paths relative to it.

    One attribute and one object are headed "attribute" and "object". More label columns keep their own headers.

    Args:
        data: The data set.
        path: A .csv, .tsv, .xlsx, .parquet or .jsonl file.
    """
    folder = os.path.realpath(Path(path).parent)
    columns = {"path": [file and relative_path(file, folder) for file in data.paths]}
    if data.schema.is_one_pair:
        pairs = data.vocabulary.decode(data.labels)
        columns["attribute"] = [pair[0] for pair in pairs]
        columns["object"] = [pair[1] for pair in pairs]
    else:
        for field, labels in labels_by_field(data).items():
            columns[field.name] = [data.schema.separator.join(values) for values in cell_values(field, labels)]
    columns["split"] = split_names(data)
    for name, cells in data.columns.items():
        # Another column with one of our headers would be taken for ours.
        columns[f"original {name}" if name in columns else name] = cells.tolist()
    write_table(path, list(columns), zip(*columns.values(), strict=True))
