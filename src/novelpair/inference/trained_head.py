"""All that training produces, as plain values and arrays. A model is this and a backbone."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from novelpair.inference.abstention import HeldOut
from novelpair.inference.probabilities import Calibration, Candidates
from novelpair.inference.summary import Epoch, Summary
from novelpair.labels.vocabulary import Codes, Vocabulary, is_among


@dataclass(frozen=True, eq=False)
class TrainedHead:
    method: str
    settings: dict[str, Any]
    seed: int
    weights: dict[str, np.ndarray]
    """The method's parameters and buffers. Their names are a stored format."""
    feature_size: int
    vocabulary: Vocabulary
    seen: Codes
    """[S, 2]: the training pairs, sorted."""
    counts: np.ndarray
    """[S]: the training images of each seen pair."""
    calibration: Calibration
    held_out: HeldOut
    summary: Summary
    image_digests: np.ndarray
    """Short digests of the training images, to notice when they are evaluated."""
    history: list[Epoch] = field(default_factory=list)

    def candidates(self, pairs: Codes | None = None) -> Candidates:
        """These pairs, or else every attribute with every object."""
        pairs = self.vocabulary.all_pairs() if pairs is None else pairs
        return Candidates(pairs, is_among(pairs, self.seen), self.vocabulary.shape)

    def fingerprint(self) -> str:
        """Of everything that decides a score."""
        total = hashlib.sha256(ascii((self.method, sorted(self.settings.items()), self.vocabulary)).encode())
        for array in self.seen, *(self.weights[name] for name in sorted(self.weights)):
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()[:32]
