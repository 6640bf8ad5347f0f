"""The one way from a table's path cells to photos: files, ids, web addresses, hyperlinks and stored photos."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from novelpair.data.readers.list_cells import listed_values
from novelpair.data.readers.options import Reading
from novelpair.errors import NovelpairError
from novelpair.io.cache_folders import cached_photo
from novelpair.io.files import existing_path, write_whole
from novelpair.io.images import UnreadableImage
from novelpair.io.items import Item
from novelpair.io.locating import Locator, has_image_suffix, shared_ending
from novelpair.tables.cells import Embedded, Linked, Nested

MISSING = "the file does not exist"
_WEB_ADDRESS = re.compile(r"(https?:)?//", re.IGNORECASE)
_FOREIGN_START = re.compile(r"[/\\]|[a-z]:[/\\]|[a-z][a-z0-9]+:/", re.IGNORECASE)
_BEFORE_NEXT_ADDRESS = re.compile(r"(?<=[^\s,;|])[\s,;|]+(?=https?://)", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+?\d+", re.IGNORECASE)
_SEPARATORS = "\n", "|", ";", ",", " "


@dataclass(frozen=True)
class _Match:
    file: str
    parts: tuple[str, ...] = ()
    """The names in a path from another machine, of which only an ending was matched. Empty for an exact match."""


def photos_of_cells(
    table: Path, cells: Sequence[str], reading: Reading, also_in: Sequence[Path] = ()
) -> list[list[Item]]:
    """Each cell's photos. An empty cell has none, and a photo that is not found has a fault.

    `also_in` are further folders to look in, after the table's own or the images root.
    """
    finder = _Finder(table, reading, also_in)
    names_by_cell = [finder.names_in(cell) for cell in cells]
    # A stored photo or a hyperlink is more than its text, so equal texts need not be one photo.
    targets_by_cell = [[finder.target_of(name) for name in names] for names in names_by_cell]
    outcomes = finder.find_all([target for targets in targets_by_cell for target in targets])
    return [[outcomes[target] for target in targets] for targets in targets_by_cell]


class _Finder:
    def __init__(self, table: Path, reading: Reading, also_in: Sequence[Path]) -> None:
        root = existing_path(reading.images_root) if reading.images_root else table.parent
        if not root.is_dir():
            raise NovelpairError(f"--images-root {root} is a file. Give a folder; if this is an archive, unpack it.")
        self._locator = Locator([root, *also_in])
        self._has_root = bool(reading.images_root)
        self._download = reading.download
        self._links: set[str] = set()
        self._stored: set[str] = set()

    def names_in(self, cell: str) -> list[str]:
        """The photos that one cell lists."""
        if not cell:
            return []
        if isinstance(cell, Embedded | Linked):
            return [cell]
        if isinstance(cell, Nested):
            return list(cell.items) or [cell]
        if _WEB_ADDRESS.match(cell):  # An address may hold commas of its own.
            return _BEFORE_NEXT_ADDRESS.split(cell.rstrip(",;| "))
        separator = next((separator for separator in _SEPARATORS if separator in cell), None)
        listed = listed_values(cell)
        if (separator is None and listed is None) or self._is_file(cell):
            return [cell]
        if listed is not None:
            return listed
        pieces = [piece.strip() for piece in cell.split(separator) if piece.strip()]
        if all(map(has_image_suffix, pieces)):
            return pieces
        are_ids = separator != " " and not _ROUNDED_ID.fullmatch(cell) and all(map(self._is_file, pieces))
        return pieces if are_ids else [cell]

    def target_of(self, name: str) -> str:
        """The plain path or address that stands for a name."""
        if isinstance(name, Embedded):
            file = cached_photo("photos", name.content, name)
            if not file.is_file():
                write_whole(file, name.content)
            self._stored.add(str(file))
            return str(file)
        if isinstance(name, Linked) and not self._is_file(name):
            self._links.add(name.link)
            return name.link
        return str(name)

    def find_all(self, targets: Sequence[str]) -> dict[str, Item]:
        outcomes = {}
        matches = {}
        for target in dict.fromkeys(targets):
            try:
                matches[target] = self._find(target)
            except UnreadableImage as error:
                outcomes[target] = Item(target, fault=str(error))
        doubtful = _doubtful(matches)
        for target, match in matches.items():
            if target in doubtful:
                fault = f"{Path(match.file).name} also fits another row's path, so it may be another photo"
                outcomes[target] = Item(target, fault=fault)
            else:
                outcomes[target] = Item(match.file)
        if self._download:
            addresses = [target for target, item in outcomes.items() if item.fault and _WEB_ADDRESS.match(target)]
            outcomes |= _downloaded(addresses)
        return outcomes

    def _is_file(self, name: str) -> bool:
        try:
            return self._locator.find(name) is not None
        except UnreadableImage:
            return False

    def _find(self, target: str) -> _Match:
        if target in self._stored:
            return _Match(target)
        is_address = bool(_WEB_ADDRESS.match(target))
        is_link = target in self._links
        file = None if is_address and ":" in target else self._locator.find(target)
        if file:
            return _Match(file)
        if is_link or target.startswith("file:"):
            file = self._locator.find(unquote(re.sub(r"^file:(//)?(/(?=\w:))?", "", target)))
            if file:
                return _Match(file)

        # With --download, a file that merely lies beside the table must not stand in for an address.
        may_match_ending = self._has_root or not (is_address and self._download)
        if (is_link or _FOREIGN_START.match(target)) and may_match_ending:
            parts = _parts(target, is_quoted=is_link or ":/" in target or is_address)
            file = self._locator.find_by_ending(parts)
            if parts and not file and self._has_root:
                file = self._locator.find_by_name(parts)
            if file:
                return _Match(file, parts)

        if is_address and self._has_root:
            raise UnreadableImage("a web address, and the images folder has no such file; fetch it with --download")
        if is_address:
            raise UnreadableImage("a web address; fetch it with --download, or give its folder with --images-root")
        if _ROUNDED_ID.fullmatch(target):
            raise UnreadableImage("a spreadsheet rounded this id; export the column again, formatted as text")
        if target.startswith(("{", "[{")):
            raise UnreadableImage("a record; give a plain path, or a list of them")
        raise UnreadableImage(MISSING)


def _parts(target: str, is_quoted: bool) -> tuple[str, ...]:
    """The folder and file names in a path or an address."""
    if is_quoted:
        target = unquote(re.split(r"[?#]", target)[0])
    target = re.sub(r"^[a-z][a-z0-9]*:", "", target, flags=re.IGNORECASE)
    return tuple(part for part in re.split(r"[/\\]", target) if part not in ("", ".", ".."))


def _doubtful(matches: dict[str, _Match]) -> set[str]:
    """The paths whose file fits a different path as well or better, as 1.jpg fits /red/1.jpg and /blue/1.jpg."""
    claims: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for match in matches.values():
        if match.parts:
            claims[match.file].add(match.parts)
    doubtful = set()
    for target, match in matches.items():
        rivals = claims[match.file] - {match.parts} if match.parts else set()
        if any(shared_ending(rival, match.file) >= shared_ending(match.parts, match.file) for rival in rivals):
            doubtful.add(target)
    return doubtful


def _downloaded(addresses: Sequence[str]) -> dict[str, Item]:
    from novelpair.io.downloads import download_photos

    in_full = {address: f"https:{address}" if address.startswith("//") else address for address in addresses}
    files = download_photos(in_full.values())
    outcomes = {}
    for address, full_address in in_full.items():
        file = files[full_address]
        if isinstance(file, Path):
            outcomes[address] = Item(str(file))
        else:
            outcomes[address] = Item(address, fault=f"not downloaded, {file}")
    return outcomes
