"""Chooses the settings that change only a method's score, by cross-validation over held-out pairs where it can."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import FeatureSpec
from novelpair.datasets.dataset import Dataset
from novelpair.datasets.splitting import spare_pairs
from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import Vocabulary, distinct_pairs, is_among
from novelpair.methods.base import Method, Task
from novelpair.training.loop import fit
from novelpair.training.validation import Validation

_MOST_DRAWS = 3
_ENOUGH_UNSEEN_PAIRS = 100


def task_of(train: EmbeddedDataset, features: FeatureSpec | None) -> Task:
    """The labels and pairs of the training split, and no others."""
    pairs = train.data.vocabulary.decode(train.data.pairs("train"))
    vocabulary = Vocabulary.of(pairs)
    return Task(vocabulary, torch.from_numpy(vocabulary.encode(pairs)), train.vectors.shape[1], features)


def is_judgeable(data: Dataset) -> bool:
    """Whether the val split has images of seen and of unseen pairs."""
    seen = is_among(data.part("val").labels, data.pairs("train"))
    return bool(seen.any() and not seen.all())


def choose_scoring(method: Method, validation: Validation, images: EmbeddedDataset, seed: int) -> None:
    """Give the method the best of its `scoring_choices`. `images` are those of train and val."""
    if not (choices := method.scoring_choices()):
        return
    if not all(isinstance(choice, Mapping) for choice in choices):
        raise NovelpairError(
            f'The scoring_choices of {method.name} must be a list such as [{{"mix": 1}}, {{"mix": 2}}].'
        )
    totals = _figures(method, validation, choices)
    for drawn in _redrawn(images, seed) if method.cross_validated else ():
        train = drawn.part("train")
        task = task_of(train, method.task.features)
        judge = Validation(task, drawn.part("val"), method.settings)
        fitted = fit(type(method), method.settings, task, train, judge, seed, str(method.seen.device))
        totals += _figures(fitted.method, judge, choices)
    method.settings = method.settings.model_copy(update=choices[int(totals.argmax())])


def _figures(method: Method, validation: Validation, choices: Sequence[dict[str, Any]]) -> np.ndarray:
    original, figures = method.settings, []
    for choice in choices:
        method.settings = original.model_copy(update=choice)
        figures.append(validation.figure(method))
    method.settings = original
    return np.array(figures)


def _redrawn(images: EmbeddedDataset, seed: int) -> Iterator[EmbeddedDataset]:
    """Splits that hold out as many pairs as validation does, but others, until enough have been held out in all.

    Images of seen pairs keep their split, so a grouping that the user made still holds.
    """
    data, random = images.data, np.random.default_rng(seed)
    pairs = distinct_pairs(data.labels)
    seen = data.pairs("train")
    count = int((~is_among(pairs, seen)).sum())
    times_held = (~is_among(pairs, seen)).astype(float)
    for _ in range(min(_MOST_DRAWS, (_ENOUGH_UNSEEN_PAIRS - 1) // count)):
        held = spare_pairs(pairs, np.argsort(times_held + random.random(len(pairs))))[0][:count]
        times_held[held] += 1
        checked = is_among(data.labels, pairs[held]) | ((data.splits == "val") & is_among(data.labels, seen))
        drawn = replace(data, splits=np.where(checked, "val", "train"), listed_pairs={})
        if is_judgeable(drawn):
            yield replace(images, data=drawn)
