"""Lines up labelled images with a method's labels, for validation and for evaluation."""

from collections.abc import Iterator

import numpy as np

from novelpair.data.dataset import SPLITS, Dataset
from novelpair.data.vocabulary import Codes, Vocabulary, distinct_pairs, every_pair, is_among, positions
from novelpair.evaluation.protocols import Columns, Mask, Ranked
from novelpair.evaluation.ranking import RULED_OUT, Indices, Tile, Tiles
from novelpair.methods.base import Task
from novelpair.training.scoring import Scorer


def translate(codes: Codes, source: Vocabulary, target: Vocabulary) -> Codes:
    """Codes in `target`. A label that it lacks is numbered after its own."""
    columns = []
    for column, (kind, names) in enumerate((("attribute", source.attributes), ("object", source.objects))):
        found = np.array([-1 if (index := target.find(kind, name)) is None else index for name in names])
        found[found < 0] = target.shape[column] + np.arange((found < 0).sum())
        columns.append(found[codes[:, column]])
    return np.stack(columns, axis=1)


def seen_positions(task: Task, data: Dataset) -> Indices:
    """[N]: where each training image's pair stands among the seen ones."""
    return positions(translate(data.labels, data.vocabulary, task.vocabulary), task.seen.numpy())


class Layout:
    """The columns against which the rows of `data` are judged. A label that was never trained is never predicted."""

    def __init__(self, task: Task, data: Dataset, world: str) -> None:
        def own(codes: Codes) -> Codes:
            return translate(codes, data.vocabulary, task.vocabulary)

        self.world, self.labels, seen = world, own(data.labels), task.seen.cpu().numpy()
        present = [] if data.splits is None else np.unique(data.splits).tolist()
        evaluated = distinct_pairs(self.labels, *(own(data.pairs(split)) for split in present))
        listed = distinct_pairs(seen, evaluated, *(own(data.pairs(split)) for split in SPLITS))
        pairs = listed
        if world == "open":
            pairs = every_pair(*(listed.max(axis=0) + 1))
        self.columns = Columns(pairs, is_among(pairs, seen), is_among(pairs, evaluated), is_among(pairs, listed))
        self.truth = positions(self.labels, pairs)
        self.known = task.vocabulary.holds(pairs)

    def candidates(self) -> tuple[Codes, Mask]:
        """The pairs that the method can score, and which of them are seen."""
        return self.columns.pairs[self.known], self.columns.seen[self.known]

    def tiles(self, scorer: Scorer) -> Tiles:
        def tiles(wanted: Indices) -> Iterator[Tile]:
            known = self.known[wanted]
            for tile in scorer.tiles(self.columns.pairs[wanted] * known[:, None]):
                if not known[tile.columns].all():
                    tile.scores[:, ~known[tile.columns]] = RULED_OUT
                yield tile

        return tiles

    def rank(self, scorer: Scorer) -> Ranked:
        return Ranked(self.tiles(scorer), self.truth, self.columns, self.world)
