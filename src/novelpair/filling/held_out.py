"""Rows, each with a model that was trained without it. Confidences, estimates, `evaluate` and `review` use these."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.data.dataset import labels_for
from novelpair.filling.batch import RowBatch
from novelpair.filling.field_accuracy import FieldOutcomes, field_outcomes
from novelpair.filling.predictor import ROWS_AT_ONCE, Predicted, Predictor
from novelpair.labels.schema import Labels, pair_labels
from novelpair.labels.vocabulary import Codes, Mask, is_among, is_complete
from novelpair.pairs.fields import is_right
from novelpair.pairs.probabilities import Calibration
from novelpair.pairs.scoring import Scorer


@dataclass(frozen=True)
class HeldOut:
    predictor: Predictor
    images: EmbeddedDataset

    @cached_property
    def labels(self) -> Labels:
        """As the model codes them. Values that it lacks come after its own."""
        return labels_for(self.predictor.schema, self.images.data)

    @cached_property
    def pairs(self) -> Codes:
        return pair_labels(self.predictor.schema, self.labels)

    @cached_property
    def is_seen(self) -> Mask:
        return is_among(self.pairs, self.predictor.fitted.seen) & is_complete(self.pairs)

    @property
    def is_new(self) -> Mask:
        return is_complete(self.pairs) & ~self.is_seen

    def batch(self, rows: slice = slice(None)) -> RowBatch:
        """With every cell hidden."""
        owners = np.flatnonzero(self.images.data.paths[rows] != "") if self.images.vectors.shape[1] else np.arange(0)
        return RowBatch(self.images.data.texts[rows], self.images.vectors[rows][owners], owners)

    def predictions(self) -> Iterator[Predicted]:
        """In order, and in bounded memory."""
        for start in range(0, len(self.images.data), ROWS_AT_ONCE):
            yield self.predictor.predict(self.batch(slice(start, start + ROWS_AT_ONCE)))

    @cached_property
    def outcomes(self) -> FieldOutcomes:
        return field_outcomes(self.predictor, self.predictions())

    @cached_property
    def pair_scores(self) -> tuple[Scorer, Calibration]:
        """Of the rows against any pairs."""
        photo = self.predictor.photo
        if photo and not self.predictor.fitted.combiners:
            return Scorer.of(photo.network, self.images.vectors), photo.head.calibration
        return self.outcomes.scorer, self.outcomes.calibration

    def right(self) -> dict[str, Mask]:
        return {name: is_right(self.outcomes.labels[name], labels) for name, labels in self.labels.items()}
