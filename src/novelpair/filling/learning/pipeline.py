"""From labelled rows to a model's parts: fit on folds, weigh the evidence, measure and, where needed, fit again."""

from dataclasses import dataclass, replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.data.dataset import Dataset, labels_by_field, one_row_each, recoded
from novelpair.errors import NovelpairError
from novelpair.filling.fitted import Inputs, Lineage, FittedModel
from novelpair.filling.held_out import HeldOut
from novelpair.filling.learning.cases import cases_by_field
from novelpair.filling.learning.combining import fit_combiner
from novelpair.filling.learning.forecast import expectations
from novelpair.filling.learning.other_inputs import fit_cells, fit_name_vectors, fit_words
from novelpair.filling.learning.rule_finding import find_rules, in_words
from novelpair.filling.predictor import Predictor
from novelpair.filling.summary import Expected, Summary
from novelpair.labels.schema import Schema, has_label, used_values, with_fields
from novelpair.labels.vocabulary import BLANK, is_complete, positions
from novelpair.methods.base import Method
from novelpair.methods.recipes import left_open
from novelpair.pairs.new_share import share_weights
from novelpair.progress import log
from novelpair.training.folds import Folds, plan_folds
from novelpair.training.loop import Weights
from novelpair.training.photo_heads import PhotoTrial, at_most, final_head, rows_that_fit, try_on_folds
from novelpair.training.request import Request
from novelpair.training.torch_network import network_of

_MOST_HELD_OUT = 12_000


@dataclass(frozen=True, eq=False)
class Trained:
    parts: FittedModel
    lineage: Lineage
    method: Method | None
    checkpoints: dict[str, Weights]
    """The best weights by each further metric that was asked for."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A model for each fold. They share their combiners."""

    schema: Schema
    photo: PhotoTrial | None
    held_out: list[HeldOut]
    weights: list[np.ndarray]
    """Of the rows of the folds that measure, under which new pairs have the share that is expected."""
    shared: FittedModel


def learn(request: Request, images: EmbeddedDataset) -> Trained:
    """Uses only the train and val rows, or all of them where there is no split."""
    images, folds = plan_folds(request, usable_rows(request.kind, without_test(images)))
    return finish(request, images, folds, cross_validate(request, images, folds))


def cross_validate(request: Request, images: EmbeddedDataset, folds: Folds, every_row: bool = False) -> Trial:
    """Unless `every_row` is asked for, a large fold holds out only a sample."""
    photo = try_on_folds(request, images, folds)
    train = images.data.part("train")
    schema = _model_schema(train, photo)
    is_combined = request.kind.many_fields or bool(schema.text)
    shared = FittedModel(
        schema, train.labels[:0], Inputs(name_vectors=fit_name_vectors(request, schema) if is_combined else None)
    )
    if not (photo or schema.text or shared.inputs.name_vectors):
        raise NovelpairError(f"{train.source} has no text, and too few labelled photos. Add about ten for each value.")

    held_out = []
    for number, split in enumerate(folds.splits):
        head, method = photo.heads.get(number, (None, None)) if photo else (None, None)
        parts = _fit_parts(shared, split.part("train"), is_combined)
        predictor = Predictor(
            replace(parts, inputs=replace(parts.inputs, photo=head)), network_of(method) if method else None
        )
        held = replace(images, data=split).part("val")
        most = len(held.data) if every_row else min(_MOST_HELD_OUT, rows_that_fit(schema.vocabulary))
        held_out.append(HeldOut(predictor, at_most(held, most)))

    measuring = held_out if folds.refit else held_out[:1]
    weights = [share_weights(fold.is_new, fold.is_seen, folds.share) for fold in measuring]
    if folds.source == "estimated":  # Rows that were drawn at random have that share already.
        weights = [np.ones(len(own)) for own in weights]
    if is_combined:
        cases = cases_by_field(schema, measuring, weights)
        counts = fit_cells(recoded(train, schema)).counts
        # Every fold's parts hold this one dict.
        for field in schema.fields:
            is_first = field is schema.fields[0]
            shared.combiners[field.name] = fit_combiner(field, cases[field.name], counts[field.name], is_first)
    return Trial(schema, photo, held_out, weights, shared)


