"""Fits the ranker to out-of-fold candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from novelpair.filling.ranking.ranker import PATTERNS, Perceptron, Ranker, Scaler, contest_shares, offsets_of, stacked
from novelpair.labels.vocabulary import Mask

NETWORKS = 3
"""Each is fitted without a third of the held-out products, and so can forecast on those."""
_HIDDEN = 32
_CONTESTS_IN_A_BATCH = 128
_EPOCHS = 12
_STEPS = 300, 2500
_RATE = 0.01
_PENALTY = 1.5
"""On the squares of the weights, against the summed loss. So it counts for less as more cells are labelled."""


@dataclass(frozen=True)
class FieldExamples:
    """The M candidates of some held-out cells of one field."""

    field: str
    features: dict[str, np.ndarray]
    contests: np.ndarray
    is_right: Mask
    weights: np.ndarray
    groups: np.ndarray
    patterns: np.ndarray
    """[M] each. The group and the pattern of evidence are those of the product."""
    cells: np.ndarray
    """[PATTERNS]: the distinct cells that were shown with each pattern of evidence."""


@dataclass(frozen=True)
class Minibatch:
    """Candidates, sorted by contest."""

    features: np.ndarray
    """[M, F], centred."""
    offsets: np.ndarray
    fields: np.ndarray
    contests: np.ndarray
    is_right: np.ndarray
    weights: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Minibatch":
        return Minibatch(*(array[which] for array in vars(self).values()))


def fit_ranker(examples: Sequence[FieldExamples], fields: Sequence[str], seed: int) -> Ranker:
    cells = {
        name: sum((own.cells for own in examples if own.field == name), np.zeros(PATTERNS, int)) for name in fields
    }
    if not examples:
        return Ranker(Scaler([], *np.zeros((3, 0), np.float32)), [], cells, np.ones(PATTERNS))
    names = list(dict.fromkeys(name for own in examples for name in own.features))
    sizes = [len(own.contests) for own in examples]
    contests = np.concatenate([own.contests + (place << 32) for place, own in enumerate(examples)])
    contests = np.unique(contests, return_inverse=True)[1]
    contests = np.random.default_rng(seed).permutation(contests.max() + 1)[contests]
    order = np.argsort(contests, kind="stable")

    features = np.empty((len(order), len(names)), np.float32)
    for own, places in zip(examples, np.split(np.argsort(order), np.cumsum(sizes)[:-1]), strict=True):
        features[places] = stacked(own.features, names)
    scaler = Scaler(
        names, features.min(axis=0), features.max(axis=0), features.mean(axis=0, dtype=np.float64).astype(np.float32)
    )
    features -= scaler.mean
    everything = Minibatch(
        features,
        offsets=np.concatenate([offsets_of(own.features) for own in examples])[order],
        fields=np.repeat([fields.index(own.field) for own in examples], sizes)[order],
        contests=contests[order],
        is_right=np.concatenate([own.is_right for own in examples])[order].astype(np.float32),
        weights=np.concatenate([own.weights for own in examples])[order].astype(np.float32),
    )
    thirds = np.concatenate([own.groups for own in examples])[order] % NETWORKS
    varies = scaler.high > scaler.low
    networks = [
        _fit_network(everything.take(thirds != third), varies, len(fields), seed + third) for third in range(NETWORKS)
    ]
    return Ranker(scaler, networks, cells, _usual_novelty([own for own in examples if own.field == fields[0]]))


def _usual_novelty(examples: Sequence[FieldExamples]) -> np.ndarray:
    right, total = np.zeros(PATTERNS), np.ones(PATTERNS)
    for own in examples:
        is_first = np.diff(own.contests, prepend=-1) != 0
        right += np.bincount(own.patterns, own.weights * own.is_right, PATTERNS)
        total += np.bincount(own.patterns, own.weights * is_first, PATTERNS)
    return 1 - right / total


def gradients(network: Perceptron, batch: Minibatch) -> list[np.ndarray]:
    """Of the summed, weighted cross-entropy, in the order of the network's arrays."""
    activations = network.activations(batch.features, batch.fields)
    logits = batch.offsets + network.corrections(batch.features, activations)
    errors = (contest_shares(logits, batch.contests - batch.contests[0]) - batch.is_right) * batch.weights
    by_unit = (activations > 0) * network.output
    by_unit *= errors[:, None]
    has_bias = batch.fields == np.arange(len(network.biases))[:, None]
    has_bias[-1] = True
    of_biases = has_bias.astype(np.float32) @ by_unit
    return [batch.features.T @ by_unit, of_biases, errors @ activations, errors @ batch.features]


def _fit_network(examples: Minibatch, varies: Mask, field_count: int, seed: int) -> Perceptron:
    """By Adam, at a rate that falls to nothing. The contests are in a random order."""
    random = np.random.default_rng(seed)
    width, hidden = len(varies), _HIDDEN
    first_layer = random.normal(0, width**-0.5, (width, hidden)) * varies[:, None]
    starts = [first_layer, np.zeros((field_count + 1, hidden)), random.normal(0, 0.1, hidden), np.zeros(width)]
    arrays = [array.astype(np.float32) for array in starts]
    network = Perceptron(*arrays)
    firsts = np.flatnonzero(np.diff(examples.contests, prepend=-1))
    if not len(firsts):
        return network
    batch_count = -(-len(firsts) // _CONTESTS_IN_A_BATCH)
    bounds = [own[0] for own in np.array_split(firsts, batch_count)] + [len(examples.contests)]
    batches = [examples.take(slice(start, stop)) for start, stop in pairwise(bounds)]
    steps = int(np.clip(_EPOCHS * batch_count, *_STEPS))
    order = np.concatenate([random.permutation(batch_count) for _ in range(-(-steps // batch_count))])[:steps]

    means = [np.zeros_like(array) for array in arrays]
    squares = [np.zeros_like(array) for array in arrays]
    for step, number in enumerate(order.tolist(), 1):
        rate = _RATE * (1 - step / (steps + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for array, gradient, mean, square in zip(
            arrays, gradients(network, batches[number]), means, squares, strict=True
        ):
            gradient += _PENALTY / batch_count * array
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            array -= rate * mean / (np.sqrt(square) + 1e-6)
            array[np.abs(array) < 1e-12] = 0  # Denormal numbers are slow.
    return network
