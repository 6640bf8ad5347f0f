"""Of fields that were named in no order, which says what a product is, and which is paired with that."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from novelpair.data.headers import plain_header
from novelpair.data.row import Row, Rows
from novelpair.labels.schema import Schema
from novelpair.labels.vocabulary import BLANK, MAX_PAIRS, fold
from novelpair.text.word_vectors import word_vectors

_MOST_ROWS = 3000
_LEAST_COVERAGE = 0.5
"""Every product is of some type, so a field that most labelled rows lack is not that."""
_MANY_VALUES = 100
_TYPE_HEADER = re.compile(
    r"(product|article|item)?(typ|tipo|[ck]at[eé]gor|object|noun|kind|class|категор|тип|カテゴリ|分类|类别)"
)
_HEADER_WEIGHT = 3
"""The cells cannot tell a type from a colour where each is one word of the title, so the header counts too."""


def with_pair_chosen(rows: Rows) -> Schema:
    """The sides of the pair that the user did not name are taken from the other fields."""
    schema = rows.schema
    in_table_order = sorted(schema.others, key=lambda field: rows.columns.get(field.name, len(rows.table.header)))
    free = [field.name for field in in_table_order if not field.multi_valued]
    labelled = [row for row in rows.rows if row.labels and row.split != "test"]
    labelled = [row for row in labelled if row.text] or labelled  # A variant's row may have neither title nor type.
    sample = labelled[:: len(labelled) // _MOST_ROWS + 1]
    codes = {field.name: _codes(sample, field.name) for field in schema.fields}

    object_, attribute = schema.object, schema.attribute
    if not object_ and len(free) + bool(attribute) > 1:
        object_ = _product_type(sample, codes, free)
    if not attribute:
        sizes = {name: len({row.labels.get(name) for row in rows.rows}) for name in codes}
        fitting = [name for name in free if name != object_ and sizes[name] * sizes.get(object_ or "", 1) <= MAX_PAIRS]
        types = codes[object_] if object_ else np.zeros(len(sample), int)
        attribute = max(
            fitting, key=lambda name: (sizes[name] <= _MANY_VALUES, _variety(codes[name], types)), default=None
        )
    pair = [schema.field(name) for name in (object_, attribute) if name]
    fields = *pair, *(field for field in in_table_order if field not in pair)
    return replace(schema, fields=fields, object=object_, attribute=attribute)


def _codes(rows: Sequence[Row], name: str) -> np.ndarray:
    numbers = {"": BLANK}
    return np.array([numbers.setdefault(fold(row.labels.get(name, "")), len(numbers) - 1) for row in rows], int)


def _product_type(rows: Sequence[Row], codes: dict[str, np.ndarray], names: Sequence[str]) -> str | None:
    """The field that says most about a product's words, and about which other fields it has."""
    names = [name for name in names if rows and np.mean(codes[name] != BLANK) >= _LEAST_COVERAGE]
    if not names:
        return None
    words = word_vectors([row.text for row in rows])

    def score(name: str) -> float:
        own = codes[name]
        has_others = np.column_stack([codes[other] != BLANK for other in sorted(codes) if other != name])
        explained = _explained(words, own) + _explained(csr_array(has_others, dtype=np.float32), own)
        weight = _HEADER_WEIGHT if _TYPE_HEADER.match(plain_header(name)) else 1
        # A brand says much as well, but has many more values.
        return float(weight * np.mean(own != BLANK) * (explained + 0.01) / np.log(own.max() + 10) ** 2)

    return max(names, key=score)


def _explained(vectors: csr_array, codes: np.ndarray) -> float:
    """The share of the vectors' variance that the codes explain, less what as many random groups would."""
    vectors, codes = vectors[codes != BLANK], codes[codes != BLANK]
    counts = np.bincount(codes)
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    squares = vectors.power(2).sum()
    total = squares - np.square(vectors.sum(axis=0)).sum() / len(codes)
    within = squares - ((members @ vectors).power(2).sum(axis=1) / counts).sum()
    if total < 1e-3 or len(counts) == len(codes):
        return 0
    return max(0, float(1 - within / (len(codes) - len(counts)) / (total / (len(codes) - 1))))


def _variety(codes: np.ndarray, types: np.ndarray) -> int:
    """How many rows have another value than the commonest of their type. A department has none."""
    known = (codes != BLANK) & (types != BLANK)
    pairs, counts = np.unique(np.column_stack([types[known], codes[known]]), axis=0, return_counts=True)
    commonest = np.zeros(types.max(initial=0) + 1, int)
    np.maximum.at(commonest, pairs[:, 0], counts)
    return int(known.sum() - commonest.sum())
