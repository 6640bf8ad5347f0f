"""All that training produces, as plain values and arrays. The names of these classes' fields are a stored format."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from novelpair.evidence.cells import Cells
from novelpair.evidence.names import NameVectors
from novelpair.evidence.words import Words
from novelpair.filling.combiner import Combiner
from novelpair.filling.rules import Rules
from novelpair.filling.summary import Epoch, Summary
from novelpair.labels.schema import Schema
from novelpair.labels.vocabulary import Codes
from novelpair.pairs.new_share import NewShare, parse_new_share
from novelpair.pairs.trained_head import TrainedHead


@dataclass(frozen=True, eq=False)
class Inputs:
    """What reads a row. A model may lack any of them."""

    photo: TrainedHead | None = None
    words: Words | None = None
    name_vectors: NameVectors | None = None
    cells: Cells | None = None


@dataclass(frozen=True, eq=False)
class Lineage:
    """What a model was asked to be, and what it was trained on."""

    method: str
    settings: dict[str, Any]
    """As they were before validation chose some."""
    seed: int
    summary: Summary
    counts: np.ndarray
    """[S]: the training rows of each seen pair."""
    digests: np.ndarray
    """Short digests of the training photos and texts, to notice when they are evaluated."""
    blanks: dict[str, np.ndarray] = field(default_factory=dict)
    """For each field, the digests of those whose cell was blank."""
    history: list[Epoch] = field(default_factory=list)
    group: str | None = None
    new_share: NewShare = "auto"
    listed_values: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that decides a prediction."""

    schema: Schema
    seen: Codes
    """[S, 2]: the training pairs, sorted."""
    inputs: Inputs
    combiners: dict[str, Combiner] = field(default_factory=dict)
    """By field. Without any, the photo's head gives the probabilities itself."""
    rules: Rules = field(default_factory=Rules)

    @property
    def scores_pairs_jointly(self) -> bool:
        """Otherwise a pair's probability is the product of its two fields'."""
        head = self.inputs.photo
        return bool(head and not self.schema.text and head.schema.vocabulary == self.schema.vocabulary)

    def with_new_share(self, new_share: NewShare) -> "FittedModel":
        head = self.inputs.photo
        share = parse_new_share(new_share)
        return replace(self, inputs=replace(self.inputs, photo=head and head.with_new_share(share)))

    def fingerprint(self) -> str:
        head = self.inputs.photo
        facts = self.schema.fields, head and head.fingerprint(), head and head.calibration.model_dump_json()
        total = hashlib.sha256(ascii(facts).encode())
        arrays = [combiner.weights for combiner in self.combiners.values()]
        arrays += head.associations.values() if head else ()
        arrays += self.inputs.words.weights.values() if self.inputs.words else ()
        for array in arrays:
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()[:16]
