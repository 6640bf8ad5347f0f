"""From a method's scores of pairs to the logits of every field. Tagging, calibration and search share this."""

from dataclasses import dataclass

import numpy as np

from novelpair.filling.batch import FieldResult
from novelpair.labels.schema import Field, Labels, Schema, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, Codes
from novelpair.pairs.fields import FieldScores, best_sets, field_scores, set_confidences
from novelpair.pairs.probabilities import Candidates, KnownSides, Posterior, log_softmax, posterior, sigmoid
from novelpair.pairs.ranking import RULED_OUT
from novelpair.pairs.scoring import Scorer
from novelpair.pairs.trained_head import TrainedHead


@dataclass(frozen=True)
class Guessed:
    posterior: Posterior
    pairs: Codes
    """[N, 2]: each row's likeliest."""
    logits: dict[str, np.ndarray]
    """[N, V] for each field, before calibration."""


def guess(
    head: TrainedHead, scorer: Scorer, known: Labels | None = None, candidates: Candidates | None = None, top_k: int = 1
) -> Guessed:
    schema = head.schema
    candidates = candidates or head.candidates()
    known = {name: labels for name, labels in (known or {}).items() if has_label(labels).any()}
    others = field_scores(schema.others, head.associations, scorer.images[-1])
    sides = _known_sides(len(scorer), schema, others, known) if known else None
    result = posterior(scorer, head.calibration, candidates, top_k, sides)
    logits = {scores.field.name: scores.given_objects(result.marginals[OBJECT]) for scores in others}
    for name, column in (schema.object, OBJECT), (schema.attribute, ATTRIBUTE):
        if name:
            logits[name] = np.log(np.maximum(result.marginals[column], 1e-30))
    return Guessed(result, candidates.pairs[result.columns[:, 0]], logits)


def calibrated(head: TrainedHead, field: Field, guessed: Guessed) -> FieldResult:
    logits = guessed.logits[field.name]
    scaling = head.scaling_of(field)
    measured = np.full(len(logits), len(field.values) > 1)
    if field.multi_valued:
        labels = best_sets(logits)
        probabilities = sigmoid(logits / scaling.temperature)
        confidences = set_confidences(logits, labels, scaling.temperature)
        return FieldResult(probabilities, labels, confidences, measured, np.zeros(len(logits)))
    labels = logits.argmax(axis=1)
    probabilities = scaling.floored(np.exp(log_softmax(logits / scaling.temperature)), len(field.values))
    confidences = probabilities.max(axis=1)
    column = {head.schema.attribute: ATTRIBUTE, head.schema.object: OBJECT}.get(field.name)
    if column is not None:  # A label is at least as likely as a pair that has it.
        of_pair = guessed.posterior.confidences[:, 0] * (guessed.pairs[:, column] == labels)
        confidences = np.maximum(confidences, of_pair)
    return FieldResult(probabilities, labels, confidences, measured, np.zeros(len(logits)))


def _known_sides(rows: int, schema: Schema, others: list[FieldScores], known: Labels) -> KnownSides:
    """A known attribute or object rules out the rest. Another field's known cell makes some objects likelier."""

    def only_the_known(name: str | None, size: int) -> np.ndarray:
        labels = known.get(name or "", np.full(rows, BLANK))[:, None]
        return np.where((labels == BLANK) | (labels == np.arange(size)), 0, RULED_OUT).astype(np.float32)

    attributes = only_the_known(schema.attribute, schema.vocabulary.shape[ATTRIBUTE])
    objects = only_the_known(schema.object, schema.vocabulary.shape[OBJECT])
    for scores in others:
        if scores.field.name in known:
            objects += scores.evidence(known[scores.field.name])
    return KnownSides(attributes, objects)
