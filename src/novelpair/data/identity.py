"""Finds a row again in a table that may since have been sorted, cut, retitled or corrected.

A row is looked up by its id, or else by its photo, or else by its title. Nothing here knows what is remembered of it.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property, partial

from novelpair.data.headers import plain_header
from novelpair.data.row import Row, Rows
from novelpair.io.images import digest
from novelpair.labels.vocabulary import fold

_ID_HEADER = re.compile(
    r"(url|product|item|parent|style|article|group|itemgroup|variant|seller)?(handle|id|sku|slug|asin|ean|gtin|upc)"
    r"|(product|item|style|article)(code|number|no|key|ref)?"
    r"|(art|artikel|produkt|vare)(nummer|nr|code|id)|r[eé]f[eé]rence|referencia|c[oó]digo|codice|артикул"
)
_PLACEHOLDER_NAME = re.compile(
    r"\b(no ?(image|img|photo|pic|picture|selection)s?|coming ?soon|not ?available)(\b|available)|placeholder"
)
_PUNCTUATION = re.compile(r"""[\s.,;:!?'"‘’“”()\[\]|/®™。、–—-]+""")
_WHOLE_NUMBER = re.compile(r"(\d{1,3}(?:[,.\s]\d{3})+|\d+)(?:[.,]00?)?")
_LEAST_LIKENESS = 0.9  # Of two titles' letters: a typing error passes, and another noun does not.


def is_id_header(name: str) -> bool:
    return _ID_HEADER.fullmatch(plain_header(name)) is not None


def is_placeholder_photo(path: str, texts: Sequence[str]) -> bool:
    """By whole words, which chino-image.jpg lacks, and not by the product's own, as in a "Coming Soon" shirt."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", os.path.basename(path)).lower()
    found = _PLACEHOLDER_NAME.search(name)
    return found is not None and not all(found[0] in fold(text) for text in texts)


@dataclass(frozen=True)
class Twin:
    """What tells a row from the others that have its id, photo or title."""

    count: int
    """Of those rows, with this one."""
    marks: frozenset[str]
    """Digests of its cells, in the columns where they differ."""
    copy: int = 0
    """Its place among those that have the same marks too."""

    def __str__(self) -> str:
        return " ".join([f"copy {self.copy + 1} of {self.count}", *sorted(self.marks)])

    @classmethod
    def parse(cls, text: str) -> "Twin | None":
        found = re.fullmatch(r"copy ([1-9]\d*) of (\d+)(.*)", text)
        return cls(int(found[2]), frozenset(found[3].split()), int(found[1]) - 1) if found else None


@dataclass(frozen=True)
class Identity:
    """What is known of a row. Whatever it lacks is empty."""

    id: str = ""
    photo: str = ""
    """An absolute path."""
    text: str = ""
    """A line for each text column. The first is the title."""
    twin: Twin | None = None
    marks: Callable[[], frozenset[str]] = field(default=frozenset, compare=False)
    """Gives the digests of all its cells, for a row of a table at hand."""

    @cached_property
    def lines(self) -> list[str]:
        """Without case and punctuation."""
        return list(map(_plain_line, self.text.splitlines()))

    @cached_property
    def title(self) -> str:
        return _plain_line(self.text.splitlines()[0]) if self.text else ""

    @cached_property
    def plain_id(self) -> str:
        """A spreadsheet may save 01001 as 1001, 1001.0 or 1,001."""
        number = _WHOLE_NUMBER.fullmatch(self.id)
        return (re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else self.id

    @cached_property
    def own_photo(self) -> str:
        """A placeholder names a row only for want of a title."""
        return "" if self.title and is_placeholder_photo(self.photo, [self.text]) else self.photo

    @property
    def keys(self) -> list[tuple[str, str]]:
        """What it can be looked up by, the surest first."""
        named = ("id", self.plain_id), ("photo", self.own_photo), ("title", self.title)
        return [(kind, key) for kind, key in named if key]


@dataclass(frozen=True)
class Found:
    places: Sequence[int] = ()
    """Of the row. There are several only for variants with one photo and one text, which were never told apart."""
    doubted: Sequence[int] = ()
    """Rows that have its name, but are other products or cannot be told apart."""


def identities(rows: Rows, id_column: int | None) -> list[Identity]:
    """Of each row of a table."""
    found = []
    sharing = defaultdict(list)
    for place, row in enumerate(rows.rows):
        photo = os.path.realpath(row.paths[0]) if row.paths else ""
        identity = Identity("" if id_column is None else str(row.cells[id_column]), photo, row.text)
        found.append(replace(identity, marks=partial(_marks, rows, row, identity)))
        sharing[tuple(found[-1].keys[:1])].append(place)
    for places in (places for key, places in sharing.items() if key and len(places) > 1):
        titles = Counter(found[place].title for place in places)
        marks = {place: found[place].marks() for place in places}
        common = frozenset.intersection(*marks.values())
        copies: Counter[frozenset[str]] = Counter()
        for place in places:
            title = found[place].title
            # A title outlasts a price or a stock, so it stands alone if it can.
            own = frozenset([_mark("", title)]) if titles[title] == 1 else marks[place] - common
            found[place] = replace(found[place], twin=Twin(len(places), own, copies[own]))
            copies[own] += 1
    return found


def _marks(rows: Rows, row: Row, identity: Identity) -> frozenset[str]:
    """A label counts only if the shop gave it, so that a table and its filled copy have the same marks."""
    cells = {name: str(row.cells[column]) for name, column in rows.other_columns.items()}
    for name in (own.name for own in rows.schema.fields):
        cells[name] = row.labels.get(name, "") if rows.note(row, name, "status") in ("", "given") else ""
    cells |= {"": identity.title, "path": os.path.basename(identity.photo)}
    return frozenset(_mark(name, cell) for name, cell in cells.items())


def _mark(header: str, cell: str) -> str:
    return digest(f"{plain_header(header)}={fold(cell)}".encode(errors="replace")).hex()[:8]


class RowIndex:
    """The rows of one table, by their places in it."""

    def __init__(self, rows: Sequence[Identity] = ()) -> None:
        self._rows: list[Identity] = []
        self._places: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._line_counts: Counter[str] = Counter()
        self._marks: dict[int, frozenset[str]] = {}
        for row in rows:
            self.add(row)

    def add(self, row: Identity) -> None:
        for key in {*row.keys, ("photo", row.photo)}:  # It may be sought by a model that reads no text.
            self._places[key].append(len(self._rows))
        self._line_counts.update(set(row.lines))
        self._rows.append(row)

    def find(self, wanted: Identity) -> Found:
        """The row that had this identity when it was last seen."""
        for kind, key in wanted.keys:
            named = [place for place in self._places.get((kind, key), ()) if self._could_be(wanted, place, kind)]
            if named:
                places = [place for place in named if kind != "id" or self._is_same_product(wanted, place)]
                places = self._among_twins(wanted.twin, wanted, places) if wanted.twin else self._alike(wanted, places)
                return Found(places, () if places else named)
        return Found()

    def _could_be(self, wanted: Identity, place: int, kind: str) -> bool:
        """A title does not overrule a photo, and neither overrules an id."""
        row = self._rows[place]
        if wanted.id and row.id:
            return wanted.plain_id == row.plain_id
        return kind != "title" or not (wanted.own_photo and row.own_photo)

    def _is_same_product(self, wanted: Identity, place: int) -> bool:
        """Ids are used again, and two tables may each count from 1. So something else must agree, if it can."""
        row = self._rows[place]
        photo = os.path.basename(row.own_photo)
        has_its_photo = photo == os.path.basename(wanted.own_photo)
        if not (wanted.title and row.title):
            return has_its_photo or not (wanted.own_photo and row.own_photo)
        # A photo that is named after the id passes to the next product with it.
        if photo and has_its_photo and len(self._places.get(("photo", row.photo), ())) == 1 and row.id not in photo:
            return True
        has_its_line = any(self._line_counts[line] == 1 for line in row.lines[1:] if line in wanted.lines)
        return has_its_line or _are_alike(wanted.title, row.title)

    def _alike(self, wanted: Identity, places: list[int]) -> list[int]:
        """For a row that had no twin, or whose twins were not noted."""
        for part in "title", "lines", "text", "photo":
            same = [place for place in places if getattr(self._rows[place], part) == getattr(wanted, part)]
            places = same or places
        rows = [self._rows[place] for place in places]
        are_variants = all((row.photo, row.text) == (wanted.photo, rows[0].text) for row in rows)
        has_photo = wanted.photo and not is_placeholder_photo(wanted.photo, [wanted.text])
        return places if len(places) == 1 or (has_photo and are_variants) else []

    def _among_twins(self, twin: Twin, wanted: Identity, places: list[int]) -> list[int]:
        """Some cells may have changed, or some twins may have come or gone. If both have, it is in doubt."""
        if twin.marks == {_mark("", wanted.title)}:
            return self._alike(wanted, [place for place in places if self._rows[place].title == wanted.title])
        shared = {place: len(twin.marks & self._marks_of(place)) for place in places}
        most = max(shared.values(), default=0)
        best = [place for place in places if shared[place] == most]
        has_all = most == len(twin.marks)
        is_whole = len(places) == twin.count
        if len(best) == 1 and twin.marks and not twin.copy:
            return best if has_all or (is_whole and 2 * most >= len(twin.marks)) else []
        return best[twin.copy : twin.copy + 1] if has_all and is_whole else []

    def _marks_of(self, place: int) -> frozenset[str]:
        if place not in self._marks:
            self._marks[place] = self._rows[place].marks()
        return self._marks[place]


def _plain_line(line: str) -> str:
    return _PUNCTUATION.sub(" ", fold(line)).strip()


def _are_alike(first: str, second: str) -> bool:
    """Words were only added, or only dropped, or a few letters differ."""
    fewer, more = sorted([set(first.split()), set(second.split())], key=len)
    return fewer <= more or SequenceMatcher(None, first, second).ratio() >= _LEAST_LIKENESS
