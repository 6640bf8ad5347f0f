"""Chooses the columns of an export that are worth learning, by their cells and by held-out accuracy."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.audit.cell_kinds import are_codes, are_numbers, list_separator, why_no_label
from novelpair.audit.input_columns import InputColumns, find_inputs
from novelpair.audit.learnability import MOST_ROWS, ColumnTrial, spaced_keys, try_column
from novelpair.data.dataset import Dataset
from novelpair.data.headers import NoHeader, Role, plain_header, read_table
from novelpair.data.identity import is_id_header
from novelpair.data.readers.option_pairs import names_options
from novelpair.data.readers.options import Reading, as_list
from novelpair.data.readers.rows import TableSource, holds_splits, open_table, read_rows
from novelpair.data.reading import read_dataset, read_values
from novelpair.data.row import NOTES, Row, Rows
from novelpair.errors import NovelpairError
from novelpair.labels.schema import is_placeholder, values_in
from novelpair.labels.vocabulary import fold
from novelpair.progress import log
from novelpair.text.word_vectors import word_vectors

NO_BETTER = "predicted no better than by its commonest value"
_FEWEST_CELLS = 10
_MOST_CELLS = 2000
_MOST_NUMBERS = 40
_LEAST_NAMED = 30
"""Sizes and pack counts are numbers too. Unlike prices and stock they are few, and this percent of texts name them."""
_MOST_CHARACTERS = 600
"""Of a row's text, in the trial."""


@dataclass(frozen=True)
class ProposedField:
    """A column that can be learnt.

    Attributes:
        name: Its header.
        blanks: How many of its cells are blank. With none, it is only evidence for the other fields.
        values: How many distinct values it has.
        multi_valued: Whether its cells are lists.
        accuracy: The percent of held-out cells that a quick trial on the text got right. The full model does better.
            None where the trial does not decide: for a field that was named, or that only the photos may show.
        commonest: The percent that always guessing the commonest value gets right.
    """

    name: str
    blanks: int
    values: int
    multi_valued: bool = False
    accuracy: float | None = None
    commonest: float | None = None


@dataclass(frozen=True)
class Columns:
    """What to read in a table, and what to fill.

    Attributes:
        text: The headers of the titles and descriptions.
        photos: The header of the photos, if they are read.
        fields: The columns to learn, in the table's order.
        passed_over: For each other column, why.
        unread_photos: The columns among those that hold photos, where none are read.
        value_separator: What stands between the values of a list, if any field has lists.
    """

    text: list[str]
    photos: str | None
    fields: list[ProposedField]
    passed_over: dict[str, str]
    unread_photos: list[str]
    value_separator: str | None = None

    def reading(self) -> dict[str, Any]:
        """The arguments with which `train` and `read_dataset` read these columns."""
        return {
            "field": [field.name for field in self.fields],
            "multi_valued": [field.name for field in self.fields if field.multi_valued],
            "value_separator": self.value_separator,
            "text_column": self.text or None,
            "path_column": self.photos,
            "no_photos": not self.photos and bool(self.unread_photos),
        }


def propose_columns(table: TableSource, **reading: Any) -> Columns:
    """Find a table's text, its photos and the columns that can be learnt, without training in full.

    Ids, prices, stock, dates, addresses, free text and flags are passed over. So is a column that the text predicts
    no better than its commonest value does. If there are photos, only training can tell that.

    Args:
        table: A table or a DataFrame.
        **reading: As in `read_dataset`. What `field`, `text_column` or `path_column` names is taken as it is.

    Example:
        >>> [field.name for field in novelpair.propose_columns("shop.csv").fields]
        ['type', 'colour']
    """
    asked = replace(Reading(**reading), values=read_values(reading.get("values")))
    inputs = find_inputs(table, asked)
    cells, passed_over = _candidates(inputs, asked)
    separators = {name: separator for name, own in cells.items() if own and (separator := list_separator(own))}
    usual = Counter(separators.values()).most_common(1)
    separator = asked.value_separator or (usual[0][0] if usual and not asked.multi_valued else None)
    lists = [name for name in separators if separators[name] == separator and name != asked.object_column]

    columns = Columns(inputs.text, inputs.photos, [], passed_over, list(inputs.unread), separator)
    if not cells and not asked.named_fields:
        return columns
    every_candidate = replace(
        asked,
        field=list(cells),
        multi_valued=[*as_list(asked.multi_valued), *lists],
        value_separator=separator,
        text_column=inputs.text,
        path_column=inputs.photos,
        no_photos=bool(inputs.text),  # They are not needed yet, unless they are all that marks a row as a product.
        download=False,
    )
    rows = read_rows(inputs.path, every_candidate, grid=inputs.table.grid)
    fields = [_counted(rows, name) for name in sorted(rows.columns, key=rows.columns.__getitem__)]
    fields += [
        ProposedField(field.name, len(rows.rows), 0) for field in rows.schema.fields if field.name not in rows.columns
    ]
    if not asked.named_fields:
        fields, reasons = _learnable(rows, fields, has_photos=bool(inputs.photos))
        passed_over = passed_over | reasons
    not_chosen = passed_over.keys() - {field.name for field in fields}
    in_order = {name: passed_over[name] for name in inputs.table.header if name in not_chosen}
    return replace(columns, fields=fields, passed_over=in_order)


def check_has_fields(columns: Columns) -> None:
    if not columns.fields:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in columns.passed_over.items())
        passed_over = f" ({reasons[:1000]})" if reasons else ""
        raise NovelpairError(f"No column can be learnt{passed_over}. Label more rows, or name a column with --field.")


