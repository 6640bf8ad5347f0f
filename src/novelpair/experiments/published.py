"""Recognises the public benchmarks by their labels, to quote the papers' figures beside ours."""

import functools
import tomllib
from importlib import resources
from typing import Any

from novelpair.datasets.dataset import Dataset


@functools.cache
def _published() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("published.toml").read_text("utf-8"))


def recognise(data: Dataset, resplit: bool) -> str | None:
    """A benchmark with a fixed split counts only under that split."""
    for name, marks in _published()["benchmarks"].items():
        labels = list(data.vocabulary.shape) == marks["shape"]
        labels &= all(data.vocabulary.find("attribute", label) is not None for label in marks["attributes"])
        labels &= all(data.vocabulary.find("object", label) is not None for label in marks.get("objects", ()))
        if labels and ("seen_pairs" not in marks or (not resplit and len(data.pairs("train")) == marks["seen_pairs"])):
            return str(name)
    return None


def quoted(benchmark: str | None, split: str, row: str) -> dict[str, tuple[float, str]]:
    """Each published figure by name, with its source."""
    found: dict[str, tuple[float, str]] = {}
    for table in _published()["tables"]:
        if table["benchmark"] == benchmark and table.get("split", "") == split and row in table["rows"]:
            figures = _published()["columns"][table["columns"]]
            found |= {name: (value, table["source"]) for name, value in zip(figures, table["rows"][row], strict=False)}
    return found
