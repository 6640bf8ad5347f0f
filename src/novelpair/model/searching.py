"""Ranks a collection of images for a pair, an attribute or an object."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import torch

from novelpair.data.dataset import Skipped
from novelpair.data.vocabulary import Vocabulary, fold, is_among
from novelpair.errors import NovelpairError, suggestion
from novelpair.evaluation.ranking import check_top_k
from novelpair.features.embedding import Embedded
from novelpair.model.results import Match, Matches
from novelpair.training.learning import Learnt
from novelpair.training.posterior import posterior
from novelpair.training.scoring import Scorer

Query = tuple[int | None, int | None]
"""An attribute's and an object's index."""


def parse_query(vocabulary: Vocabulary, phrase: str | None, attribute: str | None, object_: str | None) -> Query:
    if phrase and (attribute or object_):
        raise NovelpairError("Search by a phrase, or by --attribute and --object, not both.")
    if phrase:
        return _parse_phrase(vocabulary, phrase)
    if not (attribute or object_):
        raise NovelpairError("Say what to search for, with --attribute, --object or both, or with --query.")
    return (
        vocabulary.index("attribute", attribute) if attribute else None,
        vocabulary.index("object", object_) if object_ else None,
    )


def _words(text: str) -> list[str]:
    return re.split(r"[\s._-]+", fold(text).strip("._- "))


def _parse_phrase(vocabulary: Vocabulary, phrase: str) -> Query:
    """Labels may have several words, so every cut is tried, in both orders."""
    attributes, objects = (
        {"": None} | {" ".join(_words(name)): index for index, name in enumerate(names)}
        for names in (vocabulary.attributes, vocabulary.objects)
    )
    words = _words(phrase)[:40]
    cuts = [(" ".join(words[:place]), " ".join(words[place:])) for place in range(len(words), -1, -1)]
    cuts += [cut[::-1] for cut in cuts]
    for first, second in cuts:
        if first in attributes and second in objects and (first or second):
            return attributes[first], objects[second]
    for first, second in cuts:
        if first and first in attributes:
            raise NovelpairError(f'Unknown object "{second}". {suggestion(second, vocabulary.objects)}')
        if second and second in objects:
            raise NovelpairError(f'Unknown attribute "{first}". {suggestion(first, vocabulary.attributes)}')
    labels = [*vocabulary.attributes, *vocabulary.objects]
    raise NovelpairError(f'"{phrase}" names no known attribute or object. {suggestion(words[0], labels)}')


class Index:
    """Images encoded once, with their softmax's denominators, so that a query scores only the pair that it asks for."""

    def __init__(self, learnt: Learnt, batches: Iterable[Sequence[Embedded]]) -> None:
        self._learnt, task, calibration = learnt, learnt.method.task, learnt.calibration
        self.paths: list[str] = []
        self.skipped: list[Skipped] = []
        pairs, parts = task.vocabulary.all_pairs(), []
        seen = is_among(pairs, task.seen.numpy())
        for batch in batches:
            self.skipped += [entry.skipped for entry in batch if entry.vector is None]
            self.paths += [entry.item.path for entry in batch if entry.vector is not None]
            if vectors := [entry.vector for entry in batch if entry.vector is not None]:
                scorer = Scorer.of(learnt.method, np.stack(vectors))
                result = posterior(scorer, calibration, pairs, seen)
                labels = (
                    calibration.attribute.of_marginals(result.marginals[0]),
                    calibration.object.of_marginals(result.marginals[1]),
                )
                parts.append((result.normalizers, *labels, *scorer.images))
        if not parts:
            reason = f" {self.skipped[0].path}: {self.skipped[0].reason}." if self.skipped else ""
            raise NovelpairError(f"There is no readable image to search.{reason}")
        self._normalizers, self._attributes, self._objects, *encoded = map(torch.cat, zip(*parts, strict=True))
        self._scorer = Scorer(learnt.method, tuple(encoded))
        self._seen = seen.reshape(task.vocabulary.shape)

    def search(
        self, query: str | None = None, *, attribute: str | None = None, object: str | None = None, top_k: int = 10
    ) -> Matches:
        check_top_k(top_k)
        vocabulary, calibration = self._learnt.method.task.vocabulary, self._learnt.calibration
        first, second = parse_query(vocabulary, query, attribute, object)
        seen, count = True, min(top_k, len(self.paths))
        if first is None or second is None:
            scores, places = (self._objects[:, second] if first is None else self._attributes[:, first]).topk(count)
        else:
            seen = bool(self._seen[first, second])
            raw = torch.from_numpy(self._scorer.matrix(np.array([[first, second]])))
            logs, places = (calibration.logits(raw, torch.tensor([seen]))[:, 0] - self._normalizers).topk(count)
            scores = calibration.pair.floored(logs.exp().clamp(max=1), self._seen.size)
        return Matches(
            None if first is None else vocabulary.attributes[first],
            None if second is None else vocabulary.objects[second],
            seen,
            [Match(self.paths[place], score) for place, score in zip(places.tolist(), scores.tolist(), strict=True)],
            self.skipped,
        )
