"""Lines up labelled images with a model's labels, for validation and for evaluation."""

from collections.abc import Iterator

import numpy as np

from novelpair.data.dataset import SPLITS, Dataset
from novelpair.evaluation.protocols import PairColumns, Ranked
from novelpair.labels.vocabulary import Codes, Vocabulary, distinct_pairs, every_pair, is_among, positions, translate
from novelpair.pairs.probabilities import Candidates
from novelpair.pairs.ranking import RULED_OUT, Indices, Tile, Tiles
from novelpair.pairs.scoring import Scorer


class Targets:
    """The columns against which the rows of `data` are judged, and each row's true column.

    A label that was never trained has columns too, but is never predicted.
    """

    def __init__(self, vocabulary: Vocabulary, seen: Codes, data: Dataset, world: str) -> None:
        def pairs_of(split: str) -> Codes:
            return translate(data.pairs(split), data.vocabulary, vocabulary)

        self.world = world
        self.labels = translate(data.labels, data.vocabulary, vocabulary)
        own_splits = [] if data.splits is None else np.unique(data.splits).tolist()
        evaluated = distinct_pairs(self.labels, *map(pairs_of, own_splits))
        listed = distinct_pairs(seen, evaluated, *map(pairs_of, SPLITS))
        pairs = every_pair(*(listed.max(axis=0) + 1)) if world == "open" else listed
        self.columns = PairColumns(pairs, is_among(pairs, seen), is_among(pairs, evaluated), is_among(pairs, listed))
        self.truth = positions(self.labels, pairs)
        self.known = vocabulary.holds(pairs)
        """Which columns the model can score."""
        self.candidates = Candidates.among(vocabulary, seen, pairs[self.known])
        self.places = np.cumsum(self.known) - 1
        """Where each known column stands among the candidates."""

    def tiles(self, scorer: Scorer) -> Tiles:
        def tiles(wanted: Indices) -> Iterator[Tile]:
            known = self.known[wanted]
            scorable = np.where(known[:, None], self.columns.pairs[wanted], 0)
            for tile in scorer.tiles(scorable):
                if not known[tile.columns].all():
                    tile.scores[:, ~known[tile.columns]] = RULED_OUT
                yield tile

        return tiles

    def rank(self, scorer: Scorer) -> Ranked:
        return Ranked(self.tiles(scorer), self.truth, self.columns, self.world)
