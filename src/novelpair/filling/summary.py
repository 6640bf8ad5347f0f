"""What to expect of a model, and how that was measured."""

from typing import Literal

from pydantic import BaseModel

from novelpair.pairs.new_share import ShareSource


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
        accepted: The share of photos for which the field is at least 0.9 sure.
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


class Summary(BaseModel, frozen=True):
    """How a model was trained, and what to expect of it.

    Attributes:
        images: The number of training rows.
        epochs: The epoch that each stage of training kept.
        validation: The figure that the `select` setting names. Where no held-out photo shows a new pair, the accuracy.
            None if no photo taught.
        refitted: Whether photos were held out to measure the model, which was then trained again with them.
        expected: The accuracy of each field, and on seen and new pairs.
        rules: What was learnt of how the fields go together, in words.
        change: How it compares with the model that it was trained from. None if there is nothing to compare.
        adaptation: In a model with an adapted backbone, what adapting gained.
    """

    images: int
    epochs: list[int]
    validation: float | None
    refitted: bool
    expected: Expected
    rules: list[str] = []
    change: Change | None = None
    adaptation: dict[str, object] | None = None

    def sentences(self) -> list[str]:
        """What to expect of seen and new pairs, in plain words."""
        expected = self.expected
        kinds = {"pairs seen in training": expected.seen, "new pairs": expected.new}
        lines = [_pair_sentence(kind, estimate) for kind, estimate in kinds.items() if estimate]
        if "new" in expected.undefined:
            lines.append(f"There is no figure for new pairs: {expected.undefined['new']}.")
        return [*lines, _SHARE_SENTENCES[expected.new_share_source].format(expected.new_share)]


_SHARE_SENTENCES = {
    "validation": "{:.1%} of photos are expected to show a new pair, going by the validation split. See --new-share.",
    "estimated": "{:.1%} of photos are expected to show a new pair, as that many have a pair that occurs only once. "
    "See --new-share.",
    "balanced": "New and seen pairs are valued alike (--new-share balanced), as suits a table with no rare pairs.",
    "given": "{:.1%} of photos are expected to show a new pair, as --new-share says.",
}


def _pair_sentence(kind: str, estimate: Estimate) -> str:
    pairs = "1 pair" if estimate.pairs == 1 else f"{estimate.pairs:,} pairs"
    return (
        f"On photos of {kind}, expect about {estimate.accuracy:.0f}% of tags to be exactly right (95% interval "
        f"{estimate.low:.0f} to {estimate.high:.0f}%, from {estimate.images:,} photos of {pairs})."
    )
