"""Scores a model on labelled images: both protocols, retrieval, reliability and disentanglement."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, embed_dataset, short_digests
from novelpair.datasets.dataset import Dataset, skipped_rows
from novelpair.datasets.fingerprint import fingerprint
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.diagnostics import pida, reliability, retrieval_quality
from novelpair.evaluation.field_accuracy import field_accuracies
from novelpair.evaluation.paired import PairOutcomes, outcomes_of
from novelpair.evaluation.protocols import NEED_A_MODEL, WORLDS, Ranked
from novelpair.evaluation.results import Evaluation, Pida, Retrieval
from novelpair.evaluation.targets import Targets
from novelpair.inference.probabilities import Calibration, Posterior, RunningPosterior, posterior
from novelpair.inference.ranking import TILE_VALUES, Indices, Tile, check_top_k
from novelpair.inference.scoring import Scorer
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, is_complete
from novelpair.model import Model
from novelpair.progress import log
from novelpair.training.torch_network import TorchNetwork, scorer_for

_RETRIEVED = 5
_MANY_PAIRS = 50_000


def evaluate(
    model: Model,
    data: Dataset | PathLike,
    split: str = "test",
    world: str = "closed",
    top_k: int = 1,
    *,
    strict: bool = False,
) -> Evaluation:
    """Measure a model's accuracy on seen and unseen pairs.

    Args:
        model: A trained model.
        data: A data set, or the path of one.
        split: "train", "val" or "test". Data without a split is evaluated whole.
        world: The candidates. "closed" has the training pairs and this split's, and "open" has every attribute ×
            object.
        top_k: An image counts as right if its pair is among this many best.
        strict: Stop at a row that cannot be used, rather than skip it with a warning.

    Returns:
        The figures of both protocols, with diagnostics.

    Example:
        result = novelpair.evaluate(model, "labels.csv", world="open")
        print(result.auc, result.calibrated.unseen)
    """
    check_choice("world", world, WORLDS)
    check_top_k(top_k)
    data = as_dataset(data, model.schema)
    images = images_to_evaluate(model, data, split, strict)
    result = evaluation_of(model, images, world, top_k)
    return replace(result, split_fingerprint=fingerprint(data))


def images_to_evaluate(model: Model, data: Dataset, split: str, strict: bool = False) -> EmbeddedDataset:
    if data.splits is None:
        log.info("%s has no split, so all of its images are evaluated.", data.source)
    else:
        data = data.named_part(split)
    images = embed_dataset(data, model._embedder())
    Warnings(data.source, strict).show(*images.data.problems)
    if split != "train" and (trained := count_trained(model, images)):
        log.warning(
            "%d of these %d images were also trained on, which flatters the figures.", trained, len(images.data)
        )
    return images


def count_trained(model: Model, images: EmbeddedDataset) -> int:
    return int(np.isin(short_digests(images), model._head.image_digests).sum())


def evaluation_of(model: Model, images: EmbeddedDataset, world: str, top_k: int) -> Evaluation:
    return evaluation_and_ranking(model, images, world, top_k)[0]


def evaluation_and_outcomes(
    model: Model, images: EmbeddedDataset, world: str, top_k: int
) -> tuple[Evaluation, PairOutcomes]:
    """The figures, and the counts from which `paired_difference` resamples them."""
    result, ranked = evaluation_and_ranking(model, images, world, top_k)
    labels = images.data.vocabulary.decode(images.data.labels[is_complete(images.data.labels)])
    return result, outcomes_of(ranked, labels, model._head.calibration.bias)


def evaluation_and_ranking(model: Model, images: EmbeddedDataset, world: str, top_k: int) -> tuple[Evaluation, Ranked]:
    """The ranking, and every figure of the pair, are of the rows that have both its labels."""
    head = model._head
    calibration = head.calibration
    complete = is_complete(images.data.labels)
    if not complete.any():
        raise NovelpairError(f"None of these rows of {images.data.source} has both an attribute and an object.")
    data = images.data.take(complete)
    targets = Targets(head.vocabulary, head.seen, data, world)
    every_row = scorer_for(model._method(), images.vectors)
    scorer = Scorer(every_row.network, tuple(code[complete] for code in every_row.images))
    unknown = int((~targets.known[targets.truth]).sum())
    if unknown:
        log.warning("%d of these images have a label that was never trained, and count as wrong.", unknown)

    ranked, probabilities = _ranking_and_posterior(scorer, targets, calibration, top_k)
    result = ranked.evaluation(calibration.bias, None if data.splits is None else str(data.splits[0]))
    is_right = (targets.candidates.pairs[probabilities.columns[:, 0]] == targets.labels).all(axis=1)
    retrieval = _retrieval(scorer, targets, calibration, probabilities.normalizers)
    disagreement = _pida(model, images.vectors[complete], targets)

    # Too many pairs to score is often the very reason for a closed world.
    is_huge = math.prod(head.vocabulary.shape) > _MANY_PAIRS
    candidates = targets.candidates if is_huge else head.candidates()
    if complete.all() and np.array_equal(candidates.pairs, targets.candidates.pairs):
        as_in_predict = probabilities
    else:
        as_in_predict = posterior(every_row, calibration, candidates)
    fields, row_accuracy = field_accuracies(head, every_row, images.data, candidates, as_in_predict)

    reasons = {name: why for name, why in result.undefined.items() if name not in NEED_A_MODEL}
    for name, figures in fields.items():
        for figure, value in figures.items():
            if value is None:
                reasons[f"fields.{name}.{figure}"] = "no row has a value in this column"
    for name, value in vars(retrieval).items():
        if value is None:
            reasons[f"retrieval.{name}"] = "no pair of this kind has images"
    if disagreement is None:
        reasons["pida"] = f"{head.method} does not represent the two labels apart"
    result = replace(
        result,
        retrieval=retrieval,
        reliability=reliability(probabilities.confidences[:, 0], is_right),
        pida=disagreement,
        fields=fields,
        row_accuracy=row_accuracy,
        skipped=skipped_rows(data),
        undefined=reasons,
    )
    return result, ranked


def _ranking_and_posterior(
    scorer: Scorer, targets: Targets, calibration: Calibration, top_k: int
) -> tuple[Ranked, Posterior]:
    """The ranking asks for every column once, so the posterior needs no pass of its own."""
    running = RunningPosterior(len(scorer), calibration, targets.candidates)

    def tiles(wanted: Indices) -> Iterator[Tile]:
        for tile in targets.tiles(scorer)(wanted):
            columns = wanted[tile.columns]
            known = targets.known[columns]
            if known.any():
                scores = tile.scores if known.all() else tile.scores[:, known]
                running.absorb(tile.rows, scores, targets.places[columns[known]])
            yield tile

    ranked = Ranked(tiles, targets.truth, targets.columns, targets.world, top_k)
    return ranked, running.result()


def _retrieval(scorer: Scorer, targets: Targets, calibration: Calibration, normalizers: np.ndarray) -> Retrieval:
    """Each pair that has images is a query."""
    queries = np.unique(targets.truth[targets.known[targets.truth]])
    seen = targets.columns.seen[queries]
    unbiased = targets.candidates.unbiased[targets.places[queries]]
    precisions = np.zeros(len(queries))
    average_precisions = np.zeros(len(queries))
    step = max(1, TILE_VALUES // len(scorer))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        logits = calibration.logits(scorer.matrix(targets.columns.pairs[queries[block]]), unbiased[block])
        for query, column in enumerate(logits.T, start):
            relevant = targets.truth == queries[query]
            precisions[query], average_precisions[query] = retrieval_quality(column - normalizers, relevant, _RETRIEVED)

    def percent(values: np.ndarray) -> float | None:
        return 100 * float(values.mean()) if len(values) else None

    return Retrieval(
        k=_RETRIEVED,
        seen_precision=percent(precisions[seen]),
        unseen_precision=percent(precisions[~seen]),
        seen_map=percent(average_precisions[seen]),
        unseen_map=percent(average_precisions[~seen]),
    )


def _pida(model: Model, vectors: np.ndarray, targets: Targets) -> Pida | None:
    method = model._method()
    parts = TorchNetwork(method).apply(lambda features: method.representations(features) or (), vectors)
    if not parts:
        return None
    return Pida(pida(parts[ATTRIBUTE], targets.labels, ATTRIBUTE), pida(parts[OBJECT], targets.labels, OBJECT))
