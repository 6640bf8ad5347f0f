"""From labelled vectors to a calibrated method: fit, select, calibrate, measure and, where needed, refit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from novelpair.data.splitting import TooFewPairs
from novelpair.features.datasets import Featured
from novelpair.features.spec import FeatureSpec
from novelpair.methods.base import Method
from novelpair.methods.settings import Settings
from novelpair.progress import log
from novelpair.training.calibration import Outcomes, calibrate, outcomes
from novelpair.training.history import Epoch
from novelpair.training.layout import Layout, seen_positions
from novelpair.training.posterior import Calibration
from novelpair.training.scoring import Scorer
from novelpair.training.selection import is_judgeable, settle, task_of
from novelpair.training.summary import Summary, coverage, estimates
from novelpair.training.trainer import Fitted, Weights, fit
from novelpair.training.validation import Validation

_HELD_OUT_PAIRS = 0.25
_MOST_FOR_CALIBRATION = 10_000


@dataclass(frozen=True, eq=False)
class Learnt:
    method: Method
    seed: int
    calibration: Calibration
    held_out: Outcomes
    summary: Summary
    counts: NDArray[np.int64]
    """[S] training images of each seen pair."""
    marks: NDArray[np.int64]
    """Of the training images, to notice when they are evaluated."""
    history: list[Epoch] = field(default_factory=list)
    checkpoints: dict[str, Weights] = field(default_factory=dict)
    """The best weights by each metric that was asked for. They are not stored."""


def marks_of(images: Featured) -> NDArray[np.int64]:
    return np.frombuffer(b"".join(digest[:8] for digest in images.digests), "<i8")


def learn(
    kind: type[Method],
    settings: Settings,
    images: Featured,
    features: FeatureSpec | None,
    seed: int,
    device: str = "cpu",
    group: str | None = None,
    also_select: Sequence[str] = (),
) -> Learnt:
    """Uses only the train and val rows, or all of them where there is no split."""
    images = without_test(images)
    whole = images.part("train")
    refit = not is_judgeable(images.data)
    divided = held_out_split(whole, seed, group) if refit else images
    fitted, validation = fit_and_select(kind, settings, without_test(divided), features, seed, device, also_select)
    method = fitted.method
    epochs = fitted.epochs
    figure = validation.figure(method)
    scorer, layout = _open_world(method, divided.part("val"))
    calibration = calibrate(scorer, layout)
    held_out = measured = outcomes(scorer, layout, calibration)
    _warn_at_chance(method, seed, held_out, layout)
    if refit:
        if len((test := divided.part("test")).data):
            scorer, layout = _open_world(method, test)
            measured = outcomes(scorer, layout, calibration)
        log.info("Refitting on all %s training images.", f"{len(whole.data):,}")
        method = fit(kind, method.settings, task_of(whole, features), whole, None, seed, device, epochs).method
        method.scoring_choices()  # The choice stands, but a method may ready its score here.
    seen, unseen = estimates(measured, layout)
    summary = Summary(
        images=len(whole.data),
        epochs=epochs,
        validation=figure,
        refitted=refit,
        seen=seen,
        unseen=unseen,
        coverage=coverage(held_out, measured),
    )
    counts = np.bincount(seen_positions(method.task, whole.data), minlength=len(method.task.seen))
    checkpoints = (
        {} if refit else {name: weights for name, weights in fitted.checkpoints.items() if name in also_select}
    )
    marks = np.unique(marks_of(whole))
    return Learnt(method, seed, calibration, held_out, summary, counts, marks, fitted.history, checkpoints)


def fit_and_select(
    kind: type[Method],
    settings: Settings,
    images: Featured,
    features: FeatureSpec | None,
    seed: int,
    device: str,
    also_select: Sequence[str] = (),
) -> tuple[Fitted, Validation]:
    train = images.part("train")
    task = task_of(train, features)
    validation = Validation(task, images.part("val"), settings, also_select)
    fitted = fit(kind, settings, task, train, validation, seed, device)
    settle(fitted.method, validation, images, seed)
    return fitted, validation


def without_test(images: Featured) -> Featured:
    """Drops the test rows and the list of test pairs."""
    data = images.data
    splits = np.full(len(data), "train") if data.splits is None else data.splits
    listed = {split: pairs for split, pairs in data.listed_pairs.items() if split != "test"}
    images = replace(images, data=replace(data, splits=splits, listed_pairs=listed))
    kept = np.isin(splits, ("train", "val"))
    return images if kept.all() else images.take(kept)


def held_out_split(images: Featured, seed: int, group: str | None) -> Featured:
    """A split of our own. Of very few pairs, validation and test share the unseen ones."""
    for overlapping in False, True:
        try:
            divided = images.split(unseen=_HELD_OUT_PAIRS, group=group, overlapping=overlapping, seed=seed)
        except TooFewPairs:
            if overlapping:
                raise
        else:
            if is_judgeable(divided.data):
                return divided
    raise TooFewPairs(f"{images.data.source} has too few images to hold any out. Add images, about ten for each pair.")


def _open_world(method: Method, images: Featured) -> tuple[Scorer, Layout]:
    if len(images.data) > _MOST_FOR_CALIBRATION:
        images = images.take(np.random.default_rng(0).permutation(len(images.data)) < _MOST_FOR_CALIBRATION)
    return Scorer.of(method, images.vectors), Layout(method.task, images.data, "open")


def _warn_at_chance(method: Method, seed: int, held_out: Outcomes, layout: Layout) -> None:
    """Chance is what guesses that ignore the image would score: the commonest label's share, give or take."""
    for level, column, kind in (1, 1, "object"), (2, 0, "attribute"):
        chance = np.bincount(layout.labels[:, column]).max() / len(layout.labels)
        uniform = 1 / method.task.vocabulary.shape[column]
        right = held_out.right[:, level]
        by_label = np.mean(
            [right[layout.labels[:, column] == label].mean() for label in np.unique(layout.labels[:, column])]
        )
        noise = 2 * np.sqrt(uniform * (1 - uniform) / len(right))
        if right.mean() <= chance + noise and by_label <= uniform + noise:
            log.warning(
                "%s (seed %d) is at chance on validation: %.0f%% of %ss are right. Check that the labels belong to "
                "the images, or try another backbone or learning rate.",
                *(method.name, seed, 100 * right.mean(), kind),
            )
