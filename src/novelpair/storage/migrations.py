"""Upgrades a stored model, one format version at a time. The files themselves are never rewritten."""

from collections.abc import Callable
from typing import Any

import numpy as np

Record = dict[str, Any]
Tensors = dict[str, np.ndarray]


def upgrade(record: Record, tensors: Tensors) -> tuple[Record, Tensors]:
    """To the newest version."""
    while record["version"] in _MIGRATIONS:
        record, tensors = _MIGRATIONS[record["version"]](record, tensors)
    return record, tensors


def version_1_to_2(record: Record, tensors: Tensors) -> tuple[Record, Tensors]:
    """Version 1 has one attribute and one object, no blanks, and only the balanced calibration."""
    record = dict(record)
    tensors = dict(tensors)
    attributes, objects = (column["names"] for column in record.pop("labels"))
    record["version"] = 2
    record["vocabulary"] = {"attributes": attributes, "objects": objects}
    record["schema"] = {"attribute": "attribute", "object": "object", "others": []}
    balanced = {"share": 0.5, "margin": 1.0, "calibration": record.pop("calibration")}
    record["priors"] = {"prior": balanced, "balanced": balanced}
    record["history"] = []

    tensors["image_digests"] = tensors.pop("marks")
    confidences = tensors.pop("held_out.confidences")
    right = tensors.pop("held_out.right")
    for prior in record["priors"]:
        tensors[f"{prior}.weights"] = np.ones(len(right), np.float32)
        for column, kind in enumerate(("pair", "object", "attribute")):
            tensors[f"{prior}.{kind}.confidences"] = confidences[:, column]
            tensors[f"{prior}.{kind}.right"] = right[:, column]
            tensors[f"{prior}.{kind}.known"] = np.ones(len(right), bool)
    return record, tensors


_MIGRATIONS: dict[int, Callable[[Record, Tensors], tuple[Record, Tensors]]] = {1: version_1_to_2}
