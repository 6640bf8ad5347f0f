"""Scores every image with a model that was trained without it."""

from dataclasses import dataclass

import numpy as np
import torch

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import FeatureSpec
from novelpair.compute.devices import device_for_methods
from novelpair.errors import NovelpairError
from novelpair.inference.fields import association
from novelpair.inference.guessing import Guessed
from novelpair.inference.probabilities import Calibration, Candidates
from novelpair.inference.value_probabilities import value_log_probabilities
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, Codes, distinct_pairs, is_complete, positions
from novelpair.methods.auto import Auto, AutoSettings
from novelpair.methods.base import Task
from novelpair.progress import progress
from novelpair.training.calibration import Calibrator, ScoredFold
from novelpair.training.folds import photo_groups
from novelpair.training.loop import fit
from novelpair.training.torch_network import scorer_for

_FOLDS = 5
_LEAST_IMAGES = 4 * _FOLDS + 1
# The kernel regression's cost grows with the cube of its references, and every fold pays it.
_SETTINGS = AutoSettings(references=3000)


@dataclass(frozen=True)
class OutOfFold:
    """What the photos alone say, in the order of the rows."""

    log_probabilities: dict[str, np.ndarray]
    """[N, V] for each field. In a multi-valued one, that each value is in the cell."""
    own_pair_probabilities: np.ndarray
    """[N]: of the pair that the row has."""
    best_pairs: Codes
    best_pair_probabilities: np.ndarray


def cross_validate(images: EmbeddedDataset, features: FeatureSpec | None, seed: int, device: str) -> OutOfFold:
    schema = images.data.schema
    fold_of = _assign_folds(images, seed)
    folds = []
    with progress("Cross-validating", _FOLDS) as advance:
        for fold in range(_FOLDS):
            folds.append(_score_fold(images, fold_of == fold, features, seed, device))
            advance(1)
    calibration, guesses = Calibrator(schema, folds).fit(0.0, np.ones(len(fold_of), np.float32))
    place_among_folds = np.argsort(np.argsort(fold_of, kind="stable"))

    def in_row_order(parts: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts)[place_among_folds]

    by_fold = [value_log_probabilities(guessed, calibration, schema) for guessed in guesses]
    own_pairs = [_pair_probabilities(fold, guessed, calibration) for fold, guessed in zip(folds, guesses, strict=True)]
    return OutOfFold(
        log_probabilities={name: in_row_order([part[name] for part in by_fold]) for name in by_fold[0]},
        own_pair_probabilities=in_row_order(own_pairs),
        best_pairs=in_row_order([guessed.pair.pairs for guessed in guesses]),
        best_pair_probabilities=in_row_order([guessed.pair.pair_confidences for guessed in guesses]),
    )


def _assign_folds(images: EmbeddedDataset, seed: int) -> np.ndarray:
    """[N]: identical files and a product's photos share a fold. Those that have a whole pair are spread evenly."""
    distinct, group_of = np.unique(photo_groups(images, None), return_inverse=True)
    has_pair = np.isin(np.arange(len(distinct)), group_of[is_complete(images.data.labels)])
    if has_pair.sum() < _LEAST_IMAGES:
        raise NovelpairError(
            f"{images.data.source} has too few images to cross-validate. "
            f"Add some, to at least {_LEAST_IMAGES} with both an attribute and an object."
        )
    order = np.argsort(has_pair + np.random.default_rng(seed).random(len(distinct)))
    return np.argsort(order)[group_of] % _FOLDS


def _score_fold(
    images: EmbeddedDataset, is_held: np.ndarray, features: FeatureSpec | None, seed: int, device: str
) -> ScoredFold:
    """Trains on the other rows, with the usual weights of `auto`'s parts."""
    train = images.take(~is_held)
    held = images.take(is_held)
    data = train.data
    seen = distinct_pairs(data.labels)
    task = Task(data.vocabulary, torch.from_numpy(seen), images.vectors.shape[1], features, data.schema.others)
    method = fit(Auto, _SETTINGS, task, train, None, seed, device_for_methods(device)).method
    associations = {}
    for field in data.schema.others:
        labels = data.other_labels[field.name]
        associations[field.name] = association(data.labels[:, OBJECT], task.objects, labels, len(field.values))
    return ScoredFold(
        scorer=scorer_for(method, held.vectors),
        candidates=Candidates.among(data.vocabulary, seen),
        associations=associations,
        labels=held.data.labels,
        other_labels=dict(held.data.other_labels),
    )


def _pair_probabilities(fold: ScoredFold, guessed: Guessed, calibration: Calibration) -> np.ndarray:
    """[N]: of each row's own pair, summed over whatever is blank."""
    probabilities = np.ones(len(fold.labels))
    for column in ATTRIBUTE, OBJECT:
        rows = np.flatnonzero(fold.labels[:, column] != BLANK)
        probabilities[rows] = guessed.posterior.marginals[column][rows, fold.labels[rows, column]]

    own_pairs = distinct_pairs(fold.labels)
    own_column = positions(fold.labels, own_pairs)
    for tile in fold.scorer.tiles(own_pairs):
        columns = own_column[tile.rows] - tile.columns.start
        inside = np.flatnonzero((columns >= 0) & (columns < tile.scores.shape[1]))
        rows = tile.rows.start + inside
        logits = tile.scores[inside, columns[inside]] / calibration.pair.temperature
        probabilities[rows] = np.exp(logits - guessed.posterior.normalizers[rows])
    return np.minimum(probabilities, 1)
