"""A trained method as plain values and arrays: the part of a model that reads photos."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import Codes
from novelpair.pairs.familiarity import Familiarity
from novelpair.pairs.new_share import (
    BALANCED_SHARE,
    FEW_NEW_PHOTOS,
    Gaps,
    NewShare,
    log_odds,
    parse_new_share,
)
from novelpair.pairs.probabilities import Calibration, Candidates, Scaling


@dataclass(frozen=True)
class Prior:
    """A share of new pairs, with the calibration for it."""

    share: float
    calibration: Calibration


_UNCALIBRATED = Prior(BALANCED_SHARE, Calibration())


@dataclass(frozen=True, eq=False)
class TrainedHead:
    method: str
    settings: dict[str, Any]
    weights: dict[str, np.ndarray]
    """The method's parameters and buffers. Their names are a stored format."""
    feature_size: int
    schema: Schema
    """The fields and values that photos taught."""
    seen: Codes
    """[S, 2]: the training pairs, sorted."""
    associations: dict[str, np.ndarray]
    """For each field besides the pair, how its values go with the objects."""
    prior: Prior = _UNCALIBRATED
    """The one in force."""
    balanced: Prior = _UNCALIBRATED
    """The one that values seen and unseen pairs alike."""
    gaps: Gaps | None = None
    familiarity: Familiarity | None = None
    """Like `gaps`, None in a model of format 1."""

    @property
    def calibration(self) -> Calibration:
        return self.prior.calibration

    def scaling_of(self, field: Field) -> Scaling:
        of_pair = {self.schema.attribute: self.calibration.attribute, self.schema.object: self.calibration.object}
        return of_pair.get(field.name) or self.calibration.others.get(field.name, Scaling())

    def candidates(self, pairs: Codes | None = None) -> Candidates:
        """These pairs, or else every attribute with every object."""
        return Candidates.among(self.schema.vocabulary, self.seen, pairs)

    def fingerprint(self) -> str:
        """Of everything that decides a score."""
        total = hashlib.sha256(ascii((self.method, sorted(self.settings.items()), self.schema.vocabulary)).encode())
        for array in self.seen, *(self.weights[name] for name in sorted(self.weights)):
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()[:32]

    def with_new_share(self, new_share: NewShare) -> "TrainedHead":
        """For photos of which another share shows a new pair. "auto" keeps the one in force."""
        share = parse_new_share(new_share)
        if isinstance(share, str):
            return replace(self, prior=self.balanced) if share == "balanced" else self

        # The temperatures are those measured for the nearer share.
        nearer = min(self.prior, self.balanced, key=lambda prior: abs(log_odds(prior.share) - log_odds(share)))
        if self.gaps and self.gaps.is_new.sum() >= FEW_NEW_PHOTOS:
            bias = self.gaps.bias_for(share)
        else:
            bias = shifted_bias(nearer, share)
        return replace(self, prior=Prior(share, nearer.calibration.model_copy(update={"bias": bias})))


def shifted_bias(prior: Prior, share: float = BALANCED_SHARE) -> float:
    """By Bayes' rule, for want of held-out photos of new pairs."""
    calibration = prior.calibration
    return calibration.bias + calibration.pair.temperature * (log_odds(share) - log_odds(prior.share))
