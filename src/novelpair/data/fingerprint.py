"""A short digest that tells one data set's labels and split from another's."""

import hashlib

from novelpair.data.dataset import SPLITS, Dataset, split_names
from novelpair.labels.schema import cell_values


def fingerprint(data: Dataset, in_order: bool = False) -> str:
    """Identifies the labels and the split, wherever the files lie. The rows' numbers count only `in_order`."""
    names = [path.replace("\\", "/").rpartition("/")[2] for path in data.paths]
    numbers = (data.rows * in_order).tolist()
    rows = sorted(zip(names, data.vocabulary.decode(data.labels), split_names(data), numbers, strict=True))
    listed = {split: data.vocabulary.decode(data.pairs(split)) for split in SPLITS}
    identity: tuple[object, ...] = rows, listed
    for field in data.schema.others:
        identity += field.name, sorted(zip(names, cell_values(field, data.codes[field.name]), strict=True))
    if data.schema.text:
        identity += (sorted(zip(names, data.texts, strict=True)),)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
