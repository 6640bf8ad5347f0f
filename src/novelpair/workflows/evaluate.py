"""Scores a model on labelled images: both protocols, retrieval, reliability and disentanglement."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, embed_dataset, short_digests
from novelpair.data.dataset import Dataset, counted_as, product_numbers, skipped_rows, without_text
from novelpair.data.fingerprint import fingerprint
from novelpair.data.readers.rows import TableSource
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.diagnostics import pida, reliability, retrieval_quality
from novelpair.evaluation.feasibility import Feasibility, asked_for, best_threshold, of_columns
from novelpair.evaluation.paired import PairOutcomes, outcomes_of
from novelpair.evaluation.protocols import NEED_A_MODEL, WORLDS, Ranked
from novelpair.evaluation.results import Evaluation, Pida, Retrieval, figure_names
from novelpair.evaluation.targets import Targets
from novelpair.filling.combinations import Combinations
from novelpair.filling.held_out import HeldOut, field_accuracies
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Mask, is_among, is_complete
from novelpair.model import Model
from novelpair.pairs.probabilities import Calibration, Posterior, RunningPosterior
from novelpair.pairs.ranking import TILE_VALUES, Indices, Tile, check_top_k
from novelpair.pairs.scoring import Scorer
from novelpair.progress import log

_RETRIEVED = 5
_MANY_PAIRS = 50_000


def evaluate(
    model: Model,
    data: Dataset | TableSource,
    split: str = "test",
    world: str = "closed",
    top_k: int = 1,
    *,
    strict: bool = False,
    feasibility: str | None = None,
    feasibility_threshold: float | None = None,
) -> Evaluation:
    """Measure a model's accuracy in each field, and on seen and unseen pairs. A row's label cells are all hidden.

    Args:
        model: A trained model.
        data: A data set, or the path of one.
        split: "train", "val" or "test". Data without a split is evaluated whole.
        world: The candidates. "closed" has the training pairs and this split's, and "open" has every attribute ×
            object.
        top_k: An image counts as right if its pair is among this many best.
        strict: Stop at a row that cannot be used, rather than skip it with a warning.
        feasibility: A GloVe-format file or a text encoder. In the open world, unseen pairs whose words are unlike
            those of the seen pairs are then ruled out, as CSP does.
        feasibility_threshold: The least feasibility that a pair needs. By default, the best on the val split.

    Returns:
        The figures of both protocols, with diagnostics.

    Example:
        result = novelpair.evaluate(model, "labels.csv", world="open")
        print(result.auc, result.calibrated.unseen)
    """
    check_choice("world", world, WORLDS)
    check_top_k(top_k)
    mask = asked_for(feasibility, feasibility_threshold, world == "open")
    data = as_dataset(data, model.schema)
    if mask and mask.threshold is None:
        check_can_choose_threshold(data)
        mask = with_threshold(mask, model, embedded_for(model, data.part("val")))
    images = images_to_evaluate(model, data, split, strict)
    result, _ = evaluation_of(model, held_out_of(model, images, world), world, top_k, mask)
    return replace(result, split_fingerprint=fingerprint(data))


def check_can_choose_threshold(data: Dataset) -> None:
    labels = data.part("val").labels
    _check_both_kinds(is_among(labels[is_complete(labels)], data.pairs("train")), data)


def _check_both_kinds(is_seen: Mask, data: Dataset) -> None:
    if is_seen.all() or not is_seen.any():
        raise NovelpairError(
            f"{data.source} has no val split with both seen and unseen pairs, on which to choose the feasibility "
            "threshold. Give one with --feasibility-threshold."
        )


def with_threshold(mask: Feasibility, model: Model, validation: EmbeddedDataset) -> Feasibility:
    rows = held_out_of(model, validation)
    _check_both_kinds(rows.is_seen[is_complete(rows.pairs)], validation.data)
    paired = paired_rows(rows, "open")
    assert paired
    targets, scorer = paired
    values = _feasibility_of_columns(mask, rows, targets)
    return replace(mask, threshold=best_threshold(targets.tiles(scorer), targets, values))


def _feasibility_of_columns(mask: Feasibility, rows: HeldOut, targets: Targets) -> np.ndarray:
    return of_columns(mask.table(rows.predictor.schema.vocabulary, rows.predictor.fitted.seen), targets)


def images_to_evaluate(model: Model, data: Dataset, split: str, strict: bool = False) -> EmbeddedDataset:
    if data.splits is None:
        log.info("%s has no split, so all of its %s are evaluated.", data.source, counted_as(data))
    else:
        data = data.named_part(split)
    images = embedded_for(model, data)
    Warnings(data.source, strict).show(*images.data.problems)
    if split != "train" and (trained := count_trained(model, images)):
        log.warning(
            "%d of these %d %s were also trained on, which flatters the figures.",
            trained,
            len(images.data),
            counted_as(data),
        )
    return images


def is_about_pairs(model: Model, data: Dataset) -> bool:
    """Whether the papers' figures are what the user came for. A shop has text, more fields, or no split."""
    is_papers_method = not model.engine.stored.fitted.counts_products
    return model.schema.is_one_pair and not model.schema.text and (data.splits is not None or is_papers_method)


