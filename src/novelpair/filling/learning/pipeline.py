"""From labelled rows to a fitted model: fit on folds, fit the ranker to what they say, measure, and fit on all rows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.compute.devices import cores
from novelpair.data.dataset import Dataset, labels_by_field, labels_for, product_numbers, recoded
from novelpair.errors import NovelpairError
from novelpair.evidence.photos import Photos
from novelpair.filling.applicability import fit_applicability
from novelpair.filling.fitted import FittedModel, Lineage
from novelpair.filling.held_out import products_in
from novelpair.filling.learning.cross_validation import Catalogue, Fold, fit_sources, held_out_of_fold, try_fold
from novelpair.filling.learning.forecast import Measured, expectations, warn_at_chance
from novelpair.filling.learning.ranker_fitting import fit_ranker
from novelpair.filling.summary import Summary
from novelpair.labels.schema import has_label, with_fields
from novelpair.labels.vocabulary import BLANK, is_among, is_complete, positions
from novelpair.pairs.new_share import share_weights
from novelpair.pairs.trained_head import TrainedHead
from novelpair.training.folds import Folds, plan_folds
from novelpair.training.request import AnyRequest, Request

if TYPE_CHECKING:
    from novelpair.methods.base import Method
    from novelpair.training.loop import Weights
    from novelpair.training.photo_heads import PhotoTrial

_MOST_HELD_OUT = 12_000
_ENOUGH_CELLS = 600
"""With text alone, a field takes part in further folds until this many of its cells have been held out."""
_LEAST_OTHER_CELLS, _LEAST_OTHER_SHARE = 5, 0.02
"""Of a field's labelled cells, so many must differ from its commonest value for it to be filled."""
_FEW_FIELDS = 8
"""The fields share the ranker. So where there are more, the first fold alone gives it enough altered rows."""
_LEAST_WORK_TO_SHARE = 5000
"""In labelled cells. With fewer, starting a second process takes longer than it saves."""


@dataclass(frozen=True, eq=False)
class Trained:
    fitted: FittedModel
    lineage: Lineage
    method: "Method | None"
    checkpoints: "dict[str, Weights]"
    """The best weights by each further metric that was asked for."""


@dataclass(frozen=True, eq=False)
class CrossValidation:
    catalogue: Catalogue
    photo: "PhotoTrial | None"
    measured: list[Measured]
    fitted: FittedModel
    """On all the training products. Its photos' head is still the first fold's."""


def learn(request: AnyRequest, images: EmbeddedDataset) -> Trained:
    """Uses only the train and val rows, or all of them where there is no split."""
    if isinstance(request, Request):
        images = usable_rows(request.kind, images)
    images, folds = plan_folds(request, without_test(images))
    return finish(request, images, folds, cross_validate(request, images, folds))


def cross_validate(
    request: AnyRequest, images: EmbeddedDataset, folds: Folds, every_row: bool = False
) -> CrossValidation:
    """Unless `every_row` is asked for, only enough cells are held out."""
    photo = None
    if isinstance(request, Request) and images.vectors.shape[1]:
        from novelpair.training.photo_heads import try_on_folds

        photo = try_on_folds(request, images, folds)
    is_ranked = request.many_fields or bool(images.data.schema.text)
    data, products = products_in(images, images.data.schema, each_photo=not is_ranked)
    firsts = np.unique(product_numbers(images.data), return_index=True)[1] if is_ranked else np.arange(len(data))
    groups = firsts if folds.groups is None else folds.groups[firsts]
    catalogue = Catalogue(data, products, np.unique(groups, return_inverse=True)[1], request.features, request.device)
    train = catalogue.take(np.flatnonzero(data.splits == "train"))
    for field, labels in labels_by_field(train.data).items():
        if not (has_label(labels).any() or field.name in data.listed_values):
            raise NovelpairError(f'{data.source}: no training row has a value for "{field.name}". Leave it out.')

    plans = list(_plans(catalogue, folds, firsts, photo, every_row))
    head = next((plan.head for plan in plans if plan.head), None)
    if is_ranked:
        fitted, of_folds = _ranked(request, catalogue, train, plans, head)
    else:
        fitted = _head_alone(train.data, head)
        of_folds = [_head_alone(data.take(plan.is_trained), plan.head) for plan in plans]
    if not (fitted.reads_photos or data.schema.text):
        raise NovelpairError(f"{data.source} has no text, and too few labelled photos. Add about ten for each value.")
    measured = [
        Measured(*held, is_first=plan is plans[0])
        for plan, own in zip(plans, of_folds, strict=True)
        if (held := held_out_of_fold(catalogue, plan, own))
    ]
    return CrossValidation(train, photo, measured, fitted)


def _plans(
    catalogue: Catalogue, folds: Folds, firsts: np.ndarray, photo: "PhotoTrial | None", every_row: bool
) -> Iterator[Fold]:
    """`firsts` are the products' places among the rows of the folds' splits."""
    data = catalogue.data
    cells: Counter[str] = Counter()
    for number, split in enumerate(folds.splits):
        split = split.take(firsts)
        wanted = [name for name in data.codes if photo or every_row or cells[name] < _ENOUGH_CELLS]
        held = np.flatnonzero(split.splits == "val")
        if not every_row:
            most = min(_MOST_HELD_OUT, photo.most_held_out) if photo else _MOST_HELD_OUT
            held = np.sort(np.random.default_rng(0).permutation(held)[:most])
        cells.update({name: int(has_label(labels)[held].sum()) for name, labels in data.codes.items()})

        weights = np.ones(len(held), np.float32)
        if number and not folds.refit:  # The model is the first fold's. The others only add new pairs to the forecast.
            weights[:] = 0
        elif folds.source != "estimated":  # Rows that were drawn at random have the expected share of new pairs.
            pairs = split.labels[held]
            is_seen = is_among(pairs, split.pairs("train")) & is_complete(pairs)
            weights = share_weights(is_complete(pairs) & ~is_seen, is_seen, folds.share)
        head, network = photo.runnable(number) if photo else (None, None)
        is_trained = np.asarray(split.splits == "train")
        wanted = [
            name for name in wanted if has_label(data.codes[name])[is_trained].any() or name in data.listed_values
        ]
        is_perturbed = not number or bool(photo) or len(data.codes) <= _FEW_FIELDS
        if wanted:
            yield Fold(is_trained, held, weights, tuple(wanted), is_perturbed, head, network)


