"""The evaluator for people who have a score matrix from a model of their own."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from novelpair.errors import NovelpairError
from novelpair.evaluation.protocols import PairColumns, Ranked
from novelpair.evaluation.results import Evaluation
from novelpair.labels.vocabulary import Mask, Pair, Vocabulary
from novelpair.pairs.ranking import RULED_OUT, TILE_VALUES, Indices, Tile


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
    """Evaluate the scores of any model, such as one from your own code.

    Args:
        scores: [images, columns], as an array or a tensor. It may be memory-mapped. Higher scores win, and −inf
            rules a pair out.
        truth: [images]: the index of each image's true column.
        columns: The (attribute, object) pair that each column scores.
        train_pairs: The pairs seen in training.
        eval_pairs: The pairs of the split under evaluation.
        world: The candidates. "closed" has `train_pairs` and `eval_pairs`, and "open" has every column.
        top_k: An image counts as right if its pair is among this many best.
        bias: Added to the scores of unseen pairs for the `calibrated` figures.
        listed_pairs: The candidates of Causal's protocol. By default, every column in the closed world, and the
            training and evaluation pairs in the open world.

    Returns:
        The figures of both protocols. Those that need a model, such as retrieval, are None.

    Example:
        pairs = [("red", "cube"), ("blue", "ball"), ("red", "ball")]
        scores = [[0.9, 0.1, 0.3], [0.5, 0.2, 0.4]]
        result = novelpair.evaluate_scores(scores, [0, 2], columns=pairs, train_pairs=pairs[:2], eval_pairs=pairs)
    """
    if hasattr(scores, "detach"):  # A torch tensor.
        scores = scores.detach().cpu()
    matrix = np.asarray(scores)
    pairs = [(str(attribute), str(object_)) for attribute, object_ in columns]
    place = {pair: index for index, pair in enumerate(pairs)}
    for index, pair in enumerate(pairs):
        if place[pair] != index:
            raise NovelpairError(f"columns lists {pair} twice.")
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
            index = place.get((str(attribute), str(object_)))
            if index is None:
                raise NovelpairError(f"{name} has {(attribute, object_)}, which is not among the columns.")
            chosen[index] = True
        return chosen

    seen = mask("train_pairs", train_pairs)
    evaluated = mask("eval_pairs", eval_pairs)
    allowed = seen | evaluated
    strays = labels[~allowed[labels]]
    if strays.size:
        raise NovelpairError(f"truth has {pairs[strays[0]]}, which is in neither train_pairs nor eval_pairs.")
    listed = np.full(len(pairs), world == "closed") if listed_pairs is None else mask("listed_pairs", listed_pairs)

    def tiles(wanted: Indices) -> Iterator[Tile]:
        step = max(1, TILE_VALUES // len(wanted))
        for start in range(0, len(matrix), step):
            block = matrix[start : start + step].take(wanted, axis=1)
            block = block.astype(np.result_type(block.dtype, np.float32), copy=False)
            if not block.max() < np.inf:  # The comparison is false for NaN too.
                row_is_valid = block.max(axis=1) < np.inf
                row = start + int(np.flatnonzero(~row_is_valid)[0])
                raise NovelpairError(f"Row {row} of scores has a NaN or +inf.")
            np.maximum(block, RULED_OUT, out=block)
            yield Tile(slice(start, start + step), slice(None), block)

    codes = Vocabulary.of(pairs).encode(pairs)
    ranked = Ranked(tiles, labels.astype(np.int64), PairColumns(codes, seen, evaluated, listed), world, top_k)
    return ranked.evaluation(float(bias))
