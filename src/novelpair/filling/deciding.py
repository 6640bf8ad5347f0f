"""Which value each cell is offered, which cells are sure enough to fill, and which are meant to stay blank.

Nothing here raises a probability. What the user rules out, and what a tree lacks, is only passed over.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from novelpair.evidence.source import Evidence
from novelpair.filling.applicability import LEAST_TO_APPLY
from novelpair.filling.bars import USUAL_BAR
from novelpair.filling.combinations import possible_values
from novelpair.filling.predictor import Predicted, Predictor
from novelpair.labels.schema import (
    NOT_APPLICABLE,
    Field,
    Labels,
    as_mask,
    blanked,
    cell_values,
    has_label,
    placeholders_among,
)
from novelpair.labels.vocabulary import BLANK, Mask, fold
from novelpair.text.mentions import PATH_STEP, has_paths
from novelpair.text.spelling import style_of


@dataclass(frozen=True)
class Decision:
    """What was decided for one field. Each array has an entry for each product."""

    labels: np.ndarray
    """The likeliest of the model's own values that may be suggested."""
    copied: np.ndarray
    """A new value from the text, which is suggested in its place. Otherwise an empty string."""
    confidences: np.ndarray
    eligible: Mask
    """Whether nothing but its confidence could keep the cell from being accepted."""
    accepted: Mask
    applies: Mask

    def values(self, field: Field) -> list[list[str]]:
        """The suggestions by name."""
        return [[new] if new else own for new, own in zip(self.copied, cell_values(field, self.labels), strict=True)]


def decide(predictor: Predictor, predicted: Predicted, bars: Mapping[str, float]) -> dict[str, Decision]:
    """A cell is accepted if it clears its bar by itself, and agrees with the given cells and those accepted before it.

    A bar of 0 accepts whatever applies.
    """
    given = predicted.products.cells
    fields = [field for field in predictor.schema.fields if field.name in predicted.fields]
    probabilities = {field.name: _permitted(predictor, predicted, field) for field in fields}
    chosen = _on_paths(predictor, probabilities, given)
    # An unfamiliar photo is no ground for doubt in a row whose text can speak.
    is_familiar = ~predicted.unfamiliar | predicted.products.has_text
    settled = dict(given)
    decisions = {}
    for field in sorted(fields, key=lambda field: -len(field.values)):
        name = field.name
        result = predicted.fields[name]
        bar = bars[name]
        is_given = has_label(given[name])
        labels, confidences = result.labels, result.set_confidences
        copied = np.full(len(labels), "", object)
        if confidences is None:
            labels, confidences = _best_value(field, probabilities[name], chosen.get(name), bar)
            if _is_open(predictor, name):
                is_copied = result.copied_probabilities > confidences
                copied[is_copied] = list(map(style_of(field.values).spell, result.copied[is_copied]))
                confidences = np.maximum(confidences, result.copied_probabilities)

        applicability = _applicability(predictor, predicted, name)
        is_chosen = as_mask(labels, len(field.values)) & (copied == "")[:, None]
        is_absent = is_chosen[:, np.array(field.values, object) == NOT_APPLICABLE].any(axis=1)
        applies = (applicability >= LEAST_TO_APPLY) & ~(is_absent & (confidences >= bar) & result.measured)
        confidences = np.where(is_given, 1, confidences.clip(0, 1) * applicability)
        eligible = (result.measured & is_familiar) | (bar == 0)
        for tree in (tree for tree in predictor.fitted.trees if name in tree.fields):
            eligible |= tree.follows_from_given(name, given)
        eligible &= ~is_absent & ~(is_chosen & ~_suggestible(predictor, field)).any(axis=1)
        if predictor.combinations and not field.multi_valued:
            has_some_value = possible_values(predictor.combinations, field, given).any(axis=1)
            applies &= has_some_value | (name == predictor.schema.object)  # Every product is of some type.
            eligible &= (copied != "") | (is_chosen & possible_values(predictor.combinations, field, settled)).any(
                axis=1
            )
        eligible = (eligible & applies) | is_given
        accepted = eligible & (confidences >= bar)
        settled[name] = blanked(labels, ~accepted | (copied != ""))
        decisions[name] = Decision(labels, copied, confidences, eligible, accepted, applies | is_given)
    return {field.name: decisions[field.name] for field in fields}


def _suggestible(predictor: Predictor, field: Field) -> Mask:
    """[V]: neither a word for "nobody has said", nor outside the user's list."""
    listed = predictor.fitted.listed.get(field.name)
    return _suggestible_values(field.values, None if listed is None else tuple(listed))


@functools.lru_cache(256)
def _suggestible_values(values: tuple[str, ...], listed: tuple[str, ...] | None) -> Mask:
    permitted = set(values) - set(placeholders_among(set(values))) if listed is None else {*listed, NOT_APPLICABLE}
    return np.array([value in permitted for value in values], bool)


def _permitted(predictor: Predictor, predicted: Predicted, field: Field) -> np.ndarray:
    """The probabilities [N, V], with -1 for a value that may not be suggested."""
    given = predicted.products.cells
    is_possible = _suggestible(predictor, field)
    if predictor.combinations and not field.multi_valued:
        is_possible = is_possible & possible_values(predictor.combinations, field, given)
    probabilities = predicted.fields[field.name].probabilities
    if is_possible.all():
        return probabilities
    return np.where(is_possible | has_label(given[field.name])[:, None], probabilities, np.float32(-1))


