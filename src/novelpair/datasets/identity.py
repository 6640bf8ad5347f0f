"""Tells whether a row of one table is a row of another: by its id, or else by its photo, or else by its text."""

import os
import re
from collections import defaultdict
from typing import Generic, NamedTuple, TypeVar

from novelpair.datasets.readers.headers import plain_header

_ID_HEADER = re.compile(
    r"(url|product|item|parent|style|article|group|itemgroup|variant|seller)?(handle|id|sku|slug|asin|ean|gtin|upc)"
    r"|(product|item|style|article)(code|number|no|key|ref)?"
)
_ROW_NUMBER = re.compile(r"(\w+ )?\d{1,4}")

Entry = TypeVar("Entry")


def is_id_header(name: str) -> bool:
    return _ID_HEADER.fullmatch(plain_header(name)) is not None


class Identity(NamedTuple):
    """Whatever a row lacks is empty."""

    id: str
    photo: str
    """An absolute path."""
    text: str

    def is_other_than(self, other: "Identity") -> bool:
        """Two tables may each number their rows from 1, so a small number counts only if the photo or text agrees."""
        if not (self.id and other.id):
            return bool(self.photo and other.photo and self.photo != other.photo)
        if not _ROW_NUMBER.fullmatch(self.id):
            return self.id != other.id
        pairs = (os.path.basename(self.photo), os.path.basename(other.photo)), (self.text, other.text)
        agreements = [bool(set(own.split("\n")) & set(theirs.split("\n"))) for own, theirs in pairs if own and theirs]
        return self.id != other.id or (bool(agreements) and not any(agreements))


class RowIndex(Generic[Entry]):
    def __init__(self) -> None:
        self._entries: dict[tuple[int, str], list[tuple[Identity, Entry]]] = defaultdict(list)

    def add(self, identity: Identity, entry: Entry) -> None:
        for kind, key in enumerate(identity):
            if key:
                self._entries[kind, key].append((identity, entry))

    def find(self, identity: Identity) -> list[Entry]:
        for key in enumerate(identity):
            found = [entry for other, entry in self._entries.get(key, ()) if not identity.is_other_than(other)]
            if found:
                return found
        return []
