"""Finds the variants of one product by their titles, which are the same but for a size or a colour."""

from collections.abc import Iterator

import numpy as np

from novelpair.labels.vocabulary import Mask
from novelpair.text.tokens import NUMBER, Tokens

_SIZES = "xxs xs s m l xl xxl xxxl small medium large size taille talla taglia grosse gr maat eu uk us"
_COLOURS = """
    black white grey gray red blue green yellow orange pink purple brown beige navy gold silver cream ivory olive teal
    khaki maroon burgundy charcoal tan light dark noir blanc gris rouge bleu vert jaune rose violet marron schwarz weiss
    grau rot blau grun gelb rosa lila braun negro blanco rojo azul verde amarillo nero bianco grigio rosso blu giallo
    preto branco cinza vermelho zwart wit grijs rood blauw groen geel 黑 黒 白 灰 红 赤 蓝 青 绿 緑 黄 粉 紫 棕 色
"""
_SIZES_AND_COLOURS = frozenset(f"{_SIZES} {_COLOURS}".split())
_LONGEST_DIFFERENCE = 3
_LEAST_WORDS = 2
_MOST_OTHER_USES = 4
"""A product's own name is rare. Its rarest word stands in at most this many titles for each that is found alike."""


def alike_titles(tokens: Tokens) -> Iterator[np.ndarray]:
    """Sets of rows that may be variants of one product, the likeliest first."""
    titles = _Titles(tokens)
    is_listed = tokens.is_among(_SIZES_AND_COLOURS)[titles.places]
    is_number = tokens.classes[titles.places] == NUMBER
    yield from titles.equal_without(is_listed)
    yield from titles.equal_but_for_a_stretch()
    yield from titles.equal_without(is_listed | is_number)


class _Titles:
    """A title's signature is a sum of random numbers, one for each word. So words are left out by subtracting."""

    def __init__(self, tokens: Tokens) -> None:
        self.places = np.flatnonzero(tokens.in_title & tokens.is_word)
        self._row_count = tokens.row_count
        self._rows = tokens.rows[self.places]
        words = np.unique(tokens.each("key", self.places), return_inverse=True)[1]
        self._uses = np.bincount(words)[words]
        self._marks = np.random.default_rng(0).integers(2**63, size=len(words), dtype=np.uint64)[words]

    def _signatures(self, is_kept: Mask) -> tuple[np.ndarray, np.ndarray]:
        """With each title's number of words."""
        signatures = np.zeros(self._row_count, np.uint64)
        np.add.at(signatures, self._rows[is_kept], self._marks[is_kept])
        return signatures, np.bincount(self._rows[is_kept], minlength=self._row_count)

    def equal_without(self, is_dropped: Mask) -> Iterator[np.ndarray]:
        signatures, lengths = self._signatures(~is_dropped)
        rows = np.flatnonzero(lengths >= _LEAST_WORDS)
        return _sharing(rows, signatures[rows])

    def equal_but_for_a_stretch(self) -> Iterator[np.ndarray]:
        """For colours and sizes under any name. What remains must hold a word that few other titles have."""
        wholes, lengths = self._signatures(np.ones(len(self.places), bool))
        rarest = np.full(self._row_count, len(self.places))
        np.minimum.at(rarest, self._rows, self._uses)
        found = [(np.flatnonzero(lengths), wholes[lengths > 0])]
        for size in range(1, min(_LONGEST_DIFFERENCE, len(self.places)) + 1):
            stretches = np.lib.stride_tricks.sliding_window_view(np.arange(len(self.places)), size)
            owners = self._rows[stretches[:, 0]]
            spares_rarest = (self._uses[stretches] > rarest[owners, None]).all(axis=1)
            fits = (owners == self._rows[stretches[:, -1]]) & spares_rarest & (2 * size <= lengths[owners])
            found.append((owners[fits], wholes[owners[fits]] - self._marks[stretches[fits]].sum(axis=1)))
        for rows in _sharing(*map(np.concatenate, zip(*found, strict=True))):
            if rarest[rows].max() <= _MOST_OTHER_USES * len(rows):
                yield rows


def _sharing(rows: np.ndarray, signatures: np.ndarray) -> Iterator[np.ndarray]:
    order = np.argsort(signatures, kind="stable")
    _, starts, counts = np.unique(signatures[order], return_index=True, return_counts=True)
    for start, count in zip(starts[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True):
        yield rows[order[start : start + count]]
