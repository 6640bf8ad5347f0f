"""Trains a method on the photos: on each fold, to choose and calibrate, and then on all of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import FeatureSpec
from novelpair.data.dataset import Dataset, labels_by_field, labels_for, recoded
from novelpair.labels.schema import Schema, has_label, pair_labels, used_values, with_fields
from novelpair.labels.vocabulary import BLANK, OBJECT, Vocabulary, distinct_pairs, translate
from novelpair.methods.base import Method, Task
from novelpair.methods.named_labels import with_named_labels
from novelpair.pairs.familiarity import fit_familiarity
from novelpair.pairs.fields import association
from novelpair.pairs.scoring import Network
from novelpair.pairs.trained_head import TrainedHead
from novelpair.progress import log
from novelpair.training.calibration import ScoredFold, calibrate
from novelpair.training.folds import Folds, has_paired_rows, photo_groups
from novelpair.training.loop import Fitted, fit
from novelpair.training.request import Request
from novelpair.training.selection import choose_scoring
from novelpair.training.torch_network import network_of, scorer_for, weights_of
from novelpair.training.validation import Validation

_MOST_FOR_CALIBRATION = 10_000
_LEAST_HELD_OUT = 500
_MOST_MARGINALS = 10_000_000  # Judging holds a value for each held-out image and label, several times over.
_MOST_PAIRS_IN_A_LONG_TAIL = 50_000  # Beyond this nearly all are unseen, and scoring them jointly gains nothing.
_LEAST_PHOTOS = 10
_ASSOCIATION_SHARE = 0.25  # The heads know most of it already, and the ranker weighs the given cells themselves.


@dataclass(frozen=True, eq=False)
class PhotoTrial:
    """A method that has been fitted and calibrated on folds."""

    task: Task
    whole: EmbeddedDataset
    heads: dict[int, tuple[TrainedHead, Method]]
    """By the number of the fold. One that holds out no photo has none."""
    first: Fitted
    figure: float

    @property
    def most_held_out(self) -> int:
        return rows_that_fit(self.task.vocabulary)

    def runnable(self, fold: int) -> tuple[TrainedHead | None, Network | None]:
        if fold not in self.heads:
            return None, None
        head, method = self.heads[fold]
        return head, network_of(method)


def try_on_folds(request: Request, images: EmbeddedDataset, folds: Folds) -> PhotoTrial | None:
    """None if too few labelled photos could teach anything."""
    schema = _taught_by_photos(request, images, folds)
    if schema is None:
        return None
    images = replace(images, data=recoded(images.data, schema))
    rows = (images.data.paths != "") & np.any([has_label(labels) for labels in images.data.codes.values()], axis=0)
    images = images if rows.all() else images.take(rows)
    splits = {number: recoded(split, schema).take(rows) for number, split in enumerate(folds.splits)}
    splits = {
        number: split for number, split in splits.items() if len(split.part("val")) and len(split.part("train")) > 1
    }
    if not splits:
        return None
    whole = images.part("train")
    task = with_named_labels(task_of(whole, request.features), request.settings)
    task = replace(task, long_tailed=folds.is_long_tailed)

    fits = fit_folds(request, task, images, list(splits.values()))
    choose_scoring([(fitted.method, validation) for fitted, validation in fits], folds.is_long_tailed)
    first, validation = fits[0]
    figure = validation.figure(first.method)

    # A model that is its first fold's is calibrated on that fold alone. A refitted one is calibrated on them all.
    scored = []
    for (fitted, _), split in zip(fits, splits.values(), strict=True):
        divided = replace(images, data=split)
        head = _head_of(request, fitted.method, divided.part("train"), folds)
        held = at_most(divided.part("val"), min(_MOST_FOR_CALIBRATION, rows_that_fit(task.vocabulary)))
        scored.append(ScoredFold(head, scorer_for(fitted.method, held.vectors), labels_for(head.schema, held.data)))
    calibration = calibrate(scored if folds.refit else scored[:1], folds)
    heads = [(replace(fold.head, **calibration), fitted.method) for fold, (fitted, _) in zip(scored, fits, strict=True)]
    return PhotoTrial(task, whole, dict(zip(splits, heads, strict=True)), first, figure)


def final_head(request: Request, trial: PhotoTrial, folds: Folds) -> tuple[TrainedHead, Method]:
    """Trains again on all photos, where some were held out for the trial."""
    tried, method = next(iter(trial.heads.values()))
    if not folds.refit:
        return tried, method
    log.info("Training again on all %s images.", f"{len(trial.whole.data):,}")
    method = fit(replace(request, settings=method.settings), trial.task, trial.whole, None, trial.first.epochs).method
    method.scoring_choices()  # The choice stands, but a method may ready its score here.
    head = _head_of(request, method, trial.whole, folds)
    return replace(head, prior=tried.prior, balanced=tried.balanced, gaps=tried.gaps), method


def fit_folds(
    request: Request, task: Task, images: EmbeddedDataset, splits: Sequence[Dataset]
) -> list[tuple[Fitted, Validation]]:
    """Every fold has the labels of `task`, so that their scores can be pooled."""
    fits: list[tuple[Fitted, Validation]] = []
    for split in splits:
        divided = replace(images, data=split)
        seen = translate(split.pairs("train"), split.vocabulary, task.vocabulary)
        train = divided.part("train")
        # A re-drawn split may move into training a label that only the user's validation split has.
        train = train.take(task.vocabulary.holds(translate(train.data.labels, split.vocabulary, task.vocabulary)))
        own_task = replace(task, seen=torch.from_numpy(distinct_pairs(seen[task.vocabulary.holds(seen)])))
        held = divided.part("val")
        if request.kind.many_fields:  # Its code of an image has a logit for every label.
            held = at_most(held, rows_that_fit(task.vocabulary))
        validation = Validation(own_task, held, request.settings, request.also_select)
        fitted = _best_fit(request, own_task, train, validation, fits[0][0] if fits else None)
        fits.append((fitted, validation))
    return fits


def _best_fit(
    request: Request, task: Task, train: EmbeddedDataset, validation: Validation, first: Fitted | None
) -> Fitted:
    """The best of the settings' `training_choices`. Later folds follow the first, as their scores are pooled."""
    choices = request.settings.training_choices()
    if first:
        choices = [{name: getattr(first.method.settings, name) for name in choices[0]}]
    requests = [replace(request, settings=request.settings.model_copy(update=choice)) for choice in choices]
    fits = [fit(own, task, train, validation) for own in requests]
    return fits[0] if len(fits) == 1 else max(fits, key=lambda fitted: validation.figure(fitted.method))


