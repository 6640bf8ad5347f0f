"""The options that say how to read a table. Their values go to the arguments of `read_dataset` with the same names."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option, Typer
from typer.core import TyperCommand
from typer.main import get_command

import novelpair
from novelpair.cli import options
from novelpair.io.files import check_not_among

if TYPE_CHECKING:
    from novelpair.data.dataset import Dataset
    from novelpair.io.items import Item
    from novelpair.labels.schema import Schema

_declarations = Typer(add_completion=False)


@_declarations.command()
def rows(
    path_column: Annotated[str | None, Option(help="A table's column of image paths or ids.")] = None,
    images_root: Annotated[Path | None, Option(help="Where a table's paths start. By default, beside it.")] = None,
    text_column: Annotated[
        list[str] | None,
        Option(help="A column of titles or descriptions. May be repeated. By default, the usual ones."),
    ] = None,
    no_text: Annotated[bool, Option("--no-text", help="Read photos only.")] = False,
    no_photos: options.NoPhotos = False,
    blank_word: Annotated[list[str] | None, Option(help="A label that counts as a blank. May be repeated.")] = None,
    encoding: Annotated[
        str | None, Option(help="A table's text encoding, such as cp1251. By default it is detected.")
    ] = None,
    sheet_name: Annotated[str | None, Option(help="The sheet of a workbook to read.")] = None,
    download: Annotated[
        bool, Option("--download", help="Fetch the photos that a table gives as web addresses.")
    ] = False,
) -> None:
    """Never called: it only declares the options that `TableCommand` adds."""


@_declarations.command()
def labels(
    field: Annotated[list[str] | None, Option(help="A label column. May be repeated, in any order.")] = None,
    object_column: Annotated[str | None, Option(help="A table's column of objects.")] = None,
    attribute_column: Annotated[
        list[str] | None, Option(help="A table's column of attributes. May be repeated.")
    ] = None,
    multi_valued: Annotated[
        list[str] | None, Option(help="An attribute column whose cells hold a set of values. May be repeated.")
    ] = None,
    value_separator: Annotated[
        str | None, Option(help="What stands between the values of such a cell. By default a semicolon.")
    ] = None,
    values: Annotated[
        Path | None, Option(metavar="FILE", help="A table of field and value: what each listed field may hold.")
    ] = None,
    split_column: Annotated[str | None, Option(help="A table's column of train, val and test.")] = None,
    attributes: Annotated[str | None, Option(help="For folders such as navy_blue_t_shirt: A,B,...")] = None,
) -> None:
    """Likewise for what `DataCommand` adds to those."""


_DECLARED = get_command(_declarations).commands  # type: ignore[attr-defined]


class TableCommand(TyperCommand):
    """It has the reading options after its own. Its function finds those that were given in `context.obj`."""

    reading_options = _DECLARED["rows"].params

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.extend(self.reading_options)

    def invoke(self, context: Any) -> Any:
        given = {option.name: context.params.pop(option.name) for option in self.reading_options}
        context.obj = {name: value for name, value in given.items() if value}
        return super().invoke(context)


class DataCommand(TableCommand):
    """Its function gets a data set from `read_data`."""

    reading_options = (*_DECLARED["labels"].params, *_DECLARED["rows"].params)


def read_data(context: Context, path: Path | list[Path], **remembered: Any) -> "Dataset":
    """Read DATA as the reading options say. A model's `schema` gives the columns that they do not name."""
    return novelpair.read_dataset(path, **reading_arguments(context, **remembered))


def reading_arguments(context: Context, **remembered: Any) -> dict[str, Any]:
    keywords = remembered | context.obj
    return keywords | {"attributes": options.listed(keywords.get("attributes"))}


def given_images(context: Context, images: list[Path], schema: "Schema | None", **more: Any) -> Iterator["Item"]:
    from novelpair.data.collection import collect
    from novelpair.data.readers.options import Reading

    return collect(images, Reading(**context.obj | more, schema=schema))


def other_than(output: Path | None, items: Iterable["Item"]) -> Iterator["Item"]:
    """Stops at an image, or a file of an index, that the output would replace."""
    for item in items:
        if output:
            check_not_among(output, Path(item.path).iterdir() if item.is_index else [item.path])
        yield item


def data_words(context: Context, path: Path) -> list[str]:
    """The words that name the same data to another command."""
    words = [str(path)]
    for name, given in context.obj.items():
        flag = "--" + name.replace("_", "-")
        if given is True:
            words.append(flag)
            continue
        values = given if isinstance(given, list | tuple) else [given]
        for value in values:
            words += [flag, str(value)]
    return words
