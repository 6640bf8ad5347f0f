"""Unlabelled images as users name them: files, folders, tables with a path column, or PIL images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from novelpair.data.dataset import no_text_to_read
from novelpair.data.identity import is_id_header
from novelpair.data.readers.options import Reading, is_usual_title
from novelpair.data.readers.rows import TableSource, read_rows
from novelpair.data.row import Row, Rows
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.io.index_folder import is_index
from novelpair.io.items import NO_PHOTO, Item, RowOrigin
from novelpair.io.locating import has_table_suffix, walk_photos
from novelpair.tables.nested_tables import is_frame
from novelpair.text.markup import row_text

# The table reader refuses these with their format and the remedy.
_REFUSED_SUFFIXES = ".7z", ".gz", ".rar", ".tar", ".tgz", ".xml", ".zip"
_AMOUNT_OR_ADDRESS = re.compile(r"[-+\d.,\s]*|https?://\S+")

Images = PathLike | Image.Image | Iterable[PathLike | Image.Image]


def collect(images: Images | Iterable[Item], reading: Reading | None = None) -> Iterator[Item]:
    """The photos in input order. A table gives each its row's text and labels, and an item to a row without any."""
    reading = replace(reading or Reading(no_text=True), needs_labels=False)
    is_one = isinstance(images, str | os.PathLike | Image.Image) or is_frame(images)
    sources: list[Any] = [images] if is_one else list(images)  # type: ignore[arg-type]
    for number, source in enumerate(sources):
        if isinstance(source, Item):
            yield source
        elif isinstance(source, Image.Image):
            yield Item(str(getattr(source, "filename", "") or f"image {number}"), source)
        elif is_frame(source):
            yield from _listed(source, reading)
        elif not isinstance(source, str | os.PathLike):
            raise NovelpairError(f"Image {number} is a {type(source).__name__}. Give a path or a PIL image.")
        elif is_index(path := Path(source).expanduser()):
            yield Item(str(path), fault="a stored index, which only search, serve and index take", is_index=True)
        elif not path.is_dir() and (has_table_suffix(path.name) or path.suffix.lower() in _REFUSED_SUFFIXES):
            yield from _listed(path, reading)
        elif reading.no_photos:
            raise no_text_to_read(path)
        elif path.is_dir():
            yield from _in_folder(path)
        else:
            # Among several files a missing one is skipped; alone, it is a wrong path.
            yield Item(str(existing_path(path) if len(sources) == 1 else path))


def _in_folder(folder: Path) -> Iterator[Item]:
    # An index may lie among the photos. Its files are none of them.
    files = (item for item in walk_photos(str(folder)) if not (item.fault and is_index(Path(item.path).parent)))
    until_first_photo = []
    for item in files:
        until_first_photo.append(item)
        if not item.fault:
            yield from until_first_photo
            yield from files
            return
    raise NovelpairError(f"{folder} holds no images.")


def _listed(source: TableSource, reading: Reading) -> Iterator[Item]:
    rows = read_rows(source, reading)
    Warnings(str(rows.path), reading.strict).show(*rows.problems)
    own_object = (reading.schema or rows.schema).object or ""
    for number in rows.table.overlong:
        yield Item(f"{rows.path}, row {number}", fault="more cells than the header")
    rows_of_product = defaultdict(list)
    for row in rows.rows:
        rows_of_product[(row.product or row).number].append(row)
    origin_of = _Origins(rows).of
    for product in (row for row in rows.rows if not row.product):
        # A named column of objects may have another header than the model's.
        cells = {own_object if name == rows.schema.object else name: cell for name, cell in product.labels.items()}
        photos = [
            replace(photo, fault=photo.fault and f"{photo.fault} (row {row.number})")
            for row in rows_of_product[product.number]
            for photo in row.photos
        ]
        origin = origin_of(product)
        for place, photo in enumerate(photos or [Item(f"{rows.path}, row {product.number}", fault=NO_PHOTO)]):
            yield replace(photo, text=product.text, cells=cells, is_further=place > 0, row=origin)


class _Origins:
    """What names each row of a table. It has its title even where the model reads no text."""

    def __init__(self, rows: Rows) -> None:
        self._table = os.path.abspath(rows.path)
        self._id = rows.id_column
        others = rows.other_columns
        self._titles = [column for name, column in others.items() if is_usual_title(name)]
        self._ids = {column for name, column in others.items() if is_id_header(name)}
        self._details = [column for column in others.values() if column not in (self._id, *rows.text_columns)]

    def of(self, row: Row) -> RowOrigin:
        text = row.text or row_text(row.cells[column] for column in self._titles)
        details = [
            str(row.cells[column])
            for column in self._details
            if column in self._ids or not _AMOUNT_OR_ADDRESS.fullmatch(row.cells[column])
        ]
        row_id = "" if self._id is None else str(row.cells[self._id])
        title = text.partition("\n")[0]
        return RowOrigin(self._table, row.number, row_id or None, title or None, (*details, *row.guessed.values()))