def task_of(train: EmbeddedDataset, features: FeatureSpec | None) -> Task:
    """The labels and pairs of the training split, and no others."""
    data = train.data
    pairs = data.pairs("train") if data.splits is not None else distinct_pairs(data.labels)
    codes = np.concatenate([pairs, data.labels])
    sides = []
    for names, column in zip((data.vocabulary.attributes, data.vocabulary.objects), codes.T, strict=True):
        sides.append(tuple(sorted(names[index] for index in np.unique(column[column != BLANK]))))
    vocabulary = Vocabulary(*sides)
    seen = distinct_pairs(translate(pairs, data.vocabulary, vocabulary))
    others = tuple(used_values(field, data.codes[field.name]) for field in data.schema.others)
    return Task(vocabulary, torch.from_numpy(seen), train.vectors.shape[1], features, others)


def rows_that_fit(vocabulary: Vocabulary) -> int:
    return max(_LEAST_HELD_OUT, _MOST_MARGINALS // sum(vocabulary.shape))


def at_most(images: EmbeddedDataset, count: int) -> EmbeddedDataset:
    return images.take(np.random.default_rng(0).permutation(len(images.data)) < count)


def _taught_by_photos(request: Request, images: EmbeddedDataset, folds: Folds) -> Schema | None:
    """Without the fields that no training photo has, and without the pair if too few have both its labels."""
    schema = images.data.schema
    if not request.kind.many_fields:
        return schema
    data = images.data.take((images.data.paths != "") & (images.data.splits == "train"))
    schema = with_fields(schema, (field for field, labels in labels_by_field(data).items() if has_label(labels).any()))
    has_other_evidence = schema.text or data.listed_values
    if not schema.fields or not images.vectors.shape[1] or (has_other_evidence and len(data) < _LEAST_PHOTOS):
        return None
    is_huge = folds.source == "estimated" and math.prod(schema.vocabulary.shape) > _MOST_PAIRS_IN_A_LONG_TAIL
    if schema.has_pair and (is_huge or not has_paired_rows(data)):
        return replace(schema, attribute=None, object=None)
    return schema


def _head_of(request: Request, method: Method, train: EmbeddedDataset, folds: Folds) -> TrainedHead:
    """Not yet calibrated."""
    task = method.task
    schema = train.data.schema
    values = {schema.attribute: task.vocabulary.attributes, schema.object: task.vocabulary.objects}
    values |= {field.name: field.values for field in task.other_fields}
    schema = with_fields(schema, (replace(field, values=values[field.name]) for field in schema.fields))
    data = recoded(train.data, schema)
    objects = pair_labels(schema, data.codes)[:, OBJECT]
    associations = {
        field.name: association(objects, task.objects, data.codes[field.name], len(field.values))
        for field in task.other_fields
    }
    return TrainedHead(
        method=method.name,
        settings=method.settings.model_dump(),
        weights=weights_of(method),
        feature_size=task.feature_size,
        schema=schema,
        seen=task.seen.numpy(),
        associations={name: _ASSOCIATION_SHARE * table for name, table in associations.items()},
        familiarity=fit_familiarity(train.vectors, data, photo_groups(train, request.group), folds.share),
    )
