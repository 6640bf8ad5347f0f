"""From labelled vectors to a calibrated method: fit, select, calibrate, measure and, where needed, refit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.backbones.spec import FeatureSpec
from novelpair.datasets.splitting import TooFewPairs
from novelpair.evaluation.targets import Targets
from novelpair.inference.abstention import HeldOut
from novelpair.inference.scoring import Scorer
from novelpair.inference.summary import Summary
from novelpair.inference.trained_head import TrainedHead
from novelpair.methods.base import Method
from novelpair.methods.settings import Settings
from novelpair.progress import log
from novelpair.training.calibration import calibrate, outcomes
from novelpair.training.estimates import coverage, estimates
from novelpair.training.loop import Fitted, Weights, fit, seen_positions
from novelpair.training.selection import choose_scoring, is_judgeable, task_of
from novelpair.training.torch_network import scorer_for, weights_of
from novelpair.training.validation import Validation

_HELD_OUT_PAIRS = 0.25
_MOST_FOR_CALIBRATION = 10_000


@dataclass(frozen=True, eq=False)
class Trained:
    head: TrainedHead
    method: Method
    checkpoints: dict[str, Weights]
    """The best weights by each further metric that was asked for."""


def train_head(
    kind: type[Method],
    settings: Settings,
    images: EmbeddedDataset,
    features: FeatureSpec | None,
    seed: int,
    device: str = "cpu",
    group: str | None = None,
    also_select: Sequence[str] = (),
) -> Trained:
    """Uses only the train and val rows, or all of them where there is no split."""
    images = without_test(images)
    whole = images.part("train")
    refit = not is_judgeable(images.data)
    divided = held_out_split(whole, seed, group) if refit else images
    fitted, validation = fit_and_select(kind, settings, without_test(divided), features, seed, device, also_select)
    method = fitted.method
    epochs = fitted.epochs
    figure = validation.figure(method)
    scorer, targets = _open_world(method, divided.part("val"))
    calibration = calibrate(scorer, targets)
    held_out = measured = outcomes(scorer, targets, calibration)
    _warn_at_chance(method, seed, held_out, targets)
    if refit:
        if len((test := divided.part("test")).data):
            scorer, targets = _open_world(method, test)
            measured = outcomes(scorer, targets, calibration)
        log.info("Refitting on all %s training images.", f"{len(whole.data):,}")
        method = fit(kind, method.settings, task_of(whole, features), whole, None, seed, device, epochs).method
        method.scoring_choices()  # The choice stands, but a method may ready its score here.
    seen, unseen = estimates(measured, targets)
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
    head = TrainedHead(
        method=method.name,
        settings=method.settings.model_dump(),
        seed=seed,
        weights=weights_of(method),
        feature_size=method.task.feature_size,
        vocabulary=method.task.vocabulary,
        seen=method.task.seen.numpy(),
        counts=counts,
        calibration=calibration,
        held_out=held_out,
        summary=summary,
        image_digests=np.unique(short_digests(whole)),
        history=fitted.history,
    )
    return Trained(head, method, checkpoints)


def fit_and_select(
    kind: type[Method],
    settings: Settings,
    images: EmbeddedDataset,
    features: FeatureSpec | None,
    seed: int,
    device: str,
    also_select: Sequence[str] = (),
) -> tuple[Fitted, Validation]:
    train = images.part("train")
    task = task_of(train, features)
    validation = Validation(task, images.part("val"), settings, also_select)
    fitted = fit(kind, settings, task, train, validation, seed, device)
    choose_scoring(fitted.method, validation, images, seed)
    return fitted, validation


def without_test(images: EmbeddedDataset) -> EmbeddedDataset:
    """Drops the test rows and the list of test pairs."""
    data = images.data
    splits = np.full(len(data), "train") if data.splits is None else data.splits
    listed = {split: pairs for split, pairs in data.listed_pairs.items() if split != "test"}
    images = replace(images, data=replace(data, splits=splits, listed_pairs=listed))
    kept = np.isin(splits, ("train", "val"))
    return images if kept.all() else images.take(kept)


def held_out_split(images: EmbeddedDataset, seed: int, group: str | None) -> EmbeddedDataset:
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


def _open_world(method: Method, images: EmbeddedDataset) -> tuple[Scorer, Targets]:
    if len(images.data) > _MOST_FOR_CALIBRATION:
        images = images.take(np.random.default_rng(0).permutation(len(images.data)) < _MOST_FOR_CALIBRATION)
    return scorer_for(method, images.vectors), Targets(
        method.task.vocabulary, method.task.seen.numpy(), images.data, "open"
    )


def _warn_at_chance(method: Method, seed: int, held_out: HeldOut, targets: Targets) -> None:
    """Chance is what guesses that ignore the image would score: the commonest label's share, give or take."""
    for outcome, column, kind in (held_out.object, 1, "object"), (held_out.attribute, 0, "attribute"):
        chance = np.bincount(targets.labels[:, column]).max() / len(targets.labels)
        uniform = 1 / method.task.vocabulary.shape[column]
        right = outcome.right
        by_label = np.mean(
            [right[targets.labels[:, column] == label].mean() for label in np.unique(targets.labels[:, column])]
        )
        noise = 2 * np.sqrt(uniform * (1 - uniform) / len(right))
        if right.mean() <= chance + noise and by_label <= uniform + noise:
            log.warning(
                "%s (seed %d) is at chance on validation: %.0f%% of %ss are right. Check that the labels belong to "
                "the images, or try another backbone or learning rate.",
                *(method.name, seed, 100 * right.mean(), kind),
            )
