"""The rows of some tables as one Dataset, which has a row for each photo."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from novelpair.data.dataset import PRODUCT_COLUMN, SPLITS, Dataset, Finding, Problem
from novelpair.data.readers.assembly import Assembly
from novelpair.data.readers.options import Reading
from novelpair.data.readers.products import agreed_labels
from novelpair.data.readers.rows import TableSource, read_rows
from novelpair.data.row import Row, Rows
from novelpair.data.warnings import FATAL_IF_STRICT
from novelpair.errors import NovelpairError, some
from novelpair.io.items import Item
from novelpair.tables.grids import Grid

_LEAST_ROW_STEP = 1000
_LONGEST_NAME = 200


@dataclass(frozen=True)
class TableFile:
    """One of the tables of a data set."""

    path: TableSource
    split: str | None = None
    """The split that its name gives to rows without their own."""
    photo_folders: Sequence[Path] = ()
    """Where else its paths may start."""
    grid: Grid | None = None
    """What to read in place of the file's content."""


def row_step(numbers: Iterable[int]) -> int:
    """Between the numbers of one table's rows and the next's. A round step keeps them readable: 1005 is row 5."""
    return max(_LEAST_ROW_STEP, 10 ** len(str(max(numbers, default=0))))


def read_labels(files: Sequence[TableFile], reading: Reading, folder: Path | None = None) -> Dataset:
    """`folder` holds the tables, if there are several."""
    tables = [read_rows(file.path, reading, file.photo_folders, file.grid) for file in files]
    if reading.amend:
        for rows in tables:
            reading.amend(rows)
    first = tables[0]
    for rows in tables[1:]:
        if rows.table.roles.keys() - {"split"} != first.table.roles.keys() - {"split"}:
            raise NovelpairError(f"{rows.path} and {first.path} have different label columns. Make them alike.")
    if not first.columns and not reading.needs_labels:
        names = ", ".join(field.name for field in first.schema.fields)
        raise NovelpairError(f"{first.path} has none of the first table's label columns ({names}). Rename them.")
    assembly = Assembly(str(folder or first.path), first.schema)
    step = row_step(number for rows in tables for number in rows.table.grid.rows)
    problems = []
    for place, (file, rows) in enumerate(zip(files, tables, strict=True)):
        prefix = f"{rows.path.relative_to(folder).as_posix()} " if folder else ""
        renamed = dict(zip(rows.columns, first.columns, strict=True))
        adder = _Adder(assembly, rows, reading, place * step, prefix)
        adder.add_all(file.split, renamed)
        for problem in rows.problems:
            is_harmless = problem.kind in FATAL_IF_STRICT and not reading.needs_labels  # Corrections need no text.
            problems.append(
                replace(problem, message=prefix + problem.message, kind="reading" if is_harmless else problem.kind)
            )
    data = assembly.dataset()

    for column in data.schema.fields:
        if not column.values and not reading.schema and not reading.values:
            raise NovelpairError(
                f'{data.source}: the column "{column.name}" has no value in any usable row. Leave it out, or list '
                "its values with --values."
            )
    return replace(
        data,
        problems=(*problems, *data.problems),
        tables={str(rows.path): place * step for place, rows in enumerate(tables)},
        text_was_named=bool(reading.text_column),
        listed_values=reading.values,
    )


