"""A table with a row for each image: its path, its labels and perhaps its split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from novelpair.datasets.dataset import SPLIT_WORDS, Dataset, labels_by_field
from novelpair.datasets.readers.assembly import Assembly, Row
from novelpair.datasets.readers.headers import Table, plain_header, read_table
from novelpair.errors import NovelpairError
from novelpair.io.images import UnreadableImage
from novelpair.io.locating import Locator
from novelpair.labels.schema import Field, Schema, split_values


@dataclass(frozen=True)
class ColumnChoice:
    """The columns that the user named."""

    path: str | None = None
    split: str | None = None
    object: str | None = None
    attributes: Sequence[str] = ()
    multi_valued: Sequence[str] = ()
    separator: str | None = None
    remembered: Schema | None = None
    """A model's columns, which stand in for those that the user did not name."""


@dataclass
class _Request:
    """The roles to look for in a header. A field besides the pair has a role of its own."""

    required: list[str] = field(default_factory=lambda: ["path"])
    optional: list[str] = field(default_factory=lambda: ["split"])
    chosen: dict[str, str | None] = field(default_factory=dict)
    remembered: dict[str, str | None] = field(default_factory=dict)
    others: dict[str, bool] = field(default_factory=dict)
    """Whether each further field is multi-valued, by role."""


def field_role(name: str) -> str:
    return f'column "{name}"'


def read_labels(path: Path, choice: ColumnChoice, images_root: Path | None) -> Dataset:
    request = _request(choice)
    table = read_table(path, request.required, request.optional, request.chosen, request.remembered)
    roles = dict(table.roles)
    others = {role: is_set for role, is_set in request.others.items() if role in roles}
    stand_ins = [role for role, is_set in others.items() if not is_set]
    if "object" not in roles and stand_ins:
        roles["object"] = roles[stand_ins[0]]
        del others[stand_ins[0]]
    if "split" in roles and not any(cells[roles["split"]] for _, cells in table.rows):
        del roles["split"]

    def header_of(role: str) -> str | None:
        return table.header[roles[role]] if role in roles else None

    schema = Schema(
        attribute=header_of("attribute"),
        object=header_of("object"),
        others=tuple(Field(table.header[roles[role]], (), is_set) for role, is_set in others.items()),
        separator=choice.separator or (choice.remembered or Schema()).separator,
        path=choice.path,
        split=choice.split,
    )
    data = _assemble(path, table, roles, list(others), schema, Locator(images_root or path.parent))
    for column in labels_by_field(data):
        if not column.values and not choice.remembered:
            raise NovelpairError(f'{path}: the column "{column.name}" has no value in any usable row. Leave it out.')
    return data


def _request(choice: ColumnChoice) -> _Request:
    request = _Request(chosen={"path": choice.path, "split": choice.split, "object": choice.object})
    sets = {plain_header(name) for name in choice.multi_valued}
    if choice.object and plain_header(choice.object) in sets:
        raise NovelpairError(
            f'The object column "{choice.object}" cannot be multi-valued. Make it an attribute column.'
        )
    attributes = {plain_header(name) for name in choice.attributes}
    named = [*choice.attributes, *(name for name in choice.multi_valued if plain_header(name) not in attributes)]
    for name in named:
        is_set = plain_header(name) in sets
        if not is_set and "attribute" not in request.chosen:
            request.chosen["attribute"] = name
        else:
            request.chosen[field_role(name)] = name
            request.others[field_role(name)] = is_set

    model = choice.remembered
    if model:
        request.remembered = {"path": model.path, "split": model.split}
        _remember_labels(request, model, named)
    else:
        if not choice.attributes:
            (request.optional if named else request.required).append("attribute")
        (request.optional if len(named) > 1 else request.required).append("object")
    return request


def _remember_labels(request: _Request, model: Schema, named: list[str]) -> None:
    """The table needs the model's pair. It may lack the other fields."""
    for role, name in ("attribute", model.attribute), ("object", model.object):
        if name and not request.chosen.get(role):
            request.remembered[role] = name
            (request.optional if name in named else request.required).append(role)
    for column in model.others:
        role = field_role(column.name)
        if column.name not in named:
            request.remembered[role] = column.name
            request.optional.append(role)
        if role in request.others or column.name not in named:
            request.others[role] = column.multi_valued


def _assemble(
    path: Path, table: Table, roles: dict[str, int], others: list[str], schema: Schema, locator: Locator
) -> Dataset:
    unused = [i for i, name in enumerate(table.header) if name and i not in table.roles.values()]
    assembly = Assembly(str(path), schema)
    for number in table.overlong:
        assembly.skip("malformed_row", "more cells than the header (quote cells with a delimiter)", f"row {number}")
    for number, cells in table.rows:
        by_role = {role: cells[column] for role, column in roles.items()}
        word = by_role.get("split")
        if word and word.lower() not in SPLIT_WORDS:
            raise NovelpairError(f'{path}, row {number}: split is "{word}". Use train, val or test.')
        attribute = by_role.get("attribute", "")
        object_ = by_role.get("object", "")
        other_labels = [by_role[role] for role in others]

        empty = next((role for role in ("path", "split") if by_role.get(role) == ""), None)
        if empty:
            assembly.skip("empty_cell", f"the {empty} is empty (fill it in)", f"row {number}")
            continue
        # A set of nothing, such as a lone separator, is as empty as a blank.
        if not (attribute or object_ or any(split_values(cell, schema.separator) for cell in other_labels)):
            assembly.skip("empty_cell", "every label is empty (fill one in)", f"row {number}")
            continue
        try:
            file = locator.find(by_role["path"])
        except UnreadableImage as error:
            remedy = "correct the path, or give --images-root"
            assembly.skip("missing_file", f"no image found ({remedy})", f"row {number} ({by_role['path']}: {error})")
            continue
        split = SPLIT_WORDS[word.lower()] if word else None
        assembly.rows.append(Row(number, file, attribute, object_, split, [cells[i] for i in unused], other_labels))
    return assembly.dataset([table.header[i] for i in unused])
