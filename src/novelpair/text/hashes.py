"""Words as 64-bit numbers, so that a whole table's text is handled in arrays. Stored models depend on these numbers.

The hash is a polynomial of the characters. So that of two words run together follows from their own, and "T-shirt"
meets "Tshirt" without any string being joined.
"""

from collections.abc import Iterator

import numpy as np

_BASE = 0x9E3779B97F4A7C15
_MODULUS = 2**64


def text_hash(text: str) -> int:
    total = 0
    for character in text:
        total = (total * _BASE + ord(character)) % _MODULUS
    return total


def prefix_hashes(text: str) -> Iterator[int]:
    total = 0
    for character in text:
        total = (total * _BASE + ord(character)) % _MODULUS
        yield total


def shift_for(text: str) -> int:
    """The hash of A + B is hash(A) × shift_for(B) + hash(B)."""
    return pow(_BASE, len(text), _MODULUS)


def tagged(hashes: np.ndarray, tag: str) -> np.ndarray:
    """The hashes of the same words in another role."""
    ending = f"\0{tag}"
    return hashes * np.uint64(shift_for(ending)) + np.uint64(text_hash(ending))


def places_in(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted number stands in the sorted array `known`, or -1."""
    if not len(known):
        return np.full(wanted.shape, -1)
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places, -1)
