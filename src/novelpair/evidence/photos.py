"""What the method that was trained on the photos makes of a product's. Its training is the business of `training`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Scores, TrainingSet
from novelpair.labels.schema import Field, Labels, has_label, translate_labels
from novelpair.labels.vocabulary import Mask
from novelpair.pairs.guessing import Guessed, guess
from novelpair.pairs.probabilities import Candidates, log_softmax
from novelpair.pairs.scoring import Scorer
from novelpair.pairs.trained_head import TrainedHead

_DISTANCES = 0.2, 2.0
"""Relative to the limit of what is familiar. Beyond these, a distance tells no more."""
_LEAST_LOG_PROBABILITY = -14
"""No photo may overrule everything else."""
_FAINT = 0.1


@dataclass(frozen=True)
class SeenPhotos:
    """Of the products that have a photo."""

    scorer: Scorer
    known: Labels
    """Their given cells, as the head codes them."""
    guessed: Guessed
    unfamiliar: Mask
    nearest: dict[str, np.ndarray]
    """[N, V] for each field: the distance to the nearest training photo with each value."""


@dataclass(frozen=True, eq=False)
class Photos:
    """The head may lack some of the model's fields and values: those that no photo taught."""

    name: ClassVar = "photos"
    reads_photos: ClassVar = True

    head: TrainedHead
    fields: tuple[Field, ...]
    """The model's."""
    network: Any = None
    """Runs the head. It is not stored."""
    candidates: Any = None
    """The pairs among which it chooses, if not all. They are not stored."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        return cls(training.head, training.schema.fields) if training.head else None

    def look(self, products: Products) -> SeenPhotos:
        return products.remembered(self, lambda: self._look(products))

    def _look(self, products: Products) -> SeenPhotos:
        """A product's photos are pooled. It is unfamiliar if they all are; otherwise those that are get no say."""
        rows, starts, sizes = np.unique(products.owners, return_index=True, return_counts=True)
        unfamiliar = np.zeros(len(products.vectors), bool)
        nearest: dict[str, np.ndarray] = {}
        if self.head.familiarity:
            unfamiliar, nearest = self.head.familiarity.judge(products.vectors, self.head.schema)
        scorer = Scorer.of(self.network, products.vectors)
        all_unfamiliar = np.logical_and.reduceat(unfamiliar, starts)
        if len(rows) < len(products.vectors):
            counted = ~unfamiliar | np.repeat(all_unfamiliar, sizes)
            counts = np.add.reduceat(counted, starts, dtype=np.float32)
            sums = [np.add.reduceat(code.T * counted, starts, axis=-1) for code in scorer.images]
            means = [
                (total / counts).T.astype(code.dtype, "C") for total, code in zip(sums, scorer.images, strict=True)
            ]
            scorer = Scorer(self.network, tuple(means))
            nearest = {name: np.minimum.reduceat(distances, starts) for name, distances in nearest.items()}
        known = {}
        for field in self.fields:
            if own := self._own(field):
                known[field.name] = translate_labels(products.cells[field.name][rows], field, own, known_only=True)
        candidates: Candidates | None = self.candidates
        return SeenPhotos(scorer, known, guess(self.head, scorer, known, candidates), all_unfamiliar, nearest)

    def _own(self, field: Field) -> Field | None:
        return next((own for own in self.head.schema.fields if own.name == field.name), None)

    def log_probabilities(self, products: Products, field: Field) -> np.ndarray | None:
        """[N, V], or logits for a multi-valued field. None if no photo taught the field, or no product has one."""
        own = self._own(field)
        if own is None or not len(products.owners):
            return None
        logits = self.look(products).guessed.logits[field.name] / self.head.scaling_of(own).temperature
        logits = logits if field.multi_valued else log_softmax(logits)
        return _spread(logits, own, field, products.has_photo, -np.log(len(field.values)))

    def nearness(self, products: Products, field: Field) -> np.ndarray:
        """[N, V]: above 0 where a training photo with the value is nearer than the limit of what is familiar."""
        own = self._own(field)
        distances = self.look(products).nearest.get(field.name)
        if own is None or distances is None:
            return np.zeros((len(products), len(field.values)), np.float32)
        return _spread(-np.log(distances.clip(*_DISTANCES)), own, field, products.has_photo, 0)

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        for field in fields:
            logits = self.log_probabilities(products, field)
            if logits is None:
                yield None
                continue
            has_photo = products.has_photo[:, None]
            features = {"nearness": 2 * self.nearness(products, field), "has one": has_photo}
            yield Scores(np.maximum(logits, _LEAST_LOG_PROBABILITY) * self._say(products)[:, None], features)

    def _say(self, products: Products) -> np.ndarray:
        """[N]: how much each product's photos count. Unfamiliar ones count little where anything else can speak."""
        say = products.has_photo.astype(np.float32)
        has_more = products.has_text | np.any([has_label(cells) for cells in products.cells.values()], axis=0)
        say[products.has_photo] = np.where(self.look(products).unfamiliar & has_more[products.has_photo], _FAINT, 1)
        return say

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        logits = self.log_probabilities(products, field)
        if logits is not None:
            for row in np.flatnonzero(products.has_photo & (logits.argmax(axis=1) == values)).tolist():
                yield row, Evidence(photo=True)


def _spread(scores: np.ndarray, own: Field, field: Field, has_photo: Mask, untaught: float) -> np.ndarray:
    """From the head's values and the products with a photo, to the model's values and all products."""
    places = np.array([-1 if (place := own.find(value)) is None else place for value in field.values], np.int64)
    spread = np.full((len(has_photo), len(field.values)), untaught, np.float32)
    spread[has_photo] = np.where(places >= 0, scores[:, places], untaught)
    return spread
