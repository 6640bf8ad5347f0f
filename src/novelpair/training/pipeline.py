"""From labelled vectors to a trained head: fit on folds, select, calibrate, measure and, where needed, refit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.backbones.spec import FeatureSpec
from novelpair.datasets.dataset import Dataset, labels_by_field
from novelpair.errors import NovelpairError
from novelpair.inference.abstention import HeldOut
from novelpair.inference.familiarity import fit_familiarity
from novelpair.inference.fields import association
from novelpair.inference.new_share import NewShare
from novelpair.inference.probabilities import Candidates
from novelpair.inference.summary import Epoch, Summary
from novelpair.inference.trained_head import Lineage, TrainedHead
from novelpair.labels.schema import fields_of, has_label, is_one_pair, used_values
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, Vocabulary, distinct_pairs, is_complete, translate
from novelpair.methods.base import Method, Task
from novelpair.methods.named_labels import with_named_labels
from novelpair.methods.settings import Settings
from novelpair.progress import log
from novelpair.training.calibration import ScoredFold
from novelpair.training.estimates import coverage
from novelpair.training.folds import Folds, photo_groups, plan_folds
from novelpair.training.loop import Fitted, Weights, fit, other_labels_for, seen_positions
from novelpair.training.measuring import Measured, measure
from novelpair.training.selection import choose_scoring
from novelpair.training.torch_network import scorer_for, weights_of
from novelpair.training.validation import Validation

_MOST_FOR_CALIBRATION = 10_000
_LEAST_HELD_OUT = 500
_MOST_MARGINALS = 10_000_000  # Judging holds a value for each held-out image and label, several times over.


@dataclass(frozen=True, eq=False)
class Trained:
    head: TrainedHead
    method: Method
    checkpoints: dict[str, Weights]
    """The best weights by each further metric that was asked for."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A method that has been fitted and measured on its folds, and not yet trained again on all rows."""

    settings: Settings
    task: Task
    whole: EmbeddedDataset
    folds: Folds
    fitted: Fitted
    """Of the first fold."""
    scored: list[ScoredFold]
    measured: Measured
    figure: float


def train_head(
    kind: type[Method],
    settings: Settings,
    images: EmbeddedDataset,
    features: FeatureSpec | None,
    seed: int,
    device: str = "cpu",
    group: str | None = None,
    also_select: Sequence[str] = (),
    new_share: NewShare = "auto",
) -> Trained:
    """Uses only the train and val rows, or all of them where there is no split."""
    images, folds = plan_folds(usable_rows(kind, without_test(images)), new_share, kind.cross_validated, seed, group)
    trial = run_trial(kind, settings, images, folds, features, seed, device, also_select)
    return finish(trial, seed, device, group, new_share, also_select)


def run_trial(
    kind: type[Method],
    settings: Settings,
    images: EmbeddedDataset,
    folds: Folds,
    features: FeatureSpec | None,
    seed: int,
    device: str,
    also_select: Sequence[str] = (),
) -> Trial:
    whole = images.part("train")
    task = with_named_labels(task_of(whole, features), settings)
    schema = replace(whole.data.schema, others=task.other_fields)
    fits = fit_folds(kind, settings, task, images, folds.splits, seed, device, also_select)
    choose_scoring([(fitted.method, validation) for fitted, validation in fits], folds.is_long_tailed)
    scored = [_score_fold(fitted.method, images, split) for (fitted, _), split in zip(fits, folds.splits, strict=True)]
    fitted, validation = fits[0]
    measured = measure(schema, scored, folds)
    return Trial(settings, task, whole, folds, fitted, scored, measured, validation.figure(fitted.method))


def finish(
    trial: Trial, seed: int, device: str, group: str | None, new_share: NewShare, also_select: Sequence[str] = ()
) -> Trained:
    """Trains again on all rows, where some were held out for the trial."""
    fitted = trial.fitted
    measured = trial.measured
    whole = trial.whole
    refit = trial.folds.refit
    method = fitted.method
    _warn_at_chance(method, seed, measured.prior.held_out, trial.scored if refit else trial.scored[:1])
    checkpoints = {metric: weights for metric, weights in fitted.checkpoints.items() if metric in also_select}
    if refit:
        log.info("Training again on all %s images.", f"{len(whole.data):,}")
        method = fit(type(method), method.settings, trial.task, whole, None, seed, device, fitted.epochs).method
        method.scoring_choices()  # The choice stands, but a method may ready its score here.
        checkpoints = {}

    summary = Summary(
        images=len(whole.data),
        epochs=fitted.epochs,
        validation=trial.figure,
        refitted=refit,
        seen=measured.expected.seen,
        unseen=measured.expected.new,
        coverage=coverage(measured.prior.held_out),
        expected=measured.expected,
    )
    lineage = Lineage(trial.settings.model_dump(), group, new_share)
    return Trained(head_of(method, whole, measured, summary, lineage, seed, fitted.history), method, checkpoints)


def head_of(
    method: Method,
    train: EmbeddedDataset,
    measured: Measured,
    summary: Summary,
    lineage: Lineage,
    seed: int,
    history: list[Epoch],
) -> TrainedHead:
    """A method that was trained on `train`, as plain values and arrays."""
    task = method.task
    pair_of = seen_positions(task, train.data)
    digests = short_digests(train)
    blanks = {}
    for field, labels in labels_by_field(train.data).items():
        blanks[field.name] = np.setdiff1d(digests, digests[has_label(labels)])
    groups = photo_groups(train, lineage.group)
    return TrainedHead(
        method=method.name,
        settings=method.settings.model_dump(),
        seed=seed,
        weights=weights_of(method),
        feature_size=task.feature_size,
        schema=replace(train.data.schema, others=task.other_fields),
        vocabulary=task.vocabulary,
        seen=task.seen.numpy(),
        counts=np.bincount(pair_of[pair_of != BLANK], minlength=len(task.seen)),
        prior=measured.prior,
        balanced=measured.balanced,
        summary=summary,
        image_digests=np.unique(digests),
        associations=_associations(task, train.data),
        gaps=measured.gaps,
        familiarity=fit_familiarity(train.vectors, train.data.labels, groups, measured.prior.share),
        history=history,
        lineage=replace(lineage, blanks=blanks),
    )


