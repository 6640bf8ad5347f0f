"""The images that a command is given."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from novelpair.io.files import check_not_among

if TYPE_CHECKING:
    from novelpair.io.items import Item
    from novelpair.model import Model


def given_images(
    model: "Model",
    images: list[Path],
    path_column: str | None,
    images_root: Path | None,
    encoding: str | None,
    sheet_name: str | None,
    download: bool,
    object_column: str | None = None,
) -> Iterator["Item"]:
    from novelpair.datasets.collection import collect

    return collect(
        images,
        path_column=path_column,
        object_column=object_column,
        images_root=images_root,
        remembered_path=model.schema.path,
        encoding=encoding,
        sheet_name=sheet_name,
        download=download,
    )


def other_than(output: Path, items: Iterable["Item"]) -> Iterator["Item"]:
    """Stops at an image, or a file of an index, that the output would replace."""
    for item in items:
        check_not_among(output, Path(item.path).iterdir() if item.is_index else [item.path])
        yield item
