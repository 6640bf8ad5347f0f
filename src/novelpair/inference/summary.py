"""What to expect of a model, how that was measured, and how training went."""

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


class Estimate(BaseModel, frozen=True):
    """Top-1 accuracy in percent among every attribute × object, with a 95% interval."""

    accuracy: float
    low: float
    high: float
    images: int
    pairs: int


class Coverage(BaseModel, frozen=True):
    """Percent of images that get each outcome at one precision."""

    precision: float
    pair: float
    object: float
    attribute: float
    review: float


class Summary(BaseModel, frozen=True):
    images: int
    """Trained on."""
    epochs: list[int]
    """Kept by each stage of training."""
    validation: float
    """The figure that the `select` setting names."""
    refitted: bool
    """Whether the estimates come from a split made for the purpose, after which all its images were trained on."""
    seen: Estimate | None
    unseen: Estimate | None
    coverage: list[Coverage]

    def sentences(self) -> list[str]:
        lines = [
            f"On photos of {kind}, expect about {estimate.accuracy:.0f}% of tags to be exactly right (95% interval "
            f"{estimate.low:.0f} to {estimate.high:.0f}%, from {estimate.images:,} photos "
            f"of {estimate.pairs:,} pair{'s' * (estimate.pairs > 1)})."
            for kind, estimate in (("pairs seen in training", self.seen), ("new pairs", self.unseen))
            if estimate
        ]
        lines += [
            f"With --min-precision 0.9, expect {row.pair:.0f}% of photos to get a full tag, "
            f"{row.object:.0f}% the object alone, {row.attribute:.0f}% the attribute alone "
            f"and {row.review:.0f}% to be marked for review."
            for row in self.coverage
            if row.precision == 0.9
        ]
        if self.refitted:
            source = (
                "The data had no validation split with seen and unseen pairs, so a split was made: some pairs and "
                "photos were held out to measure this, and the model was then refitted with them."
            )
        else:
            source = "These figures are from the validation split, which also tuned the model, so they lean high."
        return [*lines, source]
