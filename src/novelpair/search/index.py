"""Ranks a collection of images for a pair, an attribute or an object."""

from collections.abc import Iterable, Sequence

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.inference.probabilities import pair_confidences, posterior
from novelpair.inference.ranking import check_top_k
from novelpair.inference.results import Match, Matches
from novelpair.inference.scoring import Network, Scorer
from novelpair.inference.trained_head import TrainedHead
from novelpair.io.items import EmbeddedImage, Skipped
from novelpair.search.queries import parse_query


class Index:
    """A collection of images, ready for many searches. `Model.index` makes it.

    Attributes:
        paths: The images that can be found.
        skipped: The images that could not be read, with the reasons.
    """

    def __init__(self, head: TrainedHead, network: Network, batches: Iterable[Sequence[EmbeddedImage]]) -> None:
        self._head = head
        self._candidates = head.candidates()
        self.paths: list[str] = []
        self.skipped: list[Skipped] = []
        parts = []
        for batch in batches:
            self.skipped += [image.skipped for image in batch if image.vector is None]
            self.paths += [image.item.path for image in batch if image.vector is not None]
            vectors = [image.vector for image in batch if image.vector is not None]
            if vectors:
                parts.append(self._encode(Scorer.of(network, np.stack(vectors))))
        if not parts:
            reason = f" {self.skipped[0].path}: {self.skipped[0].reason}." if self.skipped else ""
            raise NovelpairError(f"There is no readable image to search.{reason}")
        self._normalizers, self._attributes, self._objects, *codes = map(np.concatenate, zip(*parts, strict=True))
        self._scorer = Scorer(network, tuple(codes))

    def _encode(self, scorer: Scorer) -> tuple[np.ndarray, ...]:
        """The softmax's denominators are kept, so that a query scores only the pair that it asks for."""
        calibration = self._head.calibration
        result = posterior(scorer, calibration, self._candidates)
        attributes = calibration.attribute.of_marginals(result.marginals[0])
        objects = calibration.object.of_marginals(result.marginals[1])
        return result.normalizers, attributes, objects, *scorer.images

    def search(
        self, query: str | None = None, *, attribute: str | None = None, object: str | None = None, top_k: int = 10
    ) -> Matches:
        """Find the images most likely to show a pair, an attribute or an object.

        Args:
            query: A phrase that names an attribute, an object or both, such as "navy blue heels".
            attribute: The attribute to look for, in place of a phrase.
            object: The object to look for, in place of a phrase.
            top_k: How many images to return.
        """
        check_top_k(top_k)
        vocabulary = self._head.vocabulary
        wanted = parse_query(vocabulary, query, attribute, object)
        seen = True
        if wanted.attribute is None:
            ranking = scores = self._objects[:, wanted.object]
        elif wanted.object is None:
            ranking = scores = self._attributes[:, wanted.attribute]
        else:
            pair = self._head.candidates(np.array([wanted]))
            seen = bool(pair.seen[0])
            logits = self._head.calibration.logits(self._scorer.matrix(pair.pairs), pair.unbiased)
            ranking = logits[:, 0] - self._normalizers
            scores = pair_confidences(ranking, self._head.calibration, len(self._candidates.pairs))
        return Matches(
            None if wanted.attribute is None else vocabulary.attributes[wanted.attribute],
            None if wanted.object is None else vocabulary.objects[wanted.object],
            seen,
            [Match(self.paths[place], float(scores[place])) for place in _largest(ranking, top_k)],
            self.skipped,
        )


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, best first, without sorting them all."""
    count = min(count, len(values))
    places = np.sort(np.argpartition(-values, count - 1)[:count])
    return places[np.argsort(-values[places], kind="stable")]