def fit_folds(
    kind: type[Method],
    settings: Settings,
    task: Task,
    images: EmbeddedDataset,
    splits: Sequence[Dataset],
    seed: int,
    device: str,
    also_select: Sequence[str] = (),
) -> list[tuple[Fitted, Validation]]:
    """Every fold has the labels of `task`, so that their scores can be pooled."""
    fits = []
    for split in splits:
        divided = replace(images, data=split)
        seen = translate(split.pairs("train"), split.vocabulary, task.vocabulary)
        train = divided.part("train")
        # A re-drawn split may move into training a label that only the user's validation split has.
        train = train.take(task.vocabulary.holds(translate(train.data.labels, split.vocabulary, task.vocabulary)))
        own_task = replace(task, seen=torch.from_numpy(distinct_pairs(seen[task.vocabulary.holds(seen)])))
        held = divided.part("val")
        if kind.many_fields:  # Its code of an image has a logit for every label.
            held = _at_most(held, _images_that_fit(task))
        validation = Validation(own_task, held, settings, also_select)
        fits.append((fit(kind, settings, own_task, train, validation, seed, device), validation))
    return fits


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
    others = tuple(used_values(field, data.other_labels[field.name]) for field in data.schema.others)
    for field in others:
        if not field.values:
            raise NovelpairError(f'{data.source}: no training row has a value for "{field.name}". Leave it out.')
    return Task(vocabulary, torch.from_numpy(seen), train.vectors.shape[1], features, others)


def check_columns(kind: type[Method], data: Dataset) -> None:
    if not kind.many_fields and not is_one_pair(data.schema):
        names = ", ".join(field.name for field in fields_of(data.schema, data.vocabulary))
        raise NovelpairError(
            f"{kind.name} takes two single-valued columns, an attribute and an object, but was given {names}. "
            "Name one --attribute-column and one --object-column, or use --method auto."
        )


def usable_rows(kind: type[Method], images: EmbeddedDataset) -> EmbeddedDataset:
    """Most methods cannot learn from a row with a blank."""
    check_columns(kind, images.data)
    complete = is_complete(images.data.labels)
    return images if kind.many_fields or kind.partial_labels or complete.all() else images.take(complete)


def without_test(images: EmbeddedDataset) -> EmbeddedDataset:
    """Drops the test rows and the list of test pairs."""
    data = images.data
    splits = np.full(len(data), "train") if data.splits is None else data.splits
    listed = {split: pairs for split, pairs in data.listed_pairs.items() if split != "test"}
    images = replace(images, data=replace(data, splits=splits, listed_pairs=listed))
    kept = np.isin(splits, ("train", "val"))
    return images if kept.all() else images.take(kept)


def _images_that_fit(task: Task) -> int:
    return max(_LEAST_HELD_OUT, _MOST_MARGINALS // sum(task.vocabulary.shape))


def _at_most(images: EmbeddedDataset, count: int) -> EmbeddedDataset:
    if len(images.data) <= count:
        return images
    return images.take(np.random.default_rng(0).permutation(len(images.data)) < count)


def _score_fold(method: Method, images: EmbeddedDataset, split: Dataset) -> ScoredFold:
    task = method.task
    held = _at_most(replace(images, data=split).part("val"), min(_MOST_FOR_CALIBRATION, _images_that_fit(task)))
    return ScoredFold(
        scorer=scorer_for(method, held.vectors),
        candidates=Candidates.among(task.vocabulary, task.seen.numpy()),
        associations=_associations(task, split.part("train")),
        labels=translate(held.data.labels, held.data.vocabulary, task.vocabulary),
        other_labels=other_labels_for(task, held.data),
    )


def _associations(task: Task, train: Dataset) -> dict[str, np.ndarray]:
    objects = translate(train.labels, train.vocabulary, task.vocabulary)[:, OBJECT]
    objects = np.where(objects < task.objects, objects, BLANK)
    labels = other_labels_for(task, train, known_only=True)
    return {
        field.name: association(objects, task.objects, labels[field.name], len(field.values))
        for field in task.other_fields
    }


def _warn_at_chance(method: Method, seed: int, held_out: HeldOut, scored: Sequence[ScoredFold]) -> None:
    """Chance is what guesses that ignore the image would score: the commonest label's share, give or take."""
    labels = np.concatenate([fold.labels for fold in scored])
    for outcomes, column, kind in (held_out.object, OBJECT, "object"), (held_out.attribute, ATTRIBUTE, "attribute"):
        choices = method.task.vocabulary.shape[column]
        if choices == 1:
            continue
        truth = labels[outcomes.known, column]
        right = outcomes.right[outcomes.known]
        commonest = np.bincount(truth).max() / len(truth)
        by_label = np.mean([right[truth == label].mean() for label in np.unique(truth)])
        uniform = 1 / choices
        noise = 2 * np.sqrt(uniform * (1 - uniform) / len(right))
        if right.mean() <= commonest + noise and by_label <= uniform + noise:
            log.warning(
                f"{method.name} (seed {seed}) is at chance on validation: %.0f%% of {kind}s are right. Check that the "
                "labels belong to the images, or try another backbone or learning rate.",
                100 * right.mean(),
            )
