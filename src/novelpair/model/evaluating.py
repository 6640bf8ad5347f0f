"""Scores a model on labelled images: both protocols, retrieval, reliability and disentanglement."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from novelpair.data.dataset import Dataset, skipped_rows
from novelpair.data.fingerprint import fingerprint
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import check_choice
from novelpair.evaluation.diagnostics import pida, reliability, retrieval_quality
from novelpair.evaluation.paired import PairOutcomes, outcomes_of
from novelpair.evaluation.protocols import WORLDS, Ranked
from novelpair.evaluation.ranking import RULED_OUT, TILE_VALUES, Indices, Tile, check_top_k
from novelpair.evaluation.results import Evaluation, Pida, Retrieval
from novelpair.features.datasets import Featured, featured
from novelpair.files import PathLike
from novelpair.model.model import Model
from novelpair.progress import log
from novelpair.training.layout import Layout
from novelpair.training.learning import Learnt, marks_of
from novelpair.training.scoring import Scorer, in_batches

_RETRIEVED = 5


def evaluate(
    model: Model,
    data: Dataset | PathLike,
    split: str = "test",
    world: str = "closed",
    top_k: int = 1,
    *,
    strict: bool = False,
) -> Evaluation:
    """Evaluate on one split, or on every row of data that has none."""
    check_choice("world", world, WORLDS)
    check_top_k(top_k)
    data = as_dataset(data)
    images = images_to_evaluate(model, data, split, strict)
    result = evaluation_of(model._learnt, images, world, top_k)
    return replace(result, split_fingerprint=fingerprint(data))


def images_to_evaluate(model: Model, data: Dataset, split: str, strict: bool = False) -> Featured:
    if data.splits is None:
        log.info("%s has no split, so all of its images are evaluated.", data.source)
    else:
        data = data.named_part(split)
    images = featured(data, model._embedder())
    Warnings(data.source, strict).show(*images.data.problems)
    if split != "train" and (trained := count_trained(model, images)):
        log.warning(
            "%d of these %d images were also trained on, which flatters the figures.", trained, len(images.data)
        )
    return images


def count_trained(model: Model, images: Featured) -> int:
    return int(np.isin(marks_of(images), model._learnt.marks).sum())


def evaluation_of(learnt: Learnt, images: Featured, world: str, top_k: int) -> Evaluation:
    return evaluation_and_ranking(learnt, images, world, top_k)[0]


def evaluation_and_outcomes(
    learnt: Learnt, images: Featured, world: str, top_k: int
) -> tuple[Evaluation, PairOutcomes]:
    """The figures, and the counts from which `paired_difference` resamples them."""
    result, ranked = evaluation_and_ranking(learnt, images, world, top_k)
    labels = images.data.vocabulary.decode(images.data.labels)
    return result, outcomes_of(ranked, labels, learnt.calibration.bias)


def evaluation_and_ranking(learnt: Learnt, images: Featured, world: str, top_k: int) -> tuple[Evaluation, Ranked]:
    method, calibration, data = learnt.method, learnt.calibration, images.data
    layout, scorer = Layout(method.task, data, world), Scorer.of(method, images.vectors)
    if unknown := int((~layout.known[layout.truth]).sum()):
        log.warning("%d of these images have a label that was never trained, and count as wrong.", unknown)
    normalizers = torch.full((len(scorer),), RULED_OUT)

    def logits(scores: np.ndarray, columns: Indices) -> torch.Tensor:
        return calibration.logits(torch.from_numpy(scores), torch.from_numpy(layout.columns.seen[columns]))

    def tiles(wanted: Indices) -> Iterator[Tile]:
        """The ranking asks for every column once, so the softmax's denominators come with it."""
        for tile in layout.tiles(scorer)(wanted):
            values = logits(tile.scores, wanted[tile.columns])
            peaks = values.amax(dim=1, keepdim=True)
            sums = values.sub_(peaks).clamp_(min=-80).exp_().sum(dim=1).log_() + peaks[:, 0]
            normalizers[tile.rows] = torch.logaddexp(normalizers[tile.rows], sums)
            yield tile

    ranked = Ranked(tiles, layout.truth, layout.columns, world, top_k)
    result = ranked.evaluation(calibration.bias, None if data.splits is None else str(data.splits[0]))
    best = ranked.seen.merge(ranked.unseen if world == "open" else ranked.listed, calibration.bias)
    shares = (torch.from_numpy(best.scores[:, 0]) / calibration.pair.temperature - normalizers).exp().clamp(max=1)
    confidences = calibration.pair.floored(shares, int(layout.known.sum())).numpy()
    queries = np.unique(layout.truth[layout.known[layout.truth]])
    quality = np.zeros((len(queries), 2))
    step = max(1, TILE_VALUES // len(scorer))
    for start in range(0, len(queries), step):
        columns = queries[start : start + step]
        logs = (logits(scorer.matrix(layout.columns.pairs[columns]), columns) - normalizers[:, None]).numpy()
        for place, column in enumerate(columns):
            quality[start + place] = retrieval_quality(logs[:, place], layout.truth == column, _RETRIEVED)
    retrieval = _retrieval(quality, layout.columns.seen[queries])
    disagreement = _pida(learnt, images, layout)
    reasons = {name: why for name, why in result.undefined.items() if name not in ("retrieval", "reliability", "pida")}
    reasons |= {
        f"retrieval.{name}": "no pair of this kind has images"
        for name, value in vars(retrieval).items()
        if value is None
    }
    result = replace(
        result,
        retrieval=retrieval,
        reliability=reliability(confidences, best.columns[:, 0] == layout.truth),
        pida=disagreement,
        skipped=skipped_rows(data),
        undefined=reasons
        | ({} if disagreement else {"pida": f"{method.name} does not represent the two labels apart"}),
    )
    return result, ranked


def _retrieval(quality: np.ndarray, seen: np.ndarray) -> Retrieval:
    means = (100 * float(quality[kind, i].mean()) if kind.any() else None for i in (0, 1) for kind in (seen, ~seen))
    return Retrieval(_RETRIEVED, *means)


def _pida(learnt: Learnt, images: Featured, layout: Layout) -> Pida | None:
    parts = in_batches(learnt.method, lambda features: learnt.method.representations(features) or (), images.vectors)
    return (
        Pida(*(pida(part.cpu().numpy(), layout.labels, column) for column, part in enumerate(parts))) if parts else None
    )
