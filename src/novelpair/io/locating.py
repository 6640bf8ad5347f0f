"""Finds image files: under a folder, or from the way a table spells them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from novelpair.errors import NovelpairError, some
from novelpair.io.images import SUFFIXES, UnreadableImage, decode, read_file
from novelpair.io.items import Item

_CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson"})
_DOCUMENT_SUFFIXES = {".aae", ".html", ".md", ".toml", ".xml", ".xmp", ".yaml", ".yml"}
_MOST_BYTES_TO_TRY = 2**28
_bounds: ContextVar[list[str] | None] = ContextVar("bounds", default=None)


def visible_names(folder: str | Path) -> list[str]:
    """What a folder holds, in name order, without hidden files and those that other programs leave behind."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise NovelpairError(f"Cannot list {folder}: {error.strerror}.") from None
    return [name for name in names if not name.startswith((".", "~$")) and name.lower() not in _CLUTTER]


def _walk(folder: str, ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    """Files below a folder, in name order. Links are followed, but never back into themselves."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    for name in visible_names(folder):
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            yield from _walk(path, ancestors | {real})
        else:
            yield path


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def has_image_suffix(name: str) -> bool:
    return _suffix(name) in SUFFIXES


def has_table_suffix(name: str) -> bool:
    suffix = _suffix(name.lower().removesuffix(".gz"))
    return suffix in TABLE_SUFFIXES or suffix == ".json"


def walk_images(folder: str) -> Iterator[str]:
    """The files below a folder that have an image's suffix."""
    return filter(has_image_suffix, _walk(folder))


def walk_photos(folder: str) -> Iterator[Item]:
    """Every file below a folder but tables and notes. One without an image's suffix has a fault unless it decodes."""
    for path in _walk(folder):
        if has_image_suffix(path):
            yield Item(path)
        elif not has_table_suffix(path) and _suffix(path) not in _DOCUMENT_SUFFIXES:
            yield Item(path, fault=_fault_of(path))


def _fault_of(path: str) -> str | None:
    if not os.path.isfile(path) or os.path.getsize(path) > _MOST_BYTES_TO_TRY:
        return "not an image in a known format"
    try:
        decode(read_file(path), enough=1)
    except UnreadableImage as error:
        return str(error)
    return None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _without_zeros(name: str) -> str:
    """The key of a number whose leading zeros are lost. No file's name equals it, as it holds a slash."""
    return "0/" + name.lstrip("0")


@contextmanager
def only_within(folders: Sequence[Path]) -> Iterator[None]:
    """For a stranger's table: meanwhile this thread locates no file outside the folders, not even through a link.

    It is no option of the readers, so that no step which reads the table again can forget to pass it on.
    """
    token = _bounds.set([os.path.realpath(folder) for folder in folders])
    try:
        yield
    finally:
        _bounds.reset(token)


def _is_in_bounds(path: str) -> bool:
    bounds = _bounds.get()
    return bounds is None or ("\0" not in path and any(map(Path(os.path.realpath(path)).is_relative_to, bounds)))


class Locator:
    """Resolves paths against some folders and their `images` subfolders. A path that fits several files is an error.

    A path may use backslashes, another case or Unicode form, or be a bare id without a suffix or its leading zeros.
    """

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = []
        for root in roots:
            self._roots += [os.path.abspath(root), os.path.abspath(root / "images")]
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, text: str) -> str | None:
        as_typed = os.path.join(self._roots[0], text)
        if os.path.isfile(as_typed) and _is_in_bounds(os.path.normpath(as_typed)):
            return os.path.normpath(as_typed)
        with_slashes = text.replace("\\", "/")
        without_decimals = re.sub(r"^(\d+)\.0+$", r"\1", text)
        spellings = dict.fromkeys([with_slashes, without_decimals])
        for root in self._roots:
            for spelling in spellings:
                found = self._match(os.path.normpath(os.path.join(root, spelling)))
                if found and os.path.isfile(found) and _is_in_bounds(found):
                    return found
        return None

    def find_by_ending(self, parts: Sequence[str]) -> str | None:
        """The file whose path below a root is the longest ending of `parts`."""
        for start in range(len(parts)):
            found = self.find("/".join(parts[start:]))
            if found:
                return found
        return None

    def find_by_name(self, parts: Sequence[str]) -> str | None:
        """The file anywhere below the first root whose path shares the longest ending with `parts`."""
        files = self._files_by_name.get(_fold(parts[-1]), [])
        if not files:
            return None
        longest = max(shared_ending(parts, file) for file in files)
        best = [file for file in files if shared_ending(parts, file) == longest]
        if len(best) > 1:
            names = [os.path.relpath(file, self._roots[0]) for file in best]
            raise UnreadableImage(f"could be any of {some(names, 3)}; give its folder too")
        return best[0]

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for path in filter(_is_in_bounds, _walk(self._roots[0])):
            files[_fold(os.path.basename(path))].append(path)
        return files

    def _match(self, path: str, is_folder: bool = False) -> str | None:
        folder, name = os.path.split(path)
        if os.path.exists(path) or not name:
            return path
        parent = self._match(folder, is_folder=True)
        if parent is None:
            return None
        listing = self._listing(parent)
        matches = listing.get(_fold(name), [])
        if not matches and not is_folder and name.isdecimal():
            # Only zeros that were lost are put back: 007 is not 7.jpg.
            matches = [match for match in listing.get(_without_zeros(name), []) if f"0{name}." in match]
        if len(matches) > 1:
            raise UnreadableImage(f"could be {' or '.join(matches)}; give the full file name")
        return os.path.join(parent, matches[0]) if matches else None

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = defaultdict(list)
            for name in sorted(os.listdir(folder)) if os.path.isdir(folder) and _is_in_bounds(folder) else []:
                listing[_fold(name)].append(name)
                if has_image_suffix(name):
                    stem = os.path.splitext(name)[0]
                    listing[_fold(stem)].append(name)
                    if stem.isdecimal():
                        listing[_without_zeros(stem)].append(name)
            self._listings[folder] = listing
        return self._listings[folder]


def shared_ending(parts: Sequence[str], file: str) -> int:
    """How many names at the end of a path are also at the end of the file's."""
    count = 0
    for part, own in zip(reversed(parts), reversed(Path(file).parts), strict=False):
        if _fold(part) != _fold(own):
            break
        count += 1
    return count
