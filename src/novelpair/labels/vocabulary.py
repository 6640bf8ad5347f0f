"""Names of attributes and objects, and their integer codes."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from numpy.typing import NDArray

from novelpair.errors import NovelpairError, suggestion

Pair = tuple[str, str]
"""(attribute, object) by name."""

Codes = NDArray[np.int64]
"""[P, 2]: an attribute's and an object's index in each row."""

Mask = NDArray[np.bool_]

ATTRIBUTE = 0
OBJECT = 1
"""The columns of `Codes`."""

BLANK = -1
"""The code of an empty cell, whose label is unknown."""

MAX_PAIRS = 10_000_000
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))


def fold(label: str) -> str:
    """The form in which two spellings of one label are equal."""
    return " ".join(unicodedata.normalize("NFC", label.translate(_INVISIBLE)).casefold().split())


@dataclass(frozen=True)
class Vocabulary:
    """Attributes and objects, each sorted as strings, as the field's protocol orders them."""

    attributes: tuple[str, ...]
    objects: tuple[str, ...]

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "Vocabulary":
        distinct = set(pairs)
        return cls(tuple(sorted({pair[0] for pair in distinct})), tuple(sorted({pair[1] for pair in distinct})))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.attributes), len(self.objects)

    @cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        """Exact spellings, and folded ones where they do not clash."""
        return {
            kind: {spell(name): i for spell in (fold, str) for i, name in enumerate(names)}
            for kind, names in (("attribute", self.attributes), ("object", self.objects))
        }

    def find(self, kind: str, name: str) -> int | None:
        """The index of an "attribute" or an "object", whatever its case or spacing."""
        known = self._indices[kind]
        return known[name] if name in known else known.get(fold(name))

    def index(self, kind: str, name: str) -> int:
        if (index := self.find(kind, name)) is None:
            names = self.attributes if kind == "attribute" else self.objects
            raise NovelpairError(f'Unknown {kind} "{name}". {suggestion(name, names)}')
        return index

    def encode(self, pairs: Iterable[Pair]) -> Codes:
        codes = [(self.index("attribute", attribute), self.index("object", object_)) for attribute, object_ in pairs]
        return np.array(codes, dtype=np.int64).reshape(-1, 2)

    def decode(self, codes: Codes) -> list[Pair]:
        """A blank is the empty string."""
        attributes = (*self.attributes, "")  # BLANK, which is -1, picks the last entry.
        objects = (*self.objects, "")
        return [(attributes[attribute], objects[object_]) for attribute, object_ in codes.tolist()]

    def holds(self, codes: Codes) -> NDArray[np.bool_]:
        """[P]: whether both labels of each row are among ours."""
        return (codes[:, 0] < len(self.attributes)) & (codes[:, 1] < len(self.objects))

    def all_pairs(self) -> Codes:
        """Every attribute with every object, sorted: the open world."""
        return every_pair(*self.shape)


def translate(codes: Codes, source: Vocabulary, target: Vocabulary) -> Codes:
    """The same pairs as `target` codes them. Labels that it lacks get indices after its own."""
    columns = []
    for column, kind, names in (ATTRIBUTE, "attribute", source.attributes), (OBJECT, "object", source.objects):
        found = [target.find(kind, name) for name in names]
        spare = count(target.shape[column])
        indices = [next(spare) if index is None else index for index in found]
        columns.append(np.array([*indices, BLANK])[codes[:, column]])
    return np.stack(columns, axis=1)


def every_pair(attributes: int, objects: int) -> Codes:
    return np.ascontiguousarray(np.indices((attributes, objects), dtype=np.int64).reshape(2, -1).T)


def is_complete(codes: Codes) -> Mask:
    """[P]: whether each row has both labels."""
    return (codes != BLANK).all(axis=1)


def _keys(codes: Codes) -> NDArray[np.int64]:
    return codes[:, 0] << 32 | codes[:, 1]


def distinct_pairs(*lists: Codes) -> Codes:
    """The sorted union of lists of pairs. Rows with a blank are no pairs."""
    codes = np.concatenate(lists)
    keys = np.unique(_keys(codes[is_complete(codes)]))
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1)


def is_among(codes: Codes, pairs: Codes) -> NDArray[np.bool_]:
    """[P]: whether each row of `codes` is one of `pairs`."""
    return np.isin(_keys(codes), _keys(pairs))


def positions(codes: Codes, pairs: Codes) -> NDArray[np.int64]:
    """[P]: where each row of `codes` stands in the sorted list `pairs`, or -1."""
    return np.where(is_among(codes, pairs), np.searchsorted(_keys(pairs), _keys(codes)), -1)
