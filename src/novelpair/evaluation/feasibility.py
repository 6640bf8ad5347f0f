"""The open world's feasibility mask, as in CompCos (Mancini et al. 2021) and CSP (Nayak et al. 2023)."""

import math
from dataclasses import dataclass

import numpy as np

from novelpair.backbones.encoders.text import word_vectors
from novelpair.errors import NovelpairError
from novelpair.evaluation.sweep import Floats, Sweep
from novelpair.evaluation.targets import Targets
from novelpair.labels.vocabulary import Codes, Vocabulary
from novelpair.pairs.ranking import Best, Tiles

_THRESHOLDS = 50


@dataclass(frozen=True)
class Feasibility:
    """Which unseen pairs to rule out."""

    words: str
    """A GloVe-format file or a text encoder."""
    threshold: float | None
    """None until it is chosen on validation."""

    def table(self, vocabulary: Vocabulary, seen: Codes) -> Floats:
        """[attributes, objects]: how like each pair is to the seen pairs that share one of its labels."""
        vectors = word_vectors(self.words, [*vocabulary.attributes, *vocabulary.objects]).astype(float)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        attributes, objects = np.split(vectors, [len(vocabulary.attributes)])
        by_object = np.full(vocabulary.shape, -1.0)
        by_attribute = np.full(vocabulary.shape, -1.0)
        for attribute, object_ in seen:
            by_object[attribute] = np.maximum(by_object[attribute], objects @ objects[object_])
            by_attribute[:, object_] = np.maximum(by_attribute[:, object_], attributes @ attributes[attribute])
        return (by_object + by_attribute) / 2


def asked_for(words: str | None, threshold: float | None, has_open_world: bool) -> Feasibility | None:
    """Checks the user's options."""
    if words is None:
        if threshold is not None:
            raise NovelpairError("A feasibility threshold needs word vectors. Name them with --feasibility.")
        return None
    if not has_open_world:
        raise NovelpairError("The feasibility mask is for the open world. Add --world open.")
    if threshold is not None and not -1 <= threshold <= 1:
        raise NovelpairError(f"The feasibility threshold is a cosine, from -1 to 1, and cannot be {threshold}.")
    return Feasibility(words, threshold)


def of_columns(table: Floats, targets: Targets) -> Floats:
    """Seen pairs pass any threshold, and pairs with a label that the model lacks pass none."""
    values = np.full(len(targets.known), -math.inf)
    attributes, objects = targets.columns.pairs[targets.known].T
    values[targets.known] = table[attributes, objects]
    values[targets.columns.seen] = math.inf
    return values


def best_threshold(tiles: Tiles, targets: Targets, values: Floats) -> float:
    """Of 50 even steps over the unseen pairs' values, the one with the best top-1 AUC. Of equals, the lowest.

    Each step down only adds candidates, so every pair is scored once.
    """
    images = len(targets.truth)
    is_seen = targets.columns.seen[targets.truth]
    waiting = np.isfinite(values)
    if not waiting.any():
        return -1.0
    seen = Best.among(tiles, np.flatnonzero(targets.columns.seen), images, 1)
    unseen = Best.empty(images, 1)
    areas = {}
    for threshold in np.linspace(values[waiting].max(), values[waiting].min(), _THRESHOLDS).tolist():
        admitted = waiting & (values >= threshold)
        waiting &= ~admitted
        unseen = unseen.merge(Best.among(tiles, np.flatnonzero(admitted), images, 1))
        seen_accuracy, unseen_accuracy = Sweep.of(seen, unseen, targets.truth, is_seen).field_curve()
        areas[threshold] = float(np.trapezoid(seen_accuracy, unseen_accuracy))
    return max(sorted(areas), key=areas.__getitem__)
