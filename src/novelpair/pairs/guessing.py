"""From a method's scores of pairs to the logits of every field. Tagging, calibration and search share this."""

from dataclasses import dataclass

import numpy as np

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


def calibrated(head: TrainedHead, field: Field, guessed: Guessed) -> tuple[np.ndarray, np.ndarray | None]:
    """The probabilities [N, V], and for a multi-valued field those [N] that the likeliest sets are exactly right."""
    logits = guessed.logits[field.name]
    scaling = head.scaling_of(field)
    if field.multi_valued:
        return sigmoid(logits / scaling.temperature), set_confidences(logits, best_sets(logits), scaling.temperature)
    probabilities = scaling.floored(np.exp(log_softmax(logits / scaling.temperature)), len(field.values))
    column = {head.schema.attribute: ATTRIBUTE, head.schema.object: OBJECT}.get(field.name)
    if column is not None:  # A label is at least as likely as a pair that has it.
        rows, labels = np.arange(len(logits)), logits.argmax(axis=1)
        of_pair = guessed.posterior.confidences[:, 0] * (guessed.pairs[:, column] == labels)
        probabilities[rows, labels] = np.maximum(probabilities[rows, labels], of_pair)
    return probabilities, None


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
