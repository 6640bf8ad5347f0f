"""Tables with a row for each image or product: its photos, its labels and perhaps its split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from novelpair.datasets.dataset import PRODUCT_COLUMN, SPLIT_WORDS, Dataset, Finding, Problem, labels_by_field
from novelpair.datasets.readers.assembly import Assembly, Row, values_of_set
from novelpair.datasets.readers.headers import Table, plain_header, read_table
from novelpair.datasets.readers.photo_cells import TableReading, photos_of_cells
from novelpair.datasets.readers.products import find_products
from novelpair.errors import NovelpairError
from novelpair.io.cells import Embedded, Nested
from novelpair.io.items import Item
from novelpair.labels.schema import Field, Schema

_LEAST_ROW_STEP = 1000
_LONGEST_NAME = 200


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
    partial: bool = False
    """Whether the table may lack the remembered pair, as one of corrections may."""

    @property
    def is_given(self) -> bool:
        return bool(self.path or self.split or self.object or self.attributes or self.multi_valued)


@dataclass(frozen=True)
class TableFile:
    """One of the tables of a data set."""

    path: Path
    split: str | None = None
    """The split that its name gives to rows without their own."""
    photo_folders: Sequence[Path] = ()
    """Where else its paths may start."""


@dataclass(frozen=True)
class _Part:
    """A table that has been read."""

    file: TableFile
    table: Table
    schema: Schema
    roles: dict[str, int]
    others: dict[str, bool]
    """Whether each field besides the pair is multi-valued, by role."""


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


def read_labels(source: Path, files: Sequence[TableFile], choice: ColumnChoice, reading: TableReading) -> Dataset:
    """One data set from all the tables. `source` is the table itself, or the folder that holds several."""
    parts = [_read_part(file, choice, reading) for file in files]
    for part in parts[1:]:
        if (part.roles.keys() ^ parts[0].roles.keys()) - {"split"}:
            raise NovelpairError(f"{part.file.path} and {files[0].path} have different label columns. Make them alike.")
    collector = _Collector(str(source), parts)
    for part in parts:
        collector.add(part, reading)
    data = collector.dataset()
    for column in labels_by_field(data):
        if not column.values and not choice.remembered:
            raise NovelpairError(f'{source}: the column "{column.name}" has no value in any usable row. Leave it out.')
    return data


def _read_part(file: TableFile, choice: ColumnChoice, reading: TableReading) -> _Part:
    request = _request(choice)
    table = read_table(
        file.path, request.required, request.optional, request.chosen, request.remembered, options=reading.options
    )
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
    return _Part(file, table, schema, roles, others)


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
        _remember_labels(request, model, named, choice.partial)
    else:
        if not choice.attributes:
            (request.optional if named else request.required).append("attribute")
        (request.optional if len(named) > 1 else request.required).append("object")
    return request


def _remember_labels(request: _Request, model: Schema, named: list[str], partial: bool) -> None:
    """Unless it is partial, the table needs the model's pair. It may lack the other fields."""
    for role, name in ("attribute", model.attribute), ("object", model.object):
        if name and not request.chosen.get(role):
            request.remembered[role] = name
            (request.optional if partial or name in named else request.required).append(role)
    for column in model.others:
        role = field_role(column.name)
        if column.name not in named:
            request.remembered[role] = column.name
            request.optional.append(role)
        if role in request.others or column.name not in named:
            request.others[role] = column.multi_valued


