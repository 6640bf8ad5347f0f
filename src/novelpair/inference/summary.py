"""What to expect of a model, how that was measured, and how training went."""

from typing import Literal

from pydantic import BaseModel

ShareSource = Literal["validation", "estimated", "balanced", "given"]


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
    """How often the best tag is exactly right, among every attribute with every object.

    Attributes:
        accuracy: In percent.
        low: The lower end of its 95% interval.
        high: The upper end.
        images: The held-out images that it was measured on.
        pairs: The pairs that they show.
    """

    accuracy: float
    low: float
    high: float
    images: int
    pairs: int


class FieldEstimate(BaseModel, frozen=True):
    """How often one field is right. Shares are in percent.

    Attributes:
        accuracy: The share of photos whose value is right. For a multi-valued field, the whole set must be.
        low: The lower end of its 95% interval.
        high: The upper end.
        images: The held-out images that it was measured on.
        commonest: The accuracy of always guessing the commonest value.
        accepted: The share of photos for which the field is accepted at a precision of 0.9.
        f1: The micro-averaged F1 over values, for a multi-valued field.
    """

    accuracy: float
    low: float
    high: float
    images: int
    commonest: float
    accepted: float
    f1: float | None = None


class Expected(BaseModel, frozen=True):
    """What the next photos should give.

    Attributes:
        fields: An estimate for each field.
        seen: For photos of a pair that training had.
        new: For photos of a pair that it lacked.
        new_share: The share of photos, from 0 to 1, that is expected to show a new pair.
        new_share_source: Where that share came from: "validation", "estimated", "balanced" or "given".
        undefined: Why each missing estimate is None, by its dotted name.
    """

    fields: dict[str, FieldEstimate | None]
    seen: Estimate | None
    new: Estimate | None
    new_share: float
    new_share_source: ShareSource
    undefined: dict[str, str] = {}


class Coverage(BaseModel, frozen=True):
    """The percent of images that get each status at one precision.

    Attributes:
        precision: The precision asked for.
        pair: Get a full tag.
        object: Get the object alone.
        attribute: Get the attribute alone.
        review: Get none.
    """

    precision: float
    pair: float
    object: float
    attribute: float
    review: float


class FieldChange(BaseModel, frozen=True):
    """One field before and after `train --from`, in percent. For a multi-valued field, the whole set must be right.

    Attributes:
        images: The held-out photos that have a value.
        before: The earlier model's accuracy.
        after: The new model's.
        low: The lower end of the 95% interval of after minus before.
        high: The upper end.
    """

    images: int
    before: float
    after: float
    low: float
    high: float


class Change(BaseModel, frozen=True):
    """An earlier model and the one that was trained from it, on the same cells, which neither had learnt.

    Attributes:
        source: Where the cells are from: the "val" or "test" split, or a part of the "new" cells.
        fields: The figures of each field that has such cells.
    """

    source: Literal["val", "test", "new"]
    fields: dict[str, FieldChange]


class Adaptation(BaseModel, frozen=True):
    """What `--adapt` gained on held-out photos.

    Attributes:
        epochs: How often the backbone saw each training photo.
        figure: What was compared: "mean field accuracy", or the figure that the `select` setting names.
        frozen: That figure with the frozen backbone.
        adapted: That figure with the adapted one.
        kept: Whether the model has the adapted backbone.
    """

    epochs: int
    figure: str
    frozen: float
    adapted: float
    kept: bool

    def sentence(self) -> str:
        """The outcome in plain words."""
        verdict = (
            "The model has the adapted backbone." if self.kept else "That is no gain, so the frozen backbone is kept."
        )
        return f"Adapting took the held-out {self.figure} from {self.frozen:.1f} to {self.adapted:.1f}. {verdict}"


class Summary(BaseModel, frozen=True):
    """How a model was trained, and what to expect of it.

    Attributes:
        images: The number of training images.
        epochs: The epoch that each stage of training kept.
        validation: The figure that the `select` setting names. Where no held-out photo shows a new pair, the accuracy.
        refitted: Whether photos were held out to measure the model, which was then trained again with them.
        seen: The accuracy on photos of seen pairs.
        unseen: The accuracy on photos of new pairs.
        coverage: What gets a tag at precisions of 0.8, 0.9 and 0.95.
        expected: Each field's accuracy, and the share of new pairs. None for a model saved in format version 1.
        updated: Whether it continued from an earlier model, whose estimates and confidences it keeps.
        change: How it compares with the model that it was trained from. None if there is nothing to compare.
        adaptation: What adapting the backbone gained. None if it was not asked for.
    """

    images: int
    epochs: list[int]
    validation: float
    refitted: bool
    seen: Estimate | None
    unseen: Estimate | None
    coverage: list[Coverage]
    expected: Expected | None = None
    updated: bool = False
    change: Change | None = None
    adaptation: Adaptation | None = None

    def sentences(self) -> list[str]:
        """All of it in plain words."""
        lines = []
        if self.expected:
            lines += [_field_sentence(name, estimate) for name, estimate in self.expected.fields.items()]
        if self.seen:
            lines.append(_pair_sentence("pairs seen in training", self.seen))
        if self.unseen:
            lines.append(_pair_sentence("new pairs", self.unseen))
        if self.expected:
            if "new" in self.expected.undefined:
                lines.append(f"There is no figure for new pairs: {self.expected.undefined['new']}.")
            lines.append(_SHARE_SENTENCES[self.expected.new_share_source].format(self.expected.new_share))
        else:
            lines += [_coverage_sentence(row) for row in self.coverage if row.precision == 0.9]
        if self.updated:
            lines.append("These figures are the earlier model's. They are measured anew once a fifth of cells are new.")
        elif self.refitted:
            lines.append("Some photos were held out to measure this. The model was then trained again with them.")
        else:
            lines.append("These figures are from the validation split, which also tuned the model, so they lean high.")
        return lines


_SHARE_SENTENCES = {
    "validation": "{:.1%} of photos are expected to show a new pair, as in the validation split. See --new-share.",
    "estimated": "{:.1%} of photos are expected to show a new pair, as that many have a pair that occurs only once. "
    "See --new-share.",
    "balanced": "New and seen pairs are valued alike (--new-share balanced), as suits a table with no rare pairs.",
    "given": "{:.1%} of photos are expected to show a new pair, as --new-share says.",
}


def _field_sentence(name: str, estimate: FieldEstimate | None) -> str:
    if estimate is None:
        return f"{name}: not measured, because no held-out photo has a value."
    f1 = "" if estimate.f1 is None else f", F1 {estimate.f1:.0f}"
    return (
        f"{name}: expect {estimate.accuracy:.0f}% right (95% interval {estimate.low:.0f} to {estimate.high:.0f}%{f1}). "
        f"Always guessing the commonest value gives {estimate.commonest:.0f}%. "
        f"--min-precision 0.9 accepts {estimate.accepted:.0f}%."
    )


def _pair_sentence(kind: str, estimate: Estimate) -> str:
    pairs = "1 pair" if estimate.pairs == 1 else f"{estimate.pairs:,} pairs"
    return (
        f"On photos of {kind}, expect about {estimate.accuracy:.0f}% of tags to be exactly right (95% interval "
        f"{estimate.low:.0f} to {estimate.high:.0f}%, from {estimate.images:,} photos of {pairs})."
    )


def _coverage_sentence(row: Coverage) -> str:
    return (
        f"With --min-precision 0.9, expect {row.pair:.0f}% of photos to get a full tag, {row.object:.0f}% the object "
        f"alone, {row.attribute:.0f}% the attribute alone and {row.review:.0f}% to be marked for review."
    )
