"""The one reader of a user's table. Training, tagging, filling and the queue all get their rows from it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from novelpair.data.dataset import SPLIT_WORDS, Problem, no_text_to_read
from novelpair.data.fills.guesses import recall_guesses
from novelpair.data.fills.origins import origin_of
from novelpair.data.headers import HeadedTable, Role, read_table
from novelpair.data.readers.field_order import with_pair_chosen
from novelpair.data.readers.list_cells import listed_values
from novelpair.data.readers.options import Reading, as_list
from novelpair.data.readers.photo_cells import photos_of_cells
from novelpair.data.readers.products import drop_placeholder_photos, id_column, join_further_photos
from novelpair.data.readers.shops import apply_shop_conventions
from novelpair.data.row import ANSWERED, Row, Rows
from novelpair.errors import NovelpairError, some
from novelpair.io.files import PathLike, existing_path
from novelpair.io.locating import has_image_suffix
from novelpair.labels.schema import Field, Schema, meaning, split_values
from novelpair.labels.vocabulary import fold
from novelpair.tables.cells import Embedded, Nested, tidy
from novelpair.tables.grids import Grid
from novelpair.tables.nested_tables import frame_grid, is_frame, is_series
from novelpair.tables.reading import readings
from novelpair.text.markup import row_text

TableSource = PathLike | Any
"""A file, or a pandas or polars DataFrame."""

_FRAME = Path("The DataFrame")
_MOST_UNNAMED_COLUMNS = 50
_ROWS_LOOKED_AT = 50


def read_rows(
    source: TableSource, reading: Reading, photo_folders: Sequence[Path] = (), grid: Grid | None = None
) -> Rows:
    """`photo_folders` are further places where the table's paths may start. `grid` stands in for its content."""
    path, grids = (Path(source), [grid]) if grid else open_table(source, reading)
    origin = origin_of(path)
    if origin and not reading.path_column and reading.schema:
        reading = replace(reading, schema=replace(reading.schema, path=origin.path_column))
    field_roles = reading.field_roles()
    roles = reading.input_roles() | {name: role for name, (role, _) in field_roles.items()}
    if not reading.needs_labels:  # Answers may name their rows by an id alone.
        roles[ANSWERED] = Role(ANSWERED, is_text=True)
    table = _with_unnamed_columns(read_table(path, roles, grids))
    if (reading.field or reading.schema) and not reading.split_column and not holds_splits(table):
        table.roles.pop("split", None)
    if ANSWERED in table.header and "path" in table.header:  # The model's own path column may be the answers' id.
        table.roles["path"] = table.header.index("path")
    rows = _rows_without_cells(path, table, reading)
    rows.rows = [_row(rows, number, cells, reading.needs_labels) for number, cells in table.rows]
    rows.id_column = id_column(rows)
    if reading.field and not reading.schema:
        rows.schema = with_pair_chosen(rows)

    if rows.schema.no_photos and not rows.text_columns and reading.needs_labels:
        raise no_text_to_read(path)
    if "path" in table.roles and not rows.schema.no_photos:
        beside = path
        if origin and origin.header == table.header and not reading.images_root:
            beside = origin.table
            reading = replace(reading, images_root=origin.images_root)
            photo_folders = [*photo_folders, path.parent]
        cells = [row.cells[table.roles["path"]] for row in rows.rows]
        found = photos_of_cells(beside, cells, reading, photo_folders)
        for row, photos in zip(rows.rows, found, strict=True):
            row.photos = sorted(dict.fromkeys(photos), key=lambda photo: bool(photo.fault))
        rows.paths_start = beside, reading.images_root
        drop_placeholder_photos(rows)
    join_further_photos(rows)
    apply_shop_conventions(rows)
    recall_guesses(rows)
    rows.problems[:0] = [Problem("reading", note) for note in [*table.notes, *_notes(rows)]]
    rows.problems += _incomplete(rows, reading)
    return rows


def holds_splits(table: HeadedTable) -> bool:
    """A shop's column "Set" does not."""
    column = table.roles.get("split")
    return column is not None and any(cells[column].lower() in SPLIT_WORDS for _, cells in table.rows)


def open_table(source: TableSource, reading: Reading) -> tuple[Path, Iterable[Grid]]:
    if is_series(source):
        return _FRAME, [frame_grid(_as_frame(source, reading))]
    if is_frame(source):
        return _FRAME, [frame_grid(source)]
    if not isinstance(source, str | os.PathLike):
        raise NovelpairError(f"A {type(source).__name__} is no table. Give a file, or a pandas or polars DataFrame.")
    path = existing_path(source)
    if path.is_dir():
        raise NovelpairError(f"{path} is a folder. Give a table.")
    return path, readings(path, reading.encoding, reading.sheet_name)


def _as_frame(series: Any, reading: Reading) -> Any:
    """A Series holds titles, whatever its name, unless that is another of the model's columns or it holds photos."""
    model = reading.schema or Schema()
    texts = as_list(reading.text_column) or model.text
    if series.name in texts:
        return series.to_frame()
    if any(isinstance(cell, str) and has_image_suffix(cell) for cell in series.head(_ROWS_LOOKED_AT)):
        return series.to_frame(reading.path_column or model.path or "path")
    return series.to_frame(texts[0] if texts else "title")


