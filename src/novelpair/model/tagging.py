"""Vectors to tags, given what the user knows and how sure they need to be."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from novelpair.data.dataset import Skipped, some
from novelpair.data.reading import read_pairs
from novelpair.data.vocabulary import Codes, Pair, Vocabulary, is_among
from novelpair.errors import NovelpairError
from novelpair.evaluation.ranking import check_top_k
from novelpair.features.embedding import Embedded
from novelpair.files import PathLike
from novelpair.model.results import Guess, Prediction, Tag
from novelpair.progress import log
from novelpair.training.abstention import levels, thresholds
from novelpair.training.calibration import LEVELS, best_guesses
from novelpair.training.learning import Learnt
from novelpair.training.posterior import ANY_OBJECT, posterior
from novelpair.training.scoring import Scorer

Pairs = Iterable[Pair] | PathLike


class Tagger:
    def __init__(
        self,
        learnt: Learnt,
        top_k: int = 1,
        min_precision: float | None = None,
        allowed: Pairs | None = None,
        forbidden: Pairs | None = None,
    ) -> None:
        check_top_k(top_k)
        self.learnt, self.top_k, self.vocabulary = learnt, top_k, learnt.method.task.vocabulary
        self.least = None if min_precision is None else thresholds(learnt.held_out, min_precision)
        pairs = self.vocabulary.all_pairs()
        if allowed is not None:
            pairs = pairs[is_among(pairs, _encode(self.vocabulary, allowed))]
        if forbidden is not None:
            pairs = pairs[~is_among(pairs, _encode(self.vocabulary, forbidden))]
        if not len(pairs):
            raise NovelpairError("The allowed and forbidden pairs leave no candidate. Allow at least one.")
        self.pairs, self.seen = pairs, is_among(pairs, learnt.method.task.seen.numpy())
        self.possible_objects = set(np.unique(pairs[:, 1]).tolist())

    def tag(self, entries: Sequence[Embedded]) -> list[Prediction | Skipped]:
        """One result for each entry, in order."""
        results: dict[int, Prediction | Skipped] = {}
        vectors, objects = {}, []
        for place, entry in enumerate(entries):
            try:
                if entry.vector is None:
                    results[place] = entry.skipped
                else:
                    objects.append(self._known_object(entry.item.known_object))
                    vectors[place] = entry.vector
            except NovelpairError as error:
                results[place] = Skipped(entry.item.path, str(error))
        if vectors:
            scorer = Scorer.of(self.learnt.method, np.stack(list(vectors.values())))
            paths = [entries[place].item.path for place in vectors]
            results.update(zip(vectors, self._predict(scorer, paths, np.array(objects)), strict=True))
        return [results[place] for place in range(len(entries))]

    def _known_object(self, name: str | None) -> int:
        if name is None:
            return ANY_OBJECT
        if (index := self.vocabulary.index("object", name)) not in self.possible_objects:
            raise NovelpairError(f'No pair with the object "{name}" is allowed.')
        return index

    def _predict(self, scorer: Scorer, paths: list[str], objects: np.ndarray) -> Iterable[Prediction]:
        calibration, vocabulary, known = self.learnt.calibration, self.vocabulary, objects != ANY_OBJECT
        result = posterior(scorer, calibration, self.pairs, self.seen, self.top_k, objects if known.any() else None)
        _, alone, confidences = best_guesses(result, calibration, self.pairs)
        confidences[known, LEVELS.index("object")] = 1
        given = None if self.least is None else levels(confidences, self.least)
        for row, (path, names) in enumerate(zip(paths, vocabulary.decode(alone), strict=True)):
            columns, sure = result.columns[row], result.confidences[row].tolist()
            parts = zip(vocabulary.decode(self.pairs[columns]), sure, self.seen[columns].tolist(), strict=True)
            tags = [
                Tag(*pair, confidence, seen) for pair, confidence, seen in parts if known[row] <= (pair[1] == names[1])
            ]
            attribute, object_ = (
                Guess(names[0], float(confidences[row, 2])),
                Guess(names[1], float(confidences[row, 1])),
            )
            if given is None:
                yield Prediction(path, tags, attribute, object_)
                continue
            status = (*LEVELS, "review")[given[row]]
            offered = {
                "pair": tags[:1],
                "object": [Tag(None, object_.label, object_.confidence, True)],
                "attribute": [Tag(attribute.label, None, attribute.confidence, True)],
            }
            yield Prediction(
                path, offered.get(status, []), attribute, object_, status, [] if status == "pair" else tags
            )


def _encode(vocabulary: Vocabulary, pairs: Pairs) -> Codes:
    """A shop's list may well have labels that the model lacks."""
    known, unknown = [], []
    for attribute, object_ in read_pairs(pairs) if isinstance(pairs, str | os.PathLike) else pairs:
        try:
            known.append(vocabulary.encode([(attribute, object_)]))
        except NovelpairError as error:
            unknown.append(str(error))
    if unknown and not known:
        raise NovelpairError(unknown[0])
    if unknown:
        log.warning("%d listed pair(s) are ignored. %s", len(unknown), some(list(dict.fromkeys(unknown)), 3))
    return np.concatenate([vocabulary.encode([]), *known])
