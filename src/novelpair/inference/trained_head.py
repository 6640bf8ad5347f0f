"""All that training produces, as plain values and arrays. A model is this and a backbone."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from novelpair.inference.abstention import HeldOut, Outcomes
from novelpair.inference.familiarity import Familiarity
from novelpair.inference.new_share import (
    BALANCED_SHARE,
    FEW_NEW_PHOTOS,
    Gaps,
    NewShare,
    log_odds,
    parse_new_share,
    share_weights,
)
from novelpair.inference.probabilities import Calibration, Candidates
from novelpair.inference.summary import Epoch, Summary
from novelpair.labels.schema import Field, Schema, fields_of
from novelpair.labels.vocabulary import Codes, Vocabulary


@dataclass(frozen=True)
class Prior:
    """A share of new pairs, with the calibration for it and how that did on held-out images."""

    share: float
    calibration: Calibration
    held_out: HeldOut


@dataclass(frozen=True, eq=False)
class Lineage:
    """What `train --from` needs to know of a model. One that was saved in format version 1 has the defaults."""

    settings: dict[str, Any] | None = None
    """As they were before validation chose some."""
    group: str | None = None
    new_share: NewShare = "auto"
    changed: float = 0.0
    """The share of cells that updates have added or removed since the model was measured."""
    blanks: dict[str, np.ndarray] = field(default_factory=dict)
    """For each field, short digests of the training images whose cell was blank."""


@dataclass(frozen=True, eq=False)
class TrainedHead:
    method: str
    settings: dict[str, Any]
    seed: int
    weights: dict[str, np.ndarray]
    """The method's parameters and buffers. Their names are a stored format."""
    feature_size: int
    schema: Schema
    vocabulary: Vocabulary
    seen: Codes
    """[S, 2]: the training pairs, sorted."""
    counts: np.ndarray
    """[S]: the training images of each seen pair."""
    prior: Prior
    """The one in force."""
    balanced: Prior
    """The one that values seen and unseen pairs alike."""
    summary: Summary
    image_digests: np.ndarray
    """Short digests of the training images, to notice when they are evaluated."""
    associations: dict[str, np.ndarray] = field(default_factory=dict)
    """For each field besides the pair, how its values go with the objects."""
    gaps: Gaps | None = None
    familiarity: Familiarity | None = None
    """Like `gaps`, None in a model that was saved in format version 1."""
    history: list[Epoch] = field(default_factory=list)
    lineage: Lineage = field(default_factory=Lineage)

    @property
    def calibration(self) -> Calibration:
        return self.prior.calibration

    @property
    def fields(self) -> tuple[Field, ...]:
        return fields_of(self.schema, self.vocabulary)

    def candidates(self, pairs: Codes | None = None) -> Candidates:
        """These pairs, or else every attribute with every object."""
        return Candidates.among(self.vocabulary, self.seen, pairs)

    def fingerprint(self) -> str:
        """Of everything that decides a score."""
        total = hashlib.sha256(ascii((self.method, sorted(self.settings.items()), self.vocabulary)).encode())
        for array in self.seen, *(self.weights[name] for name in sorted(self.weights)):
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()[:32]

    def with_new_share(self, new_share: NewShare) -> "TrainedHead":
        """For photos of which another share shows a new pair. "auto" keeps the one in force."""
        share = parse_new_share(new_share)
        if isinstance(share, str):
            return replace(self, prior=self.balanced) if share == "balanced" else self

        # The temperatures and thresholds are those measured for the nearer share.
        nearer = min(self.prior, self.balanced, key=lambda prior: abs(log_odds(prior.share) - log_odds(share)))
        held_out = nearer.held_out
        if self.gaps and self.gaps.is_new.sum() >= FEW_NEW_PHOTOS:
            bias = self.gaps.bias_for(share)
            held_out = replace(held_out, weights=share_weights(self.gaps.is_new, self.gaps.is_seen, share))
        else:
            bias = shifted_bias(nearer, share)
        return replace(self, prior=Prior(share, nearer.calibration.model_copy(update={"bias": bias}), held_out))


def shifted_bias(prior: Prior, share: float = BALANCED_SHARE) -> float:
    """By Bayes' rule, for want of held-out photos of new pairs."""
    calibration = prior.calibration
    return calibration.bias + calibration.pair.temperature * (log_odds(share) - log_odds(prior.share))


def outcomes_by_field(schema: Schema, held_out: HeldOut) -> dict[str, Outcomes]:
    pair = {schema.object: held_out.object, schema.attribute: held_out.attribute}
    return {name: outcomes for name, outcomes in pair.items() if name} | held_out.others
