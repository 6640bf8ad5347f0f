"""Scores to probabilities over pairs, attributes and objects, in one pass over the tiles."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor

from novelpair.data.vocabulary import Codes
from novelpair.evaluation.protocols import Mask
from novelpair.evaluation.ranking import RULED_OUT, Best, Indices
from novelpair.training.scoring import Scorer

ANY_OBJECT = -1


class Scaling(BaseModel, frozen=True):
    """p = (1 − floor) · softmax(logit / temperature) + floor / choices. The floor allows for wrong labels."""

    temperature: float = 1.0
    floor: float = 0.0

    def floored(self, probabilities: Tensor, choices: Tensor | int) -> Tensor:
        return (1 - self.floor) * probabilities + self.floor / choices

    def of_marginals(self, marginals: Tensor) -> Tensor:
        """[N, C] calibrated, from sums of pair probabilities."""
        return self.floored((marginals.clamp(min=1e-30).log() / self.temperature).softmax(dim=1), marginals.shape[1])


class Calibration(BaseModel, frozen=True):
    bias: float = 0.0
    """Added to the score of every unseen pair."""
    pair: Scaling = Scaling()
    attribute: Scaling = Scaling()
    object: Scaling = Scaling()

    def logits(self, scores: Tensor, seen: Tensor) -> Tensor:
        """From scores [N, P] and a mask [P] of the seen pairs."""
        return torch.add(self.bias / self.pair.temperature * ~seen, scores, alpha=1 / self.pair.temperature)


@dataclass(frozen=True)
class Posterior:
    columns: Indices
    """[N, k] the best candidates."""
    confidences: Tensor
    """[N, k] theirs; 0 where an image has fewer than k candidates."""
    marginals: tuple[Tensor, Tensor]
    """[N, A] and [N, O]: sums of the softmax over pairs, not yet calibrated."""
    normalizers: Tensor
    """[N] log of the softmax's denominator."""


def posterior(
    scorer: Scorer,
    calibration: Calibration,
    pairs: Codes,
    seen: Mask,
    top_k: int = 1,
    objects: NDArray[np.int64] | None = None,
) -> Posterior:
    """Over the candidates `pairs`. `objects` [N] holds each image's known object, or ANY_OBJECT."""
    count, codes = len(scorer), torch.tensor(pairs)
    best, peaks = Best.empty(count, min(top_k, len(pairs))), torch.full((count, 1), RULED_OUT / 2)
    sums = [torch.zeros(count, size) for size in scorer.method.task.vocabulary.shape]
    known = torch.full((count, 1), ANY_OBJECT) if objects is None else torch.tensor(objects)[:, None]
    for rows, columns, scores in scorer.tiles(pairs):
        logits = calibration.logits(torch.from_numpy(scores), torch.from_numpy(seen[columns]))
        if objects is not None:
            logits.masked_fill_((known[rows] != ANY_OBJECT) & (known[rows] != codes[columns, 1]), RULED_OUT)
        peak = torch.maximum(peaks[rows], logits.amax(dim=1, keepdim=True))
        weights = (logits - peak).exp_()
        for column, total in enumerate(sums):
            total[rows].mul_((peaks[rows] - peak).exp()).index_add_(1, codes[columns, column], weights)
        peaks[rows] = peak
        best.absorb(rows, logits.numpy(), np.arange(columns.start, columns.start + scores.shape[1]))
    mass, top = sums[0].sum(dim=1, keepdim=True), torch.from_numpy(best.scores)
    by_object = codes[:, 1].bincount(minlength=sums[1].shape[1])
    choices = torch.where(known == ANY_OBJECT, len(pairs), by_object[known])
    confidences = calibration.pair.floored((top - peaks).exp() / mass, choices).clamp(max=1) * (top > RULED_OUT / 2)
    return Posterior(best.columns, confidences, (sums[0] / mass, sums[1] / mass), (peaks + mass.log())[:, 0])
