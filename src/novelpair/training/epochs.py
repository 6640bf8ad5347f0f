"""The record of one epoch of training."""

from pydantic import BaseModel


class Epoch(BaseModel, frozen=True):
    """One epoch of training.

    Attributes:
        stage: Counted from 1. Only alternating training has a second.
        epoch: Counted from 1 within its stage.
        losses: Each weighted term's mean over the epoch's batches.
        validation: The figure that chose the checkpoint, or None if the epoch was not validated.
    """

    stage: int
    epoch: int
    losses: dict[str, float]
    validation: float | None = None
