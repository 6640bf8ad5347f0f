"""How alike two photos look: the cosine of their standardised vectors, and short sketches that estimate it."""

import hashlib
from functools import cached_property

import numpy as np

from novelpair.pairs.trained_head import TrainedHead

SKETCH_WORDS = 8
SKETCH_BITS = 64 * SKETCH_WORDS
_ROWS_AT_ONCE = 2**15  # The arrays of one step stay in the processor's cache.


class Likeness:
    def __init__(self, head: TrainedHead) -> None:
        size = head.feature_size
        familiarity = head.familiarity
        self.mean = familiarity.mean if familiarity else head.weights.get("feature_mean", np.zeros(size, np.float32))
        self.scale = familiarity.scale if familiarity else head.weights.get("feature_scale", np.ones(size, np.float32))

    def looks(self, vectors: np.ndarray) -> np.ndarray:
        """[N, D] unit vectors, whose products are the cosines."""
        looks = vectors - self.mean
        looks /= self.scale
        looks /= np.maximum(np.sqrt(np.einsum("nd,nd->n", looks, looks)), 1e-12)[:, None]
        return looks

    def sketches(self, looks: np.ndarray) -> np.ndarray:
        """[SKETCH_WORDS, N]. Each bit says on which side of a random plane the look lies."""
        return np.packbits(looks @ self._planes > 0, axis=1).view("<u8").T

    def sketches_of_entries(self, vectors: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
        """[SKETCH_WORDS, count], of the mean look of each entry's photos. One without any is unlike every photo."""
        looks = self.looks(vectors)
        shown, starts = np.unique(owners, return_index=True)
        sketches = np.zeros((SKETCH_WORDS, count), "<u8")
        sketches[:, shown] = self.sketches(looks if len(shown) == len(looks) else np.add.reduceat(looks, starts))
        return sketches

    @cached_property
    def _planes(self) -> np.ndarray:
        """From a hash, because stored sketches need the same planes under every version of NumPy."""
        random_bytes = hashlib.shake_128(b"novelpair sketch").digest(len(self.mean) * SKETCH_BITS // 8)
        bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8))
        return 2 * bits.reshape(-1, SKETCH_BITS).astype(np.float32) - 1


def differing_bits(sketches: np.ndarray, sketch: np.ndarray) -> np.ndarray:
    """[N], between sketches [SKETCH_WORDS, N] and one sketch."""
    counts = np.zeros(sketches.shape[1], np.uint16)
    for start in range(0, len(counts), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for words, word in zip(sketches, sketch, strict=True):
            counts[rows] += np.bitwise_count(words[rows] ^ word)
    return counts


def cosines_by_differing_bits() -> np.ndarray:
    """The share of planes that part two vectors is their angle's share of a half turn."""
    return np.cos(np.linspace(0, np.pi, SKETCH_BITS + 1, dtype=np.float32))
