"""A suggestion for each blank cell of a table, from its product's photos and the cells that are given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from novelpair.errors import NovelpairError
from novelpair.inference.results import FieldGuess
from novelpair.inference.tagging import Tagger
from novelpair.io.items import EmbeddedImage, Item, RowToFill, Suggestion
from novelpair.labels.schema import Field, split_values
from novelpair.labels.vocabulary import fold

_PHOTOS_AT_ONCE = 512


@dataclass(frozen=True)
class SkippedRow:
    """A row whose photo could not be used.

    Attributes:
        row: Its number, as an editor shows it.
        path: Its photo, if it names one.
        reason: What is wrong.
    """

    row: int
    path: str
    reason: str


@dataclass(frozen=True)
class Filled:
    """What `Model.fill` did.

    Attributes:
        out: The file that it wrote.
        rows: The number of rows that hold something.
        fields: For each field, how many cells are `given`, `filled`, left for `review` and `skipped`.
        skipped: The rows whose blanks stay because there is no usable photo.
        unfamiliar: The numbers of the rows left for review because their photo is unlike every training photo.
    """

    out: str
    rows: int
    fields: dict[str, dict[str, int]]
    skipped: list[SkippedRow]
    unfamiliar: list[int]


@dataclass
class _Product:
    rows: list[RowToFill] = field(default_factory=list)
    photos: list[EmbeddedImage] = field(default_factory=list)
    """The readable ones."""


class Filler:
    """Gathers its findings as `suggest` goes through the rows."""

    def __init__(self, tagger: Tagger, fields: Sequence[Field], separator: str) -> None:
        self._tagger = tagger
        self._fields = fields
        self._separator = separator
        self.suggestions: dict[int, dict[str, Suggestion]] = {}
        self.skipped: list[SkippedRow] = []
        self.unfamiliar: list[int] = []

    def suggest(self, rows: Sequence[RowToFill], embed: Callable[[Iterable[Item]], Iterator[EmbeddedImage]]) -> None:
        """Only the photos of products that have a blank are embedded."""
        groups = [group for group in _groups(rows) if any(row.blanks for row in group)]
        if not groups:
            return
        images = embed(row.photo for group in groups for row in group)
        batch: list[_Product] = []
        photos = 0
        for group in groups:
            product = self._product(group, list(islice(images, len(group))))
            if product.photos:
                batch.append(product)
                photos += len(product.photos)
            if photos >= _PHOTOS_AT_ONCE:
                self._tag(batch)
                batch = []
                photos = 0
        next(images, None)  # Lets the stream close its cache and its progress bar.
        self._tag(batch)
        self.skipped.sort(key=lambda skipped: skipped.row)
        self.unfamiliar.sort()

    def check_some_photo_is_usable(self, rows: Sequence[RowToFill]) -> None:
        """A photo that was found but not needed counts as usable."""
        skipped = {entry.row for entry in self.skipped}
        if skipped and all(row.number in skipped or row.photo.fault for row in rows):
            first = self.skipped[0]
            place = f"Row {first.row} ({first.path})" if first.path else f"Row {first.row}"
            raise NovelpairError(
                f"No photo could be read. {place}: {first.reason}. Check --path-column and --images-root."
            )

    def _product(self, rows: list[RowToFill], images: list[EmbeddedImage]) -> _Product:
        photos = [image for image in images if image.vector is not None]
        for row, image in zip(rows, images, strict=True):
            if row.blanks and not photos:
                self.suggestions[row.number] = dict.fromkeys(row.blanks, Suggestion("skipped"))
                self.skipped.append(SkippedRow(row.number, row.photo.path, image.fault or ""))
        return _Product(rows, photos)

    def _tag(self, products: list[_Product]) -> None:
        evidence = [self._agreed_cells(product.rows) for product in products]
        predictions = self._tagger.tag_products([product.photos for product in products], evidence)
        for product, prediction in zip(products, predictions, strict=True):
            suggestions = {}
            for name, guess in prediction.fields.items():
                suggestions[name] = self._suggestion(name, guess, prediction.unfamiliar)
            for row in product.rows:
                self.suggestions[row.number] = suggestions
                if prediction.unfamiliar and row.blanks:
                    self.unfamiliar.append(row.number)

    def _agreed_cells(self, rows: list[RowToFill]) -> dict[str, str]:
        """The given cells on which a product's rows do not conflict."""
        agreed = {}
        for column in self._fields:
            cells = [row.given[column.name] for row in rows if column.name in row.given]
            if len({self._meaning(column, cell) for cell in cells}) == 1:
                agreed[column.name] = cells[0]
        return agreed

    def _meaning(self, column: Field, cell: str) -> frozenset[str]:
        values = split_values(cell, self._separator) if column.multi_valued else [cell]
        return frozenset(map(fold, values))

    def _suggestion(self, name: str, guess: FieldGuess, unfamiliar: bool) -> Suggestion:
        value = guess.value if isinstance(guess.value, str) else self._separator.join(guess.value)
        is_sure = guess.accepted if name in self._tagger.field_thresholds else not unfamiliar
        status = "filled" if is_sure and value else "review"
        return Suggestion(status, value or None, round(guess.confidence, 4))


def _groups(rows: Sequence[RowToFill]) -> list[list[RowToFill]]:
    groups: dict[str | int, list[RowToFill]] = {}
    for row in rows:
        groups.setdefault(row.group or row.number, []).append(row)
    return list(groups.values())
