"""What a model makes of one field of some products, before anything is decided."""

from dataclasses import dataclass

import numpy as np

from novelpair.labels.vocabulary import Mask


@dataclass(frozen=True)
class FieldResult:
    probabilities: np.ndarray
    """[N, V]. What a single-valued field's lack of 1 is the chance that the model has no right value."""
    measured: Mask
    """[N]: whether held-out rows with such evidence have shown what the probabilities are worth."""
    copied: np.ndarray
    """[N]: the likeliest value that the field lacks and the text has, or an empty string."""
    copied_probabilities: np.ndarray
    """[N]"""
    set_confidences: np.ndarray | None = None
    """[N]. In a multi-valued field, the probability that the likeliest set is exactly right."""

    @classmethod
    def closed(
        cls, probabilities: np.ndarray, measured: Mask, set_confidences: np.ndarray | None = None
    ) -> "FieldResult":
        """With no new value."""
        return cls(
            probabilities, measured, np.full(len(measured), "", object), np.zeros(len(measured)), set_confidences
        )

    @property
    def novelty(self) -> np.ndarray:
        """[N]: the probability that the right value is none that the model can offer."""
        return (1 - self.probabilities.sum(axis=1) - self.copied_probabilities).clip(0, 1)

    def scaled(self, factors: np.ndarray) -> "FieldResult":
        return FieldResult(
            self.probabilities * factors[:, None].astype(np.float32),
            self.measured,
            self.copied,
            self.copied_probabilities * factors,
            None if self.set_confidences is None else self.set_confidences * factors,
        )

    @property
    def labels(self) -> np.ndarray:
        """The likeliest of the model's values, or the likeliest set of them, coded as a data set's are."""
        best = self.probabilities.argmax(axis=1)
        if self.set_confidences is None:
            return best
        return (self.probabilities > 0.5) | (best[:, None] == np.arange(self.probabilities.shape[1]))
