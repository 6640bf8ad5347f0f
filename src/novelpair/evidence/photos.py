"""What a trained method makes of a row's photos."""

from dataclasses import dataclass

import numpy as np

from novelpair.filling.batch import FieldResult, RowBatch, Scores
from novelpair.labels.schema import Schema, translate_labels, value_index
from novelpair.labels.vocabulary import Mask
from novelpair.pairs.guessing import Guessed, calibrated, guess
from novelpair.pairs.probabilities import Candidates, log_softmax
from novelpair.pairs.scoring import Network, Scorer
from novelpair.pairs.trained_head import TrainedHead

_DISTANCES = 0.2, 2.0  # Relative to the limit of what is familiar. Beyond these, a distance tells no more.


@dataclass(frozen=True)
class SeenPhotos:
    """Of the rows that have a photo."""

    scorer: Scorer
    guessed: Guessed
    unfamiliar: Mask
    nearest: dict[str, np.ndarray]
    """[N, V] for each field: the distance to the nearest training photo with each value."""


class Photo:
    """The head may lack some of the model's fields and values: those that no photo taught."""

    def __init__(self, head: TrainedHead, network: Network, schema: Schema) -> None:
        self.head = head
        self.network = network
        self._schema = schema

    def look(self, batch: RowBatch, candidates: Candidates, top_k: int) -> SeenPhotos:
        """A row's photos are pooled. It is unfamiliar if they all are; otherwise those that are get no say."""
        rows, starts, sizes = np.unique(batch.owners, return_index=True, return_counts=True)
        unfamiliar = np.zeros(len(batch.vectors), bool)
        nearest: dict[str, np.ndarray] = {}
        if self.head.familiarity:
            unfamiliar, nearest = self.head.familiarity.judge(batch.vectors, self.head.schema)
        scorer = Scorer.of(self.network, batch.vectors)
        all_unfamiliar = np.logical_and.reduceat(unfamiliar, starts)
        if len(rows) < len(batch.vectors):
            counted = ~unfamiliar | np.repeat(all_unfamiliar, sizes)
            counts = np.add.reduceat(counted, starts, dtype=np.float32)
            sums = [np.add.reduceat(code.T * counted, starts, axis=-1) for code in scorer.images]
            means = [
                (total / counts).T.astype(code.dtype, "C") for total, code in zip(sums, scorer.images, strict=True)
            ]
            scorer = Scorer(self.network, tuple(means))
            nearest = {name: np.minimum.reduceat(distances, starts) for name, distances in nearest.items()}
        known = {}
        for field in self.head.schema.fields:
            if field.name in batch.known:
                source = self._schema.field(field.name)
                known[field.name] = translate_labels(batch.known[field.name][rows], source, field, known_only=True)
        return SeenPhotos(scorer, guess(self.head, scorer, known, candidates, top_k), all_unfamiliar, nearest)

    def results(self, seen: SeenPhotos) -> dict[str, FieldResult]:
        """For a model whose one input this is."""
        return {field.name: calibrated(self.head, field, seen.guessed) for field in self.head.schema.fields}

    def scores(self, batch: RowBatch, seen: SeenPhotos) -> Scores:
        scores: Scores = {}
        for field in self.head.schema.fields:
            whole = self._schema.field(field.name)
            logits = seen.guessed.logits[field.name] / self.head.scaling_of(field).temperature
            if not field.multi_valued:
                logits = log_softmax(logits)
            by_source = {"photo": (logits, -np.log(len(whole.values)))}
            if field.name in seen.nearest:
                by_source["nearness"] = -np.log(seen.nearest[field.name].clip(*_DISTANCES)), 0
            places = np.ix_(batch.has_photo, np.array([value_index(whole, value) for value in field.values]))
            scores[field.name] = {}
            for source, (known, untaught) in by_source.items():
                scores[field.name][source] = np.full((len(batch), len(whole.values)), untaught, np.float32)
                scores[field.name][source][places] = known
        return scores
