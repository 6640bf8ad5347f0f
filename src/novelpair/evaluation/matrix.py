"""The evaluator for people who have a score matrix from a model of their own."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from novelpair.errors import NovelpairError
from novelpair.evaluation.protocols import Columns, Ranked
from novelpair.evaluation.results import Evaluation
from novelpair.inference.ranking import RULED_OUT, TILE_VALUES, Indices, Tile
from novelpair.labels.vocabulary import Mask, Pair, Vocabulary


def evaluate_scores(
    scores: ArrayLike,
    truth: ArrayLike,
    *,
    columns: Sequence[Pair],
    train_pairs: Iterable[Pair],
    eval_pairs: Iterable[Pair],
    world: str = "closed",
    top_k: int = 1,
    bias: float = 0.0,
    listed_pairs: Iterable[Pair] | None = None,
) -> Evaluation:
    """Evaluate `scores` [images, columns], which may be memory-mapped, against the true column of each image.

    Higher scores win, and −inf rules a pair out. `bias` is added to unseen pairs for the `calibrated` figures.
    `listed_pairs` are the candidates of Causal's protocol: by default every column in the closed world, and the
    training and evaluation pairs in the open world.
    """
    matrix = np.asarray(scores.detach().cpu() if hasattr(scores, "detach") else scores)
    pairs = [(str(attribute), str(object_)) for attribute, object_ in columns]
    place = {pair: i for i, pair in enumerate(pairs)}
    if len(place) < len(pairs):
        raise NovelpairError(f"columns lists {next(p for i, p in enumerate(pairs) if place[p] != i)} twice.")
    labels = np.asarray(truth)
    if labels.ndim != 1 or not len(labels) or labels.dtype.kind not in "iu":
        raise NovelpairError("truth must hold one integer column index for each image, and at least one.")
    if matrix.shape != (len(labels), len(pairs)):
        raise NovelpairError(f"scores has shape {matrix.shape} for {len(labels)} images and {len(pairs)} columns.")
    if labels.min() < 0 or labels.max() >= len(pairs):
        raise NovelpairError(f"truth has an index outside the {len(pairs)} columns.")

    def mask(name: str, members: Iterable[Pair]) -> Mask:
        chosen = np.zeros(len(pairs), dtype=bool)
        for attribute, object_ in members:
            if (index := place.get((str(attribute), str(object_)))) is None:
                raise NovelpairError(f"{name} has {(attribute, object_)}, which is not among the columns.")
            chosen[index] = True
        return chosen

    seen, evaluated = mask("train_pairs", train_pairs), mask("eval_pairs", eval_pairs)
    if (stray := labels[~(seen | evaluated)[labels]]).size:
        raise NovelpairError(f"truth has {pairs[stray[0]]}, which is in neither train_pairs nor eval_pairs.")
    listed = np.full(len(pairs), world == "closed") if listed_pairs is None else mask("listed_pairs", listed_pairs)

    def tiles(wanted: Indices) -> Iterator[Tile]:
        step = max(1, TILE_VALUES // len(wanted))
        for start in range(0, len(matrix), step):
            block = matrix[start : start + step].take(wanted, axis=1)
            block = block.astype(np.result_type(block.dtype, np.float32), copy=False)
            if not block.max() < np.inf:
                row = start + int(np.argmin(block.max(axis=1) < np.inf))
                raise NovelpairError(f"Row {row} of scores has a NaN or +inf.")
            yield Tile(slice(start, start + step), slice(None), np.maximum(block, RULED_OUT, out=block))

    layout = Columns(Vocabulary.of(pairs).encode(pairs), seen, evaluated, listed)
    return Ranked(tiles, labels.astype(np.int64), layout, world, top_k).evaluation(float(bias))
