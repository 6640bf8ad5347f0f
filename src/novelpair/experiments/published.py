"""Recognises the public benchmarks by their labels, to quote the papers' figures beside ours."""

import functools
import tomllib
from importlib import resources
from typing import Any

from novelpair.data.dataset import Dataset


@functools.cache
def _published() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("published.toml").read_text("utf-8"))


def recognise(data: Dataset, resplit: bool) -> str | None:
    """A benchmark with a fixed split counts only under that split."""
    for name, benchmark in _published()["benchmarks"].items():
        if not _has_labels_of(data, benchmark):
            continue
        if "seen_pairs" not in benchmark:
            return str(name)
        if not resplit and len(data.pairs("train")) == benchmark["seen_pairs"]:
            return str(name)
    return None


def _has_labels_of(data: Dataset, benchmark: dict[str, Any]) -> bool:
    vocabulary = data.vocabulary
    if list(vocabulary.shape) != benchmark["shape"]:
        return False
    attributes = [vocabulary.find("attribute", label) for label in benchmark["attributes"]]
    objects = [vocabulary.find("object", label) for label in benchmark.get("objects", ())]
    return None not in attributes and None not in objects


def quoted(benchmark: str | None, split: str, row: str, world: str = "closed") -> dict[str, tuple[float, str]]:
    """Each published figure by name, with its source."""
    found: dict[str, tuple[float, str]] = {}
    for table in _published()["tables"]:
        place = table["benchmark"], table.get("split", ""), table.get("world", "closed")
        if place == (benchmark, split, world) and row in table["rows"]:
            figures = _published()["columns"][table["columns"]]
            for name, value in zip(figures, table["rows"][row], strict=False):
                found[name] = (value, table["source"])
    return found
