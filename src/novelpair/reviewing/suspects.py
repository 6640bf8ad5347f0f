"""Finds labels that are probably wrong: those that a model which never saw the image finds least likely."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.datasets.dataset import Dataset
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import Warnings
from novelpair.errors import NovelpairError
from novelpair.evaluation.targets import Targets
from novelpair.inference.probabilities import Calibration, posterior
from novelpair.inference.ranking import check_top_k
from novelpair.inference.scoring import Scorer
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import distinct_pairs, positions
from novelpair.methods.auto import Auto, AutoSettings
from novelpair.methods.base import Task
from novelpair.progress import progress
from novelpair.training.calibration import calibrate_pairs
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.loop import fit
from novelpair.training.torch_network import scorer_for
from novelpair.workflows.train import check_seed

_FOLDS = 5


@dataclass(frozen=True)
class Suspect:
    row: int
    path: str
    attribute: str
    object: str
    label_probability: float
    suggested_attribute: str
    suggested_object: str
    confidence: float
    """Of the suggestion."""


@dataclass(frozen=True)
class Review:
    images: int
    suspects: list[Suspect]
    """Most suspect first."""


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
    """The `top_k` least likely labels, by default a tenth, from five-fold cross-validation of `auto`."""
    check_seed(seed)
    check_top_k(1 if top_k is None else top_k)
    data, choice = as_dataset(data), FeatureChoice(backbone, None, precision, device)
    chosen_backbone = choice.resolve(data, Auto)
    images = choice.embed(data.named_part(split) if split else data, chosen_backbone)
    Warnings(data.source).show(*images.data.problems)
    images = replace(images, data=replace(images.data, splits=None, listed_pairs={}))
    copies = np.unique(short_digests(images), return_inverse=True)[1]  # Identical files share a fold.
    if copies.max() < 4 * _FOLDS:
        raise NovelpairError(
            f"{data.source} has too few images to cross-validate. Add some, to at least {4 * _FOLDS + 1}."
        )
    folds = np.random.default_rng(seed).permutation(copies.max() + 1)[copies] % _FOLDS
    suspects: list[Suspect] = []
    with progress("Cross-validating", _FOLDS) as advance:
        for fold in range(_FOLDS):
            train = images.take(folds != fold)
            seen = torch.from_numpy(distinct_pairs(train.data.labels))
            task = Task(data.vocabulary, seen, images.vectors.shape[1], spec_of(chosen_backbone))
            method = fit(Auto, AutoSettings(), task, train, None, seed, device_for_methods(device)).method
            held = images.take(folds == fold)
            suspects += _judge(scorer_for(method, held.vectors), task, held)
            advance(1)
    suspects.sort(key=lambda suspect: (suspect.label_probability, suspect.row))
    doubted = [
        row for row in suspects if (row.attribute, row.object) != (row.suggested_attribute, row.suggested_object)
    ]
    return Review(len(suspects), doubted[: top_k or -(-len(suspects) // 10)])


def _judge(scorer: Scorer, task: Task, held: EmbeddedDataset) -> list[Suspect]:
    data = held.data
    targets = Targets(task.vocabulary, task.seen.numpy(), data, "open")
    pairs = targets.candidates.pairs
    calibration = Calibration(pair=calibrate_pairs(scorer, targets, 0.0, targets.rank(scorer).sweep.hits(0.0)))
    result = posterior(scorer, calibration, targets.candidates)
    own = distinct_pairs(data.labels)
    columns, scores = positions(data.labels, own), np.empty(len(data))
    for tile in scorer.tiles(own):
        rows = np.flatnonzero((columns[tile.rows] >= tile.columns.start) & (columns[tile.rows] < tile.columns.stop))
        scores[tile.rows][rows] = tile.scores[rows, columns[tile.rows][rows] - tile.columns.start]
    likelihoods = np.exp(scores / calibration.pair.temperature - result.normalizers)
    given, suggested = data.vocabulary.decode(data.labels), data.vocabulary.decode(pairs[result.columns[:, 0]])
    return [
        Suspect(
            int(data.rows[i]),
            data.paths[i],
            *given[i],
            float(likelihoods[i]),
            *suggested[i],
            float(result.confidences[i, 0]),
        )
        for i in range(len(data))
    ]