class _Collector:
    """Gathers a row for each photo of the tables."""

    def __init__(self, source: str, parts: Sequence[_Part]) -> None:
        self._parts = parts
        self._assembly = Assembly(source, parts[0].schema)
        self._columns = list(dict.fromkeys(name for part in parts for name in _unused_columns(part.table)))
        self._products: list[str] = []
        # A round step keeps the numbers readable: row 1005 is row 5 of the second table.
        last_row = max(max([0, *part.table.overlong, *dict(part.table.rows)]) for part in parts)
        step = max(_LEAST_ROW_STEP, 10 ** len(str(last_row)))
        self._offsets = {str(part.file.path): place * step for place, part in enumerate(parts)}

    def add(self, part: _Part, reading: TableReading) -> None:
        table = part.table
        for number in table.overlong:
            self._skip(part, number, "malformed_row", "more cells than the header (quote cells with a delimiter)")
        label_columns = [column for role, column in part.roles.items() if role not in ("path", "split")]
        products = find_products(table, label_columns, part.roles.get("split"))

        rows = []
        for number, cells in table.rows:
            cells = products.completed.get(number, cells)
            by_role = {role: cells[column] for role, column in part.roles.items()}
            _check_cells(part, number, by_role)
            reason = _why_unusable(part, by_role)
            if reason:
                self._skip(part, number, "empty_cell", reason)
            else:
                rows.append((number, cells))

        path_cells = [cells[part.roles["path"]] for _, cells in rows]
        photos_by_row = photos_of_cells(part.file.path, path_cells, reading, part.file.photo_folders)
        unused = _unused_columns(table)
        for (number, cells), photos in zip(rows, photos_by_row, strict=True):
            other = [str(cells[unused[name]]) if name in unused else "" for name in self._columns]
            product = self._place(part, products.first_row.get(number, number))
            if not photos:
                self._skip(part, number, "empty_cell", "the path is empty (fill it in)")
            for photo in dict.fromkeys(photos):
                if photo.fault:
                    self._skip_photo(part, number, photo, reading)
                else:
                    self._assembly.rows.append(self._row(part, number, cells, photo.path, other))
                    self._products.append(product)

    def dataset(self) -> Dataset:
        data = self._assembly.dataset(self._columns)
        columns = dict(data.columns)
        photo_counts = Counter(self._products)
        if max(photo_counts.values()) > 1:
            given = columns.get(PRODUCT_COLUMN, [""] * len(data))
            found = [product if photo_counts[product] > 1 else "" for product in self._products]
            columns[PRODUCT_COLUMN] = np.array([own or ours for own, ours in zip(given, found, strict=True)], object)
        notes = []
        for part in self._parts:
            prefix = f"{part.file.path}: " if len(self._parts) > 1 else ""
            notes += [Problem("reading", prefix + note) for note in part.table.notes]
        return replace(data, columns=columns, problems=(*notes, *data.problems), tables=self._offsets)

    def _row(self, part: _Part, number: int, cells: list[str], path: str, other: list[str]) -> Row:
        by_role = {role: cells[column] for role, column in part.roles.items()}
        word = by_role.get("split")
        return Row(
            number=self._offsets[str(part.file.path)] + number,
            path=path,
            attribute=str(by_role.get("attribute", "")),
            object=str(by_role.get("object", "")),
            split=SPLIT_WORDS[word.lower()] if word else part.file.split,
            other=other,
            other_labels=[by_role[role] for role in part.others],
        )

    def _place(self, part: _Part, number: int) -> str:
        if len(self._parts) == 1:
            return f"row {number}"
        return f"{part.file.path.relative_to(self._assembly.source).as_posix()} row {number}"

    def _skip(self, part: _Part, number: int, kind: str, reason: str) -> None:
        finding = Finding(self._offsets[str(part.file.path)] + number, None, kind, reason)
        self._assembly.skip(kind, reason, self._place(part, number), finding)

    def _skip_photo(self, part: _Part, number: int, photo: Item, reading: TableReading) -> None:
        """A fault's own remedy is said once, not for each row."""
        cause, _, remedy = str(photo.fault).partition("; ")
        if not remedy and cause.startswith("not downloaded"):
            remedy = "correct the address, or run again"
        elif not remedy:
            remedy = "correct the path" if reading.images_root else "correct the path, or give --images-root"
        finding = Finding(self._offsets[str(part.file.path)] + number, photo.path, "missing_file", f"{cause}; {remedy}")
        where = f"{self._place(part, number)} ({photo.path[:_LONGEST_NAME]}: {cause})"
        self._assembly.skip("missing_file", f"no image found ({remedy})", where, finding)


def _unused_columns(table: Table) -> dict[str, int]:
    return {name: column for column, name in enumerate(table.header) if name and column not in table.roles.values()}


def _check_cells(part: _Part, number: int, by_role: dict[str, str]) -> None:
    """Refuses a split that is no split, and a list where one value belongs."""
    place = f"{part.file.path}, row {number}"
    for role, cell in by_role.items():
        if role == "path" or not isinstance(cell, Nested | Embedded):
            continue
        is_list = isinstance(cell, Nested) and bool(cell.items)
        if is_list and part.others.get(role):
            continue
        remedy = "Give one plain value."
        if is_list and role not in ("object", "split"):
            remedy = f'Give one plain value, or read lists with --multi-valued "{part.table.header[part.roles[role]]}".'
        elif not is_list:
            remedy = "Flatten it to plain values."
        raise NovelpairError(f"{place}: the {role} is a list or a record. {remedy}")
    word = by_role.get("split")
    if word and word.lower() not in SPLIT_WORDS:
        raise NovelpairError(f'{place}: split is "{word}". Use train, val or test.')


def _why_unusable(part: _Part, by_role: dict[str, str]) -> str | None:
    if not by_role["path"]:
        return "the path is empty (fill it in)"
    if by_role.get("split") == "" and not part.file.split:
        return "the split is empty (fill it in)"
    # A set of nothing, such as a lone separator, is as empty as a blank.
    has_other = any(values_of_set(by_role[role], part.schema.separator) for role in part.others)
    if not (by_role.get("attribute") or by_role.get("object") or has_other):
        return "every label is empty (fill one in)"
    return None
