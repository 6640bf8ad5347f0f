"""Finds the rows that only add a photo to a product, as Shopify writes them: an id, a photo and nothing else."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from novelpair.datasets.readers.headers import Table, plain_header
from novelpair.labels.vocabulary import fold

_ID_HEADER = re.compile(
    r"(url|product|item|parent|style|article|group|itemgroup|variant)?(handle|id|sku|slug|asin|ean|gtin|upc)"
    r"|(product|item|style|article)(code|number|no|key|ref)?"
)
_PHOTO_HEADER = re.compile(r"image|img|photo|picture|media|position|^alt|^view$|^angle$")


@dataclass
class Products:
    """Both are by row number, and empty for a table without further rows."""

    first_row: dict[int, int] = field(default_factory=dict)
    """The first labelled row of the row's product."""
    completed: dict[int, list[str]] = field(default_factory=dict)
    """A further row's cells, with its product's labels and split."""


def find_products(table: Table, label_columns: Sequence[int], split_column: int | None) -> Products:
    labelled = []
    unlabelled = []
    for number, cells in table.rows:
        if any(cells[column] for column in label_columns):
            labelled.append((number, cells))
        elif cells[table.roles["path"]]:
            unlabelled.append((number, cells))
    if not unlabelled:
        return Products()

    inherited = [*label_columns] if split_column is None else [*label_columns, split_column]
    headers = {column: plain_header(name) for column, name in enumerate(table.header)}
    others = [column for column in headers if column not in table.roles.values()]
    named_ids = [column for column in others if _ID_HEADER.fullmatch(headers[column])]
    details = [column for column in others if column not in named_ids and not _PHOTO_HEADER.search(headers[column])]

    for id_column in named_ids + details:
        rows_by_id = defaultdict(list)
        for number, cells in labelled:
            if cells[id_column]:
                rows_by_id[cells[id_column]].append((number, cells))
        # Under an unusual header, only a value that no two products share is an id. A brand or a season is not.
        if id_column in details and not 1 < len(labelled) == len(rows_by_id):
            continue
        products = Products()
        for number, cells in unlabelled:
            holds_more = any(cells[column] for column in details if column != id_column)
            if cells[id_column] in rows_by_id and not holds_more:
                product_rows = rows_by_id[cells[id_column]]
                products.completed[number] = _completed(cells, [row for _, row in product_rows], inherited)
                products.first_row[number] = product_rows[0][0]
        if products.completed:
            for product_rows in rows_by_id.values():
                for number, _ in product_rows:
                    products.first_row[number] = product_rows[0][0]
            return products
    return Products()


def _completed(cells: list[str], product_rows: list[list[str]], columns: Sequence[int]) -> list[str]:
    """A label on which the product's variants differ, such as their colour, stays unknown."""
    completed = list(cells)
    for column in columns:
        values = [row[column] for row in product_rows if row[column]]
        if not cells[column] and len({fold(value) for value in values}) == 1:
            completed[column] = values[0]
    return completed
