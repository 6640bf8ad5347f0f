"""Two models on the same images: which is better, how surely, and on which pairs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, embed_dataset
from novelpair.datasets.alignment import with_pair_of
from novelpair.datasets.dataset import Dataset, skipped_rows
from novelpair.datasets.fingerprint import fingerprint
from novelpair.datasets.readers.headers import plain_header
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.comparison import Comparison, Mistake, PairComparison, PairErrors, Side
from novelpair.evaluation.paired import FIGURES, PairOutcomes, outcomes_of, paired_difference
from novelpair.evaluation.protocols import WORLDS
from novelpair.evaluation.results import Evaluation
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import Mask, Pair, is_complete
from novelpair.model import Model
from novelpair.progress import log
from novelpair.workflows.evaluate import count_trained, evaluation_and_ranking

_FEW_UNSEEN_PAIRS = 10
_EXAMPLES = 5


@dataclass(frozen=True)
class _Judged:
    """One model on the shared images."""

    evaluation: Evaluation
    outcomes: PairOutcomes
    tags: list[Pair]
    right: Mask
    seen: Mask


def compare(
    model_a: Model,
    model_b: Model,
    data: Dataset | PathLike,
    split: str = "test",
    world: str = "closed",
    *,
    strict: bool = False,
) -> Comparison:
    """Compare two models on the images that both can read, by a paired bootstrap over pairs.

    The figures are of the attribute and the object, so rows that lack either are left out.

    Args:
        model_a: The first model. A positive difference is in its favour.
        model_b: The second. It may have another backbone, or other labels.
        data: Labelled images, or where to read them.
        split: The split to judge on. Data that has none is judged whole.
        world: "closed" for the seen pairs and the split's as candidates, or "open" for every attribute × object.
        strict: Fail if any row or image is skipped.

    Returns:
        Each figure of both models with a 95% interval of the difference, and their mistakes pair by pair.

    Example:
        >>> result = novelpair.compare(novelpair.load("ivr"), novelpair.load("causal"), "ut-zappos")
        >>> result.auc.low > 0
    """
    check_choice("world", world, WORLDS)
    data = as_dataset(data, model_a.schema)
    images_a, images_b = _shared_images(model_a, model_b, data, split, strict)
    shared = images_a.data
    labels = shared.vocabulary.decode(shared.labels)
    a = _judge(model_a, images_a, labels, world)
    b = _judge(model_b, images_b, labels, world)

    warnings = _doubts(a.outcomes, b.outcomes)
    for name, model, images in ("A", model_a, images_a), ("B", model_b, images_b):
        trained = count_trained(model, images)
        if trained and a.evaluation.split != "train":
            warnings.append(f"{name} was trained on {trained:,} of these {len(shared):,} images, which flatters it.")
    for warning in warnings:
        log.warning("%s", warning)

    figures: dict[str, Any] = defaultdict(dict)
    undefined = {}
    for name in FIGURES:
        difference = paired_difference([a.outcomes], [b.outcomes], name)
        group, _, member = name.rpartition(".")
        if group:
            figures[group][member] = difference
        else:
            figures[name] = difference
        if difference is None:
            reasons = b.evaluation.undefined | a.evaluation.undefined
            undefined[name] = reasons.get(name, "the two models do not divide the images into the same pairs")
    for name, judged in ("a", a), ("b", b):
        errors = judged.evaluation.errors
        if errors is None:
            undefined[f"{name}.errors"] = judged.evaluation.undefined["errors"]
            undefined[f"{name}.error_ratio"] = judged.evaluation.undefined["errors"]
        elif not errors.unseen_as_unseen:
            undefined[f"{name}.error_ratio"] = "no image of an unseen pair was taken for another unseen pair"

    return Comparison(
        **figures,
        split=a.evaluation.split,
        split_fingerprint=fingerprint(data),
        world=world,
        images=len(shared),
        a=_side(model_a, a.evaluation),
        b=_side(model_b, b.evaluation),
        pairs=_pair_by_pair(a, b, labels, shared.paths.tolist()),
        warnings=warnings,
        skipped=list(dict.fromkeys(skipped_rows(shared))),
        undefined=undefined,
    )


def _shared_images(
    model_a: Model, model_b: Model, data: Dataset, split: str, strict: bool
) -> tuple[EmbeddedDataset, EmbeddedDataset]:
    """The same rows, with each model's own vectors."""
    if data.splits is None:
        log.info("%s has no split, so all of its images are evaluated.", data.source)
    else:
        data = data.named_part(split)
    data = data.take(is_complete(data.labels))
    if not len(data):
        raise NovelpairError(f"None of these rows of {data.source} has both an attribute and an object.")
    _check_same_pair(model_a, model_b, data)
    images_a = embed_dataset(data, model_a._embedder())
    # B is offered only what A could read, so its rows and its problems are those of both.
    images_b = embed_dataset(images_a.data, model_b._embedder())
    Warnings(data.source, strict).show(*images_b.data.problems)
    readable = set(images_b.data.paths)
    images_a = images_a.take(np.array([path in readable for path in images_a.data.paths]))
    shared = images_b.data
    return replace(images_a, data=shared), replace(images_b, data=with_pair_of(model_b.schema, shared))


