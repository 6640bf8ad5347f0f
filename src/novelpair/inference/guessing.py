"""Every field's likeliest value and its confidence, as arrays. Tagging, calibration and evaluation share this."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from novelpair.inference.fields import FieldScores, best_values, field_scores
from novelpair.inference.probabilities import (
    Calibration,
    Candidates,
    Evidence,
    Guesses,
    Posterior,
    Scaling,
    best_guesses,
    posterior,
)
from novelpair.inference.ranking import RULED_OUT
from novelpair.inference.scoring import Scorer
from novelpair.labels.schema import Schema, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT

KnownLabels = Mapping[str, np.ndarray]
"""The cells that the images already have, by field, coded as a data set's labels are."""


@dataclass(frozen=True)
class Guessed:
    posterior: Posterior
    pair: Guesses
    other_logits: dict[str, np.ndarray]
    """[N, V] for each field besides the pair, before calibration."""
    labels: dict[str, np.ndarray]
    confidences: dict[str, np.ndarray]
    """Like `labels`, for every field. A known cell is repeated, with a confidence of 1."""


def guess(
    scorer: Scorer,
    calibration: Calibration,
    candidates: Candidates,
    schema: Schema,
    associations: dict[str, np.ndarray],
    top_k: int = 1,
    known: KnownLabels | None = None,
) -> Guessed:
    known = {name: labels for name, labels in (known or {}).items() if has_label(labels).any()}
    others = field_scores(schema.others, associations, scorer.images[-1])
    evidence = _evidence(len(scorer), candidates, schema, others, known) if known else None
    result = posterior(scorer, calibration, candidates, top_k, evidence)
    return decide(result, logits_given_objects(others, result), calibration, candidates, schema, known)


def logits_given_objects(others: list[FieldScores], result: Posterior) -> dict[str, np.ndarray]:
    return {scores.field.name: scores.given_objects(result.marginals[OBJECT]) for scores in others}


def decide(
    result: Posterior,
    other_logits: dict[str, np.ndarray],
    calibration: Calibration,
    candidates: Candidates,
    schema: Schema,
    known: KnownLabels,
) -> Guessed:
    """The last step of `guess`, which calibration repeats once it has each field's temperature."""
    pair = best_guesses(result, calibration, candidates)
    labels = {}
    confidences = {}
    # These are views, so what is known reaches `pair` too.
    for name, column in (schema.object, OBJECT), (schema.attribute, ATTRIBUTE):
        if name:
            labels[name] = pair.labels[:, column]
            confidences[name] = pair.label_confidences[:, column]
    for field in schema.others:
        scaling = calibration.others.get(field.name, Scaling())
        labels[field.name], confidences[field.name] = best_values(field, other_logits[field.name], scaling)
    for name, given in known.items():
        rows = has_label(given)
        labels[name][rows] = given[rows]
        confidences[name][rows] = 1
    return Guessed(result, pair, other_logits, labels, confidences)


def _evidence(
    images: int, candidates: Candidates, schema: Schema, others: list[FieldScores], known: KnownLabels
) -> Evidence:
    """A known attribute or object rules out the rest. Another field's known cell makes some objects likelier."""

    def only_the_known(name: str | None, size: int) -> np.ndarray:
        labels = known.get(name or "", np.full(images, BLANK))[:, None]
        return np.where((labels == BLANK) | (labels == np.arange(size)), 0, RULED_OUT).astype(np.float32)

    attributes = only_the_known(schema.attribute, candidates.shape[ATTRIBUTE])
    objects = only_the_known(schema.object, candidates.shape[OBJECT])
    for scores in others:
        if scores.field.name in known:
            objects += scores.evidence(known[scores.field.name])
    return Evidence(attributes, objects)