def finish(request: Request, images: EmbeddedDataset, folds: Folds, trial: Trial) -> Trained:
    """Measures the trial, and fits the model itself."""
    expected = expectations(trial.schema, trial.held_out, trial.weights, folds)
    _warn_at_chance(request, expected, trial.schema)
    trial.held_out.clear()  # Their memory is needed now.
    train = recoded(images.data.part("train"), trial.schema)
    photo = trial.photo
    head, method = final_head(request, photo, folds) if photo else (None, None)
    parts = _fit_parts(trial.shared, train, bool(trial.shared.combiners))
    rules = find_rules(one_row_each(train)) if request.kind.many_fields else parts.rules
    parts = replace(parts, inputs=replace(parts.inputs, photo=head), rules=rules)

    summary = Summary(
        images=len(train),
        epochs=photo.first.epochs if photo else [],
        validation=photo.figure if photo else None,
        refitted=folds.refit,
        expected=expected,
        rules=list(in_words(rules, trial.schema)),
    )
    digests = short_digests(images)[images.data.splits == "train"]
    pair_of = positions(train.labels, parts.seen)
    lineage = Lineage(
        method=request.kind.name,
        settings=request.settings.model_dump(exclude=left_open(request.kind, request.settings)),
        seed=request.seed,
        summary=summary,
        counts=np.bincount(pair_of[pair_of != BLANK], minlength=len(parts.seen)),
        digests=np.unique(digests),
        blanks={name: np.setdiff1d(digests, digests[has_label(labels)]) for name, labels in train.codes.items()},
        history=photo.first.history if photo else [],
        group=request.group,
        new_share=request.new_share,
        listed_values={name: list(values) for name, values in train.listed_values.items()},
    )
    return Trained(parts, lineage, method, photo.first.checkpoints if photo and not folds.refit else {})


def _model_schema(train: Dataset, photo: PhotoTrial | None) -> Schema:
    """Its values are those of the training rows, and those that are known by name."""
    fields = []
    for field, labels in labels_by_field(train).items():
        values = set(field.values if field.name in train.listed_values else used_values(field, labels).values)
        for head, _ in list(photo.heads.values())[:1] if photo else ():
            values.update(value for own in head.schema.fields if own.name == field.name for value in own.values)
        if not values:
            raise NovelpairError(f'{train.source}: no training row has a value for "{field.name}". Leave it out.')
        fields.append(replace(field, values=tuple(sorted(values))))
    return with_fields(train.schema, fields)


def _fit_parts(shared: FittedModel, train: Dataset, is_combined: bool) -> FittedModel:
    """All but the photo's head."""
    train = recoded(train, shared.schema)
    inputs = shared.inputs
    if is_combined:
        inputs = replace(inputs, words=fit_words(train) if shared.schema.text else None, cells=fit_cells(train))
    return replace(shared, seen=train.pairs("train"), inputs=inputs)


def check_columns(kind: type[Method], data: Dataset) -> None:
    if not kind.many_fields and not data.schema.is_one_pair:
        raise NovelpairError(
            f"{kind.name} takes two single-valued columns, an attribute and an object, but was given "
            f"{', '.join(data.codes)}. Name one --attribute-column and one --object-column, or use --method auto."
        )


def usable_rows(kind: type[Method], images: EmbeddedDataset) -> EmbeddedDataset:
    """Most methods cannot learn from a row with a blank."""
    check_columns(kind, images.data)
    return images if kind.many_fields or kind.partial_labels else images.take(is_complete(images.data.labels))


def without_test(images: EmbeddedDataset) -> EmbeddedDataset:
    """Drops the test rows and the list of test pairs."""
    data = images.data
    splits = np.full(len(data), "train") if data.splits is None else data.splits
    listed = {split: pairs for split, pairs in data.listed_pairs.items() if split != "test"}
    return replace(images, data=replace(data, splits=splits, listed_pairs=listed)).take(
        np.isin(splits, ("train", "val"))
    )


def _warn_at_chance(request: Request, expected: Expected, schema: Schema) -> None:
    """Chance is what guesses that ignore the row would score, give or take."""
    for name in filter(None, (schema.object, schema.attribute)):
        estimate = expected.fields[name]
        uniform = 100 / len(schema.field(name).values)
        if not estimate or uniform == 100:
            continue
        noise = 2 * np.sqrt(uniform * (100 - uniform) / estimate.images)
        if estimate.accuracy <= min(estimate.commonest, 2 * uniform) + noise:
            log.warning(
                f"{request.kind.name} (seed {request.seed}) is at chance on validation: %.0f%% of the column %s is "
                "right. Check that the labels belong to the images, or try another backbone or learning rate.",
                estimate.accuracy,
                name,
            )
