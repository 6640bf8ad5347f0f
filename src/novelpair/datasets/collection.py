"""Unlabelled images as users name them: files, folders, tables with a path column, or PIL images."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from novelpair.datasets.readers.headers import read_table
from novelpair.datasets.readers.photo_cells import TableReading, photos_of_cells
from novelpair.errors import NovelpairError
from novelpair.io.cells import Nested
from novelpair.io.files import PathLike, existing_path
from novelpair.io.index_folder import is_index
from novelpair.io.items import Item
from novelpair.io.locating import has_table_suffix, walk_photos
from novelpair.io.table_reading import TableOptions
from novelpair.progress import log

# The table reader refuses these with their format and the remedy.
_REFUSED_SUFFIXES = ".7z", ".gz", ".rar", ".tar", ".tgz", ".xml", ".zip"

Images = PathLike | Image.Image | Iterable[PathLike | Image.Image]


def collect(
    images: Images | Iterable[Item],
    *,
    path_column: str | None = None,
    object_column: str | None = None,
    images_root: PathLike | None = None,
    remembered_path: str | None = None,
    encoding: str | None = None,
    sheet_name: str | None = None,
    download: bool = False,
) -> Iterator[Item]:
    """The images in input order.

    `object_column` names a table's column of known objects, and `remembered_path` a model's own path column.
    """
    reading = TableReading(TableOptions(encoding, sheet_name), images_root, download)
    sources = [images] if isinstance(images, str | os.PathLike | Image.Image) else list(images)
    for number, source in enumerate(sources):
        if isinstance(source, Item):
            yield source
        elif isinstance(source, Image.Image):
            yield Item(str(getattr(source, "filename", "") or f"image {number}"), source)
        elif not isinstance(source, str | os.PathLike):
            raise NovelpairError(f"Image {number} is a {type(source).__name__}. Give a path or a PIL image.")
        elif is_index(path := Path(source).expanduser()):
            yield Item(str(path), fault="a stored index, which only search, serve and index take", is_index=True)
        elif path.is_dir():
            yield from _in_folder(path)
        elif has_table_suffix(path.name) or path.suffix.lower() in _REFUSED_SUFFIXES:
            yield from _listed(existing_path(path), reading, path_column, object_column, remembered_path)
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


def _listed(
    path: Path, reading: TableReading, path_column: str | None, object_column: str | None, remembered_path: str | None
) -> Iterator[Item]:
    chosen = {"path": path_column, "object": object_column}
    table = read_table(path, ("path",), chosen=chosen, remembered={"path": remembered_path}, options=reading.options)
    for note in table.notes:
        log.warning("%s: %s", path, note)
    for number in table.overlong:
        yield Item(f"{path}, row {number}", fault="more cells than the header")
    path_cells = [cells[table.roles["path"]] for _, cells in table.rows]
    for (number, cells), photos in zip(table.rows, photos_of_cells(path, path_cells, reading), strict=True):
        known_object = cells[table.roles["object"]] if object_column else ""
        if isinstance(known_object, Nested):
            raise NovelpairError(f"{path}, row {number}: the object is a list or a record. Give one plain value.")
        if not photos:
            yield Item(f"{path}, row {number}", fault="the path is empty")
        for photo in photos:
            if photo.fault:
                yield replace(photo, fault=f"{photo.fault} (row {number})")
            else:
                yield replace(photo, known_object=str(known_object) or None)
