"""Finds labels that are probably wrong: those that a model which never saw the image finds least likely."""

import dataclasses
import math
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import torch

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.backbones.spec import FeatureSpec, spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.datasets.dataset import Dataset, labels_by_field
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import Warnings
from novelpair.errors import NovelpairError
from novelpair.inference.fields import association, is_right, set_confidences
from novelpair.inference.guessing import Guessed
from novelpair.inference.probabilities import Calibration, Candidates
from novelpair.inference.ranking import check_top_k
from novelpair.inference.value_probabilities import scalings_by_field, value_log_probabilities
from novelpair.io.files import PathLike
from novelpair.labels.schema import cell_values, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, distinct_pairs, is_complete, positions
from novelpair.methods.auto import Auto, AutoSettings
from novelpair.methods.base import Task
from novelpair.progress import progress
from novelpair.training.calibration import Calibrator, ScoredFold
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.loop import fit
from novelpair.training.torch_network import scorer_for
from novelpair.workflows.train import check_seed

_FOLDS = 5
_LEAST_IMAGES = 4 * _FOLDS + 1
# The kernel regression's cost grows with the cube of its references, and every fold pays it.
_SETTINGS = AutoSettings(references=3000)


@dataclass(frozen=True)
class Suspect:
    """A row with a doubtful cell. The values of a multi-valued cell are joined as in the table.

    Attributes:
        row: Its number, as an editor shows it.
        path: Its image.
        attribute: The attribute that it has. Empty for a blank.
        object: The object that it has. Empty for a blank.
        label_probability: The probability of that pair, or of as much of it as is not blank.
        suggested_attribute: The attribute of the likeliest pair.
        suggested_object: The object of the likeliest pair.
        confidence: The probability of the likeliest pair.
        field: The column of the doubtful cell.
        value: What the cell holds.
        value_probability: The probability that this is right.
        suggested_value: The likeliest value for the cell.
        suggestion_confidence: The probability that this is right.
    """

    row: int
    path: str
    attribute: str
    object: str
    label_probability: float
    suggested_attribute: str
    suggested_object: str
    confidence: float
    field: str = ""
    value: str = ""
    value_probability: float = 0.0
    suggested_value: str = ""
    suggestion_confidence: float = 0.0
    cells: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Review:
    """The labels to check.

    Attributes:
        images: How many images were judged.
        suspects: Most suspect first. The fields take turns, and a row is listed once, for the first of its cells.
    """

    images: int
    suspects: list[Suspect]


@dataclass(frozen=True)
class _Doubt:
    log_probability: float
    """Of the cell, without the floor, which would make the least likely cells tie."""
    suspect: Suspect


def review(
    data: Dataset | PathLike,
    *,
    split: str | None = None,
    top_k: int | None = None,
    seed: int = 0,
    backbone: str | None = None,
    precision: str = "fp32",
    device: str = "auto",
) -> Review:
    """Find the labels that are most likely to be wrong, by five-fold cross-validation of `auto`.

    A cell is suspect if a model that never saw its image prefers another value. A blank is never suspect.

    Args:
        data: Labelled images, or where to read them. `read_dataset(..., schema=model.schema)` reads a model's columns.
        split: Look only at "train", "val" or "test". By default, at every row.
        top_k: The most rows to list. By default, a tenth of them.
        seed: The same seed gives the same result.
        backbone: The image network, as in `train`.
        precision: "fp32", or "int8", which embeds faster on a CPU.
        device: auto, cpu, cuda or mps.

    Example:
        >>> for suspect in novelpair.review("labels.csv").suspects:
        ...     print(suspect.row, suspect.field, suspect.value, suspect.suggested_value)
    """
    check_seed(seed)
    check_top_k(1 if top_k is None else top_k)
    data = as_dataset(data)
    choice = FeatureChoice(backbone, None, precision, device)
    chosen_backbone = choice.resolve(data, Auto)
    images = choice.embed(data.named_part(split) if split else data, chosen_backbone)
    Warnings(data.source).show(*images.data.problems)
    images = replace(images, data=_without_empty_fields(images.data))

    fold_of = _assign_folds(images, seed)
    folds = []
    with progress("Cross-validating", _FOLDS) as advance:
        for fold in range(_FOLDS):
            folds.append(_score_fold(images, fold_of == fold, spec_of(chosen_backbone), seed, device))
            advance(1)
    calibration, guesses = Calibrator(images.data.schema, folds).fit(0.0, np.ones(len(fold_of), np.float32))

    doubts = []
    for fold in range(_FOLDS):
        doubts += _doubts(images.data.take(fold_of == fold), folds[fold], guesses[fold], calibration)
    count = top_k or math.ceil(len(fold_of) / 10)
    return Review(len(fold_of), _in_turns(doubts)[:count])


