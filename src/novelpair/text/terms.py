"""Texts as sparse vectors: the TF-IDF of their words, their pairs of words, and the pieces of their titles' words."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from novelpair.text.denials import DENYING_COMPOUND
from novelpair.text.hashes import places_in, tagged
from novelpair.text.tokens import CHARACTER, LINE_END, NUMBER, WORD, Tokens, token_of

_PIECE_LENGTHS = 3, 4


@dataclass(frozen=True)
class Counts:
    """How often each term occurs in each row."""

    terms: np.ndarray
    """[T]: their hashes, sorted."""
    matrix: csr_array
    """[N, T]"""


def _counted(rows: np.ndarray, terms: np.ndarray, row_count: int) -> Counts:
    distinct, columns = np.unique(terms, return_inverse=True)
    entries = rows.astype(np.int32), columns.astype(np.int32)
    return Counts(distinct, csr_array((np.ones(len(rows), np.float32), entries), shape=(row_count, len(distinct))))


def word_hashes(tokens: Tokens, places: np.ndarray) -> np.ndarray:
    """A denied word is another word."""
    keys = tokens.each("key", places)
    return np.where(tokens.deniers[places] >= 0, tagged(keys, "denied"), keys)


def count_words(tokens: Tokens) -> Counts:
    places = np.flatnonzero(tokens.is_word)
    return _counted(tokens.rows[places], word_hashes(tokens, places), tokens.row_count)


def count_words_and_pairs(tokens: Tokens, in_title: bool) -> Counts:
    """The words and pairs of words of the titles, or else of the other lines."""
    places = tokens.without_signs[tokens.in_title[tokens.without_signs] == in_title]
    rows = tokens.rows[places]
    words = word_hashes(tokens, places)
    is_word = tokens.classes[places] != LINE_END
    pairs = tagged(words[:-1], "pair") * tokens.each("shift", places[1:]) + words[1:]
    is_pair = is_word[:-1] & is_word[1:]
    all_rows = np.concatenate([rows[is_word], rows[:-1][is_pair]])
    return _counted(all_rows, np.concatenate([words[is_word], pairs[is_pair]]), tokens.row_count)


@functools.lru_cache(2**16)
def _pieces(spelling: str) -> list[int]:
    token = token_of(spelling)
    if token.token_class == CHARACTER:
        return [ord(token.plain)]
    if token.token_class not in (WORD, NUMBER) or DENYING_COMPOUND.search(token.plain):
        return []
    word = f" {token.plain} "
    pieces = (word[start : start + size] for size in _PIECE_LENGTHS for start in range(len(word) - size + 1))
    return [zlib.crc32(piece.encode()) for piece in pieces]


def count_pieces(tokens: Tokens) -> Counts:
    """The runs of three and four characters in the titles' words, which inflections and compounds share."""
    places = np.flatnonzero(tokens.in_title & (tokens.deniers < 0))
    words = _counted(tokens.rows[places], tokens.ids[places], tokens.row_count)
    pieces = [_pieces(tokens.spellings[number]) for number in words.terms.tolist()]
    owners = np.repeat(np.arange(len(pieces)), np.array(list(map(len, pieces)), np.int64))
    by_word = _counted(owners, np.array([piece for own in pieces for piece in own], np.uint64), len(pieces))
    return Counts(by_word.terms, words.matrix @ by_word.matrix)


@dataclass(frozen=True, eq=False)
class Tfidf:
    """Of several blocks of terms. Each block has a length of its own, so that a description does not drown a title."""

    terms: list[np.ndarray]
    weights: list[np.ndarray]
    """The inverse document frequency of each term."""
    lengths: list[float]

    @classmethod
    def fit(cls, blocks: Sequence[Counts], lengths: Sequence[float], least_rows: Sequence[int]) -> "Tfidf":
        terms = []
        weights = []
        for block, least in zip(blocks, least_rows, strict=True):
            rows_with = np.bincount(block.matrix.indices, minlength=len(block.terms))
            is_kept = rows_with >= least
            terms.append(block.terms[is_kept])
            weights.append(_idf(rows_with[is_kept], block.matrix.shape[0]))
        return cls(terms, weights, list(lengths))

    @property
    def size(self) -> int:
        return sum(map(len, self.terms))

    def columns(self, terms: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The column of each term in its block, or -1, and its weight."""
        columns = np.full(len(terms), -1)
        weights = np.zeros(len(terms), np.float32)
        offset = 0
        for block, (known, own_weights) in enumerate(zip(self.terms, self.weights, strict=True)):
            places = np.where(blocks == block, places_in(known, terms), -1)
            columns[places >= 0] = offset + places[places >= 0]
            weights[places >= 0] = own_weights[places[places >= 0]]
            offset += len(known)
        return columns, weights

    def vectors(self, blocks: Sequence[Counts]) -> csr_array:
        """[N, size]. An unknown term has no column but counts in the length, so a strange text has a short vector."""
        parts = []
        squared_lengths = np.zeros(blocks[0].matrix.shape[0], np.float32)
        for block, terms, weights, length in zip(blocks, self.terms, self.weights, self.lengths, strict=False):
            counts = block.matrix
            sizes = np.diff(counts.indptr)
            columns = places_in(terms, block.terms).astype(np.int32)[counts.indices]
            rows = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
            values = (1 + np.log(counts.data)) * np.append(weights, weights.max(initial=1))[columns]
            values *= length / np.sqrt(np.bincount(rows, values**2))[rows].astype(np.float32)
            is_known = columns >= 0
            starts = np.append(0, np.cumsum(is_known, dtype=np.int32))[counts.indptr].astype(np.int32)
            parts.append(csr_array((values[is_known], columns[is_known], starts), shape=(len(sizes), len(terms))))
            squared_lengths[sizes > 0] += length**2
        vectors = hstack(parts, format="csr")
        vectors.data /= np.repeat(np.sqrt(squared_lengths), np.diff(vectors.indptr))
        return vectors


def _idf(rows_with: np.ndarray, rows: int) -> np.ndarray:
    return (1 + np.log((1 + rows) / (1 + rows_with))).astype(np.float32)
