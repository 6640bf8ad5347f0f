"""Which cells are sure enough to fill, and which are meant to stay blank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from novelpair.errors import NovelpairError, suggestion
from novelpair.filling.predictor import Predicted, Predictor
from novelpair.labels.schema import NOT_APPLICABLE, Field, as_mask, blanked, has_label, is_placeholder
from novelpair.labels.vocabulary import Mask, fold

USUAL_BAR = 0.9

MinPrecision = float | Mapping[str, float]
"""One bar for every field, or one for each by name. The name "*" stands for the fields that are not named."""


@dataclass(frozen=True)
class Decision:
    """Of one field, for each row."""

    labels: np.ndarray
    confidences: np.ndarray
    eligible: Mask
    """Whether nothing but its confidence could keep the cell from being accepted."""
    accepted: Mask
    applies: Mask


def decide(predictor: Predictor, predicted: Predicted, bars: Mapping[str, float]) -> dict[str, Decision]:
    """A cell is accepted if it clears its bar by itself, and agrees with the given cells and those accepted before it.

    A bar of 0 accepts whatever applies.
    """
    settled = dict(predicted.batch.known)
    # An unfamiliar photo is no ground for doubt in a row whose text can speak.
    is_familiar = ~predicted.unfamiliar | (predicted.batch.has_text & bool(predictor.schema.text))
    decisions = {}
    for field in sorted(predictor.schema.fields, key=lambda field: -len(field.values)):
        result = predicted.fields[field.name]
        bar = bars[field.name]
        is_given = has_label(settled[field.name])
        chosen = as_mask(result.labels, len(field.values))
        present, absent = _applicability(predictor, predicted, field)
        confidences = np.where(is_given, 1, result.confidences * present)
        confidences[_overrules_text(predictor, predicted, field) & ~is_given] *= 0.5
        applies = absent < max(bar, 0.5)
        is_absent = chosen[:, np.array(field.values) == NOT_APPLICABLE].any(axis=1)
        applies &= ~(is_absent & (confidences >= bar) & result.measured)
        eligible = (result.measured & is_familiar) | (bar == 0)
        for rule in (rule for rule in predictor.rules.dependences if rule.field == field.name):
            eligible |= rule.decides(predicted.batch.known)
        eligible &= ~is_absent & ~chosen[:, list(map(is_placeholder, field.values))].any(axis=1)
        if not field.multi_valued:
            has_some_value = predictor.rules.possible(field.name, len(field.values), predicted.batch.known).any(axis=1)
            applies &= has_some_value | (field.name == predictor.schema.object)  # Every product is of some kind.
            eligible &= (chosen & predictor.rules.possible(field.name, len(field.values), settled)).any(axis=1)
        eligible = (eligible & applies) | is_given
        accepted = eligible & (confidences >= bar)
        settled[field.name] = blanked(result.labels, ~accepted)
        decisions[field.name] = Decision(result.labels, confidences, eligible, accepted, applies | is_given)
    return {field.name: decisions[field.name] for field in predictor.schema.fields}


def _overrules_text(predictor: Predictor, predicted: Predicted, field: Field) -> Mask:
    """The rows whose text names only other values, in a field whose held-out rows gave no ground to doubt a name."""
    combiner = predictor.fitted.combiners.get(field.name)
    named = predicted.scores.get(field.name, {}).get("named")
    if named is None or not (combiner and combiner.names_hold):
        return np.zeros(len(predicted.batch), bool)
    chosen = as_mask(predicted.fields[field.name].labels, len(field.values))
    return named.max(axis=1) > (named * chosen).max(axis=1)


def _applicability(predictor: Predictor, predicted: Predicted, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """[N] each: the probability that a row has the field if its kind is among the model's, and that it has not."""
    for rule in predictor.rules.applicabilities:
        if rule.field == field.name:
            kinds = predicted.fields[rule.kind].probabilities
            present = kinds @ rule.probabilities / np.maximum(kinds.sum(axis=1), 1e-30)
            return present, kinds @ (1 - rule.probabilities)
    return np.ones(len(predicted.batch)), np.zeros(len(predicted.batch))


def parse_precisions(entries: Sequence[str] | None) -> dict[str, float] | None:
    """Each entry is C=P for one field, or P for those that are not named, which comes under "*"."""
    precisions: dict[str, float] = {}
    for entry in entries or ():
        name, _, share = entry.rpartition("=")
        name = name.strip() or "*"
        if fold(name) in map(fold, precisions):
            raise NovelpairError(f'--min-precision "{entry}" repeats an earlier one. Give each field one precision.')
        try:
            precisions[name] = float(share)
        except ValueError:
            raise NovelpairError(
                f'--min-precision is "{entry}". Give a share such as 0.9, or one for a column such as colour=0.9.'
            ) from None
    return precisions or None


def bars_by_field(wanted: MinPrecision | None, fields: Sequence[Field]) -> dict[str, float]:
    given = dict(wanted) if isinstance(wanted, Mapping) else {"*": USUAL_BAR if wanted is None else wanted}
    for bar in given.values():
        if not 0 <= bar < 1:
            raise NovelpairError(f"--min-precision is {bar}. Give a share from 0 to below 1, such as 0.9.")
    bars = dict.fromkeys((field.name for field in fields), given.pop("*", USUAL_BAR))
    by_folded = {fold(name): name for name in bars}
    for name, bar in given.items():
        if fold(name) not in by_folded:
            raise NovelpairError(f'--min-precision names "{name}", which is no field. {suggestion(name, bars)}')
        bars[by_folded[fold(name)]] = bar
    return bars
