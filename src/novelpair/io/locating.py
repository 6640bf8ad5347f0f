"""Finds image files: under a folder, or from the way a table spells them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from novelpair.errors import NovelpairError
from novelpair.io.images import SUFFIXES, UnreadableImage

_CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})


def walk_images(folder: str, _ancestors: frozenset[str] = frozenset()) -> Iterator[str]:
    """Image files below a folder, in name order. Links are followed, but never back into themselves."""
    real = os.path.realpath(folder)
    if real in _ancestors:
        return
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise NovelpairError(f"Cannot list {folder}: {error.strerror}.") from None
    for name in names:
        if name.startswith(".") or name.lower() in _CLUTTER:
            continue
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            yield from walk_images(path, _ancestors | {real})
        elif os.path.splitext(name)[1].lower() in SUFFIXES:
            yield path


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Locator:
    """Resolves table cells against a root folder and its `images` subfolder.

    A cell may use backslashes, another case or Unicode form, or be a bare id without a suffix.
    """

    def __init__(self, root: Path) -> None:
        self._roots = [os.path.abspath(root), os.path.abspath(root / "images")]
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(self, cell: str) -> str:
        if re.match(r"https?://", cell):
            raise UnreadableImage("a web address; download the image and give its path")
        if os.path.isfile(as_typed := os.path.join(self._roots[0], cell)):
            return os.path.normpath(as_typed)
        spellings = dict.fromkeys([cell.replace("\\", "/"), re.sub(r"^(\d+)\.0+$", r"\1", cell)])
        for root in self._roots:
            for spelling in spellings:
                found = self._match(os.path.normpath(os.path.join(root, spelling)))
                if found and os.path.isfile(found):
                    return found
        raise UnreadableImage("the file does not exist")

    def _match(self, path: str) -> str | None:
        folder, name = os.path.split(path)
        if os.path.exists(path) or not name:
            return path
        parent = self._match(folder)
        matches = self._listing(parent).get(_fold(name), []) if parent else []
        if len(matches) > 1:
            raise UnreadableImage(f"could be {' or '.join(matches)}; give the full file name")
        return os.path.join(parent, matches[0]) if parent and matches else None

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = defaultdict(list)
            for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else []:
                listing[_fold(name)].append(name)
                stem, suffix = os.path.splitext(name)
                if suffix.lower() in SUFFIXES:
                    listing[_fold(stem)].append(name)
            self._listings[folder] = listing
        return self._listings[folder]
