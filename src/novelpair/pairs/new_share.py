"""The share of photos that are expected to show a new pair, and the bias on unseen pairs that follows from it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import Mask

NewShare = float | str
"""A share between 0 and 1, "auto" or "balanced"."""

ShareSource = Literal["validation", "estimated", "balanced", "given"]

BALANCED_SHARE = 0.5
_LEAST_SHARE = 0.002  # Keeps new pairs within reach where none are expected.
FEW_NEW_PHOTOS = 10


def parse_new_share(value: NewShare) -> NewShare:
    if value in ("auto", "balanced"):
        return value
    try:
        share = float(value)
    except ValueError:
        share = np.nan
    if not 0 <= share <= 1:
        raise NovelpairError(f'--new-share is "{value}". Give auto, balanced, or a share from 0 to 1 such as 0.05.')
    return share


def log_odds(share: float) -> float:
    share = min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
    return float(np.log(share / (1 - share)))


def share_weights(is_new: Mask, is_seen: Mask, share: float) -> np.ndarray:
    """Weights under which new pairs make up `share` of some photos. A photo that is neither has a blank, and gets 1."""
    weights = np.ones(len(is_new), np.float32)
    if is_new.any() and is_seen.any():
        total = is_new.sum() + is_seen.sum()
        weights[is_new] = share * total / is_new.sum()
        weights[is_seen] = (1 - share) * total / is_seen.sum()
    return weights


@dataclass(frozen=True)
class Gaps:
    """For each held-out photo, its best seen pair's score less its best unseen pair's."""

    values: np.ndarray
    is_new: Mask
    is_seen: Mask
    """Of the photo's true pair. A photo with a blank is neither."""

    def bias_for(self, share: float) -> float:
        """The bias at which this share of photos is tagged with a new pair, if this share shows one."""
        share = min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
        usable = (self.is_new | self.is_seen) & np.isfinite(self.values)
        if not usable.any():
            return 0.0
        weights = share_weights(self.is_new, self.is_seen, share)[usable].astype(np.float64)
        order = np.argsort(self.values[usable])
        # Each photo stands at the middle of its own weight, so a clean cut falls halfway between two photos.
        places = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        bias = float(np.interp(share, places, self.values[usable][order]))
        # Without photos of new pairs, a positive bias would only spoil right tags.
        return bias if self.is_new.any() else min(bias, 0.0)