def warn_of_unread_photos(columns: Columns, reading: Mapping[str, Any]) -> None:
    for name in () if reading.get("no_photos") else columns.unread_photos:
        log.warning('Only the text is read. "%s" has %s.', name, columns.passed_over[name])


def read_or_choose(source: Any, **reading: Any) -> tuple[Dataset, Columns | None]:
    """As `read_dataset`. Where neither the user nor the headers say which the labels are, they are proposed."""
    try:
        return read_dataset(source, **reading), None
    except NoHeader:
        first = source[0] if isinstance(source, list | tuple) else source
        asked = Reading(**reading)
        if asked.named_fields or asked.schema or _has_a_pairs_header(first, asked):
            raise
    columns = propose_columns(first, **reading)
    warn_of_unread_photos(columns, reading)
    check_has_fields(columns)
    return read_dataset(source, **reading | columns.reading()), columns


def _has_a_pairs_header(table: TableSource, reading: Reading) -> bool:
    path, grids = open_table(table, reading)
    try:
        read_table(path, {"attribute": Role(), "object": Role()}, grids)
    except NoHeader:
        return False
    return True


def _candidates(inputs: InputColumns, asked: Reading) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Some cells of each column that may be a field, and why each other one is not."""
    header = inputs.table.header
    named = set(map(plain_header, asked.named_fields))
    notes = {f"{name}_{kind}" for name in header for kind in NOTES if f"{name}_suggestion" in header}
    text_places = [header.index(name) for name in inputs.text]
    candidates = {}
    passed_over = dict(inputs.unread)
    for place, name in enumerate(header):
        if not name or name in (*inputs.text, inputs.photos, *inputs.unread, *notes):
            continue
        by_product = {
            (tuple(cells[text] for text in text_places) or number, cells[place]): cells[place]
            for number, cells in inputs.table.rows
            if cells[place]
        }
        cells = list(by_product.values())
        cells = [cell for cell in cells[:: len(cells) // _MOST_CELLS + 1] if not is_placeholder(cell)]
        if plain_header(name) in named:
            reason = None
        elif header.count(name) > 1:
            reason = "two columns have this header"
        elif place == inputs.table.roles.get("split") and holds_splits(inputs.table):
            reason = "the split"
        elif names_options(header, place):
            reason = "the names of another column's options"
        else:
            reason = why_no_label(cells) or ("ids" if is_id_header(name) else "not named" if named else None)
        if reason:
            passed_over[name] = reason
        elif name not in (asked.object_column, *as_list(asked.attribute_column)):
            candidates[name] = cells
    return candidates, passed_over


def _counted(rows: Rows, name: str) -> ProposedField:
    field = rows.schema.field(name)
    cells = {row.labels[name] for row in rows.rows if name in row.labels}
    values = {fold(value) for cell in cells for value in values_in(field, cell, rows.schema.separator)}
    blanks = sum(name not in row.labels and name not in row.meant_blanks for row in rows.rows)
    return ProposedField(name, blanks, len(values), field.multi_valued)


def _learnable(rows: Rows, fields: list[ProposedField], has_photos: bool) -> tuple[list[ProposedField], dict[str, str]]:
    shuffled = [rows.rows[place] for place in np.random.default_rng(0).permutation(len(rows.rows))]
    products = {field.name: _labelled_products(shuffled, field.name) for field in fields}
    texts = {row.number: row.text[:_MOST_CHARACTERS] for own in products.values() for row in own}
    places = {number: place for place, number in enumerate(texts)}
    vectors = word_vectors([*texts.values(), ""])
    keys = {number: spaced_keys(text) for number, text in texts.items()}

    chosen = []
    reasons = {}
    for field in fields:
        own = products[field.name]
        if len(own) < _FEWEST_CELLS:
            reasons[field.name] = f"under {_FEWEST_CELLS} labelled products"
            continue
        cells = [fold(row.labels[field.name]) for row in own]
        trial = try_column(
            vectors[[places[row.number] for row in own]],
            [keys[row.number] for row in own],
            [values_in(rows.schema.field(field.name), cell, rows.schema.separator) for cell in cells],
        )
        if reason := _why_not_learnt(cells, trial, has_photos):
            reasons[field.name] = reason
        elif trial.beats_commonest:
            chosen.append(replace(field, accuracy=trial.accuracy, commonest=trial.commonest))
        else:
            chosen.append(field)
    return chosen, reasons


def _labelled_products(rows: list[Row], name: str) -> list[Row]:
    """One row for each title, since a product's variants would give each other's values away."""
    by_title: dict[str | int, Row] = {}
    for row in rows:
        if name in row.labels and row.split != "test" and not is_placeholder(row.labels[name]):
            by_title.setdefault(row.text.partition("\n")[0] or row.number, row)
        if len(by_title) == MOST_ROWS:
            break
    return list(by_title.values())


def _why_not_learnt(cells: list[str], trial: ColumnTrial, has_photos: bool) -> str | None:
    if are_numbers(cells) and (len(set(cells)) > _MOST_NUMBERS or trial.named < _LEAST_NAMED):
        return "numbers, such as prices or stock"
    is_varied = len(set(cells)) > max(_MOST_NUMBERS, len(cells) / 10)
    if are_codes(cells) and is_varied and (trial.named < _LEAST_NAMED or len(set(cells)) > len(cells) / 3):
        return "ids or numbers"
    if len(set(cells)) == 1:
        return "one value only"
    if trial.beats_commonest or (has_photos and len(set(cells)) <= len(cells) / 3):
        return None
    return NO_BETTER
