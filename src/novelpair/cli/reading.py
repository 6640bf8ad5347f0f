"""The options that say how to read DATA. Every command that takes DATA has them.

To add one, add a parameter to `reading_options`. Its value goes to the argument of `read_dataset` with the same name.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option, Typer
from typer.core import TyperCommand
from typer.main import get_command

import novelpair
from novelpair.cli import options

if TYPE_CHECKING:
    from novelpair.datasets.dataset import Dataset
    from novelpair.labels.schema import Schema

_declarations = Typer(add_completion=False)


@_declarations.command()
def reading_options(
    path_column: options.PathColumn = None,
    attribute_column: Annotated[
        list[str] | None, Option(help="A table's column of attributes. May be repeated.")
    ] = None,
    multi_valued: Annotated[
        list[str] | None, Option(help="An attribute column whose cells hold a set of values. May be repeated.")
    ] = None,
    value_separator: Annotated[
        str | None, Option(help="What stands between the values of such a cell. By default a semicolon.")
    ] = None,
    object_column: Annotated[str | None, Option(help="A table's column of objects.")] = None,
    split_column: Annotated[str | None, Option(help="A table's column of train, val and test.")] = None,
    images_root: options.ImagesRoot = None,
    encoding: options.Encoding = None,
    sheet_name: options.SheetName = None,
    download: options.Download = False,
    attributes: Annotated[str | None, Option(help="For folders such as navy_blue_t_shirt: A,B,...")] = None,
) -> None:
    """Never called: it only declares the options that `DataCommand` adds."""


_OPTIONS = get_command(_declarations).params


class DataCommand(TyperCommand):
    """A command that has the reading options after its own. Its function gets the data set from `read_data`."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.extend(_OPTIONS)

    def invoke(self, context: Any) -> Any:
        """Moves the reading options that were given from the function's arguments to `context.obj`."""
        context.obj = {}
        for option in _OPTIONS:
            value = context.params.pop(option.name)
            if value:
                context.obj[option.name] = value
        return super().invoke(context)


def read_data(context: Context, path: Path | list[Path], schema: "Schema | None" = None) -> "Dataset":
    """Read DATA as the reading options say. A model's `schema` gives the columns that they do not name."""
    keywords = dict(context.obj)
    keywords["attributes"] = options.listed(keywords.get("attributes"))
    return novelpair.read_dataset(path, schema=schema, **keywords)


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
