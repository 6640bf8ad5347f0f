"""Unlabelled images as users name them: files, folders, tables with a path column, or PIL images."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from novelpair.datasets.readers.headers import read_table
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.io.images import UnreadableImage
from novelpair.io.items import Item
from novelpair.io.locating import Locator, walk_images
from novelpair.io.table_reading import SUFFIXES

Images = PathLike | Image.Image | Iterable[PathLike | Image.Image]


def collect(
    images: Images | Iterable[Item],
    *,
    path_column: str | None = None,
    object_column: str | None = None,
    images_root: PathLike | None = None,
    remembered_path: str | None = None,
) -> Iterator[Item]:
    """The images in input order.

    `object_column` names a table's column of known objects, and `remembered_path` a model's own path column.
    """
    sources = [images] if isinstance(images, str | os.PathLike | Image.Image) else list(images)
    for number, source in enumerate(sources):
        if isinstance(source, Item):
            yield source
        elif isinstance(source, Image.Image):
            yield Item(str(getattr(source, "filename", "") or f"image {number}"), source)
        elif not isinstance(source, str | os.PathLike):
            raise NovelpairError(f"Image {number} is a {type(source).__name__}. Give a path or a PIL image.")
        elif (path := Path(source).expanduser()).is_dir():
            files = map(Item, walk_images(str(path)))
            if not (first := next(files, None)):
                raise NovelpairError(f"{path} holds no images.")
            yield first
            yield from files
        elif path.suffix.lower() in SUFFIXES:
            root = existing_path(images_root) if images_root else path.parent
            yield from _listed(existing_path(path), root, path_column, object_column, remembered_path)
        else:
            # Among several files a missing one is skipped; alone, it is a wrong path.
            yield Item(str(existing_path(path) if len(sources) == 1 else path))


def _listed(
    path: Path, root: Path, path_column: str | None, object_column: str | None, remembered_path: str | None
) -> Iterator[Item]:
    chosen = {"path": path_column, "object": object_column}
    table = read_table(path, ("path",), chosen=chosen, remembered={"path": remembered_path})
    locator = Locator(root)
    for number in table.overlong:
        yield Item(f"{path}, row {number}", fault="more cells than the header")
    for number, cells in table.rows:
        cell = cells[table.roles["path"]]
        try:
            yield Item(
                locator.find(cell), known_object=(cells[table.roles["object"]] or None) if object_column else None
            )
        except UnreadableImage as error:
            yield Item(cell or f"{path}, row {number}", fault=str(error) if cell else "the path is empty")