def _check_same_pair(model_a: Model, model_b: Model, data: Dataset) -> None:
    """`data` has A's pair. B may know it by other headers, unless those head other columns of the data."""
    pair_a = model_a.schema.attribute, model_a.schema.object
    pair_b = model_b.schema.attribute, model_b.schema.object
    names = [*data.columns, *(column.name for column in model_a.fields)]
    headers = {plain_header(name) for name in names}
    for name_a, name_b in zip(pair_a, pair_b, strict=True):
        only_one_has_it = bool(name_a) != bool(name_b)
        other_headers = headers - {plain_header(name_a or "")}
        if only_one_has_it or (name_b and plain_header(name_b) in other_headers):
            raise NovelpairError(
                f"A pairs {' with '.join(filter(None, pair_a))}, but B pairs {' with '.join(filter(None, pair_b))}. "
                "Compare models that have the same object column and the same first attribute column."
            )


def _judge(model: Model, images: EmbeddedDataset, labels: list[Pair], world: str) -> _Judged:
    head = model._head
    bias = head.calibration.bias
    evaluation, ranked = evaluation_and_ranking(model, images, world, 1)
    best = ranked.seen.merge(ranked.unseen, bias).columns[:, 0]
    tags = head.vocabulary.decode(ranked.columns.pairs[best])
    return _Judged(evaluation, outcomes_of(ranked, labels, bias), tags, best == ranked.truth, ranked.is_seen)


def _doubts(a: PairOutcomes, b: PairOutcomes) -> list[str]:
    doubts = []
    unseen_counts = [count for count in (a.seen.count(False), b.seen.count(False)) if count]
    if unseen_counts and min(unseen_counts) < _FEW_UNSEEN_PAIRS:
        doubts.append(
            f"Only {min(unseen_counts)} of these pairs are unseen. With so few to resample, the intervals are too "
            f"narrow. Use a split with {_FEW_UNSEEN_PAIRS} or more."
        )
    if a.seen != b.seen:
        doubts.append(
            "The models were trained on different pairs, so their seen and unseen figures are of different images."
        )
    return doubts


def _side(model: Model, evaluation: Evaluation) -> Side:
    errors = evaluation.errors
    ratio = errors.unseen_as_seen / errors.unseen_as_unseen if errors and errors.unseen_as_unseen else None
    return Side(model.method, errors, ratio, evaluation.curve)


def _pair_by_pair(a: _Judged, b: _Judged, labels: list[Pair], paths: list[str]) -> list[PairComparison]:
    rows_of_pair = defaultdict(list)
    for row, pair in enumerate(labels):
        rows_of_pair[pair].append(row)
    pairs = []
    for (attribute, object_), rows in sorted(rows_of_pair.items()):
        errors_a = _pair_errors(a, b, rows, paths)
        errors_b = _pair_errors(b, a, rows, paths)
        pairs.append(PairComparison(attribute, object_, len(rows), errors_a, errors_b))
    # By images rather than by rates, or pairs with one image would fill both ends.
    return sorted(pairs, key=lambda pair: -round(pair.lead * pair.images))


def _pair_errors(own: _Judged, other: _Judged, rows: list[int], paths: list[str]) -> PairErrors:
    wrong = [row for row in rows if not own.right[row]]
    wrong_tags = Counter(own.tags[row] for row in wrong)
    lost = [row for row in wrong if other.right[row]]
    return PairErrors(
        seen=bool(own.seen[rows[0]]),
        error_rate=100 * len(wrong) / len(rows),
        mistaken_for=wrong_tags.most_common(1)[0][0] if wrong else None,
        examples=[Mistake(paths[row], own.tags[row]) for row in lost[:_EXAMPLES]],
    )
