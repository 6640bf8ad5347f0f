"""`--adapt`: trains the backbone too, and keeps the result only if held-out photos say that it is better."""

from dataclasses import replace

import numpy as np

from novelpair.backbones.choosing import in_int8, usual_side
from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.preprocessing import CONVOLUTIONAL_LAYERS_SIZE, feature_spec
from novelpair.backbones.runner import backbone_graph
from novelpair.backbones.spec import Backbone, FeatureSpec
from novelpair.compute.devices import choose_device
from novelpair.errors import NovelpairError
from novelpair.inference.familiarity import fit_familiarity, with_limit_from
from novelpair.inference.summary import Adaptation
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.fine_tuning import fine_tune, usual_epochs
from novelpair.training.folds import photo_groups, plan_folds
from novelpair.training.pipeline import Trained, Trial, finish, run_trial, usable_rows, without_test
from novelpair.training.request import Request

_SIZE_FOR_SMALL_PHOTOS = 128


def train_adapted(
    request: Request, frozen: Backbone, all_images: EmbeddedDataset, epochs: int | None
) -> tuple[Trained, Backbone]:
    """`all_images` have the frozen backbone's vectors.

    There is one fold, and the backbone never learns from its held-out photos. They choose, calibrate and measure.
    """
    kind = request.kind
    usable = usable_rows(kind, without_test(all_images))
    images, folds = plan_folds(usable, request.new_share, kind.cross_validated, request.seed, request.group)
    folds = replace(folds, splits=folds.splits[:1])
    taught = replace(images, data=folds.splits[0]).part("train")
    epochs = epochs or usual_epochs(len(taught.data))

    def trial_of(backbone: Backbone, vectors: EmbeddedDataset) -> Trial:
        return run_trial(kind, request.settings, vectors, folds, backbone.spec, request.seed, request.device)

    start = _starting_point(request.choice, frozen.spec, list(taught.data.paths))
    backbone_graph(Backbone(start))  # One that cannot be stored as ONNX should fail now, not after the training.
    adapted = fine_tune(start, taught, epochs, request.seed, choose_device(request.choice.device))
    if frozen.spec.precision == "int8":
        adapted = in_int8(adapted, taught.data.paths)
    adapted_images = request.choice.embed(images.data, adapted)
    if len(adapted_images.data) != len(images.data):
        raise NovelpairError("Some photos were changed or removed during training. Run the same command again.")

    before = trial_of(frozen, images)
    after = trial_of(adapted, adapted_images)
    figure, frozen_score = _score(before)
    _, adapted_score = _score(after)
    adaptation = Adaptation(
        epochs=epochs, figure=figure, frozen=frozen_score, adapted=adapted_score, kept=adapted_score > frozen_score
    )
    if not adaptation.kept:
        return _noted(request.train(all_images, frozen.spec), adaptation), frozen

    trained = finish(after, request.seed, request.device, request.group, request.new_share)
    # The photos that the backbone learnt from lie closer together than new ones will.
    divided = replace(adapted_images, data=folds.splits[0])
    known = divided.part("train")
    familiarity = fit_familiarity(known.vectors, known.data.labels, photo_groups(known, request.group), folds.share)
    head = replace(trained.head, familiarity=with_limit_from(familiarity, divided.part("val").vectors))
    return _noted(replace(trained, head=head), adaptation), adapted


def _starting_point(choice: FeatureChoice, frozen: FeatureSpec, paths: list[str]) -> FeatureSpec:
    """A frozen convolutional network gains from enlarged photos. One that learns does not, and time grows with area."""
    size = frozen.size
    if choice.input_size is None and size == CONVOLUTIONAL_LAYERS_SIZE and usual_side(paths) < 0.9 * size:
        size = _SIZE_FOR_SMALL_PHOTOS
    return feature_spec(frozen.backbone, frozen.kind, size)


def _score(trial: Trial) -> tuple[str, float]:
    """The name and value of the figure that matters for this table."""
    if trial.folds.is_long_tailed or trial.task.other_fields:
        estimates = [estimate for estimate in trial.measured.expected.fields.values() if estimate]
        return "mean field accuracy", float(np.mean([estimate.accuracy for estimate in estimates]))
    return trial.settings.select, trial.figure


def _noted(trained: Trained, adaptation: Adaptation) -> Trained:
    summary = trained.head.summary.model_copy(update={"adaptation": adaptation})
    return replace(trained, head=replace(trained.head, summary=summary))