class _Adder:
    """Adds one table's rows, and accounts for those that cannot be used."""

    def __init__(self, assembly: Assembly, rows: Rows, reading: Reading, offset: int, prefix: str) -> None:
        self._assembly = assembly
        self._rows = rows
        self._reading = reading
        self._offset = offset
        self._prefix = prefix
        # Where no photo at all is found, the paths are wrong. Training on the text alone would hide that.
        finds_photos = any(row.paths for row in rows.rows)
        self._text_will_do = finds_photos or reading.schema is not None or not any(row.photos for row in rows.rows)

    def add_all(self, usual_split: str | None, renamed: dict[str, str]) -> None:
        rows = self._rows
        for number in rows.table.overlong:
            self._skip(number, "malformed_row", "more cells than the header (quote cells with a delimiter)")
        has_splits = any(row.split for row in rows.rows)
        variants = defaultdict(list)
        for row in rows.rows:
            variants[rows.product_of(row)].append(row)

        unlabelled = []
        for row in rows.rows:
            if row.product and rows.schema.no_photos:
                continue
            siblings = variants[rows.product_of(row)]
            product = row.product or row
            # A label on which a product's variants differ, such as their colour, is unknown in a further photo.
            labels = agreed_labels(rows.schema, siblings) if row.product else row.labels
            split = row.split or product.split or usual_split
            if split and split not in SPLITS:
                raise NovelpairError(f'{rows.path}, row {row.number}: split is "{split}". Use train, val or test.')
            if has_splits and not split:
                self._skip(row.number, "empty_cell", "the split is empty (fill it in)")
            elif not labels and not self._reading.values and self._reading.needs_labels:
                if row.product or not row.meant_blanks.issuperset(rows.columns):
                    unlabelled.append(row.number)
            else:
                columns = {name: str(row.cells[column]) for name, column in rows.other_columns.items()}
                columns |= {rows.table.header[column]: str(product.cells[column]) for column in rows.text_columns}
                if rows.id_column is not None:
                    columns[rows.table.header[rows.id_column]] = str(row.cells[rows.id_column])
                if len(row.paths) > 1 or len(siblings) > 1:
                    columns[PRODUCT_COLUMN] = columns.get(PRODUCT_COLUMN) or f"{self._prefix}row {siblings[0].number}"
                for path in self._usable_paths(row):
                    own = {renamed.get(name, name): cell for name, cell in labels.items()}
                    number, product_row = self._offset + row.number, self._offset + product.number
                    self._assembly.add(number, path, own, split or None, columns, product_row)
        self._account_for_unlabelled(unlabelled)
        guesses = [row.number for row in rows.rows if row.guessed]
        if guesses:
            message = (
                f"What fill wrote in {len(guesses):,} row(s) is a guess, and counts as blank: rows {some(guesses)}."
            )
            rows.problems.append(Problem("reading", message))

    def _account_for_unlabelled(self, numbers: list[int]) -> None:
        """In a shop's table they are the rows to fill. Among labelled photos they are a fault."""
        rows = self._rows
        is_shops = rows.schema.text or self._reading.field
        if is_shops and 0 < len(numbers) < len(rows.rows):
            message = f"{len(numbers):,} row(s) have no label yet, so they teach nothing: rows {some(numbers)}."
            rows.problems.append(Problem("unlabelled_rows", message))
            return
        for number in numbers:
            self._skip(number, "empty_cell", "every label is empty (fill one in)")

    def _usable_paths(self, row: Row) -> list[str]:
        """An empty path stands for a row that has only its text, or that corrects another by its id."""
        corrects = not self._reading.needs_labels and self._rows.id_column is not None
        needs_no_photo = corrects or (bool(row.text) and self._text_will_do)
        for photo in row.photos:
            if photo.fault and not corrects:
                self._skip_photo(row.number, photo, needs_no_photo and not row.paths)
        if not row.photos and not needs_no_photo:
            missing = "path" if self._rows.schema.path and not self._rows.schema.no_photos else "text"
            self._skip(row.number, "empty_cell", f"the {missing} is empty (fill it in)")
        return row.paths or [""] * needs_no_photo

    def _skip(self, number: int, kind: str, reason: str) -> None:
        finding = Finding(self._offset + number, None, kind, reason)
        self._assembly.skip(kind, reason, f"{self._prefix}row {number}", finding)

    def _skip_photo(self, number: int, photo: Item, text_is_read: bool) -> None:
        """A fault's own remedy is said once, not for each row."""
        cause, _, remedy = str(photo.fault).partition("; ")
        if not remedy and cause.startswith("not downloaded"):
            remedy = "correct the address, or run again"
        elif not remedy:
            remedy = "correct the path" if self._reading.images_root else "correct the path, or give --images-root"
        finding = Finding(self._offset + number, photo.path, "missing_file", f"{cause}; {remedy}")
        where = f"{self._prefix}row {number} ({photo.path[:_LONGEST_NAME]}: {cause})"
        reason = f"no image found ({remedy})" + ", so only the text is read" * text_is_read
        self._assembly.skip("missing_file", reason, where, finding)