def count_trained(model: Model, images: EmbeddedDataset) -> int:
    """The products with a photo, or else a text, that the model has learnt."""
    is_trained = np.isin(short_digests(images), model.engine.stored.lineage.digests)
    return len(np.unique(product_numbers(images.data)[is_trained]))


def embedded_for(model: Model, data: Dataset) -> EmbeddedDataset:
    return embed_dataset(data if model.schema.text else without_text(data), model.engine.embedder())


def held_out_of(model: Model, images: EmbeddedDataset, world: str = "open") -> HeldOut:
    """Too many pairs to score is often the very reason for a closed world. Then the fields are judged in it too."""
    schema = model.schema
    given = []
    if world == "closed" and schema.attribute and schema.object and math.prod(schema.vocabulary.shape) > _MANY_PAIRS:
        targets = Targets(
            schema.vocabulary, model.engine.stored.fitted.seen, images.data.take(is_complete(images.data.labels)), world
        )
        given.append(Combinations((schema.attribute, schema.object), targets.candidates.pairs))
    return HeldOut.of(model.engine.predictor(combinations=given), images)


def paired_rows(rows: HeldOut, world: str) -> tuple[Targets, Scorer] | None:
    """Of the rows that have both labels of the pair. None if there are none."""
    schema = rows.predictor.schema
    complete = is_complete(rows.data.labels)
    if not complete.any() or not (schema.attribute or schema.object):
        return None
    scorer, _ = rows.pair_scores
    targets = Targets(schema.vocabulary, rows.predictor.fitted.seen, rows.data.take(complete), world)
    return targets, Scorer(scorer.network, tuple(code[complete] for code in scorer.images))


def evaluation_of(
    model: Model, rows: HeldOut, world: str, top_k: int, mask: Feasibility | None = None
) -> tuple[Evaluation, PairOutcomes | None]:
    """The figures, and the counts from which `paired_difference` resamples those of the pair.

    A mask bears on the field's protocol only. Causal's has candidates of its own, and `predict` has no mask.
    """
    data = rows.data
    split = None if data.splits is None else str(data.splits[0])
    result = Evaluation(split, world, top_k, images=0, candidates=0)
    result = replace(result, undefined=dict.fromkeys(figure_names(), "no row has both an attribute and an object"))
    outcomes = None
    labels = None
    if paired := paired_rows(rows, world):
        targets, scorer = paired
        unknown = int((~targets.known[targets.truth]).sum())
        if unknown:
            log.warning(
                "%d of these %s have a label that was never trained, and count as wrong.", unknown, counted_as(data)
            )
        _, calibration = rows.pair_scores
        complete = is_complete(data.labels)
        ranked, probabilities = _ranking_and_posterior(scorer, targets, calibration, top_k)
        if mask:
            feasible = _feasibility_of_columns(mask, rows, targets) >= mask.threshold
            ranked = Ranked(targets.tiles(scorer), targets.truth, targets.columns, world, top_k, feasible)
        outcomes = outcomes_of(ranked, data.vocabulary.decode(data.labels[complete]), calibration.bias)
        if complete.all() and rows.predictor.fitted.is_head_alone and (world == "open" or rows.predictor.combinations):
            sides = model.schema.attribute, model.schema.object  # The pairs need not be scored a second time.
            labels = {
                name or "": shares.argmax(axis=1) for name, shares in zip(sides, probabilities.marginals, strict=True)
            }
        is_right = (targets.candidates.pairs[probabilities.columns[:, 0]] == targets.labels).all(axis=1)
        result = replace(
            ranked.evaluation(calibration.bias, split),
            retrieval=_retrieval(scorer, targets, calibration, probabilities.normalizers),
            reliability=reliability(probabilities.confidences[:, 0], is_right),
            pida=_pida(model, rows, complete, targets),
            feasibility=asdict(mask) if mask else {},
        )

    if labels and model.schema.is_one_pair:
        right = {name: own == rows.labels[name] for name, own in labels.items()}
        fields, row_accuracy = field_accuracies(labels, rows.labels, right)
    else:
        fields, row_accuracy = field_accuracies(rows.outcomes.labels, rows.labels, rows.right)
    reasons = {name: why for name, why in result.undefined.items() if name not in NEED_A_MODEL}
    for name, figures in fields.items():
        reasons |= {
            f"fields.{name}.{key}": "no row has a value in this column" for key in figures if figures[key] is None
        }
    for name, value in vars(result.retrieval).items() if result.retrieval else ():
        if value is None:
            reasons[f"retrieval.{name}"] = "no pair of this kind has images"
    if result.pida is None:
        reasons["pida"] = f"{model.method} does not represent the two labels apart"
    return replace(
        result, fields=fields, row_accuracy=row_accuracy, skipped=skipped_rows(data), undefined=reasons
    ), outcomes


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


def _pida(model: Model, rows: HeldOut, complete: Mask, targets: Targets) -> Pida | None:
    if rows.predictor.fitted.counts_products:
        return None
    from novelpair.training.torch_network import TorchNetwork

    method = model.engine.torch_method()
    parts = TorchNetwork(method).apply(
        lambda features: method.representations(features) or (), rows.products.vectors[complete]
    )
    if not parts:
        return None
    return Pida(pida(parts[ATTRIBUTE], targets.labels, ATTRIBUTE), pida(parts[OBJECT], targets.labels, OBJECT))