def _without_empty_fields(data: Dataset) -> Dataset:
    others = tuple(field for field in data.schema.others if has_label(data.other_labels[field.name]).any())
    other_labels = {field.name: data.other_labels[field.name] for field in others}
    return replace(data, schema=replace(data.schema, others=others), other_labels=other_labels)


def _assign_folds(images: EmbeddedDataset, seed: int) -> np.ndarray:
    """[N]: identical files share a fold, and the files that have a whole pair are spread evenly."""
    distinct, file_of = np.unique(short_digests(images), return_inverse=True)
    has_pair = np.isin(np.arange(len(distinct)), file_of[is_complete(images.data.labels)])
    if has_pair.sum() < _LEAST_IMAGES:
        raise NovelpairError(
            f"{images.data.source} has too few images to cross-validate. "
            f"Add some, to at least {_LEAST_IMAGES} with both an attribute and an object."
        )
    order = np.argsort(has_pair + np.random.default_rng(seed).random(len(distinct)))
    return np.argsort(order)[file_of] % _FOLDS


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


def _doubts(data: Dataset, fold: ScoredFold, guessed: Guessed, calibration: Calibration) -> list[_Doubt]:
    """Every cell of one fold that has a value, but not the likeliest."""
    pairs = data.vocabulary.decode(data.labels)
    pair_probabilities = _pair_probabilities(fold, guessed, calibration)
    suggested_pairs = data.vocabulary.decode(guessed.pair.pairs)
    by_value = value_log_probabilities(guessed, calibration, data.schema)
    scalings = scalings_by_field(calibration, data.schema)
    doubts = []
    cells = {field.name: cell_values(field, labels) for field, labels in labels_by_field(data).items()}
    for field, labels in labels_by_field(data).items():
        scaling = scalings[field.name]
        if field.multi_valued:
            probabilities = set_confidences(guessed.other_logits[field.name], labels, scaling.temperature)
            log_probabilities = np.log(np.maximum(probabilities, 1e-300))
        else:
            log_probabilities = by_value[field.name][np.arange(len(data)), labels]
            probabilities = scaling.floored(np.exp(log_probabilities), len(field.values))
        values = cell_values(field, labels)
        suggestions = cell_values(field, guessed.labels[field.name])
        for row in np.flatnonzero(has_label(labels) & ~is_right(guessed.labels[field.name], labels)):
            suspect = Suspect(
                row=int(data.rows[row]),
                path=data.paths[row],
                attribute=pairs[row][ATTRIBUTE],
                object=pairs[row][OBJECT],
                label_probability=float(pair_probabilities[row]),
                suggested_attribute=suggested_pairs[row][ATTRIBUTE],
                suggested_object=suggested_pairs[row][OBJECT],
                confidence=float(guessed.pair.pair_confidences[row]),
                field=field.name,
                value=data.schema.separator.join(values[row]),
                value_probability=float(probabilities[row]),
                suggested_value=data.schema.separator.join(suggestions[row]),
                suggestion_confidence=float(guessed.confidences[field.name][row]),
                cells={name: data.schema.separator.join(column[row]) for name, column in cells.items()},
            )
            doubts.append(_Doubt(float(log_probabilities[row]), suspect))
    return doubts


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


def _in_turns(doubts: list[_Doubt]) -> list[Suspect]:
    """Each field's worst cell, then each one's second worst, and so on.

    In one ranking, the near-certain doubts of an easy column would bury those of a hard one.
    """
    by_field: dict[str, list[Suspect]] = {}
    for doubt in sorted(doubts, key=lambda doubt: (doubt.log_probability, doubt.suspect.row)):
        by_field.setdefault(doubt.suspect.field, []).append(doubt.suspect)
    by_row: dict[tuple[int, str], Suspect] = {}
    for turn in zip_longest(*by_field.values()):
        for suspect in filter(None, turn):
            by_row.setdefault((suspect.row, suspect.path), suspect)
    return list(by_row.values())
