"""What the training table alone says: how common each value is, and how it goes with a row's given cells."""

from dataclasses import dataclass

import numpy as np

from novelpair.filling.batch import RowBatch, Scores
from novelpair.labels.schema import has_label


@dataclass(frozen=True, eq=False)
class Cells:
    counts: dict[str, np.ndarray]
    """[V] for each field."""
    lifts: dict[str, dict[str, np.ndarray]]
    """For a field and another, [W, V]: log p(value | the other's value) − log p(value)."""

    def scores(self, batch: RowBatch) -> Scores:
        scores = {}
        for name, counts in self.counts.items():
            shape = len(batch), len(counts)
            scores[name] = {
                "cells": sum(self.lifts_of(batch, name).values(), np.zeros(shape, np.float32)),
                "commonness": np.broadcast_to(np.log((counts + 0.5) / (counts.max() + 0.5), dtype=np.float32), shape),
                "untaught": np.broadcast_to((counts == 0).astype(np.float32), shape),
            }
        return scores

    def lifts_of(self, batch: RowBatch, name: str) -> dict[str, np.ndarray]:
        """[N, V] for each other field of which some cell is given."""
        lifts = {}
        for other, table in self.lifts.get(name, {}).items():
            given = batch.known.get(other)
            if given is not None and has_label(given).any():
                lifts[other] = given @ table if given.ndim == 2 else table[given] * has_label(given)[:, None]
        return lifts