def _rows_without_cells(path: Path, table: HeadedTable, reading: Reading) -> Rows:
    """A model's fields keep its names for them, whatever their headers are."""
    model = reading.schema or Schema()
    fields = {}
    columns = {}
    for role, (how, is_set) in reading.field_roles().items():
        header = table.header[table.roles[role]] if role in table.roles else None
        is_remembered = reading.schema and not how.is_named
        name = how.header if is_remembered or not header else header
        if name and (header or how.is_named or not reading.needs_labels):
            fields[role] = Field(name, (), is_set)
        if name and header:
            columns[name] = table.roles[role]
    stand_ins = [role for role, field in fields.items() if role != "attribute" and not field.multi_valued]
    if "object" not in fields and stand_ins and "attribute" in fields and not (reading.schema or reading.field):
        fields["object"] = fields.pop(stand_ins[0])
    pair = {role: fields.pop(role) for role in ("object", "attribute") if role in fields}

    texts = {role.removeprefix("text "): column for role, column in table.roles.items() if role.startswith("text ")}
    texts = {name: column for name, column in texts.items() if name in model.text} or texts
    schema = Schema(
        fields=(*pair.values(), *fields.values()),
        attribute=pair["attribute"].name if "attribute" in pair else None,
        object=pair["object"].name if "object" in pair else None,
        separator=reading.value_separator or model.separator,
        path=table.header[table.roles["path"]] if "path" in table.roles else None,
        split=reading.split_column or model.split,
        text=tuple(table.header[column] for column in texts.values()),
        images_root=os.path.abspath(existing_path(reading.images_root)) if reading.images_root else None,
        blank_words=tuple(dict.fromkeys([*model.blank_words, *as_list(reading.blank_word)])),
        options=dict(model.options),
        no_photos=reading.skips_photos,
    )
    return Rows(path, table, schema, columns, list(texts.values()))


def _row(rows: Rows, number: int, cells: list[str], is_learnt: bool) -> Row:
    schema = rows.schema
    row = Row(number, text=row_text(cells[column] for column in rows.text_columns), cells=cells)
    for field in schema.fields:
        if field.name not in rows.columns:
            continue
        cell = cells[rows.columns[field.name]]
        cell = _label(rows, number, field, cell) if is_learnt or field.multi_valued else str(cell)
        if not cell or (schema.blank_words and fold(cell) in map(fold, schema.blank_words)):
            continue
        # What an earlier fill wrote is no label, unless someone has changed it since.
        was_filled = rows.note(row, field.name, "status").lower() == "filled"
        guess = _label(rows, number, field, rows.note(row, field.name, "suggestion")) or cell if was_filled else ""
        is_guess = was_filled and meaning(field, guess, schema.separator) == meaning(field, cell, schema.separator)
        (row.guessed if is_guess else row.labels)[field.name] = cell
    if "split" in rows.table.roles:
        word = cells[rows.table.roles["split"]]
        row.split = SPLIT_WORDS.get(word.lower(), word)
    return row


def _label(rows: Rows, number: int, field: Field, cell: str) -> str:
    """A list's items are joined, as they would be in a text file. A list is refused where one value belongs."""
    separator = rows.schema.separator
    listed = listed_values(cell) if field.multi_valued or isinstance(cell, Nested) else None
    if isinstance(cell, Nested | Embedded) and not (listed and field.multi_valued):
        remedy = "Give one plain value." if listed else "Flatten it to plain values."
        if listed and field.name != rows.schema.object:
            remedy = f'Give one plain value, or read lists with --multi-valued "{field.name}".'
        raise NovelpairError(f"{rows.path}, row {number}: the {field.name} is a list or a record. {remedy}")
    if not field.multi_valued:
        return str(cell)
    return separator.join(split_values(cell if listed is None else separator.join(listed), separator))


def _incomplete(rows: Rows, reading: Reading) -> Iterable[Problem]:
    """What an export that went wrong looks like."""
    if not rows.rows and not rows.table.overlong:
        yield Problem("no_rows", "It has no rows under its header.")
    if not reading.schema or reading.no_text or reading.text_column or ANSWERED in rows.table.header:
        return
    lacking = [name for name in reading.schema.text if f"text {name}" not in rows.table.roles]
    if len(rows.text_columns) < len(reading.schema.text) and lacking:
        rest = some(rows.schema.text) if rows.text_columns else "photos"
        message = f"It has no column {some(lacking)}, so the model reads only {rest}. Name its text with --text-column."
        yield Problem("missing_text", message)


def _notes(rows: Rows) -> Iterable[str]:
    """Of evidence that the user probably expects to be read, and is not."""
    for column in rows.text_columns:
        if rows.rows and not any(row.cells[column] for row in rows.rows):
            yield f'The text column "{rows.table.header[column]}" is empty.'
    if "path" in rows.table.roles or rows.schema.no_photos:
        return
    for column, name in enumerate(rows.table.header):
        if any(has_image_suffix(row.cells[column]) for row in rows.rows[:_ROWS_LOOKED_AT]):
            yield f'Only text is read. "{name}" seems to hold photos: to read them, give --path-column "{name}".'


def _with_unnamed_columns(table: HeadedTable) -> HeadedTable:
    """A note under an empty header, to the right of the others, has shifted no cell. So its row can be read."""
    grid = table.grid
    room = len(table.header) + _MOST_UNNAMED_COLUMNS
    if grid.delimiter is not None:
        room = min(room, len(grid.rows[grid.header_row]))
    statuses = [index for index, name in enumerate(table.header) if name.endswith("_status")]
    rescued = {}
    for number in table.overlong:
        cells = [tidy(grid.text(cell)) for cell in grid.rows[number]]
        if len(cells) <= room and not any(cells[index] == "skipped" for index in statuses):
            rescued[number] = cells[: max(index for index, cell in enumerate(cells) if cell) + 1]
    if not rescued:
        return table
    width = max(map(len, [table.header, *rescued.values()]))
    header = table.header + [""] * (width - len(table.header))
    rows = [(number, cells + [""] * (width - len(cells))) for number, cells in sorted([*table.rows, *rescued.items()])]
    return replace(table, header=header, rows=rows, overlong=[n for n in table.overlong if n not in rescued])