def _is_allowed_by_list(predictor: Predictor, *names: str) -> bool:
    return any(listed.allowed and set(names) <= set(listed.fields) for listed in predictor.combinations)


def _is_open(predictor: Predictor, name: str) -> bool:
    """Whether the field takes new values. A level of a tree does not, for a new one is on no path."""
    is_level = any(name in tree.fields for tree in predictor.fitted.trees) or has_paths(
        predictor.schema.field(name).values
    )
    return not (name in predictor.fitted.closed or is_level or _is_allowed_by_list(predictor, name))


def _applicability(predictor: Predictor, predicted: Predicted, name: str) -> np.ndarray:
    """What the user allows replaces what was learnt."""
    learnt = predictor.fitted.applicability
    if (
        learnt
        and name in learnt.fields
        and not _is_allowed_by_list(predictor, name, learnt.fields[name].type_field or "")
    ):
        return predicted.applicability[name]
    return np.ones(len(predicted.products))


def _on_paths(predictor: Predictor, probabilities: Mapping[str, np.ndarray], given: Labels) -> Labels:
    """The values that the trees choose, for their own fields. BLANK leaves the choice free."""
    chosen = dict(given)
    levels = set()
    for tree in (tree for tree in predictor.fitted.trees if set(tree.fields) <= set(probabilities)):
        if any(listed.allowed and len(set(listed.fields) & set(tree.fields)) > 1 for listed in predictor.combinations):
            continue
        paths, is_covered = tree.best_paths(probabilities, chosen)
        for name, values in zip(tree.fields, paths.T, strict=True):
            chosen[name] = np.where(is_covered & (chosen[name] == BLANK), values, chosen[name])
            levels.add(name)
    return {name: chosen[name] for name in levels}


def _best_value(
    field: Field, probabilities: np.ndarray, chosen: np.ndarray | None, bar: float
) -> tuple[np.ndarray, np.ndarray]:
    """With its probability. Where the values are paths, a sure ancestor stands in for a value that is not sure."""
    rows = np.arange(len(probabilities))
    labels = probabilities.argmax(axis=1)
    if chosen is not None:
        return np.where(chosen == BLANK, labels, chosen), probabilities[rows, np.where(chosen == BLANK, labels, chosen)]
    confidences = probabilities[rows, labels]
    if has_paths(field.values):
        descendants, depths = _descendants(field.values)
        totals = np.where(probabilities < 0, 0, (descendants @ np.maximum(probabilities, 0).T).T)
        deepest = np.where(totals >= bar, depths, 0).argmax(axis=1)
        climbs = (confidences < bar) & (totals[rows, deepest] >= bar)
        return np.where(climbs, deepest, labels), np.where(climbs, totals[rows, deepest], confidences)
    return labels, confidences


@functools.lru_cache(256)
def _descendants(values: tuple[str, ...]) -> tuple[csr_array, np.ndarray]:
    """[V, V]: which values each one is, or is an ancestor of. With each one's number of steps."""
    paths = [tuple(PATH_STEP.split(fold(value))) for value in values]
    index_of = {path: index for index, path in enumerate(paths)}
    ancestors = ((path[:depth], index) for index, path in enumerate(paths) for depth in range(1, len(path) + 1))
    entries = np.array([(index_of[path], index) for path, index in ancestors if path in index_of]).T
    matrix = csr_array((np.ones(entries.shape[1], np.float32), tuple(entries)), shape=(len(values), len(values)))
    return matrix, np.array(list(map(len, paths)))


def explain(predictor: Predictor, predicted: Predicted, field: Field, decision: Decision, rows: Mask) -> list[Evidence]:
    """What speaks for the suggestion, in these rows. A set is explained by its likeliest value."""
    values = predicted.fields[field.name].probabilities.argmax(axis=1) if field.multi_valued else decision.labels
    is_copied = decision.copied != ""
    evidence = predictor.evidence(predicted.products, field, np.where(rows & ~is_copied, values, BLANK))
    for row in np.flatnonzero(is_copied).tolist():
        evidence[row] = Evidence(predicted.fields[field.name].copied[row].split())
    return evidence


def ranked_values(predictor: Predictor, predicted: Predicted, field: Field) -> dict[str, float]:
    """What one product may be offered, with the probabilities. The suggestion comes first, and then the likeliest."""
    probabilities = _permitted(predictor, predicted, field)[0]
    offered = {value: float(own) for value, own in zip(field.values, probabilities, strict=True) if own >= 0}
    result = predicted.fields[field.name]
    if result.copied[0] and _is_open(predictor, field.name):
        offered.setdefault(style_of(field.values).spell(result.copied[0]), float(result.copied_probabilities[0]))
    suggested = decide(predictor, predicted, dict.fromkeys(predicted.fields, USUAL_BAR))[field.name].values(field)[0]
    return dict(sorted(offered.items(), key=lambda item: (item[0] not in suggested, -item[1])))
