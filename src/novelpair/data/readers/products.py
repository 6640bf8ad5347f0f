"""Which rows are one product, and which only share a picture."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from novelpair.data.dataset import Problem
from novelpair.data.headers import plain_header
from novelpair.data.identity import is_id_header, is_placeholder_photo
from novelpair.data.row import Row, Rows
from novelpair.errors import some
from novelpair.io.images import digest, read_file
from novelpair.labels.schema import Schema, meaning
from novelpair.labels.vocabulary import fold

_PHOTO_HEADER = re.compile(r"image|img|photo|picture|media|position|^alt|^view$|^angle$")
_CODE = re.compile(r"\d{5,}|(?=.*\d)(?=.*[A-Za-z])[\w-]+")
_MANY_ROWS = 6
_LEAST_AGREEMENT = 0.9


def id_column(rows: Rows) -> int | None:
    """The column with an id's header that tells most rows apart, or else a first column of codes.

    A few ids may occur twice, and rows of further photos may lack one.
    """
    shares = {}
    for column, name in enumerate(rows.table.header):
        if column in rows.columns.values() or (column and not is_id_header(name)):
            continue
        ids = [row.cells[column] for row in rows.rows if row.cells[column]]
        holds_codes = column not in rows.table.roles.values() and all(map(_CODE.fullmatch, ids))
        if (
            len(ids) > len(rows.rows) / 4
            and len(set(ids)) > len(ids) / 2
            and name
            and (is_id_header(name) or holds_codes)
        ):
            shares[column] = is_id_header(name), len(set(ids)) / len(ids)
    return max(shares, key=shares.__getitem__, default=None)


def join_further_photos(rows: Rows) -> None:
    """Finds the rows that only add a photo to a product, as Shopify writes them: an id, a photo and nothing else."""
    others = rows.other_columns
    ids = [column for name, column in others.items() if is_id_header(name)]
    details = [
        column for name, column in others.items() if column not in ids and not _PHOTO_HEADER.search(plain_header(name))
    ]
    bare = [row for row in rows.rows if rows.names_photo(row) and not row.labels and not row.guessed]
    for key in (ids + details) if bare else ():
        further = [row for row in bare if not any(row.cells[column] for column in details if column != key)]
        numbers = {row.number for row in further}
        products = [row for row in rows.rows if row.number not in numbers]
        first_with = {row.cells[key]: row for row in reversed(products) if row.cells[key]}
        # Under an unusual header, only a value that no two products share is an id. A brand or a season is not.
        if key in details and not 1 < len(products) == len(first_with):
            continue
        further = [row for row in further if row.cells[key] in first_with]
        for row in further:
            row.product = first_with[row.cells[key]]
            row.meant_blanks = frozenset(field.name for field in rows.schema.fields)
        if further:
            rows.product_column = key
            return


def drop_placeholder_photos(rows: Rows) -> None:
    """A picture that many unrelated rows share shows none of them. It may be one file, or many copies."""
    with_photo = sum(1 for row in rows.rows if row.paths)
    by_size = defaultdict(list)
    for row in rows.rows:
        for path in row.paths:
            by_size[os.path.getsize(path)].append((path, row))
    for uses in (uses for uses in by_size.values() if len(uses) >= _MANY_ROWS):
        digests = {path: digest(read_file(path)) for path in {path for path, _ in uses if os.access(path, os.R_OK)}}
        by_content = defaultdict(list)
        for path, row in uses:
            by_content[digests.get(path, path)].append((path, row))
        for shared in by_content.values():
            paths = {path for path, _ in shared}
            sharing = [row for _, row in shared]
            is_named_so = any(is_placeholder_photo(path, [row.text for row in sharing]) for path in paths)
            is_exception = len(sharing) < with_photo * (1 if rows.text_columns else 0.5)
            if len(sharing) >= _MANY_ROWS and (is_named_so or (is_exception and _are_unrelated(rows.schema, sharing))):
                for row in sharing:
                    row.photos = [photo for photo in row.photos if photo.path not in paths]
                numbers = some([row.number for row in sharing], 5)
                message = (
                    f"{len(sharing):,} unrelated rows share {min(paths)}, so it counts as no photo: rows {numbers}."
                )
                rows.problems.append(Problem("placeholder_photo", message, serious=True))


def _are_unrelated(schema: Schema, rows: Sequence[Row]) -> bool:
    """The sizes of one product have one object, and titles that start alike."""
    objects = {fold(row.labels[schema.object]) for row in rows if schema.object in row.labels}
    openings = {fold(row.text).partition(" ")[0] for row in rows if row.text}
    return len(objects) > 1 or len(openings) > len(rows) / 2


def agreement(schema: Schema, groups: Iterable[Sequence[Row]]) -> dict[str, bool]:
    """For each field, whether the rows of a group have the same value. It is missing where no group shows that."""
    verdicts = defaultdict(list)
    for group in (group for group in groups if len(group) > 1):
        for field in schema.fields:
            cells = [row.labels[field.name] for row in group if field.name in row.labels]
            if len(cells) > 1:
                verdicts[field.name].append(len({meaning(field, cell, schema.separator) for cell in cells}) == 1)
    return {name: sum(agree) >= _LEAST_AGREEMENT * len(agree) for name, agree in verdicts.items()}


def agreed_labels(schema: Schema, rows: Sequence[Row]) -> dict[str, str]:
    """The labels on which these rows do not conflict."""
    agreed = {}
    for field in schema.fields:
        cells = [row.labels[field.name] for row in rows if field.name in row.labels]
        if len({meaning(field, cell, schema.separator) for cell in cells}) == 1:
            agreed[field.name] = cells[0]
    return agreed