def _head_alone(train: Dataset, head: TrainedHead | None) -> FittedModel:
    if head is None:
        raise NovelpairError(f"{train.source} has too few labelled photos. Add about ten for each value.")
    schema = with_fields(train.schema, head.schema.fields)
    return FittedModel(schema, head.seen, {Photos.name: Photos(head, schema.fields)})


def _ranked(
    request: AnyRequest, catalogue: Catalogue, train: Catalogue, plans: list[Fold], head: TrainedHead | None
) -> tuple[FittedModel, list[FittedModel]]:
    """The model of all the training products, and those of the folds. They share one ranker."""
    from joblib import Parallel, delayed

    cells = sum(int(has_label(labels).sum()) for labels in train.data.codes.values())
    # With photos the work is in matrices, which use every core by themselves.
    workers = (
        min(cores(), len(plans) + 1) if cells >= _LEAST_WORK_TO_SHARE and not catalogue.products.vectors.size else 1
    )
    jobs = [delayed(_fit_whole)(train, head, request.closed, request.many_fields)]
    jobs += [
        delayed(try_fold)(catalogue, plan, request.closed, request.seed + number) for number, plan in enumerate(plans)
    ]
    results: list[Any] = Parallel(workers)(jobs)
    whole, *tried = results
    examples = [own for _, of_fold in tried for own in of_fold]
    ranker = fit_ranker(examples, [field.name for field in whole.schema.fields], request.seed)
    ranker = replace(ranker, never_filled=tuple(_with_one_value(train.data)))
    return replace(whole, ranker=ranker), [replace(fitted, ranker=ranker) for fitted, _ in tried]


def _fit_whole(train: Catalogue, head: TrainedHead | None, closed: tuple[str, ...], has_blanks: bool) -> FittedModel:
    fitted, products = fit_sources(train, list(train.data.codes), head, closed)
    applicability = fit_applicability(products, fitted.schema.fields, train.groups) if has_blanks else None
    return replace(fitted, applicability=applicability)


def _with_one_value(data: Dataset) -> list[str]:
    """Such as a flag that is "yes" or blank. Its labelled cells cannot show when that value is wrong."""
    names = []
    for name, labels in data.codes.items():
        counts = np.unique(labels[has_label(labels)], axis=0, return_counts=True)[1]
        if counts.sum() - counts.max(initial=0) < max(_LEAST_OTHER_CELLS, _LEAST_OTHER_SHARE * counts.sum()):
            names.append(name)
    return names


def finish(request: AnyRequest, images: EmbeddedDataset, folds: Folds, tried: CrossValidation) -> Trained:
    """Measures the folds' models, and trains the photos' head on all the photos."""
    fitted = tried.fitted
    schema = fitted.schema
    expected = expectations(schema, tried.measured, folds)
    warn_at_chance(request, expected, schema)
    tried.measured.clear()  # Their memory is needed now.
    photo = tried.photo
    method = None
    if photo and isinstance(request, Request):
        from novelpair.training.photo_heads import final_head

        head, method = final_head(request, photo, folds)
        fitted = replace(fitted, sources=fitted.sources | {Photos.name: Photos(head, schema.fields)})
        if fitted.is_head_alone:  # So far it had only the first fold's pairs.
            fitted = replace(fitted, seen=head.seen)

    rules = [sentence for tree in fitted.trees for sentence in tree.sentences()]
    rules += fitted.applicability.sentences(schema) if fitted.applicability else []
    train = recoded(tried.catalogue.data, schema)
    summary = Summary(
        images=len(train),
        epochs=photo.first.epochs if photo else [],
        validation=photo.figure if photo else None,
        refitted=folds.refit,
        expected=expected,
        rules=list(dict.fromkeys(rules)),
    )
    is_trained = np.asarray(images.data.splits == "train")
    digests = short_digests(images)[is_trained]
    labels = labels_for(schema, images.data.take(is_trained), known_only=True)
    pair_of = positions(train.labels, fitted.seen)
    lineage = Lineage(
        method=request.method_name,
        settings=request.given_settings,
        seed=request.seed,
        summary=summary,
        counts=np.bincount(pair_of[pair_of != BLANK], minlength=len(fitted.seen)),
        digests=np.unique(digests),
        blanks={name: np.setdiff1d(digests, digests[has_label(own)]) for name, own in labels.items()},
        history=photo.first.history if photo else [],
        group=request.group,
        new_share=request.new_share,
        listed_values={name: list(values) for name, values in train.listed_values.items()},
    )
    return Trained(fitted, lineage, method, photo.first.checkpoints if photo and not folds.refit else {})


def check_columns(kind: "type[Method]", data: Dataset) -> None:
    if not kind.many_fields and not data.schema.is_one_pair:
        raise NovelpairError(
            f"{kind.name} takes two single-valued columns, an attribute and an object, but was given "
            f"{', '.join(data.codes)}. Name one --attribute-column and one --object-column, or use --method auto."
        )


def usable_rows(kind: "type[Method]", images: EmbeddedDataset) -> EmbeddedDataset:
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
